"""The method, from top to bottom: perturb, forward, Eq. 5, step.

Eq. 5 is the loss: the cross-entropy on clean examples, minus lambda times the entropy under each perturbation. Each of
those parts is a *term*, and is a mean over *windows*. A window is a question with as much of its passage as the model
reads at once.

To change the loss:
- Edit `loss`, below, or the equations in `losses.py` that it calls. A study notices such an edit, and trains again.
  After any other change to training, raise `METHOD_VERSION` in `study/keys.py`, or it will reuse its old runs.
- Or, to replace only the entropy and edit nothing, pass `train` a `penalty`. See `Penalty` in `terms.py`.

To add a perturbation, write a function like those of `perturbations/paper.py`, and pass it in an `EntropyTerm`:

    def first_half(example, rng):
        return Perturbed(example, example.question, example.context[: len(example.context) // 2])

    train(reader, examples, [EntropyTerm(first_half, weight=0.1)])

`perturbqa.train`, the notebooks and the commands take names in place of functions, and then call this `train`. For
them, decorate your function with `perturbqa.register`, or your penalty with `perturbqa.register_penalty`.

Everything random in a step follows from the seed and the step's number, so a run resumes exactly.
"""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing

import torch
from torch import Tensor

from perturbqa.data.example import Example
from perturbqa.model.ahead import ahead
from perturbqa.model.batching import Batch
from perturbqa.model.curves import History, Tally, Values
from perturbqa.model.engine import Engine
from perturbqa.model.journal import Checkpointer, Journal, Tracker
from perturbqa.model.losses import cross_entropy, entropy, objective
from perturbqa.model.reader import Reader
from perturbqa.model.saving import describe_training
from perturbqa.model.steps import Scheduled, Step, StepCutter, require_changes, schedule
from perturbqa.model.terms import CLEAN_TERM, EntropyTerm, Penalty, apply_penalty, lambdas_of
from perturbqa.perturbations.perturbed import rng_for

MAX_GRADIENT_NORM = 1.0


def perturb(examples: Sequence[Example], term: EntropyTerm, seed: int, epoch: int) -> list[Example]:
    """Perturb a step's examples for one entropy term. The entropy needs no answers, so the results have none."""
    if term.prefetch:
        term.prefetch(examples, seed, epoch)
    inputs = []
    for example in examples:
        perturbed = term.perturbation(example, rng_for(example, seed, epoch))
        # An unchanged example is left out, or the model would be taught to be both sure and unsure of it.
        if perturbed.changed or term.keeps_unchanged:
            inputs.append(Example(example.id, perturbed.question, perturbed.context))
    return inputs


def loss(
    logits: Tensor, batch: Batch, term_sizes: Tensor, lambdas: Tensor, entropy_over: str, penalty: Penalty | None
) -> tuple[Tensor, Tensor]:
    """Return one batch's share of Eq. 5, and each window's measures for the training curves.

    A batch mixes clean and perturbed windows, and `batch.terms` says which term each belongs to. `term_sizes` counts
    each term's windows in the whole step, so that the shares of a step's batches add up to Eq. 5.
    """
    # A clean window gives its cross-entropy, and a perturbed one its doubt. Each has the shape (windows,).
    entropies = entropy(logits, batch.entropy_weights(entropy_over))
    if penalty:
        padded_logits, mask = batch.in_full(logits, entropy_over)
        doubts = -apply_penalty(penalty, padded_logits, mask)  # training raises doubt, and lowers a penalty
    else:
        doubts = entropies
    cross_entropies = cross_entropy(logits, batch.weights, batch.labels)
    per_window = torch.where(batch.terms == CLEAN_TERM, cross_entropies, doubts)

    # One mean for each term: first the cross-entropy, then the doubt under each perturbation.
    term_sums = [torch.where(batch.terms == term, per_window, 0).sum() for term in range(len(term_sizes))]
    term_means = torch.stack(term_sums) / term_sizes
    share = objective(term_means, lambdas)  # Eq. 5

    measures = torch.stack([per_window, entropies], dim=1).detach()
    return share, measures


