"""The training loop. Everything random in a step follows from the seed and the step, so a run resumes exactly."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import torch

from perturbqa.config import RECIPE
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.model.batching import Row
from perturbqa.model.checkpoints import Checkpoints, History
from perturbqa.model.dropout import FastDropout
from perturbqa.model.losses import cross_entropy, entropy, objective
from perturbqa.model.reader import Reader
from perturbqa.model.windows import NO_ANSWER
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar

MAX_GRADIENT_NORM = 1.0


def train(
    reader: Reader,
    examples: Sequence[Example],
    lambdas: Mapping[str, float],
    seed: int = 0,
    checkpoint_folder: Path | None = None,
) -> History:
    """Minimize Eq. 5 in place, with one entropy term for each name in `lambdas`."""
    config = reader.config
    _require_labels(examples)
    steps_per_epoch = math.ceil(len(examples) / config.batch_size)
    total_steps = steps_per_epoch * config.epochs
    trainer = Trainer(reader, lambdas, seed)
    run = digest([seed, dict(lambdas), [example.id for example in examples], config.select(*RECIPE)])
    checkpoints = Checkpoints(checkpoint_folder, run, reader, trainer.optimizer, trainer.scaler)
    history = checkpoints.resume()

    with progress_bar("Training", total_steps, "step", done=history.steps) as bar:
        for epoch in range(config.epochs):
            order = Random(f"{seed}/{epoch}").sample(examples, len(examples))
            for step in range(max(history.steps, epoch * steps_per_epoch), (epoch + 1) * steps_per_epoch):
                started = time.perf_counter()
                first = (step % steps_per_epoch) * config.batch_size
                learning_rate = config.learning_rate * (1 - step / total_steps)
                values, counts = trainer.step(order[first : first + config.batch_size], epoch, step, learning_rate)
                history.add(values, counts, time.perf_counter() - started)
                checkpoints.save_if_due(history)
                bar.update()
    return history


def _require_labels(examples: Sequence[Example]) -> None:
    if not examples:
        raise PerturbQAError("There are no examples to train on")
    if unlabelled := next((example for example in examples if not example.spans), None):
        raise PerturbQAError(f"Question {unlabelled.id!r} has no answer span to train on; leave it out")


@dataclass
class Trainer:
    """One optimizer step at a time, for `train` and for timing."""

    reader: Reader
    lambdas: Mapping[str, float]
    seed: int
    views: list[View] = field(init=False)

    def __post_init__(self) -> None:
        config, hardware, model = self.reader.config, self.reader.hardware, self.reader.model
        self.views = [config.view(name) for name in self.lambdas]
        self.reader.freeze_lower_layers()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.Adam(self.parameters, lr=config.learning_rate, eps=1e-8, fused=True)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        if hardware.device.type == "cpu":
            model.set_attn_implementation("eager")  # its dropout is one that FastDropout can replace

    def step(
        self, examples: Sequence[Example], epoch: int, step: int, learning_rate: float
    ) -> tuple[dict[str, float | None], Counter[str]]:
        """Returns the step's values for the curves, and its counts."""
        self.reader.model.train()
        values, counts = self.backward(examples, epoch, step)
        self.scaler.unscale_(self.optimizer)
        norm = self.reader.hardware.accelerator.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        # Under fp16 an overflowing gradient is routine: the scaler skips the step and lowers its scale.
        if not math.isfinite(values["loss"] or 0) or not (self.scaler.is_enabled() or math.isfinite(norm)):
            raise PerturbQAError(
                f"The loss or its gradient is not finite at step {step + 1} (model {self.reader.model.name_or_path}, "
                f"seed {self.seed}, lambdas {dict(self.lambdas)}, learning_rate {self.reader.config.learning_rate}, "
                f"precision {self.reader.hardware.precision}); try a lower learning_rate or precision=fp32"
            )
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return values | {"learning_rate": learning_rate}, counts

    def backward(
        self, examples: Sequence[Example], epoch: int, step: int
    ) -> tuple[dict[str, float | None], Counter[str]]:
        """Leave the gradient of Eq. 5 over the whole step, from all processes, in the parameters."""
        hardware, accelerator = self.reader.hardware, self.reader.hardware.accelerator
        rows, counts = self._rows(examples[accelerator.process_index :: accelerator.num_processes], epoch)
        rows_per_term = torch.bincount(torch.tensor([r.term for r in rows], dtype=torch.long), minlength=self._terms)
        local = torch.cat([rows_per_term, torch.tensor(list(counts.values()))]).to(hardware.device)
        windows, totals = accelerator.reduce(local, "sum").split([self._terms, len(counts)])
        lambdas = torch.tensor(list(self.lambdas.values()), device=hardware.device)

        def accumulate() -> torch.Tensor:
            self.optimizer.zero_grad()
            dropout_seed = Random(f"{self.seed}/{step}/{accelerator.process_index}").getrandbits(63)
            torch.manual_seed(dropout_seed)
            dropout = FastDropout(dropout_seed) if hardware.device.type == "cpu" else nullcontext()
            means = torch.zeros(self._terms, device=hardware.device)
            for _, batch in self.reader.batches(rows):
                with dropout:
                    logits = self.reader.logits(batch)
                per_window = torch.where(
                    batch.terms == 0,
                    cross_entropy(logits, batch.weights, batch.labels),
                    entropy(logits, batch.entropy_weights(self.reader.config.entropy_over)),
                )
                # Each sum is divided by its count over the whole step, so micro-batches add up to one large batch.
                share = torch.zeros_like(means).index_add(0, batch.terms, per_window) / windows.clamp(min=1)
                self.scaler.scale(objective(share, lambdas)).backward()
                means += share.detach()
            return means

        with hardware.repeatable():
            means = accelerator.reduce(hardware.within_memory(accumulate), "sum")
        if accelerator.num_processes > 1:
            self._sum_gradients()
        names = ["cross_entropy", *(f"entropy/{name}" for name in self.lambdas)]
        values = {
            name: mean if n else None for name, mean, n in zip(names, means.tolist(), windows.tolist(), strict=True)
        }
        values["loss"] = objective(means, lambdas).item()
        return values, Counter(dict(zip(counts, totals.tolist(), strict=True)))

    @property
    def _terms(self) -> int:
        return 1 + len(self.views)

    def _rows(self, examples: Sequence[Example], epoch: int) -> tuple[list[Row], dict[str, int]]:
        """Perturb and tokenize now, so that nothing is prepared or cached ahead of its step."""
        counts = dict.fromkeys(["tokens", "answers_in_no_window", *(f"unchanged/{name}" for name in self.lambdas)], 0)
        inputs = [(0, example, (example.question, example.context)) for example in examples]
        for term, view in enumerate(self.views, start=1):
            for example in examples:
                perturbed, changed = view.show(example, self.seed, epoch)
                if changed:
                    inputs.append((term, example, (perturbed.question, perturbed.context)))
                else:  # it would be asked to be sure and unsure of the same input
                    counts[f"unchanged/{view.name}"] += 1
        rows = []
        for (term, example, _), windows in zip(inputs, self.reader.windows([x[2] for x in inputs]), strict=True):
            rng = Random(f"{self.seed}/{epoch}/{example.id}/{term}")
            labels = [window.positions(example.spans[0]) if term == 0 else None for window in windows]
            counts["answers_in_no_window"] += term == 0 and not any(labels)
            for window, label in zip(windows, labels, strict=True):
                rows.append(
                    Row(window, self.reader.padding.choose(len(window.input_ids), rng), term, label or NO_ANSWER)
                )
                counts["tokens"] += len(window.input_ids)
        return rows, counts

    def _sum_gradients(self) -> None:
        """One exchange a step, in place of DDP's hooks, which need every process to make the same passes."""
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        summed = self.reader.hardware.accelerator.reduce(torch.cat([gradient.flatten() for gradient in own]), "sum")
        for parameter, part in zip(self.parameters, summed.split([p.numel() for p in self.parameters]), strict=True):
            parameter.grad = part.view_as(parameter)
