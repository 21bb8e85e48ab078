"""The order of a run's steps, and the way from a step's examples to its labelled windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import Row
from perturbqa.model.reader import Reader
from perturbqa.model.recipe import Recipe
from perturbqa.model.terms import CLEAN_TERM, EntropyTerm
from perturbqa.model.windows import NO_ANSWER, Window
from perturbqa.perturbations.perturbed import rng_for


class Scheduled(NamedTuple):
    """A step that is still to be prepared. Its `number` counts from 0 over the whole run."""

    examples: Sequence[Example]
    epoch: int
    number: int


@dataclass(frozen=True)
class Step:
    """One process's part of a step, ready for the model."""

    number: int
    dropout_seed: int
    rows: list[Row]
    expected_rows: list[float]  # for each term, its mean number of rows over the draws of `entropy_share`
    counts: dict[str, int]  # such as its tokens; the run's `History` adds them up


def schedule(examples: Sequence[Example], recipe: Recipe, seed: int) -> list[Scheduled]:
    """List every step of a run. Each epoch has the examples in a new order."""
    require_spans(examples)
    steps: list[Scheduled] = []
    for epoch in range(recipe.epochs):
        order = Random(f"{seed}/{epoch}").sample(examples, len(examples))
        for first in range(0, len(order), recipe.batch_size):
            steps.append(Scheduled(order[first : first + recipe.batch_size], epoch, len(steps)))
    return steps


def require_spans(examples: Sequence[Example]) -> None:
    """Refuse to train on no examples, or on one whose answer has no place in its context."""
    if not examples:
        raise PerturbQAError("There are no examples to train on")
    for example in examples:
        if not example.spans:
            raise PerturbQAError(f"Question {example.id!r} has no answer span to train on; leave it out")


def require_changes(terms: Sequence[EntropyTerm], examples: Sequence[Example], epochs: int, seed: int) -> None:
    """Refuse a perturbation that changes no example in any epoch, since its entropy term would do nothing."""
    for term in terms:
        results = (
            term.perturbation(example, rng_for(example, seed, epoch)) for epoch in range(epochs) for example in examples
        )
        if not term.keeps_unchanged and not any(perturbed.changed for perturbed in results):
            raise PerturbQAError(
                f"The perturbation {term.name!r} changes none of the {len(examples):,} training examples, so its "
                "entropy term would be empty; mend it, or leave it out (in a study, of 'perturbations' and "
                "'terms_of_all')"
            )


class StepCutter:
    """Cuts the steps of one run into labelled windows. `names` are those of its entropy terms."""

    def __init__(self, reader: Reader, names: Sequence[str], seed: int) -> None:
        self._reader = reader
        self._names = names
        self._seed = seed

    def share_of(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Those of a step's examples that this process trains on."""
        accelerator = self._reader.hardware.accelerator
        return examples[accelerator.process_index :: accelerator.num_processes]

    def cut(self, examples: Sequence[Example], perturbed: Sequence[Sequence[Example]], epoch: int, number: int) -> Step:
        """Make the step for these examples. `perturbed` holds what each perturbation made of this process's share."""
        clean = self.share_of(examples)
        counts = {"tokens": 0, "answers_in_no_window": 0}
        for name, inputs in zip(self._names, perturbed, strict=True):
            counts[f"unchanged/{name}"] = len(clean) - len(inputs)

        # Even what `entropy_share` does not draw is tokenized, since a term's size counts all of its windows.
        # A mean over only the drawn windows would give long passages too little weight.
        inputs_by_term = [clean, *perturbed]
        pairs = [(example.question, example.context) for inputs in inputs_by_term for example in inputs]
        windows_by_example = iter(self._reader.windows(pairs))

        rows: list[Row] = []
        expected_rows = []
        for term, inputs in enumerate(inputs_by_term):
            drawn_ids, chance = self._draw(examples, number, term)
            window_count = 0
            for example in inputs:
                windows = next(windows_by_example)
                window_count += len(windows)
                if example.id not in drawn_ids:
                    continue
                new_rows = self._label(example, windows, term, epoch)
                rows += new_rows
                counts["tokens"] += sum(len(window.input_ids) for window in windows)
                if term == CLEAN_TERM and all(row.label == NO_ANSWER for row in new_rows):
                    counts["answers_in_no_window"] += 1
            expected_rows.append(chance * window_count)

        process = self._reader.hardware.accelerator.process_index
        dropout_seed = Random(f"{self._seed}/{number}/{process}").getrandbits(63)
        return Step(number, dropout_seed, rows, expected_rows, counts)

    def _label(self, example: Example, windows: Sequence[Window], term: int, epoch: int) -> list[Row]:
        """Give each of an example's windows its stand-ins for padding and, in the clean term, its answer."""
        rng = Random(f"{self._seed}/{epoch}/{example.id}/{term}")
        rows = []
        for window in windows:
            answer = window.positions(example.spans[0]) if term == CLEAN_TERM else None
            stand_ins = self._reader.padding.choose(len(window.input_ids), rng)
            rows.append(Row(window, stand_ins, term, answer or NO_ANSWER))
        return rows

    def _draw(self, examples: Sequence[Example], number: int, term: int) -> tuple[set[str], float]:
        """The ids that a term sees in this step, the same on every process, and the chance of being among them."""
        ids = list(dict.fromkeys(example.id for example in examples))
        share = 1.0 if term == CLEAN_TERM else self._reader.config.entropy_share
        size = max(round(share * len(ids)), 1)
        drawn_ids = Random(f"{self._seed}/{number}/share/{term}").sample(ids, size)
        return set(drawn_ids), size / len(ids)
