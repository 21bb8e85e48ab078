"""An audit's numbers as frames of text, with a row for each view."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import SCORES
from perturbqa.auditing.wording import NOT_TESTED
from perturbqa.display.html import with_interval
from perturbqa.intervals import Interval
from perturbqa.perturbations.natural import OLD_ANSWER
from perturbqa.perturbations.registry import PAPER, natural_names
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import untreated

SHOWN_SHARES = ("sure", "repeats", "repeats_confidently", "abstains")

_COLUMN_TITLES = {
    "f1": "F1",
    "f1_with_abstention": "F1, no answer as 0",
    "sure": "sure, %",
    "repeats": "same answer, %",
    "repeats_confidently": "same and sure, %",
    "abstains": "abstains, %",
}
_DECIMALS = dict.fromkeys(SCORES, 1) | {"entropy": 2, "confidence": 2}  # a share has none
_NO_VALUE = "–"


def measures_frame(audit: Audit, measures: Sequence[str]) -> pd.DataFrame:
    """Tabulate these measures with their intervals. A column with no value is left out."""

    def interval_of(view: str, measure: str) -> Interval | None:
        return audit.views[view].interval(measure)

    return _frame(audit, measures, interval_of, sign="")


def changes_frame(audit: Audit, measures: Sequence[str]) -> pd.DataFrame:
    """Tabulate this model minus the baseline in these measures. A column with no value is left out."""
    return _frame(audit, measures, audit.change, sign="+")


def beside_paper(audit: Audit, measure: str) -> pd.DataFrame:
    """Tabulate the model's `f1` or `entropy` beside that of the paper's models, in the views that the paper has."""
    views = {name: view for name, view in audit.views.items() if name in (CLEAN, *PAPER) and view.cases}
    frame = untreated(measure).loc[list(views)]
    frame.insert(0, "this model", [view.values(measure).mean() for view in views.values()])
    frame = frame.map(lambda value: f"{value:.{_DECIMALS[measure]}f}")
    if audit.ever_abstains:
        frame.insert(1, "it abstains on", [f"{view.values('abstains').mean():.0f}%" for view in views.values()])
    return frame


def _frame(
    audit: Audit, measures: Sequence[str], interval_of: Callable[[str, str], Interval | None], sign: str
) -> pd.DataFrame:
    with_values = [measure for measure in measures if any(len(view.values(measure)) for view in audit.views.values())]

    def cell(view: str, measure: str) -> str:
        if not audit.views[view].cases:  # said once, in the first column that is shown
            return NOT_TESTED if measure in with_values[:1] else _NO_VALUE
        interval = interval_of(view, measure)
        return _rounded(interval, sign, _DECIMALS.get(measure, 0)) if interval else _NO_VALUE

    columns = {}
    for measure in measures:
        columns[_COLUMN_TITLES.get(measure, measure)] = [cell(view, measure) for view in audit.views]
    frame = pd.DataFrame(columns, pd.Index(list(audit.views), name="view"))
    if "f1" in measures:
        _arrange_f1_columns(frame, audit)
    has_value = (frame != _NO_VALUE).any()
    return frame.loc[:, has_value]


def _arrange_f1_columns(frame: pd.DataFrame, audit: Audit) -> None:
    """Move the F1 of natural perturbations to a column of its own, and blank the second F1 where it adds nothing."""
    f1 = _COLUMN_TITLES["f1"]
    second_f1 = _COLUMN_TITLES["f1_with_abstention"]
    is_natural = frame.index.isin(natural_names())  # they make the old answer wrong, so a lower F1 is better
    frame.insert(1, OLD_ANSWER, frame[f1].where(is_natural, _NO_VALUE))
    frame.loc[is_natural, [f1, second_f1]] = _NO_VALUE
    either_abstains = audit.ever_abstains or (audit.baseline and audit.baseline.ever_abstains)
    if not either_abstains:
        frame[second_f1] = _NO_VALUE


def _rounded(interval: Interval, sign: str, decimals: int) -> str:
    value, low, high = interval
    if round(low, decimals) == round(high, decimals):  # 0 of 1,000 must not read as [0, 0]
        scale = 10**decimals
        low = math.floor(low * scale) / scale
        high = math.ceil(high * scale) / scale
    return with_interval(Interval(value, low, high), f"{sign}.{decimals}f")
