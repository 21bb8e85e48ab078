"""What an audit measures in each view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import binomtest, norm

from perturbqa.data.example import Example, Span
from perturbqa.intervals import Array, Interval, difference_interval, mean_interval
from perturbqa.metrics import answer_words
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import Rows

CONFIDENT = 0.5  # more likely than all other spans together
FEW = 10  # below this many questions, a bootstrap has too little to resample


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


Repeat = Case  # its name in the first release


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
        if MEASURES[measure].is_share:  # a bootstrap would call 0 of 20 certain
            low, high = binomtest(self.count(measure), len(values)).proportion_ci(method="wilson")
            return Interval(float(values.mean()), 100 * float(low), 100 * float(high))
        bootstrap = mean_interval(values[None, np.argsort(self.rows.id)])  # the book's order, so its draws too
        return _widened(bootstrap, len(values), 0, self.largest(measure))

    def minus(self, other: "ViewResult", measure: str) -> Interval | None:
        """The difference from another model on the same questions, paired."""
        if not len(values := self.values(measure)):
            return None
        bootstrap = difference_interval(values[None], other.values(measure)[None])
        return _widened(bootstrap, len(values), -other.largest(measure), self.largest(measure))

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


def find_repeats(examples: Sequence[Example], view: View, clean: Rows, rows: Rows) -> list[Case]:
    """Only the cases that kept their answer."""
    return [case for case in find_cases(examples, view, clean, rows) if case.is_same]


def _widened(bootstrap: Interval, questions: int, least: float, most: float) -> Interval:
    """A bootstrap cannot imagine a question unlike those that it saw, so two right answers would give [100, 100].

    Wilson's interval for 0 of n bounds the share of such questions. Let that share score anything in the range.
    """
    if questions >= FEW and not np.isclose(bootstrap.low, bootstrap.high):
        return bootstrap
    z_squared = float(norm.ppf(0.975)) ** 2
    unseen, value = z_squared / (questions + z_squared), bootstrap.value
    low, high = value - unseen * (value - least), value + unseen * (most - value)
    return Interval(value, min(low, bootstrap.low), max(high, bootstrap.high))
