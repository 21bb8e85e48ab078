"""One model's results as a grid of conditions by tests, from which tables and plots are drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perturbqa.analysis.html import Html, table
from perturbqa.analysis.origin import data_note
from perturbqa.data.sources import title_of
from perturbqa.intervals import Array, Interval, difference_interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.jobs import Job, Test, grid_jobs
from perturbqa.study.study import Study

Measure = Callable[[str, str], Any]
"""A cell's content, from the name of its condition and of its test."""


@dataclass(frozen=True)
class Grid:
    model: str
    rows: pd.DataFrame  # `Study.results`, with a column `test`, and with EM and F1 in percent
    note: str

    @property
    def conditions(self) -> list[str]:
        return list(self.rows["condition"].unique())

    @property
    def tests(self) -> list[str]:
        return list(self.rows["test"].unique())

    @property
    def treated(self) -> list[str]:
        """The conditions that can be compared with `none`."""
        return [name for name in self.conditions if name != "none"] if "none" in self.conditions else []

    def values(self, metric: str, condition: str, test: str) -> Array:
        """Seeds by questions, or by groups on an adversarial set."""
        rows = self.rows[(self.rows["condition"] == condition) & (self.rows["test"] == test) & self.rows["counted"]]
        values = rows.pivot(index="seed", columns="unit", values=metric).to_numpy(dtype=float)
        # An untrained model is the same under every seed.
        return np.broadcast_to(values, (self.rows["seed"].nunique(), values.shape[1]))

    def cells(self, measure: Measure, conditions: Sequence[str] = (), tests: Sequence[str] = ()) -> pd.DataFrame:
        index = pd.Index(conditions or self.conditions, name="trained against")
        columns = {test: pd.Series([measure(name, test) for name in index], index) for test in tests or self.tests}
        return pd.DataFrame(columns)

    def seed_means(self, metric: str) -> "pd.api.typing.SeriesGroupBy":
        means = self.rows[self.rows["counted"]].groupby(["condition", "test", "seed"])[metric].mean()
        return means.groupby(["condition", "test"])

    def means(self, metric: str) -> pd.DataFrame:
        means = self.seed_means(metric).mean()
        return self.cells(lambda *cell: means[cell])

    def summary(self, metric: str, title: str, decimals: int = 1, note: str = "") -> Html:
        """Means over seeds, with the standard deviation where there are several."""
        means, deviations = self.seed_means(metric).mean(), self.seed_means(metric).std()
        cells = self.cells(lambda *cell: plus_minus(means[cell], deviations[cell], decimals))
        seeds = self.rows["seed"].nunique()
        spread = f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed, so no deviation."
        return self.table(cells, title, f"{spread} {note}")

    def differences(self, metric: str, tests: Sequence[str] = ()) -> pd.DataFrame:
        """Each treated condition minus `none`, paired by question and seed."""

        def difference(condition: str, test: str) -> Interval:
            return difference_interval(self.values(metric, condition, test), self.values(metric, "none", test))

        return self.cells(difference, self.treated, tests)

    def interval_table(
        self, intervals: pd.DataFrame, title: str, spec: str = "+.1f", note: str = "", marks: pd.DataFrame | str = ""
    ) -> Html:
        over = "questions and seeds" if self.rows["seed"].nunique() > 1 else "questions only, as there is one seed"
        cells = intervals.map(lambda interval: with_interval(interval, spec)) + marks
        return self.table(cells, title, f"95% bootstrap intervals over {over}. {note}")

    def table(self, cells: pd.DataFrame, title: str, note: str = "") -> Html:
        return table(cells, f"This run, {self.model}: {title}", " ".join(f"{note} {self.note}".split()))

    def counting_every_variant(self) -> "Grid":
        return replace(self, rows=self.rows.assign(counted=True, unit=self.rows["id"]))


def grids(study: Study, tests: Sequence[Test]) -> list[Grid]:
    """A grid for each model of the study, over its conditions and seeds."""
    return grids_of(study, grid_jobs(study.config, tuple(tests)))


def grids_of(study: Study, jobs: Sequence[Job]) -> list[Grid]:
    rows = study.results(jobs)
    if rows.empty:
        return []
    tests = list(dict.fromkeys(test for job in jobs for test in job.tests))
    labels = _labels(tests, study.config.dev_data)
    rows["test"] = [labels[pair] for pair in zip(rows["data"], rows["view"], strict=True)]
    rows[["em", "f1"]] *= 100
    names = _distinct(study.config.models, lambda model: Path(model).name)
    note = data_note(study, jobs)
    return [Grid(names[model], own, note) for model, own in rows.groupby("model", sort=False)]


def plus_minus(mean: float, deviation: float, decimals: int) -> str:
    if np.isnan(mean):
        return "–"
    return f"{mean:.{decimals}f}" + ("" if np.isnan(deviation) else f" ± {deviation:.{max(decimals, 2)}f}")


def with_interval(interval: Interval, spec: str) -> str:
    if np.isnan(interval.value):
        return "–"
    spec = spec.replace(".", "z.")  # no -0.0
    return f"{interval.value:{spec}} [{interval.low:{spec}},\u00a0{interval.high:{spec}}]"


def _labels(tests: Sequence[Test], dev_data: str) -> dict[tuple[str, str], str]:
    """Tests of the dev set go by their view, and others by their data."""
    titles = _distinct([test.data for test in tests], title_of)

    def label(data: str, view: str) -> str:
        if data == dev_data:
            return view
        return titles[data] if view == CLEAN else f"{titles[data]}, {view}"

    return {(test.data, test.view.name): label(test.data, test.view.name) for test in tests}


def _distinct(names: Sequence[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Short names, unless two would be the same."""
    short = {name: shorten(name) for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}
