"""What a run keeps of its steps: curves, checkpoints, trackers and the progress bar."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from perturbqa.errors import PerturbQAError
from perturbqa.model.checkpoints import Checkpoints, History
from perturbqa.model.curves import Tally
from perturbqa.model.engine import Engine, Log
from perturbqa.model.run_identity import RunIdentity
from perturbqa.progress import progress_bar

_UNREAD_PACKED_STEPS = 50  # reading a value from a GPU makes Python wait for it, and then the GPU for Python


class Journal:
    """Reads each step's values from the device: at once, or every so often where steps are packed."""

    def __init__(
        self, engine: Engine, run: RunIdentity, checkpoints: Checkpoints, history: History, log: Log, bar: tqdm
    ) -> None:
        self.history = history
        self._engine = engine
        self._run = run
        self._checkpoints = checkpoints
        self._log = log
        self._bar = bar
        self._unread: list[tuple[Tally, float]] = []
        self._started = time.perf_counter()

    def add(self, tally: Tally, learning_rate: float) -> None:
        """Note a step that was just taken, and save a checkpoint if one is due."""
        self._unread.append((tally, learning_rate))
        is_due = self._checkpoints.is_due(self.history.steps + len(self._unread))
        # No checkpoint is saved before every loss up to it is known to be finite.
        if is_due or not self._engine.is_packed or len(self._unread) >= _UNREAD_PACKED_STEPS:
            self.read()
        if is_due:
            self._checkpoints.save(self.history)
            self._started = time.perf_counter()  # saving is not training time
        self._bar.update()

    def read(self) -> None:
        """Move the unread steps to the history and the trackers. A loss that is not finite stops the run."""
        for tally, learning_rate in self._unread:
            values = tally.values(self._run.lambdas, self._run.reader.config) | {"learning_rate": learning_rate}
            self._require_finite(values["loss"] or 0, float(tally.gradient_norm))
            now = time.perf_counter()
            self.history.add(values, tally.counts, now - self._started)
            self._started = now
            self._log(values, self.history.steps)
        self._unread.clear()

    def _require_finite(self, loss: float, gradient_norm: float) -> None:
        # Under fp16 an overflowing gradient is routine: the scaler skips the step and lowers its scale.
        if math.isfinite(loss) and (self._engine.scaler or math.isfinite(gradient_norm)):
            return
        run, reader = self._run, self._run.reader
        raise PerturbQAError(
            f"The loss or its gradient is not finite at step {self.history.steps + 1} "
            f"(model {reader.model.name_or_path}, seed {run.seed}, lambdas {dict(run.lambdas)}, "
            f"learning_rate {reader.config.learning_rate}, precision {reader.hardware.precision}); "
            "try a lower learning_rate or precision=fp32"
        )


@contextmanager
def open_journal(
    engine: Engine, run: RunIdentity, steps: int, checkpoint_folder: Path | None, log_folder: Path
) -> Iterator[Journal]:
    """Resume a run of so many steps from its newest checkpoint, if it has one, and yield its journal."""
    checkpoints = Checkpoints(checkpoint_folder, engine, run)
    history = checkpoints.resume()
    with (
        progress_bar("Training", steps, "step", done=history.steps) as bar,
        engine.tracking(log_folder, history.steps + 1, run.id, run.settings()) as log,
    ):
        journal = Journal(engine, run, checkpoints, history, log, bar)
        yield journal
        journal.read()
