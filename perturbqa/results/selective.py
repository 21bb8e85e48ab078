"""Statistics of what a model's doubt reveals, for `estimates` and `changes`. A column `share` weighs the rows."""

import numpy as np
import pandas as pd

from perturbqa.errors import PerturbQAError
from perturbqa.intervals import Array
from perturbqa.results.estimation import Statistic


def auroc(score: str, label: str) -> Statistic:
    """The chance that a row whose `label` is true has a higher `score` than one whose is not. A tie counts half."""

    def statistic(rows: pd.DataFrame, counts: Array) -> Array:
        is_true = rows[label].to_numpy(dtype=bool)
        true, false = _by_level(rows[score].to_numpy(dtype=float), counts * is_true, counts * ~is_true)
        return _share((true * (false.cumsum(axis=1) - false / 2)).sum(axis=1), true.sum(axis=1) * false.sum(axis=1))

    return statistic


def mean_risk(rows: pd.DataFrame, counts: Array) -> Array:
    """The area under the curve of risk against coverage, in percent."""
    coverage, risk = curve_of(rows, counts)
    return 100 * np.nansum(np.diff(coverage, axis=1, prepend=0) * risk, axis=1)


def coverage_at(accuracy: float) -> Statistic:
    """The largest percentage of questions that can be answered with at least this share of exact matches."""
    if not isinstance(accuracy, int | float) or not 0 < accuracy <= 1:
        raise PerturbQAError(f"The accuracy should be a share above 0 and up to 1, such as 0.8, not {accuracy!r}")

    def statistic(rows: pd.DataFrame, counts: Array) -> Array:
        coverage, risk = curve_of(rows, counts)
        return 100 * np.where(1 - risk >= accuracy - 1e-9, coverage, 0).max(axis=1)

    return statistic


def gap_within_sets(outcome: str, label: str) -> Statistic:
    """The mean `outcome` where `label` is true minus that where it is not, with each data set held fixed.

    This is the slope of a regression that has an intercept for each set.
    """

    def statistic(rows: pd.DataFrame, counts: Array) -> Array:
        x, y = rows[label].to_numpy(dtype=float), rows[outcome].to_numpy(dtype=float)
        sets = pd.get_dummies(rows["data"]).to_numpy(dtype=float)
        centred = x - ((counts * x) @ sets / (counts @ sets)) @ sets.T
        return _share((counts * centred) @ y, (counts * centred) @ x)

    return statistic


def risk_coverage(rows: pd.DataFrame, by: tuple[str, ...] = ("model", "condition")) -> pd.DataFrame:
    """For each group and seed: the `risk`, or wrong answers, among its most confident `coverage`, both in percent."""
    points, curves = np.arange(5, 101), []
    for labels, own in rows.groupby([*by, "seed"], sort=False):
        coverage, risk = curve_of(own, (own["share"].to_numpy() if "share" in own else np.ones(len(own)))[None])
        curve = {"coverage": points, "risk": 100 * np.interp(points / 100, coverage[0], risk[0])}
        curves.append(pd.DataFrame(dict(zip([*by, "seed"], labels, strict=True)) | curve))
    return pd.concat(curves, ignore_index=True)


def curve_of(rows: pd.DataFrame, counts: Array) -> tuple[Array, Array]:
    """For each draw and threshold on confidence: the share answered, and the share of those that are wrong."""
    parts = _by_level(-rows["confidence"].to_numpy(dtype=float), counts, counts * (rows["em"].to_numpy() == 0))
    answered, wrong = (part.cumsum(axis=1) for part in parts)
    return answered / answered[:, -1:], _share(wrong, answered)


def _by_level(scores: Array, *counts: Array) -> list[Array]:
    """Counts summed over equal scores, from the lowest up: no threshold separates those."""
    order = np.argsort(scores)
    _, starts = np.unique(scores[order], return_index=True)
    return [np.add.reduceat(own[:, order], starts, axis=1) for own in counts]


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 1e-9)
