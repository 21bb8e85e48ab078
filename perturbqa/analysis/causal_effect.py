"""Eq. 6: how much probability a perturbation takes from the clean prediction."""

import numpy as np
import seaborn as sns

from perturbqa.analysis.grid import Grid, movement
from perturbqa.analysis.plots import new_axes
from perturbqa.display.html import Html, bullets, with_interval
from perturbqa.intervals import mean_interval
from perturbqa.perturbations.view import CLEAN


def effect_table(grid: Grid) -> Html:
    intervals = grid.cells(lambda *cell: mean_interval(grid.values("effect", *cell)))
    return grid.interval_table(intervals, "mean d", ".2f", "Over the predictions whose span survives.")


def limit_table(clean: Grid, grid: Grid) -> Html:
    """The largest mean d that each cell could have. Predictions that survive are not a random share of all."""

    def limit(condition: str, test: str) -> str:
        survives = ~np.isnan(grid.values("effect", condition, test))
        confidences = clean.values("confidence", condition, CLEAN)[survives]
        return f"{confidences.mean():.2f}" if survives.any() else "–"

    return grid.table(grid.cells(limit), "the limit of d", "Clean confidence of the predictions whose span survives.")


def effects_in_words(grid: Grid) -> Html:
    """The paper's argument is about the perturbation that a model was trained against."""
    if not (seen := [name for name in grid.treated if name in grid.tests]):
        return Html("")
    changes = grid.differences("effect", seen)
    own = {name: changes.loc[name, name] for name in seen}
    words = [
        f"{name}: no span survives."
        if np.isnan(change.value)
        else f"{name}: d {movement(change)} ({with_interval(change, '+.2f')})."
        for name, change in own.items()
    ]
    return bullets(words, f"{grid.model}, on the one perturbation that it was trained against:")


def lost_spans_table(grid: Grid) -> Html:
    lost = grid.rows["effect"].isna().groupby([grid.rows["condition"], grid.rows["test"]]).mean()
    return grid.table(grid.cells(lambda *cell: f"{lost[cell]:.0%}"), "clean predictions that do not survive")


def plot_effects(grid: Grid) -> None:
    for test, rows in grid.rows.dropna(subset="effect").groupby("test", sort=False):
        axes = new_axes(f"{test} ({grid.model})", height=1.0 + 0.28 * len(grid.conditions))
        sns.boxplot(
            rows, x="effect", y="condition", order=grid.conditions, whis=(5, 95), showfliers=False, color="C9", ax=axes
        )
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlim=(-1, 1), xticks=[-1, -0.5, 0, 0.5, 1], xlabel="d", ylabel="trained against")
