"""One model's results as a grid of conditions by tests, from which tables and plots are drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perturbqa.analysis.origin import data_note
from perturbqa.config import Config
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, listing, table, with_interval
from perturbqa.files import digest
from perturbqa.intervals import Array, Interval, difference_interval
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.study.jobs import READINGS, UNTRAINED, Job, Test, grid_jobs
from perturbqa.study.study import Study

_TEST_COLUMNS = ("data", "view", "keep_answer")
_INTERVALS_IN_A_LINE = 3  # more do not fit the page, and would wrap in some cells only

Measure = Callable[[str, str], Any]
"""A cell's content, from the name of its condition and of its test."""


@dataclass(frozen=True)
class Grid:
    model: str
    rows: pd.DataFrame  # `Study.results`, with a column `test`, and with EM and F1 in percent
    note: str

    @cached_property
    def conditions(self) -> list[str]:
        return list(self.rows["condition"].unique())

    @cached_property
    def tests(self) -> list[str]:
        return list(self.rows["test"].unique())

    @property
    def treated(self) -> list[str]:
        """The conditions that can be compared with `none`."""
        return [name for name in self.conditions if name != "none"] if "none" in self.conditions else []

    def seeds(self, *conditions: str) -> list[int]:
        """The seeds that all these conditions have. An untrained model is the same under every seed."""
        own = (self._seeds.get(name, set()) for name in conditions if name != UNTRAINED)
        return sorted(set().union(*self._seeds.values()).intersection(*own))

    def values(self, metric: str, condition: str, test: str, paired_with: Sequence[str] = ()) -> Array:
        """Seeds by questions, or by groups on an adversarial set; only the seeds that `paired_with` have too."""
        seeds, rows = self.seeds(condition, *paired_with), self._counted[condition, test]
        values = rows[metric].to_numpy(dtype=float).reshape(len(self._seeds[condition]), -1)
        if condition == UNTRAINED:
            return np.broadcast_to(values, (len(seeds), values.shape[1]))
        return values[[seed in seeds for seed in sorted(self._seeds[condition])]]

    def against_none(self, metric: str, condition: str, test: str) -> tuple[Array, Array]:
        """The values of a condition and of `none`, on the seeds that both have."""
        return self.values(metric, condition, test, ["none"]), self.values(metric, "none", test, [condition])

    def stream(self, test: str) -> int:
        """For `resampled_means`: tests of the same questions, such as AddSent and AddOneSent, share their draws."""
        return int(digest(self._counted[self.conditions[0], test]["unit"].unique().tolist()), 16)

    def only(self, *conditions: str) -> "Grid":
        """These conditions, on the questions that all of them were asked."""
        rows = self.rows[self.rows["condition"].isin(conditions)]
        asked = rows.groupby(["test", "unit"])["condition"].transform("nunique")
        return replace(self, rows=rows[asked == rows["condition"].nunique()])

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
        return self.table(cells, title, f"{spread} {self._sizes()} {note}")

    def differences(self, metric: str, tests: Sequence[str] = ()) -> pd.DataFrame:
        """Each treated condition minus `none`, paired by question and seed."""

        def difference(condition: str, test: str) -> Interval:
            return difference_interval(*self.against_none(metric, condition, test), self.stream(test))

        return self.cells(difference, self.treated, tests)

    def interval_table(
        self, intervals: pd.DataFrame, title: str, spec: str = "+.1f", note: str = "", marks: pd.DataFrame | str = ""
    ) -> Html:
        over = "questions and seeds" if self.rows["seed"].nunique() > 1 else "questions only, as there is one seed"
        cells = intervals.map(lambda interval: with_interval(interval, spec)) + marks
        note = f"95% bootstrap intervals over {over}. {self._sizes()} {note}"
        return self.table(cells, title, note, stacked=cells.shape[1] > _INTERVALS_IN_A_LINE)

    def table(self, cells: pd.DataFrame, title: str, note: str = "", stacked: bool = False) -> Html:
        return table(cells, f"This run, {self.model}: {title}", " ".join(f"{note} {self.note}".split()), stacked)

    def counting_every_variant(self) -> "Grid":
        return replace(self, rows=self.rows.assign(counted=True, unit=self.rows["id"]))

    @cached_property
    def _seeds(self) -> dict[str, set[int]]:
        return {name: set(seeds) for name, seeds in self.rows.groupby("condition")["seed"].unique().items()}

    @cached_property
    def _counted(self) -> dict[tuple[str, str], pd.DataFrame]:
        rows = self.rows[self.rows["counted"]].sort_values(["seed", "unit"])
        return dict(iter(rows.groupby(["condition", "test"])))

    def _sizes(self) -> str:
        sizes = self.rows.groupby("test", sort=False)["unit"].nunique()
        by_size = [f"{size:,} ({'; '.join(sizes.index[sizes == size])})" for size in sizes.unique()]
        text = f"n = {sizes.iloc[0]:,}." if sizes.nunique() == 1 else f"n = {listing(by_size)}."
        fewer = [name for name in self.conditions if self.seeds(name) != self.seeds()]
        return f"{text} Only the first seed for {', '.join(fewer)}." if fewer else text


