"""Is being unsure useful? Detecting perturbed inputs, and answering only when confident."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import Grid
from perturbqa.analysis.plots import legend_below, new_axes
from perturbqa.analysis.tables import show_intervals
from perturbqa.analysis.words import signs_in_words
from perturbqa.errors import PerturbQAError
from perturbqa.intervals import Array, Interval, interval_of, resampled
from perturbqa.perturbations.view import CLEAN

_DRAWS = 1000  # each one sorts every seed's questions

Statistic = Callable[[Array, Array], float]
Arrays = Callable[[str, str, Sequence[str]], tuple[Array, Array]]
"""From a condition, a test, and the conditions that it is paired with."""
Draws = Callable[[str, str, Sequence[str]], Array]


def auroc(clean: Array, perturbed: Array) -> float:
    """The chance that a clean input gets more confidence than a perturbed one. A tie counts half."""
    ordered, clean = np.sort(perturbed), np.sort(clean)  # searching for sorted values is faster
    below = np.searchsorted(ordered, clean, "left") + np.searchsorted(ordered, clean, "right")
    return float(below.mean() / (2 * len(perturbed)))


def risk_coverage(confidence: Array, correct: Array) -> tuple[Array, Array]:
    """For each threshold on confidence: the share of questions answered, and the share of those that are wrong."""
    order = np.argsort(-confidence)
    answered = np.arange(1, len(order) + 1)
    thresholds = np.append(np.diff(confidence[order]) != 0, True)  # no threshold separates equal confidences
    return (answered / len(order))[thresholds], (1 - np.cumsum(correct[order]) / answered)[thresholds]


def coverage_at(confidence: Array, correct: Array, accuracy: float) -> float:
    """The largest share of questions that can be answered with at least this accuracy."""
    coverage, risk = risk_coverage(confidence, correct)
    return float(coverage[1 - risk >= accuracy - 1e-9].max(initial=0))


def mean_risk(confidence: Array, correct: Array) -> float:
    """The area under the curve of risk against coverage."""
    coverage, risk = risk_coverage(confidence, correct)
    return float(np.diff(coverage, prepend=0) @ risk)


def show_detection(grid: Grid) -> None:
    def confidences(condition: str, test: str, paired_with: Sequence[str]) -> tuple[Array, Array]:
        clean, perturbed = (grid.values("confidence", condition, name, paired_with) for name in (CLEAN, test))
        return clean, perturbed

    tests = [test for test in grid.tests if test != CLEAN]
    draws = _draws(grid, auroc, confidences)
    intervals = _intervals(grid, draws, tests)
    seen = pd.DataFrame(
        {test: ["\u00a0*" * (name in (test, "all")) for name in intervals.index] for test in tests}, intervals.index
    )
    display(
        grid.interval_table(
            intervals, "AUROC, clean against perturbed", ".2f", "* marks a perturbation seen in training.", seen
        )
    )
    _show_against_none(grid, draws, tests, "AUROC", "+.2f")


def by_domain(grid: Grid) -> Grid:
    """The clean dev set, and all other domains pooled, since one threshold has to serve them all."""
    rows = grid.rows
    tests = np.where(rows["test"] == CLEAN, "in domain", "other domains")
    return replace(grid, rows=rows.assign(test=tests, unit=rows["data"] + "/" + rows["unit"]))


def plot_risk_coverage(grid: Grid, accuracy: float) -> None:
    for test in grid.tests:
        axes = new_axes(f"{test} ({grid.model})", "coverage, %", "wrong among the answered, %", height=3.3)
        for index, condition in enumerate(grid.conditions):
            curves = [risk_coverage(*seed) for seed in zip(*_outcomes(grid, condition, test), strict=True)]
            points = np.linspace(0.05, 1, 96)
            risk = np.mean([np.interp(points, *curve) for curve in curves], axis=0)
            style = {"color": "black", "linewidth": 2} if condition == "none" else {"dashes": (index + 1, 1)}
            axes.plot(100 * points, 100 * risk, label=condition, **style)
        axes.axhline(100 * (1 - accuracy), color="grey", linewidth=0.8)
        axes.set(xlim=(0, 100), ylim=(0, None))
        legend_below(axes)


def show_mean_risk(grid: Grid) -> None:
    draws = _draws(grid, lambda *outcomes: 100 * mean_risk(*outcomes), partial(_outcomes, grid))
    display(grid.interval_table(_intervals(grid, draws, grid.tests), "mean risk, in %", ".1f"))
    _show_against_none(grid, draws, grid.tests, "mean risk", "+.1f")


def show_coverage(grid: Grid, accuracy: float) -> None:
    def percent(confidence: Array, correct: Array) -> float:
        return 100 * coverage_at(confidence, correct, accuracy)

    draws = _draws(grid, percent, partial(_outcomes, grid))
    title = f"% of questions answered at {accuracy:.0%} exact match"
    display(grid.interval_table(_intervals(grid, draws, grid.tests), title, ".0f"))
    _show_against_none(grid, draws, grid.tests, "coverage", "+.0f")


def _outcomes(grid: Grid, condition: str, test: str, paired_with: Sequence[str] = ()) -> tuple[Array, Array]:
    confidence, exact = (grid.values(metric, condition, test, paired_with) for metric in ("confidence", "em"))
    return confidence, exact / 100


def _draws(grid: Grid, statistic: Statistic, arrays: Arrays) -> Draws:
    """Each seed is its own model with its own scale of confidence, so seeds are never pooled."""
    made: dict[object, Array] = {}

    def draws(condition: str, test: str, paired_with: Sequence[str]) -> Array:
        key = (condition, test, *grid.seeds(condition, *paired_with))
        if key not in made:
            made[key] = resampled(statistic, *arrays(condition, test, paired_with), draws=_DRAWS)
        return made[key]

    return draws


def _intervals(grid: Grid, draws: Draws, tests: list[str]) -> pd.DataFrame:
    return grid.cells(lambda condition, test: interval_of(draws(condition, test, ())), tests=tests)


def _show_against_none(grid: Grid, draws: Draws, tests: list[str], what: str, spec: str) -> None:
    def difference(condition: str, test: str) -> Interval:
        return interval_of(draws(condition, test, ["none"]) - draws("none", test, [condition]))

    if grid.treated:
        differences = grid.cells(difference, grid.treated, tests)
        show_intervals(grid, differences, f"{what} minus that of none", spec)
        display(signs_in_words(differences, what))


def require_accuracy(accuracy: float) -> None:
    if not isinstance(accuracy, int | float) or not 0 < accuracy <= 1:
        raise PerturbQAError(f"The accuracy should be a share above 0 and up to 1, such as 0.8, not {accuracy!r}")
