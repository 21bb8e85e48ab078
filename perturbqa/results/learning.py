"""How much of a perturbation a model has learnt to doubt."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from perturbqa.intervals import Array
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.estimation import as_frame, estimate_of
from perturbqa.results.grouping import groups, narrowed
from perturbqa.results.pairing import split_by_recipe
from perturbqa.results.resampling import resample


class LearntDraws(NamedTuple):
    """How much of one view a condition has learnt, and the rows of that condition and view."""

    condition: str
    view: str
    percent: Array  # with its draws, as `resampled_means` gives them
    rows: pd.DataFrame


def learnt(rows: pd.DataFrame) -> pd.DataFrame:
    """Return how much each condition has learnt to doubt each view of the dev set, in percent.

    0 is no more doubt than the `none` of its recipe has, and 100 is the highest entropy possible.
    Doubt on clean questions is subtracted, so a model that is unsure of everything has learnt nothing.
    """
    lines = []
    for labels, model_rows in groups(narrowed(rows, ["model", "entropy", "ceiling"]), ["model"]):
        if model_rows["entropy"].isna().all():
            continue
        for cell in learnt_draws(model_rows):
            estimate = estimate_of(cell.percent, cell.rows, bounds=(-np.inf, 100))
            lines.append(labels | {"condition": cell.condition, "view": cell.view} | estimate)
    return as_frame(lines, ["model", "condition", "view"])


def learnt_draws(rows: pd.DataFrame) -> Iterator[LearntDraws]:
    """Yield what one model has learnt, for each condition and perturbed view that can be compared with `none`."""
    for of_recipe in split_by_recipe(narrowed(rows, ["entropy"])):
        yield from _learnt_under_one_recipe(of_recipe)


def _learnt_under_one_recipe(rows: pd.DataFrame) -> Iterator[LearntDraws]:
    grouped = rows.groupby(["condition", "view"], sort=False)
    cells = dict(iter(grouped))  # without `iter`, `dict` would take the groups for a mapping

    @cache
    def mean(column: str, condition: str, view: str, seeds: frozenset[int]) -> Array:
        cell = cells[condition, view]
        return resample(cell[cell["seed"].isin(seeds)], column)

    def gap(condition: str, view: str, seeds: frozenset[int]) -> Array:
        """Return how much of the room above its clean entropy a condition uses on a view."""
        clean = mean("entropy", condition, CLEAN, seeds)
        perturbed = mean("entropy", condition, view, seeds)
        ceiling = mean("ceiling", condition, view, seeds)
        return _share_of_room(perturbed - clean, ceiling - clean)

    for (condition, view), cell in cells.items():
        if condition == "none" or view == CLEAN or ("none", view) not in cells:
            continue
        shared_seeds = frozenset(cell["seed"].unique()) & frozenset(cells["none", view]["seed"].unique())
        gap_of_none = gap("none", view, shared_seeds)
        rise = gap(condition, view, shared_seeds) - gap_of_none
        yield LearntDraws(condition, view, 100 * _share_of_room(rise, 1 - gap_of_none), cell)


def _share_of_room(rise: Array, room: Array) -> Array:
    """Return `rise / room`, or 0 where there is no room to rise."""
    return np.divide(rise, room, out=np.zeros_like(rise), where=room > 0)
