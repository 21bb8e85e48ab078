"""How much of a perturbation a model has learnt to doubt."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from perturbqa.intervals import Array
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.estimation import as_frame, resample, summary
from perturbqa.results.grouping import groups, numbered


def learnt(rows: pd.DataFrame) -> pd.DataFrame:
    """For each condition and view of the dev set, in percent: 0 is no more doubt than `none` has, 100 is all there is.

    Doubt on clean questions is subtracted, so a model that is unsure of everything has learnt nothing.
    """
    rows = numbered(rows, ["model", "entropy", "ceiling"], lean=True)
    found = [
        labels | {"condition": condition, "view": view} | summary(share, used, (-np.inf, 100))
        for labels, of_model in groups(rows, ["model"])
        if of_model["entropy"].notna().any()
        for condition, view, share, used in learnt_draws(of_model)
    ]
    return as_frame(found, ["model", "condition", "view"])


def learnt_draws(rows: pd.DataFrame) -> Iterator[tuple[str, str, Array, pd.DataFrame]]:
    """Of one model's rows: each condition and view, its share with the draws of that, and the rows behind it."""
    cells = dict(iter(numbered(rows, ["entropy"], lean=True).groupby(["condition", "view"], sort=False)))

    @cache
    def mean(column: str, condition: str, view: str, seeds: frozenset[int]) -> Array:
        cell = cells[condition, view]
        return resample(cell[cell["seed"].isin(seeds)], column)

    def gap(condition: str, view: str, seeds: frozenset[int]) -> Array:
        clean = mean("entropy", condition, CLEAN, seeds)
        return _ratio(mean("entropy", condition, view, seeds) - clean, mean("ceiling", condition, view, seeds) - clean)

    for (condition, view), cell in cells.items():
        if condition != "none" and view != CLEAN and ("none", view) in cells:
            seeds = frozenset(cell["seed"].unique()) & frozenset(cells["none", view]["seed"].unique())
            before = gap("none", view, seeds)
            yield condition, view, 100 * _ratio(gap(condition, view, seeds) - before, 1 - before), cell


def _ratio(part: Array, room: Array) -> Array:
    """Where there is no room to rise, nothing was gained."""
    return np.divide(part, room, out=np.zeros_like(part), where=room > 0)
