"""Means, paired changes and other statistics of a frame's rows, each with its 95% interval."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perturbqa.files import digest
from perturbqa.intervals import DRAWS, Array, draw_counts, interval_of, justified, over_seeds, resampled_means
from perturbqa.results.grouping import QUESTION, SET, groups, numbered, require_once
from perturbqa.results.pairing import NothingToCompare, pairs

Statistic = Callable[[pd.DataFrame, Array], Array]
"""From one seed's rows, and how much each of them counts in each draw, to a value for each draw."""
Measure = str | Statistic
"""A column stands for its mean, in which every data set counts alike."""

_RANGES = dict.fromkeys(["f1", "em", "alarm", "distracted", "mean_risk", "sure", "declined"], (0, 100)) | {
    "effect": (-1, 1)
}
_RANGES |= dict.fromkeys(["confidence", "first_position", "area_under_roc"], (0, 1))
_UNBOUNDED, _NOT_A_MEAN = (-np.inf, np.inf), np.empty(0)
ESTIMATE = ["value", "low", "high", "questions", "seeds"]
_CELLS = 150_000  # draws times rows, at a time


def estimates(
    rows: pd.DataFrame, measure: Measure, by: Sequence[str] = ("model", "condition", "test"), draws: int = DRAWS
) -> pd.DataFrame:
    """One row for each group: its `value`, `low` and `high`, and how many `questions` and `seeds` it rests on."""
    found = []
    for labels, group in groups(measured(rows, measure, by), by):
        values = resample(group, measure, draws)
        found.append(labels | summary(values, group, _range(group, measure), _by_question(group, measure)))
    return as_frame(found, by)


def changes(
    rows: pd.DataFrame,
    measure: Measure,
    by: Sequence[str] = ("model", "test"),
    of: str = "condition",
    against: str = "none",
    draws: int = DRAWS,
    comparisons: int = 1,
) -> pd.DataFrame:
    """Each condition minus the `none` of its own recipe, on every question and seed that the two share.

    The columns are as in `estimates`. `of` and `against` compare something else, such as each view with `clean`.
    With several `comparisons`, the intervals widen so that so many hold together.
    """
    by = [name for name in by if name != of]
    found = []
    for labels, treated, control in pairs(measured(rows, measure, [*by, of]), by, of, against):
        change = _resample_change(treated, control, measure, draws)
        least, most = _range(treated, measure)
        by_question = _by_question(treated, measure) - _by_question(control, measure)
        found.append(labels | summary(change, control, (least - most, most - least), by_question, comparisons))
    return as_frame(found, [*by, of])


def changes_if_any(
    rows: pd.DataFrame, measure: Measure, by: Sequence[str] = ("model", "test"), of: str = "condition", **options: Any
) -> pd.DataFrame:
    """As `changes`, but an empty table where there is nothing to compare, as in a study of one condition."""
    try:
        return changes(rows, measure, by, of, **options)
    except NothingToCompare:
        return as_frame([], [*(name for name in by if name != of), of])


def gain(rows: pd.DataFrame, measure: Measure, condition: str, against: str = "none") -> pd.DataFrame:
    """One condition minus another, for each model that has both."""
    return changes_if_any(rows[rows["condition"].isin([condition, against])], measure, ["model"], against=against)


def measured(rows: pd.DataFrame, measure: Measure, by: Sequence[str]) -> pd.DataFrame:
    """The rows, ready to be grouped. A model that lacks the measure, as the paper's lack `em`, is left out."""
    if not isinstance(measure, str):
        return numbered(rows, by)
    rows = numbered(rows, [*by, measure], lean=True)
    if rows[measure].hasnans:
        return rows[rows[measure].notna().groupby(rows["model"]).transform("any").astype(bool)]
    return rows


def resample(rows: pd.DataFrame, measure: Measure, draws: int = DRAWS) -> Array:
    """The measure and its draws, as `resampled_means` gives them. The same questions and seeds get the same draws."""
    sets = _sets(numbered(rows))
    if isinstance(measure, str):
        return np.mean([resampled_means(_matrix(part, measure), draws, stream) for part, stream in sets], axis=0)
    rows = pd.concat([part for part, _ in sets])
    require_once(rows, also_by=["test", "view", "id"])  # a statistic may set a question's views or variants together
    weights = rows["share"].to_numpy() if "share" in rows else 1.0
    places = [np.flatnonzero(rows["seed"] == seed) for seed in sorted(set(rows["seed"]))]
    by_seed = [(rows.iloc[place], place) for place in places]
    blocks = [
        [measure(of_seed, counts.take(place, axis=1)) for of_seed, place in by_seed]
        for counts in (weights * counts for counts in _counts(sets, draws))
    ]
    return over_seeds(np.hstack(blocks))


