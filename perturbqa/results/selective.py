"""Statistics of what a model's doubt reveals, for `estimates` and `changes`. A column `share` weighs the rows."""

import numpy as np
import pandas as pd

from perturbqa.intervals import Array
from perturbqa.results.estimation import Statistic


def auroc(score: str, label: str) -> Statistic:
    """The chance that a row whose `label` is true has a higher `score` than one whose is not. A tie counts half."""

    def area_under_roc(rows: pd.DataFrame, counts: Array) -> Array:
        is_true = rows[label].to_numpy(dtype=bool)
        true, false = _by_level(rows[score].to_numpy(dtype=float), counts * is_true, counts * ~is_true)
        return _share((true * (false.cumsum(axis=1) - false / 2)).sum(axis=1), true.sum(axis=1) * false.sum(axis=1))

    return area_under_roc


def mean_risk(rows: pd.DataFrame, counts: Array) -> Array:
    """The area under the curve of risk against coverage, in percent."""
    coverage, risk = curve_of(rows, counts)
    return 100 * np.nansum(np.diff(coverage, axis=1, prepend=0) * risk, axis=1)


def curve_of(rows: pd.DataFrame, counts: Array) -> tuple[Array, Array]:
    """For each draw and threshold on confidence: the share answered, and the share of those that are wrong."""
    parts = _by_level(-rows["confidence"].to_numpy(dtype=float), counts, counts * (rows["em"].to_numpy() == 0))
    answered, wrong = (part.cumsum(axis=1) for part in parts)
    return answered / answered[:, -1:], _share(wrong, answered)


def _by_level(scores: Array, *counts: Array) -> list[Array]:
    """Counts summed over equal scores, from the lowest up: no threshold separates those."""
    order = np.argsort(scores)
    _, starts = np.unique(scores[order], return_index=True)
    return [np.add.reduceat(part.take(order, axis=1), starts, axis=1) for part in counts]


def _share(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 1e-9)
