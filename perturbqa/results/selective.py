"""Statistics of what a model's doubt reveals, for `estimates` and `changes`. A column `share` weighs the rows."""

import numpy as np
import pandas as pd

from perturbqa.intervals import Array
from perturbqa.results.resampling import Statistic


def auroc(score: str, label: str) -> Statistic:
    """Return the statistic of how well the column `score` tells the rows whose `label` is true from the others.

    It is the chance that a true row has a higher score than a false one. A tie counts half.
    """

    def area_under_roc(rows: pd.DataFrame, counts: Array) -> Array:
        is_true = rows[label].to_numpy(dtype=bool)
        true, false = _summed_by_score(rows[score].to_numpy(dtype=float), counts * is_true, counts * ~is_true)
        false_below = false.cumsum(axis=1) - false / 2
        ordered_pairs = (true * false_below).sum(axis=1)
        all_pairs = true.sum(axis=1) * false.sum(axis=1)
        return _share(ordered_pairs, all_pairs)

    return area_under_roc


def mean_risk(rows: pd.DataFrame, counts: Array) -> Array:
    """Return the area under the curve of risk against coverage, in percent, for each draw."""
    coverage, risk = curve_of(rows, counts)
    widths = np.diff(coverage, axis=1, prepend=0)
    return 100 * np.nansum(widths * risk, axis=1)


def curve_of(rows: pd.DataFrame, counts: Array) -> tuple[Array, Array]:
    """Return the coverage and the risk, with a row for each draw and a column for each threshold on confidence.

    Coverage is the share of questions that are answered, and risk is the share of those answers that are wrong.
    """
    doubt = -rows["confidence"].to_numpy(dtype=float)  # so that the surest answers come first
    is_wrong = rows["em"].to_numpy() == 0
    answers_at_score, wrong_at_score = _summed_by_score(doubt, counts, counts * is_wrong)
    answered = answers_at_score.cumsum(axis=1)
    wrong = wrong_at_score.cumsum(axis=1)
    coverage = answered / answered[:, -1:]
    return coverage, _share(wrong, answered)


def _summed_by_score(scores: Array, *counts: Array) -> list[Array]:
    """Sum each array of counts over equal scores, which no threshold separates. The lowest score comes first."""
    order = np.argsort(scores)
    _, starts = np.unique(scores[order], return_index=True)
    return [np.add.reduceat(array.take(order, axis=1), starts, axis=1) for array in counts]


def _share(part: Array, whole: Array) -> Array:
    """Return `part / whole`, or NaN where the whole is empty."""
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 1e-9)
