"""What an audit measures in each view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perturbqa.data.example import Example, Span
from perturbqa.intervals import Array, Interval, bounded_mean_interval, wilson_interval
from perturbqa.metrics import answer_words
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import CLEAN, View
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
    """

    def __init__(self, asked: Sequence[Example], view: View, rows: Rows, clean: Rows, lacks: Sequence[str]) -> None:
        shown = [view(example, EVALUATION_SEED) for example in asked]
        found = map(Case, shown, _answers(list(map(Perturbed.unchanged, asked)), clean), _answers(shown, rows))
        self.cases = [case for case, changed in zip(found, rows.changed, strict=True) if changed or view.name == CLEAN]
        self.rows, self.lacks = rows, (*lacks, *(_AGAINST_CLEAN if view.name == CLEAN else ()))
        self._values = {
            "f1": 100 * np.array(rows.f1),
            "accuracy": 100 * np.array(rows.em),
            "f1_with_abstention": 100 * np.array(rows.f1) * ~abstentions(rows),
            "entropy": np.array(rows.entropy),
            "confidence": np.array(rows.confidence),
            "sure": 100.0 * np.array([case.after.is_sure for case in self.cases]),
            "sure_when_clean": 100.0 * np.array([case.before.is_sure for case in self.cases]),
            "repeats": 100.0 * np.array([case.is_same for case in self.cases]),
            "repeats_confidently": 100.0 * np.array([case.is_same and case.after.is_sure for case in self.cases]),
            "abstains": 100.0 * abstentions(rows),
        }

    def values(self, measure: str) -> Array:
        """One for each question that the measure covers."""
        return np.empty(0) if measure in self.lacks else self._values[measure]

    def count(self, share: str) -> int:
        return int(np.count_nonzero(self._values[share]))

    def abstained(self, when_clean: bool = False) -> int:
        return sum((case.before if when_clean else case.after).text is None for case in self.cases)

    def interval(self, measure: str) -> Interval | None:
        if not len(values := self.values(measure)):
            return None
        if measure in SHARES:
            return wilson_interval(values, 0, 100)
        in_order = values[np.argsort(self.rows.id)]  # the book's order, so its draws too
        return bounded_mean_interval(in_order, 0, self.largest(measure))

    def largest(self, measure: str) -> float:
        return {"entropy": max(self.rows.ceiling), "confidence": 1}.get(measure, 100)


def abstentions(rows: Rows) -> NDArray[np.bool_]:
    """A record holds the best span even where the model prefers the first position, which means "no answer"."""
    return np.array(rows.abstains) if isinstance(rows, ReplyRows) else np.greater(rows.first_position, rows.confidence)


def _answers(shown: Sequence[Perturbed], rows: Rows) -> list[Answer]:
    if isinstance(rows, ReplyRows):
        given = list(map(Answer, rows.answer, rows.confidence))
    else:
        spans = list(zip(rows.start, rows.end, strict=True))
        given = list(map(Answer, map(Perturbed.answer_text, shown, spans), rows.confidence, spans))
    return [Answer(None, own.confidence) if no else own for own, no in zip(given, abstentions(rows), strict=True)]
