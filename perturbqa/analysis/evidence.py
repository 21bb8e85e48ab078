"""The means that claims are judged by, from a study's records or from the paper's tables.

Both kinds give arrays as `resampled_means` does, so one rule serves both. The paper's have no draws.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Literal, Protocol

import numpy as np

from perturbqa.analysis.grid import Grid, grids_of
from perturbqa.data.sources import title_of
from perturbqa.intervals import DRAWS, Array, resampled_means
from perturbqa.perturbations.registry import PAPER
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import PAPER_CEILING, paper_table
from perturbqa.study.jobs import UNTRAINED, Job, adversarial_tests, dev_tests, grid_jobs, ood_tests
from perturbqa.study.study import Study

Kind = Literal["dev", "ood", "adversarial"]
Mean = Callable[[str, str, str, Sequence[str]], Array]


class NotTested(Exception):
    """The study lacks what a claim needs. The message says what."""


class Evidence(Protocol):
    model: str
    conditions: Sequence[str]
    perturbations: Sequence[str]
    is_on_squad: bool

    def tests(self, kind: Kind) -> list[str]: ...

    def mean(self, metric: str, condition: str, view: str, among: Sequence[str]) -> Array:
        """On the dev set, over the seeds that the conditions `among` share."""

    def gain(self, condition: str, kind: Kind, test: str, draws: int = DRAWS) -> Array:
        """F1 minus that of `none`."""


class RunEvidence:
    """One model of a study. Records are read, or made, only when a claim asks for them."""

    def __init__(self, study: Study, model: str) -> None:
        self.model, self._study = model, study
        self.conditions: Sequence[str] = [name for name in study.config.conditions if name != UNTRAINED]
        self.perturbations: Sequence[str] = study.config.perturbations
        self.is_on_squad = study.config.dev_data == "squad_dev"
        self.jobs_read: list[Job] = []
        self.grid = cache(self._grid)
        self._means = cache(lambda *cell: resampled_means(self.grid("dev").values(*cell)))
        self._pair = cache(lambda kind, condition: self.grid(kind).only("none", condition))

    def tests(self, kind: Kind) -> list[str]:
        return self.grid(kind).tests

    def mean(self, metric: str, condition: str, view: str, among: Sequence[str]) -> Array:
        self._require(condition, *among)
        return self._means(metric, condition, view, self._fewest_seeds(condition, *among))

    def gain(self, condition: str, kind: Kind, test: str, draws: int = DRAWS) -> Array:
        self._require("none", condition)
        return resampled_gain(self._pair(kind, condition), "f1", condition, test, draws)

    def gains_by_seed(self, condition: str, kind: Kind, tests: Sequence[str]) -> Array:
        """Each seed's F1 minus that of `none`, averaged over the tests."""
        pairs = (self._pair(kind, condition).against_none("f1", condition, test) for test in tests)
        return np.array([(treated - control).mean(axis=1) for treated, control in pairs]).mean(axis=0)

    def _fewest_seeds(self, *conditions: str) -> tuple[str]:
        """One condition that stands for them all, so that equal requests share their draws."""
        grid = self.grid("dev")
        return (next(name for name in self.conditions if grid.seeds(name) == grid.seeds(*conditions)),)

    def _require(self, *conditions: str) -> None:
        if missing := [name for name in conditions if name not in self.conditions]:
            raise NotTested(f"needs the condition {missing[0]}")

    def _grid(self, kind: Kind) -> Grid:
        config = self._study.config
        tests = {"dev": dev_tests, "ood": ood_tests, "adversarial": adversarial_tests}[kind](config)
        if not tests:
            raise NotTested(f"needs {kind}_data")
        jobs = [job for job in grid_jobs(config, tests) if job.run.model == self.model]
        self.jobs_read += jobs
        return grids_of(self._study, jobs)[0]


@lru_cache(maxsize=8)  # the figure, its sentences and the table of claims read the same records
def evidence_of(study: Study, model: str) -> RunEvidence:
    return RunEvidence(study, model)


class PaperEvidence:
    conditions: Sequence[str] = ("none", *PAPER, "all")
    perturbations: Sequence[str] = tuple(PAPER)
    is_on_squad = True

    def __init__(self, model: str) -> None:
        self.model, self._entropy = model, paper_table(3, model)
        self._f1 = {
            kind: paper_table(number, model).rename(columns=title_of)
            for kind, number in (("dev", 4), ("ood", 5), ("adversarial", 6))
        }

    def tests(self, kind: Kind) -> list[str]:
        return list(self._f1[kind])

    def mean(self, metric: str, condition: str, view: str, among: Sequence[str]) -> Array:
        if metric == "ceiling":
            return np.array([PAPER_CEILING])
        return np.array([(self._entropy if metric == "entropy" else self._f1["dev"]).loc[condition, view]])

    def gain(self, condition: str, kind: Kind, test: str, draws: int = DRAWS) -> Array:
        return np.array([self._f1[kind].loc[condition, test] - self._f1[kind].loc["none", test]])


def resampled_gain(grid: Grid, metric: str, condition: str, test: str, draws: int = DRAWS) -> Array:
    treated, control = grid.against_none(metric, condition, test)
    return resampled_means(treated - control, draws, grid.stream(test))


def learnt_share(mean: Mean, condition: str, view: str, among: Sequence[str] = ()) -> Array:
    """How much of the way from the gap of `none` to a gap of 1 training has gone, in percent."""
    among = ["none", condition, *among]

    def gap(name: str) -> Array:
        clean, perturbed = (mean("entropy", name, test, among) for test in (CLEAN, view))
        return _ratio(perturbed - clean, mean("ceiling", name, view, among) - clean)

    before = gap("none")
    return 100 * _ratio(gap(condition) - before, 1 - before)


def _ratio(part: Array, room: Array) -> Array:
    """Where there is no room to rise, nothing was gained."""
    return np.divide(part, room, out=np.zeros_like(part), where=room > 0)
