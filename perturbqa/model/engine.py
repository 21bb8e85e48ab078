"""A model and its optimizer under accelerate, and what it takes to fit a step into the machine."""

import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate.tracking import get_available_trackers
from accelerate.utils import DistributedDataParallelKwargs, GradientAccumulationPlugin
from torch import Tensor

from perturbqa.errors import PerturbQAError, refusing
from perturbqa.model.batching import Batch
from perturbqa.model.cpu_kernels import FastDropout
from perturbqa.model.hardware import new_accelerator, separate_state
from perturbqa.model.reader import Reader
from perturbqa.model.steps import Step

Loss = Callable[[Tensor, Batch, Tensor], tuple[Tensor, Tensor]]
"""From logits, their batch and each term's number of windows: the loss, and two measures of each window to log."""

Log = Callable[[Mapping[str, float | None], int], None]


class Engine:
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
        weakref.finalize(self, _empty, module, optimizer, self.optimizer)

    def backward(self, step: Step, loss: Loss) -> tuple[list[list[float] | None], Counter[str]]:
        """Leave the whole step's gradient in the parameters. Returns each term's mean measures, and the counts."""
        hardware, terms = self._reader.hardware, len(step.expected)
        rows = Counter(row.term for row in step.rows)
        drawn, expected = self._total([[rows[term] for term in range(terms)], step.expected])
        with hardware.repeatable(), self._reader.training():
            means = hardware.within_memory(partial(self._accumulate, step, loss, drawn, expected))
            self._exchange_gradients()
        pairs = zip(self.accelerator.reduce(means, "sum").tolist(), drawn.tolist(), strict=True)
        counts = dict(zip(step.counts, self._total(list(step.counts.values())).tolist(), strict=True))
        return [mean if windows else None for mean, windows in pairs], Counter(counts)

    def require_finite(self, loss: float, norm: Tensor, step: int, seed: int, lambdas: Mapping[str, float]) -> None:
        # Under fp16 an overflowing gradient is routine: the scaler skips the step and lowers its scale.
        if not math.isfinite(loss) or not (self.scaler or math.isfinite(norm)):
            raise PerturbQAError(
                f"The loss or its gradient is not finite at step {step + 1} (model {self._reader.model.name_or_path}, "
                f"seed {seed}, lambdas {dict(lambdas)}, learning_rate {self._reader.config.learning_rate}, "
                f"precision {self._reader.hardware.precision}); try a lower learning_rate or precision=fp32"
            )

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

    def _accumulate(self, step: Step, loss: Loss, drawn: Tensor, expected: Tensor) -> Tensor:
        """`accelerator.accumulate` would average the micro-batches' means, but they differ in size and number."""
        self.optimizer.zero_grad()
        seed = Random(step.seed).getrandbits(63)
        torch.manual_seed(seed)
        dropout = FastDropout(seed) if drawn.device.type == "cpu" else nullcontext()
        means, windows = torch.zeros(len(drawn), 2, device=drawn.device), expected.masked_fill(expected == 0, 1)
        with self.accelerator.no_sync(self._model):
            for _, batch in self._reader.batches(step.rows):
                with dropout:
                    logits = self._model(**batch.inputs)
                share, measures = loss(logits, batch, windows)
                self.accelerator.backward(share * self.accelerator.num_processes)  # their gradients get averaged
                means += torch.zeros_like(means).index_add(0, batch.terms, measures) / drawn.clamp(min=1)[:, None]
        return means

    def _exchange_gradients(self) -> None:
        """One tiny pass outside `no_sync`. A process's last real pass will not do: it may have none, or repeat it."""
        if self.accelerator.num_processes > 1:
            self.accelerator.backward(0 * self._model(**self._reader.smallest_batch().inputs).sum())

    def _total(self, values: list[Any]) -> Tensor:
        return self.accelerator.reduce(torch.tensor(values, device=self.accelerator.device), "sum")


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