def grids(study: Study, tests: Sequence[Test]) -> list[Grid]:
    """A grid for each model of the study, over its conditions and seeds, on the questions that all were asked."""
    return [grid.only(*grid.conditions) for grid in grids_of(study, grid_jobs(study.config, tuple(tests)))]


def headline_grids(study: Study, tests: Sequence[Test]) -> list[Grid]:
    """The conditions that were asked more questions than the others, on all of those."""
    whole = grids_of(study, grid_jobs(study.config, tuple(tests)))
    pairs = ((grid.only(*study.config.headline), grid.only(*grid.conditions)) for grid in whole)
    return [large for large, small in pairs if large.rows["unit"].nunique() > small.rows["unit"].nunique()]


def grids_of(study: Study, jobs: Sequence[Job]) -> list[Grid]:
    rows = study.results(jobs)
    if rows.empty:
        return []
    tests = list(dict.fromkeys(test for job in jobs for test in job.tests))
    labels = _labels(tests, study.config.dev_data)
    rows["test"] = [labels[key] for key in zip(*(rows[name].tolist() for name in _TEST_COLUMNS), strict=True)]
    rows[["em", "f1"]] *= 100
    names = model_names(study.config)
    note = data_note(study, jobs)
    return [Grid(names[model], own, note) for model, own in rows.groupby("model", sort=False)]


def model_names(config: Config) -> dict[str, str]:
    return _distinct([*config.models, *config.reference_models], lambda model: Path(model).name)


def plus_minus(mean: float, deviation: float, decimals: int) -> str:
    if np.isnan(mean):
        return "–"
    return f"{mean:.{decimals}f}" + ("" if np.isnan(deviation) else f" ± {deviation:.{max(decimals, 2)}f}")


def movement(change: Interval) -> str:
    return "rises" if change.low > 0 else "falls" if change.high < 0 else "shows no clear change"


def _labels(tests: Sequence[Test], dev_data: str) -> dict[tuple[str, str, object], str]:
    """Tests of the dev set go by their view, and others by their data."""
    titles = _distinct([test.data for test in tests], title_of)
    readings = {test.view.keep_answer for test in tests if test.view.name == "shuf_word"}

    def label(data: str, view: View) -> str:
        name = view.name
        if name == "shuf_word" and len(readings) > 1:
            name += f", {READINGS[view.keep_answer]}"
        if data == dev_data:
            return name
        return titles[data] if name == CLEAN else f"{titles[data]}, {name}"

    return {(test.data, test.view.name, test.view.keep_answer): label(test.data, test.view) for test in tests}


def _distinct(names: Sequence[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Short names, unless two would be the same."""
    short = {name: shorten(name) for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}