class Trainer:
    """Trains a reader one step at a time: `prepare` makes a step's inputs, and `step` learns from them.

    Its `engine` holds what is not the method: the optimizer, the precision, and fitting a step into memory.
    """

    def __init__(self, reader: Reader, terms: Sequence[EntropyTerm], seed: int, penalty: Penalty | None = None) -> None:
        self.reader = reader
        self.terms = terms
        self.seed = seed
        self.penalty = penalty
        self.lambdas = lambdas_of(terms)
        self.engine = Engine(reader)
        self._cutter = StepCutter(reader, list(self.lambdas), seed)
        device = reader.hardware.device
        self._lambda_tensor = torch.tensor(list(self.lambdas.values()), dtype=torch.float32, device=device)

    def prepare(self, examples: Sequence[Example], epoch: int, number: int) -> Step:
        """Perturb a step's examples once for each entropy term, and cut all of them into windows."""
        clean = self._cutter.share_of(examples)  # all of them, unless several processes train together
        perturbed = [perturb(clean, term, self.seed, epoch) for term in self.terms]
        return self._cutter.cut(examples, perturbed, epoch, number)

    def prepare_ahead(self, scheduled: Sequence[Scheduled]) -> Generator[Step, None, None]:
        """Yield these steps, each prepared while earlier ones run."""
        in_turn = not all(term.runs_ahead for term in self.terms)
        return ahead(lambda step: self.prepare(*step), scheduled, self.reader.hardware.workers, in_turn)

    def accumulate(self, step: Step, tally: Tally) -> None:
        """Compute the gradient of Eq. 5 batch by batch. The tally gathers each term's mean, for the curves."""
        entropy_over = self.reader.config.entropy_over
        tally.clear()
        for batch in self.engine.batches(step):
            logits = self.engine.forward(batch)  # (windows, 2, positions): start, then end
            share, measures = loss(logits, batch, tally.term_sizes, self._lambda_tensor, entropy_over, self.penalty)
            self.engine.backward(share)
            tally.add(batch.terms, measures)

    def step(self, step: Step, learning_rate: float) -> Tally:
        """Take one step of Adam to lower Eq. 5, and return what the step measured."""
        self.reader.model.train()
        tally = self.engine.run(self.accumulate, step)  # it starts again with smaller batches if memory runs out
        tally.gradient_norm = self.engine.clip_gradient(MAX_GRADIENT_NORM)
        self.engine.update(learning_rate, tally.gradient_norm)
        return tally

    def backward(self, examples: Sequence[Example], epoch: int, number: int) -> tuple[Values, Counter[str]]:
        """Compute a step's gradient without taking the step. Returns its values for the curves, and its counts."""
        tally = self.engine.run(self.accumulate, self.prepare(examples, epoch, number))
        return tally.values(self.lambdas, self.penalty), tally.counts


def train(
    reader: Reader,
    examples: Sequence[Example],
    terms: Sequence[EntropyTerm],
    seed: int = 0,
    *,
    penalty: Penalty | None = None,
    checkpointer: Checkpointer | None = None,
    tracker: Tracker | None = None,
) -> History:
    """Train the reader's model to minimize Eq. 5, and return the curves. With no `terms`, this is plain fine-tuning.

    A `checkpointer` lets an interrupted run resume, and a `tracker` shows the curves while it goes.
    """
    recipe = reader.config
    scheduled = schedule(examples, recipe, seed)
    require_changes(terms, examples, recipe.epochs, seed)
    trainer = Trainer(reader, terms, seed, penalty)
    with closing(trainer.engine):
        journal = Journal(trainer.engine, trainer.lambdas, penalty, seed, len(scheduled), checkpointer, tracker)
        remaining = scheduled[journal.history.steps :]  # a run that resumes has done some steps already
        with journal, closing(trainer.prepare_ahead(remaining)) as steps:
            for step in steps:
                learning_rate = recipe.learning_rate * (1 - step.number / len(scheduled))  # falls linearly to zero
                tally = trainer.step(step, learning_rate)
                journal.add(tally, learning_rate)
    journal.say_what_was_left_out(recipe.epochs * len(examples))
    reader.trainings.append(describe_training(recipe, len(examples), trainer.lambdas, penalty, seed))
    return journal.history
