"""The opening of a chapter that ran on a reader's own runs: their result in words, and its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from statistics import fmean

import pandas as pd

from perturbqa.display.html import Html, join, listed, paragraph, with_interval
from perturbqa.display.tables import Table, interval_table
from perturbqa.display.verdicts import verdicts_in_words
from perturbqa.intervals import Interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.results import changes_if_any, claims, estimates
from perturbqa.study.job import Job, merged
from perturbqa.study.study import Study

_LEAST_F1 = 20  # a model that marks any phrase of the right type scores 10 to 15
_MOST_CROSS_ENTROPY = 0.75  # as a share of that of an even guess
_NAMES = {"f1": "F1", "em": "EM"}


@dataclass(frozen=True, eq=False)
class OwnResult:
    """Each condition minus `none`, or the plain means where there is nothing to compare.

    `by` names further columns that tell runs apart, and `claims` those of the paper that these rows can judge.
    Nothing is computed until it is shown, since our own chapters open with our findings instead.
    """

    rows: pd.DataFrame
    measure: str
    by: Sequence[str] = ()
    claims: Sequence[str] = ()

    def in_words(self) -> Html:
        """Return a sentence for each model, and the verdict on each claim."""
        sentences = paragraph(" ".join(self._sentences()), "Your result.")
        if not self.claims:
            return sentences
        return sentences + verdicts_in_words(claims(self.rows, self.claims))

    def table(self) -> Table:
        """Return every estimate with its interval."""
        across = "test" if self.rows["test"].nunique() > 1 else "condition"
        down = [label for label in self._labels if label != across]
        if self.rows["model"].nunique() == 1:
            down.remove("model")
        caption = f"{self._name} minus that of none" if self._is_change else f"mean {self._name}"
        return interval_table(self._estimates, down, across, f"This run: {caption}", self._spec)

    def _repr_html_(self) -> str:
        return self.in_words()._repr_html_() + self.table().to_html()

    @property
    def _name(self) -> str:
        return _NAMES.get(self.measure, self.measure)

    @property
    def _labels(self) -> list[str]:
        return ["model", "condition", *self.by, "test"]

    @cached_property
    def _is_change(self) -> bool:
        conditions = set(self.rows["condition"])
        return "none" in conditions and len(conditions) > 1

    @property
    def _spec(self) -> str:
        digits = ".1f" if self.measure in _NAMES else ".2f"
        return f"+{digits}" if self._is_change else digits

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        statistic = changes_if_any if self._is_change else estimates
        return statistic(self.rows, self.measure, self._labels)

    def _sentences(self) -> Iterator[str]:
        """Yield a sentence for each model, about the run that matters most: `all`, or else the last one."""
        for model, lines in self._estimates.groupby("model", sort=False):
            if "all" in set(lines["condition"]):
                lines = lines[lines["condition"] == "all"]
            last = lines.iloc[-1]
            for label in ["condition", *self.by]:
                lines = lines[lines[label] == last[label]]
            values = listed(
                f"{_spelt(Interval(line.value, line.low, line.high), self._spec)} on {line.test}"
                for line in lines.itertuples()
            )
            condition = ", ".join([last["condition"], *(f"{label} {last[label]}" for label in self.by)])
            if self._is_change:
                yield f"From the condition “none” to “{condition}”, the {self._name} of {model} changes by {values}."
            else:
                yield f"Under the condition “{condition}”, the {self._name} of {model} is {values}."
        yield "Brackets are 95% intervals."


def _spelt(interval: Interval, spec: str) -> str:
    return with_interval(interval, spec).replace("-", "−")


def learnt_nothing(study: Study, jobs: Sequence[Job]) -> Html:
    """Return a warning if a run cannot answer intact questions. A comparison with such a run says nothing."""
    signs = {job.run: _sign_of_nothing_learnt(study, job) for job in merged(jobs) if job.run.is_trained}
    failed = [run for run, sign in signs.items() if sign]
    if not failed:
        return join([])
    subject = "This run" if len(signs) == 1 else f"{len(failed)} of these {len(signs)} runs"
    return paragraph(
        f"The run {failed[0]} {signs[failed[0]]}. Train on more examples, for longer, or with another learning rate.",
        f"{subject} learnt almost nothing, so the results below say little about doubt.",
    )


def _sign_of_nothing_learnt(study: Study, job: Job) -> str:
    """Return the words that show that a run learnt nothing, or "" if it did learn.

    The sign is its best F1 on intact text of its own domain, or its training loss where the page tests no such text.
    """
    intact_tests = [test for test in job.tests if test.view.name == CLEAN and test.kind != "foreign"]
    if intact_tests:
        rows_by_test = [study.evaluation(job.run, test).rows for test in intact_tests]
        best = max(rows_by_test, key=lambda rows: fmean(rows.f1))
        f1 = 100 * fmean(best.f1)
        doubt = fmean(best.entropy) / fmean(best.ceiling)
        return f"has an F1 of {f1:.0f} on intact text, at {doubt:.0%} of the highest entropy" if f1 < _LEAST_F1 else ""
    record = study.training(job.run)
    losses = [loss for loss in record.curves["cross_entropy"] if loss is not None]
    tenth = max(len(losses) // 10, 1)
    final_loss = fmean(losses[-tenth:])
    even_guess = 2 * log(record.inputs["max_length"])
    if final_loss > _MOST_CROSS_ENTROPY * even_guess:
        return f"ends at a cross-entropy of {final_loss:.1f}, where an even guess has {even_guess:.1f}"
    return ""