def _resample_change(treated: pd.DataFrame, control: pd.DataFrame, measure: Measure, draws: int) -> Array:
    """Where no value is missing, a difference of means is the mean of the differences, which needs one resampling."""
    if isinstance(measure, str):
        sides = zip(_sets(treated), _sets(control), strict=True)
        tables = [(_matrix(one, measure), _matrix(other, measure), stream) for (one, stream), (other, _) in sides]
        if all(one.shape == other.shape and not np.isnan(one - other).any() for one, other, _ in tables):
            return np.mean([resampled_means(one - other, draws, stream) for one, other, stream in tables], axis=0)
    return resample(treated, measure, draws) - resample(control, measure, draws)


def summary(
    values: Array,
    rows: pd.DataFrame,
    bounds: tuple[float, float] = _UNBOUNDED,
    by_question: Array = _NOT_A_MEAN,
    comparisons: int = 1,
) -> dict[str, float]:
    """The columns of an estimate, from its draws and rows. One question, like the paper's means, has no interval."""
    value, low, high = justified(interval_of(values, comparisons), by_question[np.isfinite(by_question)], *bounds)
    rows = numbered(rows)
    questions = rows[QUESTION].nunique()
    if questions == rows[SET].nunique() or values.shape[-1] == 1:
        low = high = np.nan
    return dict(zip(ESTIMATE, (value, low, high, questions, rows["seed"].nunique()), strict=True))


def as_frame(found: Sequence[dict[str, Any]], labels: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(found, columns=[*labels, *ESTIMATE]).astype(dict.fromkeys(ESTIMATE[:3], float))


def _range(rows: pd.DataFrame, measure: Measure) -> tuple[float, float]:
    if measure == "entropy" and "ceiling" in rows:
        return 0, rows["ceiling"].max()
    return _RANGES.get(getattr(measure, "__name__", str(measure)), _UNBOUNDED)


def _by_question(rows: pd.DataFrame, measure: Measure) -> Array:
    """Over the seeds. Only a mean with a known range has a rule for too few questions."""
    if not isinstance(measure, str) or _range(rows, measure) == _UNBOUNDED:
        return _NOT_A_MEAN
    return rows.groupby(QUESTION)[measure].mean().to_numpy(dtype=float)


def _sets(rows: pd.DataFrame) -> list[tuple[pd.DataFrame, int]]:
    """Each data set's rows, and its stream of draws. AddSent and AddOneSent vary the same questions, so share one."""
    if rows[SET].nunique() == 1:
        return [(rows, 0)]
    return [(part, int(digest(sorted(set(part["unit"].tolist()))), 16)) for _, part in rows.groupby(SET)]


def _matrix(rows: pd.DataFrame, column: str) -> Array:
    """A row for each seed and a column for each question, with NaN where a seed was not asked a question."""
    require_once(rows)
    seeds, questions = (pd.factorize(rows[name].to_numpy(), sort=True)[0] for name in ("seed", QUESTION))
    values = np.full((seeds.max() + 1, questions.max() + 1), np.nan)
    values[seeds, questions] = rows[column].to_numpy(dtype=float)
    return values


def _counts(sets: Sequence[tuple[pd.DataFrame, int]], draws: int) -> Iterator[Array]:
    """How often each row's question is drawn: once each, and then in blocks of draws. Each set keeps its size."""
    drawn = []
    for part, stream in sets:
        questions, distinct = pd.factorize(part[QUESTION], sort=True)
        drawn.append((draw_counts(len(distinct), draws, stream), questions))
    total = sum(len(part) for part, _ in sets)
    yield np.ones((1, total))
    block = max(_CELLS // total, 1)
    for done in range(0, draws, block):
        yield np.hstack(
            [counts[done : done + block].take(questions, axis=1) for counts, questions in drawn], dtype=float
        )
