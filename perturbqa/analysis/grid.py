from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from perturbqa.display.html import Html, table, with_interval
from perturbqa.display.origin import data_note
from perturbqa.files import digest
from perturbqa.intervals import Array, Interval, difference_interval
from perturbqa.study.frame import model_names, rows_of
from perturbqa.study.jobs import UNTRAINED, Job, Test, grid_jobs
from perturbqa.study.study import Study

__all__ = ["Grid", "grids", "grids_of", "headline_grids", "model_names"]


@dataclass(frozen=True)
class Grid:
    """One model's rows, as conditions by tests."""

    model: str
    rows: pd.DataFrame
    note: str = ""

    @property
    def conditions(self) -> list[str]:
        return list(self.rows["condition"].unique())

    @property
    def tests(self) -> list[str]:
        return list(self.rows["test"].unique())

    @property
    def treated(self) -> list[str]:
        return [name for name in self.conditions if name != "none"] if "none" in self.conditions else []

    @property
    def counted(self) -> pd.DataFrame:
        return self.rows[self.rows["counted"]]

    def seeds(self, *conditions: str) -> list[int]:
        """The seeds that all these conditions have. An untrained model is the same under every seed."""
        own = self.rows.groupby("condition")["seed"].unique()
        return sorted(set(self.rows["seed"].unique()).intersection(*(own[c] for c in conditions if c != UNTRAINED)))

    def values(self, metric: str, condition: str, test: str, paired_with: Sequence[str] = ()) -> Array:
        """Seeds by questions."""
        own = self.rows[(self.rows["condition"] == condition) & (self.rows["test"] == test) & self.rows["counted"]]
        values, seeds = own.pivot(index="seed", columns="unit", values=metric), self.seeds(condition, *paired_with)
        return values.loc[[values.index[0]] * len(seeds) if condition == UNTRAINED else seeds].to_numpy(dtype=float)

    def against_none(self, metric: str, condition: str, test: str) -> tuple[Array, Array]:
        return self.values(metric, condition, test, ["none"]), self.values(metric, "none", test, [condition])

    def stream(self, test: str) -> int:
        return int(digest(sorted(self.rows.loc[self.rows["test"] == test, "unit"].unique().tolist())), 16)

    def only(self, *conditions: str) -> "Grid":
        """These conditions, on the questions that all of them were asked."""
        rows = self.rows[self.rows["condition"].isin(conditions)]
        asked = rows.groupby(["test", "unit"])["condition"].transform("nunique")
        return replace(self, rows=rows[asked == rows["condition"].nunique()])

    def counting_every_variant(self) -> "Grid":
        return replace(self, rows=self.rows.assign(counted=True, unit=self.rows["id"]))

    def cells(
        self, measure: Callable[[str, str], Any], conditions: Sequence[str] = (), tests: Sequence[str] = ()
    ) -> pd.DataFrame:
        index = pd.Index(conditions or self.conditions, name="trained against")
        columns = {test: pd.Series([measure(name, test) for name in index], index) for test in tests or self.tests}
        return pd.DataFrame(columns)

    def seed_means(self, metric: str) -> "pd.api.typing.SeriesGroupBy":
        return self.counted.groupby(["condition", "test", "seed"])[metric].mean().groupby(["condition", "test"])

    def means(self, metric: str) -> pd.DataFrame:
        means = self.seed_means(metric).mean()
        return self.cells(lambda *cell: means[cell])

    def differences(self, metric: str, tests: Sequence[str] = ()) -> pd.DataFrame:
        def difference(condition: str, test: str) -> Interval:
            return difference_interval(*self.against_none(metric, condition, test), self.stream(test))

        return self.cells(difference, self.treated, tests)

    def summary(self, metric: str, title: str, decimals: int = 1, note: str = "") -> Html:
        means, deviations = self.seed_means(metric).mean(), self.seed_means(metric).std()
        spread = deviations.map(lambda value: "" if pd.isna(value) else f" ± {value:.{max(decimals, 2)}f}")
        cells = self.cells(lambda *cell: f"{means[cell]:.{decimals}f}{spread[cell]}")
        return self.table(cells, title, f"Mean ± standard deviation over seeds. {note}")

    def interval_table(
        self, intervals: pd.DataFrame, title: str, spec: str = "+.1f", note: str = "", marks: pd.DataFrame | str = ""
    ) -> Html:
        return self.table(intervals.map(lambda own: with_interval(own, spec)) + marks, title, f"95% intervals. {note}")

    def table(self, cells: pd.DataFrame, title: str, note: str = "", stacked: bool = False) -> Html:
        sizes = ", ".join(f"{n:,}" for n in self.rows.groupby("test", sort=False)["unit"].nunique())
        fewer = ", ".join(name for name in self.conditions if self.seeds(name) != self.seeds())
        notes = (note.strip(), f"n = {sizes}.", fewer and f"Only the first seed for {fewer}.", self.note)
        return table(cells, f"This run, {self.model}: {title}", " ".join(filter(None, notes)), stacked)


def grids(study: Study, tests: Sequence[Test]) -> list[Grid]:
    return [grid.only(*grid.conditions) for grid in grids_of(study, grid_jobs(study.config, tuple(tests)))]


def headline_grids(study: Study, tests: Sequence[Test]) -> list[Grid]:
    """The conditions that were asked more questions than the others, on all of those."""
    whole = grids_of(study, grid_jobs(study.config, tuple(tests)))
    pairs = ((grid.only(*study.config.headline), grid.only(*grid.conditions)) for grid in whole)
    return [large for large, small in pairs if large.rows["unit"].nunique() > small.rows["unit"].nunique()]


def grids_of(study: Study, jobs: Sequence[Job]) -> list[Grid]:
    rows, note = rows_of(study, jobs), data_note(study, jobs)
    return [Grid(str(model), own, note) for model, own in rows.groupby("model", sort=False)]
