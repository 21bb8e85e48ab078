"""A model and its optimizer under accelerate, and what it takes to fit a step into the machine."""

import gc
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate.tracking import get_available_trackers
from accelerate.utils import DistributedDataParallelKwargs, GradientAccumulationPlugin
from torch import Tensor

from perturbqa.errors import PerturbQAError, first_line, refusing
from perturbqa.model.batching import Batch
from perturbqa.model.cpu_kernels import FastDropout
from perturbqa.model.curves import Tally
from perturbqa.model.hardware import new_accelerator, separate_state
from perturbqa.model.packed import CannotPack, PackedPasses, obstacle
from perturbqa.model.reader import Reader
from perturbqa.model.steps import Step
from perturbqa.progress import say

Number = TypeVar("Number", int, float)
Log = Callable[[Mapping[str, float | None], int], None]


class Engine:
    """Runs the model in one of two ways, which give the same gradient: in micro-batches, or packed on a recent GPU."""

    def __init__(self, reader: Reader) -> None:
        self._reader, config, hardware = reader, reader.config, reader.hardware
        require_trackers(config.report_to)
        reader.freeze_lower_layers()
        self.parameters = [parameter for parameter in reader.model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.Adam(self.parameters, lr=config.learning_rate, eps=1e-8, fused=True)
        module = _Logits(reader)
        with separate_state():
            with refusing(f"precision={hardware.precision}", ValueError):
                self.accelerator = new_accelerator(
                    hardware.precision,
                    log_with=list(config.report_to) or None,
                    project_dir=".",  # until `tracking` is told
                    gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),  # whatever a launcher says
                    kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
                )
            self._model, self.optimizer = self.accelerator.prepare(module, optimizer)
        self.scaler = self.accelerator.scaler
        if self.accelerator.num_processes > 1:
            # No buffer changes, and a process that repeated a pass for lack of memory would wait for them alone.
            self._model.broadcast_buffers = False
        self._has_chosen = False
        self._packed: PackedPasses | None = None
        self._dropout: AbstractContextManager[object] = nullcontext()
        weakref.finalize(self, _empty, module, optimizer, self.optimizer)

    @property
    def is_packed(self) -> bool:
        return self._packed is not None

    def run(self, accumulate: Callable[[Step, Tally], None], step: Step) -> Tally:
        """Call `accumulate` until the step fits into memory, then join the gradients and tallies of all processes."""
        hardware = self._reader.hardware
        tally = self._new_tally(step)
        work = partial(accumulate, step, tally)
        with hardware.repeatable():
            if not self._has_chosen:
                self._choose_way(step)
            if self._ran_packed(work):
                return tally
            with self._reader.training():
                with self.accelerator.no_sync(self._model):
                    hardware.within_memory(work)
                self._exchange_gradients()
        tally.means = self.accelerator.reduce(tally.means, "sum")
        return tally

    def batches(self, step: Step) -> Iterable[Batch]:
        """Begin the step afresh, with no gradient and its own seed, and return its batches."""
        batches: Iterable[Batch]
        if self._packed:
            batches = self._packed.batches(step.rows)  # before seeding, since recording a graph draws random numbers
            self._packed.clear_gradients()
        else:
            batches = (batch for _, batch in self._reader.batches(step.rows))
            self.optimizer.zero_grad()
        torch.manual_seed(step.seed)
        self._dropout = FastDropout(step.seed) if self.accelerator.device.type == "cpu" else nullcontext()
        return batches

    def forward(self, batch: Batch) -> Tensor:
        """The batch's start and end logits, of shape (windows, 2, positions)."""
        if self._packed:
            return self._packed.forward(batch)
        with self._dropout:
            return self._model(**batch.inputs)

    def backward(self, share: Tensor) -> None:
        """Add the gradient of one batch's share of the loss.

        `accelerator.accumulate` would average the batches' means, but they differ in size and number.
        """
        self.accelerator.backward(share * self.accelerator.num_processes)  # their gradients get averaged

    def clip_gradient(self, max_norm: float) -> Tensor:
        """Shorten the gradient to this norm at most. Returns the norm that it had."""
        return self.accelerator.clip_grad_norm_(self.parameters, max_norm)

    def update(self, learning_rate: float, gradient_norm: Tensor) -> None:
        """Take Adam's step, unless the gradient is not finite."""
        self.optimizer.param_groups[0]["lr"] = learning_rate  # a prepared scheduler would step once per process
        if self.scaler:  # it does the skipping
            self.optimizer.step()
        elif self._packed:
            self._step_unless(~gradient_norm.isfinite())
        elif gradient_norm.isfinite():
            self.optimizer.step()

    def close(self) -> None:
        """Give back the memory that the packed way holds."""
        if self._packed:
            self._packed.release()
        self._packed = None

    @contextmanager
    def tracking(self, folder: Path, first_step: int, run_id: str, settings: Mapping[str, Any]) -> Iterator[Log]:
        """Yields a function that sends a step's values to the trackers of `report_to`."""
        options = {
            "tensorboard": {"purge_step": first_step},
            "wandb": {"name": Path(folder).name, "id": run_id, "resume": "allow", "config": settings},
        }
        self.accelerator.project_configuration.logging_dir = str(folder)
        self.accelerator.init_trackers("perturbqa", init_kwargs=options)
        try:
            yield lambda values, step: self.accelerator.log({k: v for k, v in values.items() if v is not None}, step)
        finally:  # `end_training` would also disband the processes, which go on to evaluate
            for tracker in self.accelerator.trackers:
                tracker.finish()

    def _choose_way(self, step: Step) -> None:
        """Take the packed way if this machine has it and it agrees with the plain way, and say which it is."""
        self._has_chosen = True
        reason = obstacle(self._reader) or self._start_packing(step)
        if reason:
            self._take_micro_batches(reason)
        else:
            say("Steps run packed: in one pass, compiled, and replayed as CUDA graphs")

    def _start_packing(self, step: Step) -> str:
        """Returns the reason if that fails."""
        try:
            self._packed = PackedPasses(self._reader, self.parameters)
            # A skipped step makes Adam claim its memory now. Later, the graphs might have left it none.
            self._packed.clear_gradients()
            self._step_unless(torch.ones((), device=self.accelerator.device))
            self._packed.start(step.rows)
        except torch.OutOfMemoryError:
            return "the GPU has too little free memory"
        except (CannotPack, RuntimeError) as error:
            return first_line(error)
        return ""

    def _ran_packed(self, work: Callable[[], None]) -> bool:
        while self._packed:
            try:
                with suppress(torch.OutOfMemoryError):
                    work()
                    return True
                self._packed.shrink()
                say(f"Out of memory; continuing with at most {self._packed.token_budget} tokens in a packed pass")
                continue
            except CannotPack as error:
                reason = str(error)
            self._take_micro_batches(reason)  # outside the handler, whose traceback keeps the failed tensors alive
        return False

    def _take_micro_batches(self, reason: str) -> None:
        say(f"Steps run in micro-batches: {reason}")
        if self._packed:
            gc.collect()  # the compiler's errors hold their frames in cycles
            self.close()

    def _step_unless(self, skip: Tensor) -> None:
        """Fused Adam reads `found_inf` on the device, so Python need not wait to learn whether to skip the step."""
        adam = self.optimizer.optimizer
        adam.found_inf = skip.float()
        try:
            adam.step()
        finally:
            del adam.found_inf

    def _new_tally(self, step: Step) -> Tally:
        rows = Counter(row.term for row in step.rows)
        drawn = self._total([rows[term] for term in range(len(step.expected))])
        counts = Counter(dict(zip(step.counts, self._total(list(step.counts.values())), strict=True)))
        return Tally(drawn, self._total(step.expected), counts, self.accelerator.device)

    def _exchange_gradients(self) -> None:
        """One tiny pass outside `no_sync`. A process's last real pass will not do: it may have none, or repeat it."""
        if self.accelerator.num_processes > 1:
            self.accelerator.backward(0 * self._model(**self._reader.smallest_batch().inputs).sum())

    def _total(self, values: list[Number]) -> list[Number]:
        """Each value's sum over all processes."""
        if self.accelerator.num_processes == 1:
            return values
        return self.accelerator.reduce(torch.tensor(values, device=self.accelerator.device), "sum").tolist()


def require_trackers(names: tuple[str, ...]) -> None:
    """accelerate would go on without one that is not installed."""
    for name in names:
        if name not in map(str, get_available_trackers()):
            raise PerturbQAError(f"report_to={name} needs the package {name}: pip install {name}")


def _empty(*prepared: object) -> None:
    """Under mixed precision accelerate makes these refer to themselves.

    They would keep the weights and Adam's state until the garbage collector came, which a full GPU does not prompt.
    """
    for thing in prepared:
        vars(thing).clear()


class _Logits(torch.nn.Module):
    """What accelerate prepares. It patches its precision into the module, and the user's model should stay as it is."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.model, self._forward = reader.model, reader.forward

    def forward(self, **inputs: Tensor) -> Tensor:
        return self._forward(inputs)
