import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from perturbqa.analysis.grid import Grid
from perturbqa.display.html import Html
from perturbqa.intervals import mean_interval
from perturbqa.perturbations.view import CLEAN


def effect_table(grid: Grid) -> Html:
    return grid.interval_table(grid.cells(lambda *cell: mean_interval(grid.values("effect", *cell))), "mean d", ".2f")


def limit_table(clean: Grid, grid: Grid) -> Html:
    def limit(condition: str, test: str) -> str:
        survives = pd.notna(grid.values("effect", condition, test))
        return f"{clean.values('confidence', condition, CLEAN)[survives].mean():.2f}" if survives.any() else "–"

    return grid.table(grid.cells(limit), "the limit of d", "Clean confidence of the predictions whose span survives.")


def lost_spans_table(grid: Grid) -> Html:
    lost = grid.cells(lambda *cell: f"{pd.isna(grid.values('effect', *cell)).mean():.0%}")
    return grid.table(lost, "clean predictions that do not survive")


def effects_in_words(grid: Grid) -> Html:
    """Its numbers are the diagonal of the table that follows it in the notebook."""
    return Html("")


def plot_effects(grid: Grid) -> None:
    for test, rows in grid.rows.dropna(subset="effect").groupby("test", sort=False):
        _, axes = plt.subplots()
        sns.boxplot(rows, x="effect", y="condition", whis=(5, 95), showfliers=False, ax=axes)
        axes.axvline(0, color="black")
        axes.set(title=f"{test} ({grid.model})", xlabel="d")
