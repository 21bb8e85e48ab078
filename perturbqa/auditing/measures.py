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
SCORES = ("f1", "accuracy", "f1_with_abstention", "entropy", "confidence")  # each is a mean over questions
SHARES = ("sure", "sure_when_clean", "repeats", "repeats_confidently", "abstains")  # each is a percentage of questions
MEASURES = (*SCORES, *SHARES)
_COMPARED_WITH_CLEAN = ("sure_when_clean", "repeats", "repeats_confidently")


class Answer(NamedTuple):
    """A model's answer to one question."""

    text: str | None  # None if the model abstained
    confidence: float
    span: Span | None = None  # only from a model that marks its answer

    @property
    def is_sure(self) -> bool:
        """Whether the model answered, and found its answer likelier than all others together."""
        return self.text is not None and self.confidence >= CONFIDENT


class Case(NamedTuple):
    """One question, with the model's answer before and after a perturbation."""

    perturbed: Perturbed
    before: Answer
    after: Answer

    @property
    def is_same(self) -> bool:
        """Whether the model gave the same answer both times, as exact match would judge it."""
        before = self.before.text or ""
        after = self.after.text or ""
        if self.perturbed.original.options:  # two options may differ in no more than a sign, which exact match ignores
            return bool(before) and before == after
        words = answer_words(before)
        return bool(words) and words == answer_words(after)


class ViewResult:
    """A model's answers in one view, and the measures of them. F1, accuracy and the shares are in percent.

    `lacks` names the measures that do not apply to the model. `clean` is the result of the clean view, and is None
    for that view itself. There, `cases` holds every question. Elsewhere it holds only those that the perturbation
    changed, since the others test nothing.
    """

    def __init__(
        self, asked: Sequence[Example], view: View, rows: Rows, lacks: Sequence[str], clean: "ViewResult | None" = None
    ) -> None:
        self.rows = rows
        self.lacks = lacks if clean else (*lacks, *_COMPARED_WITH_CLEAN)
        self.cases = _cases(asked, view, rows, clean)
        self._values = _values_by_measure(view, rows, self.cases)

    def values(self, measure: str) -> Array:
        """Return the measure's value for each question that it covers."""
        if measure in self.lacks:
            return np.empty(0)
        return _without_nan(self._values[measure])

    def minus(self, other: "ViewResult", measure: str) -> Array:
        """Return the difference on each question that the measure covers in both results."""
        if measure in self.lacks or measure in other.lacks:
            return np.empty(0)
        return _without_nan(self._values[measure] - other._values[measure])

    def count(self, share: str) -> int:
        """Count the questions behind one of `SHARES`, such as those that the model is `sure` of."""
        return int(np.count_nonzero(_without_nan(self._values[share])))

    def abstained(self) -> int:
        """Count the cases in which the model abstained in this view."""
        return sum(case.after.text is None for case in self.cases)

    def abstained_when_clean(self) -> int:
        """Count the cases in which the model abstained on the clean input."""
        return sum(case.before.text is None for case in self.cases)

    def interval(self, measure: str) -> Interval | None:
        """Return the measure's mean with its 95% interval, or None if it covers no question."""
        values = self.values(measure)
        if not len(values):
            return None
        if measure in SHARES:
            return wilson_interval(values, 0, 100)
        # The book resamples questions in the order of their ids. The same order gives the same interval.
        by_id = _without_nan(self._values[measure][np.argsort(self.rows.id)])
        return bounded_mean_interval(by_id, 0, self.upper_bound(measure))

    def upper_bound(self, measure: str) -> float:
        """Return the largest value that the measure can take."""
        if measure == "entropy":
            return max(self.rows.ceiling)
        return 1 if measure == "confidence" else 100


def abstentions(rows: Rows) -> NDArray[np.bool_]:
    """Return for each question whether the model abstained."""
    if isinstance(rows, ReplyRows):
        return np.array(rows.abstains)
    # A record holds the best span even where the model prefers the first position, which means "no answer".
    return np.greater(rows.first_position, rows.confidence)


def _cases(asked: Sequence[Example], view: View, rows: Rows, clean: ViewResult | None) -> list[Case]:
    abstains = abstentions(rows)
    indexes = np.flatnonzero(rows.changed).tolist() if clean else range(len(asked))
    cases = []
    for index in indexes:
        perturbed = view(asked[index], EVALUATION_SEED)
        after = _answer(perturbed, rows, index, abstains[index])
        before = clean.cases[index].after if clean else after
        cases.append(Case(perturbed, before, after))
    return cases


def _answer(perturbed: Perturbed, rows: Rows, index: int, abstains: bool) -> Answer:
    confidence = rows.confidence[index]
    if abstains:
        return Answer(None, confidence)
    if isinstance(rows, ReplyRows):
        return Answer(rows.answer[index], confidence)
    span = (rows.start[index], rows.end[index])
    return Answer(perturbed.answer_text(span), confidence, span)


def _values_by_measure(view: View, rows: Rows, cases: Sequence[Case]) -> dict[str, Array]:
    """Each measure's value for each row, or for each case. NaN stands for a question that its mean leaves out."""
    abstains = abstentions(rows)
    is_sure = np.array([case.after.is_sure for case in cases], dtype=bool)
    is_same = np.array([case.is_same for case in cases], dtype=bool)
    # How sure a model is of the word "unanswerable" says nothing of how sure it is of an answer.
    has_no_answer = abstains & (np.array(rows.start) < 0)
    is_unrotated = np.logical_not(rows.changed) & (view.name == ROTATED)  # its options refer to each other
    return {
        "f1": 100 * np.array(rows.f1),
        "accuracy": np.where(is_unrotated, np.nan, 100 * np.array(rows.em)),
        "f1_with_abstention": np.where(abstains, 0.0, 100 * np.array(rows.f1)),
        "entropy": np.where(has_no_answer | is_unrotated, np.nan, rows.entropy),
        "confidence": np.where(has_no_answer | is_unrotated, np.nan, rows.confidence),
        "sure": _in_percent(is_sure),
        "sure_when_clean": _in_percent([case.before.is_sure for case in cases]),
        "repeats": _in_percent(is_same),
        "repeats_confidently": _in_percent(is_same & is_sure),
        "abstains": np.where(is_unrotated, np.nan, _in_percent(abstains)),
    }


def _in_percent(flags: Sequence[bool] | NDArray[np.bool_]) -> Array:
    return np.where(flags, 100.0, 0.0)


def _without_nan(values: Array) -> Array:
    return values[~np.isnan(values)]
