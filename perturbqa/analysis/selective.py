from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import display

from perturbqa import results
from perturbqa.analysis.grid import Grid
from perturbqa.analysis.verdicts import estimates_table
from perturbqa.intervals import Array
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.estimation import Statistic
from perturbqa.results.selective import curve_of

_DRAWS = 1000


def require_accuracy(accuracy: float) -> None:
    results.coverage_at(accuracy)


def auroc(clean: Array, perturbed: Array) -> float:
    rows = pd.DataFrame({"score": np.append(clean, perturbed)})
    return _once(results.auroc("score", "clean"), rows.assign(clean=rows.index < len(clean)))


def risk_coverage(confidence: Array, correct: Array) -> tuple[Array, Array]:
    coverage, risk = curve_of(pd.DataFrame({"confidence": confidence, "em": correct}), np.ones((1, len(correct))))
    return coverage[0], risk[0]


def coverage_at(confidence: Array, correct: Array, accuracy: float) -> float:
    return _once(results.coverage_at(accuracy), pd.DataFrame({"confidence": confidence, "em": correct})) / 100


def mean_risk(confidence: Array, correct: Array) -> float:
    return _once(results.mean_risk, pd.DataFrame({"confidence": confidence, "em": correct})) / 100


def by_domain(grid: Grid) -> Grid:
    tests = np.where(grid.rows["test"] == CLEAN, "in domain", "other domains")
    return replace(grid, rows=grid.rows.assign(test=tests, unit=grid.rows["data"] + "/" + grid.rows["unit"], data=""))


def show_detection(grid: Grid) -> None:
    rows = grid.rows.assign(clean=grid.rows["view"] == CLEAN)
    pairs = [rows[rows["test"].isin([CLEAN, test])].assign(test=test) for test in grid.tests if test != CLEAN]
    _show(replace(grid, rows=pd.concat(pairs)), results.auroc("confidence", "clean"), "AUROC", ".2f")


def show_coverage(grid: Grid, accuracy: float) -> None:
    _show(grid, results.coverage_at(accuracy), f"% of questions answered at {accuracy:.0%} exact match", ".0f")


def show_mean_risk(grid: Grid) -> None:
    _show(grid, results.mean_risk, "mean risk, in %", ".1f")


def plot_risk_coverage(grid: Grid, accuracy: float) -> None:
    for test, rows in grid.rows.groupby("test", sort=False):
        _, axes = plt.subplots()
        sns.lineplot(results.risk_coverage(rows), x="coverage", y="risk", hue="condition", errorbar=None, ax=axes)
        axes.axhline(100 * (1 - accuracy), color="grey")
        axes.set(title=f"{test} ({grid.model})")


def _show(grid: Grid, statistic: Statistic, title: str, spec: str) -> None:
    levels = results.estimates(grid.rows, statistic, ["test", "condition"], _DRAWS)
    differences = results.changes(grid.rows, statistic, ["test"], draws=_DRAWS)
    display(estimates_table(levels, f"This run, {grid.model}: {title}", spec))
    display(estimates_table(differences, "The same, minus that of none", f"+{spec}"))


def _once(statistic: Statistic, rows: pd.DataFrame) -> float:
    return float(statistic(rows, np.ones((1, len(rows))))[0])
