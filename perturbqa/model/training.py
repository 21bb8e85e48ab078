"""The method, top to bottom: perturb, forward, Eq. 5, step.

To change the objective, change `loss`. It is ordinary torch on every device, whichever way the engine runs the model.
Everything random in a step follows from the seed and the step's number, so a run resumes exactly.
"""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.model.ahead import ahead
from perturbqa.model.batching import Batch
from perturbqa.model.checkpoints import History
from perturbqa.model.curves import Tally, Values
from perturbqa.model.engine import Engine
from perturbqa.model.journal import open_journal
from perturbqa.model.losses import cross_entropy, entropy, objective
from perturbqa.model.reader import Reader
from perturbqa.model.run_identity import RunIdentity
from perturbqa.model.steps import Scheduled, Step, Steps, describe_left_out, must_wait, require_changes, schedule
from perturbqa.penalties import apply_penalty
from perturbqa.perturbations.view import View
from perturbqa.progress import say

MAX_GRADIENT_NORM = 1.0


def perturb(examples: Sequence[Example], view: View, seed: int, epoch: int) -> list[Example]:
    """The inputs of one entropy term. An unchanged example is left out, or it would be taught as sure and as unsure."""
    view.prepare(examples, seed, epoch)
    shown = (view.show(example, seed, epoch) for example in examples)
    return [Example(x.original.id, x.question, x.context) for x, changed in shown if changed]


def loss(logits: Tensor, batch: Batch, term_sizes: Tensor, lambdas: Tensor, config: Config) -> tuple[Tensor, Tensor]:
    """One batch's share of Eq. 5, and each window's part in it and entropy, for the curves.

    Term 0 is the clean one. `term_sizes` counts each term's windows in the whole step, so that the shares add up.
    """
    entropies = entropy(logits, batch.entropy_weights(config.entropy_over))
    doubt = entropies
    if config.users_penalty:
        doubt = -apply_penalty(config.users_penalty, *batch.in_full(logits, config.entropy_over))
    per_window = torch.where(batch.terms == 0, cross_entropy(logits, batch.weights, batch.labels), doubt)
    sums = [torch.where(batch.terms == term, per_window, 0).sum() for term in range(len(term_sizes))]
    means = torch.stack(sums) / term_sizes
    return objective(means, lambdas), torch.stack([per_window, entropies], dim=1).detach()


class Trainer:
    """Trains a reader one step at a time. `others` are the examples that a perturbation may draw on."""

    def __init__(self, reader: Reader, lambdas: Mapping[str, float], seed: int, others: Sequence[Example] = ()) -> None:
        self.reader = reader
        self.lambdas = lambdas
        self.seed = seed
        self.views = [reader.config.view(name).drawing_on(others) for name in lambdas]
        self.steps = Steps(reader, list(lambdas), seed)
        self.engine = Engine(reader)
        self._lambdas = torch.tensor(list(lambdas.values()), dtype=torch.float32, device=reader.hardware.device)

    def prepare(self, examples: Sequence[Example], epoch: int, number: int) -> Step:
        """Perturb a step's examples once for each entropy term, and cut all of them into windows."""
        perturbed = [perturb(self.steps.share_of(examples), view, self.seed, epoch) for view in self.views]
        return self.steps.cut(examples, perturbed, epoch, number)

    def prepare_ahead(self, scheduled: Sequence[Scheduled]) -> Generator[Step, None, None]:
        """Yield these steps, each prepared while earlier ones run."""
        return ahead(lambda step: self.prepare(*step), scheduled, self.reader.hardware.workers, must_wait(self.views))

    def accumulate(self, step: Step, tally: Tally) -> None:
        """Leave the gradient of Eq. 5 in the parameters, and each term's mean in the tally."""
        tally.clear()
        for batch in self.engine.batches(step):
            logits = self.engine.forward(batch)
            share, measures = loss(logits, batch, tally.term_sizes, self._lambdas, self.reader.config)
            self.engine.backward(share)
            tally.add(batch.terms, measures)

    def step(self, step: Step, learning_rate: float) -> Tally:
        """Take one step of Adam against Eq. 5."""
        self.reader.model.train()
        tally = self.engine.run(self.accumulate, step)  # it starts again with smaller batches if memory runs out
        tally.gradient_norm = self.engine.clip_gradient(MAX_GRADIENT_NORM)
        self.engine.update(learning_rate, tally.gradient_norm)
        return tally

    def backward(self, examples: Sequence[Example], epoch: int, number: int) -> tuple[Values, Counter[str]]:
        """Compute a step's gradient without taking the step. Returns its values for the curves, and its counts."""
        tally = self.engine.run(self.accumulate, self.prepare(examples, epoch, number))
        return tally.values(self.lambdas, self.reader.config), tally.counts


def train(
    reader: Reader,
    examples: Sequence[Example],
    lambdas: Mapping[str, float],
    seed: int = 0,
    checkpoint_folder: Path | None = None,
    log_folder: Path = Path("out", "logs"),
) -> History:
    """Minimize Eq. 5 in place, with one entropy term for each name in `lambdas`."""
    config = reader.config
    scheduled = schedule(examples, config, seed)
    trainer = Trainer(reader, lambdas, seed, others=examples)
    for view in trainer.views:
        require_changes(view, examples, config, seed)
    run = RunIdentity(reader, examples, trainer.views, lambdas, seed)
    with (
        closing(trainer.engine),
        open_journal(trainer.engine, run, len(scheduled), checkpoint_folder, log_folder) as journal,
        closing(trainer.prepare_ahead(scheduled[journal.history.steps :])) as steps,
    ):
        for step in steps:
            learning_rate = config.learning_rate * (1 - step.number / len(scheduled))
            journal.add(trainer.step(step, learning_rate), learning_rate)
    if lambdas:
        say(describe_left_out(journal.history.counts, lambdas, config.epochs * len(examples)))
    reader.trainings.append(run.settings())
    return journal.history
