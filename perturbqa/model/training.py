"""The method, top to bottom: perturb, compute Eq. 5, take a step.

Everything random in a step follows from the seed and the step's number, so a run resumes exactly.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from perturbqa.data.example import Example
from perturbqa.model.batching import Batch
from perturbqa.model.checkpoints import Checkpoints, History
from perturbqa.model.curves import Values, step_values
from perturbqa.model.engine import Engine
from perturbqa.model.losses import cross_entropy, entropy, objective
from perturbqa.model.reader import Reader
from perturbqa.model.run_identity import RunIdentity
from perturbqa.model.steps import Steps, describe_left_out, require_changes, schedule
from perturbqa.penalties import apply_penalty
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar, say

MAX_GRADIENT_NORM = 1.0


def perturb(examples: Sequence[Example], view: View, seed: int, epoch: int) -> list[Example]:
    """The inputs of one entropy term. An unchanged example is left out, or it would be taught as sure and as unsure."""
    view.prepare(examples, seed, epoch)
    shown = (view.show(example, seed, epoch) for example in examples)
    return [Example(x.original.id, x.question, x.context) for x, changed in shown if changed]


class Trainer:
    """One step at a time. `others` are the examples that a perturbation may draw on."""

    def __init__(self, reader: Reader, lambdas: Mapping[str, float], seed: int, others: Sequence[Example] = ()) -> None:
        self.reader, self.lambdas, self.seed = reader, lambdas, seed
        self.views = [reader.config.view(name).drawing_on(others) for name in lambdas]
        self.steps, self.engine = Steps(reader, self.views, seed, perturb), Engine(reader)
        self.parameters, self.optimizer = self.engine.parameters, self.engine.optimizer

    def loss(self, logits: Tensor, batch: Batch, windows: Tensor) -> tuple[Tensor, Tensor]:
        """A micro-batch's share of Eq. 5. Term 0 is the clean one, and `windows` counts each term over the step."""
        config = self.reader.config
        doubt = h = entropy(logits, batch.entropy_weights(config.entropy_over))
        if config.users_penalty:
            doubt = -apply_penalty(config.users_penalty, *batch.in_full(logits, config.entropy_over))
        per_window = torch.where(batch.terms == 0, cross_entropy(logits, batch.weights, batch.labels), doubt)
        means = torch.zeros_like(windows).index_add(0, batch.terms, per_window) / windows
        loss = objective(means, means.new_tensor(list(self.lambdas.values())))
        return loss, torch.stack([per_window, h], dim=1).detach()

    def backward(self, examples: Sequence[Example], epoch: int, step: int) -> tuple[Values, Counter[str]]:
        """Leave the gradient of Eq. 5 in the parameters. Returns the step's values for the curves, and its counts."""
        means, counts = self.engine.backward(self.steps.get(examples, epoch, step), self.loss)
        return step_values(means, self.lambdas, self.reader.config), counts

    def step(
        self, examples: Sequence[Example], epoch: int, step: int, learning_rate: float
    ) -> tuple[Values, Counter[str]]:
        self.reader.model.train()
        values, counts = self.backward(examples, epoch, step)
        norm = self.engine.accelerator.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.engine.require_finite(values["loss"] or 0, norm, step, self.seed, self.lambdas)
        self.optimizer.param_groups[0]["lr"] = learning_rate  # a prepared scheduler would step once per process
        self.optimizer.step()
        return values | {"learning_rate": learning_rate}, counts


def train(
    reader: Reader,
    examples: Sequence[Example],
    lambdas: Mapping[str, float],
    seed: int = 0,
    checkpoint_folder: Path | None = None,
    log_folder: Path = Path("out", "logs"),
) -> History:
    """Minimize Eq. 5 in place, with one entropy term for each name in `lambdas`."""
    steps = schedule(examples, reader.config, seed)
    trainer = Trainer(reader, lambdas, seed, others=examples)
    for view in trainer.views:
        require_changes(view, examples, reader.config, seed)
    run = RunIdentity(reader, examples, trainer.views, lambdas, seed)
    checkpoints = Checkpoints(checkpoint_folder, trainer.engine, run)
    history = checkpoints.resume()
    with (
        progress_bar("Training", len(steps), "step", done=history.steps) as bar,
        trainer.engine.tracking(log_folder, history.steps + 1, run.id, run.settings()) as log,
    ):
        for batch, epoch, step in trainer.steps.one_ahead(steps[history.steps :]):
            started = time.perf_counter()
            values, counts = trainer.step(batch, epoch, step, reader.config.learning_rate * (1 - step / len(steps)))
            history.add(values, counts, time.perf_counter() - started)
            log(values, history.steps)
            checkpoints.save_if_due(history)
            bar.update()
    if lambdas:
        say(describe_left_out(history.counts, lambdas, reader.config.epochs * len(examples)))
    reader.trainings.append(run.settings())
    return history
