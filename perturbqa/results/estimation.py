"""Means, paired changes and other statistics of a frame's rows, each with its 95% interval."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from perturbqa.intervals import DRAWS, Array, corrected_for_range, interval_of
from perturbqa.results.grouping import QUESTION, SET, Labels, groups, narrowed, numbered
from perturbqa.results.pairing import NothingToCompare, pairs
from perturbqa.results.resampling import Measure, resample, resample_change

_PERCENTAGES = ["f1", "em", "alarm", "distracted", "mean_risk", "sure", "declined"]
_SHARES = ["confidence", "first_position", "area_under_roc"]
# The least and the most that a measure can be, by the name of its column or function.
_RANGES = {**dict.fromkeys(_PERCENTAGES, (0, 100)), **dict.fromkeys(_SHARES, (0, 1)), "effect": (-1, 1)}
_UNBOUNDED = (-np.inf, np.inf)
_NO_VALUES = np.empty(0)


def estimates(
    rows: pd.DataFrame, measure: Measure, by: Sequence[str] = ("model", "condition", "test"), draws: int = DRAWS
) -> pd.DataFrame:
    """Return a row for each group: its `value`, `low` and `high`, and how many `questions` and `seeds` it rests on."""
    lines = []
    for labels, group in groups(_rows_with(measure, rows, by), by):
        resampled = resample(group, measure, draws)
        estimate = estimate_of(resampled, group, _range(group, measure), _by_question(group, measure))
        lines.append(labels | estimate)
    return as_frame(lines, by)


def changes(
    rows: pd.DataFrame,
    measure: Measure,
    by: Sequence[str] = ("model", "test"),
    of: str = "condition",
    against: str = "none",
    draws: int = DRAWS,
    comparisons: int = 1,
) -> pd.DataFrame:
    """Return each condition minus the `none` of the same recipe, on every question and seed that the two share.

    The columns are as in `estimates`. `of` and `against` compare something else, such as each view with `clean`.
    With several `comparisons`, the intervals widen so that all of them together have 95%.
    """
    by = [name for name in by if name != of]
    lines = []
    for labels, treated, control in pairs(_rows_with(measure, rows, [*by, of]), by, of, against):
        resampled = resample_change(treated, control, measure, draws)
        least, most = _range(treated, measure)
        range_of_change = (least - most, most - least)
        by_question = _by_question(treated, measure) - _by_question(control, measure)
        lines.append(labels | estimate_of(resampled, control, range_of_change, by_question, comparisons))
    return as_frame(lines, [*by, of])


def changes_if_any(
    rows: pd.DataFrame,
    measure: Measure,
    by: Sequence[str] = ("model", "test"),
    of: str = "condition",
    against: str = "none",
    draws: int = DRAWS,
    comparisons: int = 1,
) -> pd.DataFrame:
    """Return `changes`, or an empty table where there is nothing to compare, as in a study of one condition."""
    try:
        return changes(rows, measure, by, of, against, draws, comparisons)
    except NothingToCompare:
        by = [name for name in by if name != of]
        return as_frame([], [*by, of])


def gain(rows: pd.DataFrame, measure: Measure, condition: str, against: str = "none") -> pd.DataFrame:
    """Return one condition minus another, for each model that has both."""
    return changes_if_any(rows[rows["condition"].isin([condition, against])], measure, ["model"], against=against)


def estimate_of(
    resampled: Array,
    rows: pd.DataFrame,
    bounds: tuple[float, float] = _UNBOUNDED,
    by_question: Array = _NO_VALUES,
    comparisons: int = 1,
) -> dict[str, float]:
    """Return the columns of one estimate, from its draws and the rows behind it.

    The interval stays within `bounds`, and widens if the values `by_question` hardly vary.
    There is none without draws, or where each data set has one question, as in the paper's rows of means.
    """
    bootstrap = interval_of(resampled, comparisons)
    value, low, high = corrected_for_range(bootstrap, by_question[np.isfinite(by_question)], *bounds)
    rows = numbered(rows)
    questions = rows[QUESTION].nunique()
    has_draws = resampled.shape[-1] > 1
    if questions == rows[SET].nunique() or not has_draws:
        low = high = np.nan
    return {"value": value, "low": low, "high": high, "questions": questions, "seeds": rows["seed"].nunique()}


def as_frame(lines: Sequence[Labels], by: Sequence[str]) -> pd.DataFrame:
    """Return labelled estimates as a frame, which has all of its columns even if there are no estimates."""
    frame = pd.DataFrame(lines, columns=[*by, "value", "low", "high", "questions", "seeds"])
    return frame.astype({"value": float, "low": float, "high": float})


def _rows_with(measure: Measure, rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return the rows, numbered. A model that lacks the measure, as the paper's lack `em`, is left out."""
    if not isinstance(measure, str):
        return numbered(rows, by)  # a statistic may read any column
    rows = narrowed(rows, [*by, measure])
    if not rows[measure].hasnans:
        return rows
    model_has_measure = rows[measure].notna().groupby(rows["model"]).transform("any")
    return rows[model_has_measure.astype(bool)]


def _range(rows: pd.DataFrame, measure: Measure) -> tuple[float, float]:
    if measure == "entropy" and "ceiling" in rows:
        return 0, rows["ceiling"].max()
    name = getattr(measure, "__name__", str(measure))
    return _RANGES.get(name, _UNBOUNDED)


def _by_question(rows: pd.DataFrame, measure: Measure) -> Array:
    """Return each question's mean over the seeds. Wilson's interval uses them, and needs a mean with a known range."""
    if not isinstance(measure, str) or _range(rows, measure) == _UNBOUNDED:
        return _NO_VALUES
    return rows.groupby(QUESTION)[measure].mean().to_numpy(dtype=float)
