"""What an audit measures in each view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perturbqa.data.example import Example, Span
from perturbqa.intervals import Array, Interval, bounded_mean_interval, wilson_interval
from perturbqa.metrics import answer_words
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.registry import ROTATED
from perturbqa.perturbations.view import View
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import ReplyRows, Rows

CONFIDENT = 0.5  # more likely than all other answers together
SCORES = ("f1", "accuracy", "f1_with_abstention", "entropy", "confidence")
SHARES = ("sure", "sure_when_clean", "repeats", "repeats_confidently", "abstains")
MEASURES = (*SCORES, *SHARES)
_AGAINST_CLEAN = ("sure_when_clean", "repeats", "repeats_confidently")


class Answer(NamedTuple):
    """Its text is None if the model abstained. Only a model that marks its answer gives a span."""

    text: str | None
    confidence: float
    span: Span | None = None

    @property
    def is_sure(self) -> bool:
        return self.text is not None and self.confidence >= CONFIDENT


class Case(NamedTuple):
    """One question, with the model's answer before and after a perturbation."""

    perturbed: Perturbed
    before: Answer
    after: Answer

    @property
    def is_same(self) -> bool:
        """As exact match would judge it, but for options, which may differ in no more than a sign."""
        before, after = (
            text if self.perturbed.original.options else answer_words(text or "")
            for text in (self.before.text, self.after.text)
        )
        return bool(before) and before == after


class ViewResult:
    """F1 and shares are in percent. `lacks` are the measures that do not apply to the model.

    A question that the perturbation could not change tests nothing, so it is not among the `cases`.
    The clean view is given no `clean` one, and has a case for every question.
    Inside, NaN stands for a question that a mean leaves out.
    """

    def __init__(
        self, asked: Sequence[Example], view: View, rows: Rows, lacks: Sequence[str], clean: "ViewResult | None" = None
    ) -> None:
        self.rows, self.lacks = rows, lacks if clean else (*lacks, *_AGAINST_CLEAN)
        self.cases: list[Case] = []
        abstains = abstentions(rows)
        for index in np.flatnonzero(rows.changed).tolist() if clean else range(len(asked)):
            shown = view(asked[index], EVALUATION_SEED)
            answer = _answer(shown, rows, index, abstains[index])
            self.cases.append(Case(shown, clean.cases[index].after if clean else answer, answer))
        is_sure = np.array([case.after.is_sure for case in self.cases], dtype=bool)
        is_same = np.array([case.is_same for case in self.cases], dtype=bool)
        # How sure a model is of the word "unanswerable" says nothing of how sure it is of an answer.
        gave_none = abstains & (np.array(rows.start) < 0)
        not_rotated = np.logical_not(rows.changed) & (view.name == ROTATED)
        self._values = {
            "f1": 100 * np.array(rows.f1),
            "accuracy": np.where(not_rotated, np.nan, 100 * np.array(rows.em)),
            "f1_with_abstention": 100 * np.array(rows.f1) * ~abstains,
            "entropy": np.where(gave_none | not_rotated, np.nan, rows.entropy),
            "confidence": np.where(gave_none | not_rotated, np.nan, rows.confidence),
            "sure": 100.0 * is_sure,
            "sure_when_clean": 100.0 * np.array([case.before.is_sure for case in self.cases]),
            "repeats": 100.0 * is_same,
            "repeats_confidently": 100.0 * (is_same & is_sure),
            "abstains": np.where(not_rotated, np.nan, 100.0 * abstains),
        }

    def values(self, measure: str) -> Array:
        """One for each question that the measure covers."""
        return np.empty(0) if measure in self.lacks else _present(self._values[measure])

    def minus(self, other: "ViewResult", measure: str) -> Array:
        """The difference on each question that the measure covers in both."""
        if measure in (*self.lacks, *other.lacks):
            return np.empty(0)
        return _present(self._values[measure] - other._values[measure])

    def count(self, share: str) -> int:
        return int(np.count_nonzero(_present(self._values[share])))

    def abstained(self, when_clean: bool = False) -> int:
        return sum((case.before if when_clean else case.after).text is None for case in self.cases)

    def interval(self, measure: str) -> Interval | None:
        if not len(values := self.values(measure)):
            return None
        if measure in SHARES:
            return wilson_interval(values, 0, 100)
        in_order = _present(self._values[measure][np.argsort(self.rows.id)])  # the book's order, so its draws too
        return bounded_mean_interval(in_order, 0, self.largest(measure))

    def largest(self, measure: str) -> float:
        return {"entropy": max(self.rows.ceiling), "confidence": 1}.get(measure, 100)


def abstentions(rows: Rows) -> NDArray[np.bool_]:
    """A record holds the best span even where the model prefers the first position, which means "no answer"."""
    return np.array(rows.abstains) if isinstance(rows, ReplyRows) else np.greater(rows.first_position, rows.confidence)


def _present(values: Array) -> Array:
    return values[~np.isnan(values)]


def _answer(shown: Perturbed, rows: Rows, index: int, abstains: bool) -> Answer:
    confidence, span = rows.confidence[index], (rows.start[index], rows.end[index])
    if abstains:
        return Answer(None, confidence)
    if isinstance(rows, ReplyRows):
        return Answer(rows.answer[index], confidence)
    return Answer(shown.answer_text(span), confidence, span)
