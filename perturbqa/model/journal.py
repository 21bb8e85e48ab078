"""What a run keeps of its steps: the curves, the progress bar, and whatever a checkpointer or a tracker takes."""

import math
import time
from collections.abc import Mapping
from typing import Protocol, Self

from perturbqa.errors import PerturbQAError
from perturbqa.model.curves import History, Tally, Values
from perturbqa.model.engine import Engine
from perturbqa.model.terms import Penalty
from perturbqa.progress import progress_bar, say

_UNREAD_PACKED_STEPS = 50  # reading a value from a GPU makes Python wait for it, and then the GPU for Python


class Checkpointer(Protocol):
    """Stores a run's state, so that it can go on after an interruption. Ours is in `perturbqa.runs.checkpoints`."""

    def resume(self, engine: Engine) -> History:
        """Put the newest stored state into the engine, and return its history. A new run's is empty."""

    def is_due(self, steps: int) -> bool:
        """Whether this process should save now, after so many steps."""

    def save(self, engine: Engine, history: History) -> None:
        """Store the engine's state, with the steps that led to it."""


class Tracker(Protocol):
    """Shows the curves while a run goes. Ours is in `perturbqa.runs.trackers`."""

    def start(self, first_step: int) -> None:
        """Get ready for this step. It is 1 unless the run resumes."""

    def log(self, step: int, values: Values) -> None:
        """Take one step's values."""


class Journal:
    """Reads each step's values from the device: at once, or every so often where steps are packed.

    Making one resumes the run from its checkpointer. Use it as a context manager, which reads the last steps.
    """

    def __init__(
        self,
        engine: Engine,
        lambdas: Mapping[str, float],
        penalty: Penalty | None,
        seed: int,
        total_steps: int,
        checkpointer: Checkpointer | None,
        tracker: Tracker | None,
    ) -> None:
        self._engine = engine
        self._lambdas = lambdas
        self._penalty = penalty
        self._seed = seed
        self._checkpointer = checkpointer
        self._tracker = tracker
        self.history = checkpointer.resume(engine) if checkpointer else History()
        if tracker:
            tracker.start(self.history.steps + 1)
        self._bar = progress_bar("Training", total_steps, "step", done=self.history.steps)
        self._unread: list[tuple[Tally, float]] = []  # each with its learning rate
        self._timed_until = time.perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._bar:
            if error_type is None:
                self._read()

    def add(self, tally: Tally, learning_rate: float) -> None:
        """Note a step that was just taken, and save a checkpoint if one is due."""
        self._unread.append((tally, learning_rate))
        if self._checkpointer and self._checkpointer.is_due(self.history.steps + len(self._unread)):
            self._read()  # so that no checkpoint follows a loss that is not finite
            self._checkpointer.save(self._engine, self.history)
            self._timed_until = time.perf_counter()  # saving is not training time
        elif not self._engine.is_packed or len(self._unread) >= _UNREAD_PACKED_STEPS:
            self._read()
        self._bar.update()

    def say_what_was_left_out(self, shown: int) -> None:
        """Say how many of the `shown` examples each entropy term left out, since its perturbation changed nothing."""
        shares = []
        for name in self._lambdas:
            count = self.history.counts[f"unchanged/{name}"]
            shares.append(f"{name} {count / shown:.1%} ({count:,} of {shown:,})")
        if shares:
            say(f"Examples left out of each entropy term, being unchanged: {', '.join(shares)}")

    def _read(self) -> None:
        """Move the unread steps to the history and the tracker. A loss that is not finite stops the run."""
        for tally, learning_rate in self._unread:
            values = tally.values(self._lambdas, self._penalty) | {"learning_rate": learning_rate}
            self._require_finite(values["loss"] or 0, float(tally.gradient_norm))
            now = time.perf_counter()
            self.history.add(values, tally.counts, now - self._timed_until)
            self._timed_until = now
            if self._tracker:
                self._tracker.log(self.history.steps, values)
        self._unread.clear()

    def _require_finite(self, loss: float, gradient_norm: float) -> None:
        # Under fp16 an overflowing gradient is routine: the scaler skips the step and lowers its scale.
        if math.isfinite(loss) and (self._engine.scaler or math.isfinite(gradient_norm)):
            return
        reader = self._engine.reader
        raise PerturbQAError(
            f"The loss or its gradient is not finite at step {self.history.steps + 1} "
            f"(model {reader.model.name_or_path}, seed {self._seed}, lambdas {dict(self._lambdas)}, "
            f"learning_rate {reader.config.learning_rate}, precision {reader.hardware.precision}); "
            "try a lower learning_rate or precision=fp32"
        )
