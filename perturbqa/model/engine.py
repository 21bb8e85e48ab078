"""A model and its optimizer under accelerate, and what it takes to fit a step into the machine."""

import gc
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from accelerate.utils import DistributedDataParallelKwargs, GradientAccumulationPlugin
from torch import Tensor

from perturbqa.errors import first_line, refusing
from perturbqa.model.batching import Batch
from perturbqa.model.cpu_kernels import FastDropout
from perturbqa.model.curves import Tally
from perturbqa.model.hardware import new_accelerator, separate_state
from perturbqa.model.packed import TOO_LITTLE_MEMORY, CannotPack, PackedPasses, obstacle
from perturbqa.model.reader import Reader
from perturbqa.model.steps import Step
from perturbqa.progress import say


class Engine:
    """Runs the model in one of two ways, which give the same gradient.

    The plain way cuts a step into micro-batches of similar width. On a recent GPU, the packed way of `packed.py` puts
    all of a step's windows into one pass.
    """

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        precision = reader.hardware.precision
        reader.freeze_lower_layers()
        self.parameters = [parameter for parameter in reader.model.parameters() if parameter.requires_grad]
        adam = torch.optim.Adam(self.parameters, lr=reader.config.learning_rate, eps=1e-8, fused=True)
        module = _Logits(reader)
        with separate_state():
            with refusing(f"precision={precision}", ValueError):
                self.accelerator = new_accelerator(
                    precision,
                    gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),  # whatever a launcher says
                    kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
                )
            self._model, self.optimizer = self.accelerator.prepare(module, adam)
        self.scaler = self.accelerator.scaler
        if self.accelerator.num_processes > 1:
            # Buffers never change here. A process that repeats a pass for lack of memory would wait for them forever.
            self._model.broadcast_buffers = False
        self._has_chosen_way = False
        self._packed: PackedPasses | None = None
        self._dropout: AbstractContextManager[object] = nullcontext()
        weakref.finalize(self, _break_cycles, module, adam, self.optimizer)

    @property
    def is_packed(self) -> bool:
        """Whether steps take the packed way. The first step decides that."""
        return self._packed is not None

    def run(self, accumulate: Callable[[Step, Tally], None], step: Step) -> Tally:
        """Call `accumulate` until the step fits into memory, then join the gradients and tallies of all processes."""
        hardware = self.reader.hardware
        tally = Tally(step, self.accelerator)
        work = partial(accumulate, step, tally)
        with hardware.repeatable():
            if not self._has_chosen_way:
                self._choose_way(step)
            if self._try_packed(work):
                return tally
            with self.reader.training_attention():
                with self.accelerator.no_sync(self._model):
                    hardware.within_memory(work)
                self._exchange_gradients()
        tally.join_processes()
        return tally

    def batches(self, step: Step) -> Iterable[Batch]:
        """Begin the step afresh, with no gradient and with its seed for dropout, and return its batches."""
        batches: Iterable[Batch]
        if self._packed:
            batches = self._packed.batches(step.rows)  # before seeding, since recording a graph draws random numbers
            self._packed.clear_gradients()
        else:
            batches = (batch for _, batch in self.reader.batches(step.rows))
            self.optimizer.zero_grad()
        torch.manual_seed(step.dropout_seed)
        if self.accelerator.device.type == "cpu":
            self._dropout = FastDropout(step.dropout_seed)
        return batches

    def forward(self, batch: Batch) -> Tensor:
        """Compute the batch's start and end logits, of shape (windows, 2, positions)."""
        if self._packed:
            return self._packed.forward(batch)
        with self._dropout:
            return self._model(**batch.inputs)

    def backward(self, share: Tensor) -> None:
        """Add the gradient of one batch's share of the loss.

        `accelerator.accumulate` would average the batches' means, but they differ in size and number.
        """
        self.accelerator.backward(share * self.accelerator.num_processes)  # the processes' gradients get averaged

    def clip_gradient(self, max_norm: float) -> Tensor:
        """Shorten the gradient to this norm at most. Returns the norm that it had."""
        return self.accelerator.clip_grad_norm_(self.parameters, max_norm)

    def update(self, learning_rate: float, gradient_norm: Tensor) -> None:
        """Take Adam's step, unless the gradient is not finite."""
        self.optimizer.param_groups[0]["lr"] = learning_rate  # a prepared scheduler would step once per process
        if self.scaler:  # under fp16, the scaler skips such a step itself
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

    def _choose_way(self, step: Step) -> None:
        """Take the packed way if this machine has it and it agrees with the plain way, and say which way it is."""
        self._has_chosen_way = True
        reason = obstacle(self.reader) or self._start_packing(step)
        if reason:
            self._take_micro_batches(reason)
        else:
            say("Steps run packed: in one pass, compiled, and replayed as CUDA graphs")

    def _start_packing(self, step: Step) -> str:
        """Check and compile the packed way. Returns the reason if that fails, and else an empty text."""
        try:
            self._packed = PackedPasses(self.reader, self.parameters)
            # A skipped step makes Adam claim its memory now. Later, the graphs might have left it none.
            self._packed.clear_gradients()
            self._step_unless(torch.ones((), device=self.accelerator.device))
            self._packed.start(step.rows)
        except torch.OutOfMemoryError:
            return TOO_LITTLE_MEMORY
        except (CannotPack, RuntimeError) as error:
            return first_line(error)
        return ""

    def _try_packed(self, work: Callable[[], None]) -> bool:
        """Do a step's work the packed way, with smaller passes if memory runs out. False if it cannot be done."""
        while self._packed:
            failure = ""
            try:
                work()
                return True
            except CannotPack as error:
                failure = str(error)
            except torch.OutOfMemoryError:
                pass
            # Memory is freed outside the handlers, whose tracebacks keep the failed tensors alive.
            if not failure and self._packed.shrink():
                say(f"Out of memory; continuing with at most {self._packed.token_budget} tokens in a packed pass")
            else:
                self._take_micro_batches(failure or TOO_LITTLE_MEMORY)
        return False

    def _take_micro_batches(self, reason: str) -> None:
        say(f"Steps run in micro-batches: {reason}")
        if self._packed:
            gc.collect()  # the compiler's errors hold their frames in cycles
            self.close()

    def _step_unless(self, skip: Tensor) -> None:
        """Take Adam's step, or skip it. Fused Adam reads `found_inf` on the device, so Python need not wait."""
        adam = self.optimizer.optimizer
        adam.found_inf = skip.float()
        try:
            adam.step()
        finally:
            del adam.found_inf

    def _exchange_gradients(self) -> None:
        """Average the processes' gradients, by one tiny pass outside `no_sync`.

        A process's last real pass cannot do it: the process may have no pass, or may have to repeat it.
        """
        if self.accelerator.num_processes > 1:
            logits = self._model(**self.reader.smallest_batch().inputs)
            self.accelerator.backward(0 * logits.sum())


def _break_cycles(*prepared: object) -> None:
    """Empty these objects, which under mixed precision accelerate makes refer to themselves.

    They would keep the weights and Adam's state until the garbage collector came, which a full GPU does not prompt.
    """
    for prepared_object in prepared:
        vars(prepared_object).clear()


class _Logits(torch.nn.Module):
    """Wraps the model for accelerate, which patches the module that it prepares. The user's model stays as it is."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.model = reader.model
        self._forward = reader.forward

    def forward(self, **inputs: Tensor) -> Tensor:
        return self._forward(inputs)
