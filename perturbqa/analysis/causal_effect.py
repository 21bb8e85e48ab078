"""Eq. 6: how much probability a perturbation takes from the clean prediction."""

import seaborn as sns

from perturbqa.analysis.grid import Grid
from perturbqa.analysis.html import Html
from perturbqa.analysis.plots import new_axes
from perturbqa.intervals import mean_interval


def effect_table(grid: Grid) -> Html:
    intervals = grid.cells(lambda *cell: mean_interval(grid.values("effect", *cell)))
    return grid.interval_table(intervals, "mean d", ".2f", "Over the predictions whose span survives.")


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
