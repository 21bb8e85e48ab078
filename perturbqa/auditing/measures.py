"""What an audit measures in each view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from perturbqa.data.example import Example, Span
from perturbqa.intervals import Array, Interval, mean_interval
from perturbqa.metrics import answer_words
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import Rows

CONFIDENT = 0.5  # more likely than all other spans together


@dataclass(frozen=True)
class Repeat:
    """A question that got the same answer after a perturbation as before it."""

    perturbed: Perturbed
    clean_span: Span
    span: Span
    clean_confidence: float
    confidence: float


@dataclass(frozen=True)
class ViewResult:
    """F1 and shares are in percent. `repeats` is None for the clean view, and where the texts are not at hand."""

    rows: Rows
    repeats: list[Repeat] | None = None

    def values(self, measure: str) -> Array:
        """One for each question that the measure covers."""
        return np.array(MEASURES[measure].values(self), dtype=float)

    def interval(self, measure: str) -> Interval | None:
        values = self.values(measure)
        if not len(values):
            return None
        if MEASURES[measure].is_share:  # a bootstrap would call 0 of 20 certain
            low, high = binomtest(np.count_nonzero(values), len(values)).proportion_ci(method="wilson")
            return Interval(float(values.mean()), 100 * float(low), 100 * float(high))
        return mean_interval(values[None, np.argsort(self.rows.id)])  # the book's order, so its draws too

    def repeated(self, confidence: float) -> list[float]:
        if self.repeats is None:
            return []
        ids = {repeat.perturbed.original.id for repeat in self.repeats if repeat.confidence >= confidence}
        return [100.0 * (name in ids) for name, changed in zip(self.rows.id, self.rows.changed, strict=True) if changed]

    def abstained(self) -> list[float]:
        pairs = zip(self.rows.first_position, self.rows.confidence, strict=True)
        return [100.0 * (no_answer > answer) for no_answer, answer in pairs]


@dataclass(frozen=True)
class Measure:
    title: str
    decimals: int
    values: Callable[[ViewResult], Sequence[float]]
    is_share: bool = False


MEASURES = {
    "f1": Measure("F1", 1, lambda view: [100 * f1 for f1 in view.rows.f1]),
    "entropy": Measure("entropy", 2, lambda view: view.rows.entropy),
    "confidence": Measure("confidence", 2, lambda view: view.rows.confidence),
    "repeats": Measure("same answer, %", 0, lambda view: view.repeated(0), True),
    "repeats_confidently": Measure("same and sure, %", 0, lambda view: view.repeated(CONFIDENT), True),
    "abstains": Measure("abstains, %", 0, ViewResult.abstained, True),
}


def find_repeats(examples: Sequence[Example], view: View, clean: Rows, rows: Rows) -> list[Repeat]:
    """The most confident first. Answers are the same if exact match would say so."""
    repeats = []
    for index, example in enumerate(examples):
        if not rows.changed[index]:
            continue
        perturbed = view(example, EVALUATION_SEED)
        before, after = ((own.start[index], own.end[index]) for own in (clean, rows))
        words = answer_words(example.context[slice(*before)])
        if words and words == answer_words(perturbed.answer_text(after)):
            repeats.append(Repeat(perturbed, before, after, clean.confidence[index], rows.confidence[index]))
    return sorted(repeats, key=lambda repeat: -repeat.confidence)
