"""What an audit measures in each view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perturbqa.data.example import Example, Span
from perturbqa.intervals import Array, Interval, bounded_mean_interval, wilson_interval
from perturbqa.metrics import answer_words
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import Rows

CONFIDENT = 0.5  # more likely than all other spans together


@dataclass(frozen=True)
class Case:
    """One question that a perturbation changed, with the model's answer before and after."""

    perturbed: Perturbed
    clean_span: Span
    span: Span
    clean_confidence: float
    confidence: float

    @property
    def is_same(self) -> bool:
        """As exact match would judge it."""
        words = answer_words(self.perturbed.original.context[slice(*self.clean_span)])
        return bool(words) and words == answer_words(self.perturbed.answer_text(self.span))


@dataclass(frozen=True)
class ViewResult:
    """F1 and shares are in percent. The clean view has no `clean` and no `cases`, and stored studies no `cases`."""

    rows: Rows
    cases: list[Case] | None = None
    clean: Rows | None = None

    @cached_property
    def repeats(self) -> list[Case] | None:
        return None if self.cases is None else [case for case in self.cases if case.is_same]

    @property
    def tested(self) -> list[bool]:
        """A question that the perturbation could not change tests nothing."""
        return self.rows.changed if self.clean else [True] * len(self.rows.id)

    def values(self, measure: str) -> Array:
        """One for each question that the measure covers."""
        return np.array(MEASURES[measure].values(self), dtype=float)

    def count(self, share: str) -> int:
        return int(np.count_nonzero(self.values(share)))

    def interval(self, measure: str) -> Interval | None:
        values = self.values(measure)
        if not len(values):
            return None
        if MEASURES[measure].is_share:
            return wilson_interval(values, 0, 100)
        in_order = values[np.argsort(self.rows.id)]  # the book's order, so its draws too
        return bounded_mean_interval(in_order, 0, self.largest(measure))

    def minus(self, other: "ViewResult", measure: str) -> Interval | None:
        """The difference from another model on the same questions, paired."""
        if not len(values := self.values(measure)):
            return None
        return bounded_mean_interval(values - other.values(measure), -other.largest(measure), self.largest(measure))

    def largest(self, measure: str) -> float:
        return {"entropy": max(self.rows.ceiling), "confidence": 1}.get(measure, 100)

    def sure(self, rows: Rows | None) -> list[float]:
        return [100.0 * (p >= CONFIDENT) for p in np.compress(self.tested, rows.confidence)] if rows else []

    def repeated(self, confidence: float) -> list[float]:
        if self.repeats is None:
            return []
        ids = {case.perturbed.original.id for case in self.repeats if case.confidence >= confidence}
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
    "sure": Measure("sure, %", 0, lambda view: view.sure(view.rows), True),
    "sure_when_clean": Measure("sure when clean, %", 0, lambda view: view.sure(view.clean), True),
    "repeats": Measure("same answer, %", 0, lambda view: view.repeated(0), True),
    "repeats_confidently": Measure("same and sure, %", 0, lambda view: view.repeated(CONFIDENT), True),
    "abstains": Measure("abstains, %", 0, ViewResult.abstained, True),
}


def find_cases(examples: Sequence[Example], view: View, clean: Rows, rows: Rows) -> list[Case]:
    """The most confident first, whatever the answer."""
    cases = []
    for index, example in enumerate(examples):
        if rows.changed[index]:
            before, after = ((own.start[index], own.end[index]) for own in (clean, rows))
            perturbed = view(example, EVALUATION_SEED)
            cases.append(Case(perturbed, before, after, clean.confidence[index], rows.confidence[index]))
    return sorted(cases, key=lambda case: -case.confidence)
