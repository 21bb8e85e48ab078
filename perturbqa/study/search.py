"""The lambda search of the paper's section 3.3: its runs, which lambda wins, and so the lambdas of every other run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from perturbqa.config import DEFAULT_LAMBDA, Config
from perturbqa.intervals import mean_interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.job import Job, Kind, Questions, Run, Test, make_run, merged
from perturbqa.study.rows import rows_of

if TYPE_CHECKING:
    from perturbqa.study.folder import RecordFolder

ENTROPY_MARGIN = 0.5  # nats by which a lambda may move the entropy on clean questions
LEARNT = 50  # percent
SCALES = (1.0, 0.5, 0.25)  # what the rule `smallest` tries on the lambdas of `all`


class Search(NamedTuple):
    """The search for one model's lambda of one perturbation. The name `all` searches a scale for the winners."""

    model: str
    name: str


class LambdaSearch:
    """The searches of one study. `config` has the seed that they use: the first."""

    def __init__(self, folder: "RecordFolder", config: Config) -> None:
        self.config = config
        self._folder = folder
        self._winners: dict[tuple[str, ...], float] = {}

    def lambdas(self, run: Run) -> dict[str, float]:
        """Return the weight of each entropy term of a run, after any search that it awaits. 0 makes no term."""
        winners = {search.name: self._winner(search) for search in self.awaited_by(run)}
        scale = winners.pop("all", run.scale or 1)
        of_study = self.config.lambdas | {name: scale * weight for name, weight in winners.items()}
        lambdas = {}
        for name, stated in run.terms:
            weight = of_study.get(name, DEFAULT_LAMBDA) if stated is None else stated
            if weight:
                lambdas[name] = weight
        return lambdas

    def awaited_by(self, run: Run) -> list[Search]:
        """Return the searches that a run's lambdas come from."""
        config = self.config
        open_terms = [name for name, stated in run.terms if stated is None and name not in config.lambdas]
        names = [name for name in open_terms if name in config.search]
        if names and run.condition == "all" and run.scale is None and config.search_rule == "smallest":
            names.append("all")  # terms that are harmless alone can add up
        return [Search(run.model, name) for name in names]

    def jobs(self, search: Search) -> list[Job]:
        """Return the runs that a search compares."""
        return search_jobs(self.config, search.model, search.name)

    def with_searches_first(self, jobs: Sequence[Job]) -> list[Job]:
        """Return one job for each run, after the jobs of the searches that they await."""
        searches = dict.fromkeys(search for job in jobs for search in self.awaited_by(job.run))
        scales_last = sorted(searches, key=lambda search: search.name == "all")
        return merged([*(job for search in scales_last for job in self.jobs(search)), *jobs])

    def undecided_jobs(self, run: Run) -> list[Job]:
        """Return the jobs of those searches that a run awaits and whose winner has not been chosen yet."""
        undecided = [search for search in self.awaited_by(run) if self._identity(search) not in self._winners]
        return [job for search in undecided for job in self.jobs(search)]

    def is_finished_for(self, run: Run) -> bool:
        """Return whether a run's lambdas can be known without training anything."""
        return all(self._folder.is_done(job) for job in self.undecided_jobs(run))

    def table(self, search: Search) -> pd.DataFrame:
        """Complete a search, and return its `search_table`."""
        frames = []
        for job in self._folder.complete(self.jobs(search)):
            rows = rows_of(self._folder.config, [job], self._folder.results([job]))
            frames.append(rows.assign(weight=job.run.scale or self.lambdas(job.run).get(search.name, 0.0)))
        return search_table(pd.concat(frames), self.config.search_rule, is_all=search.name == "all")

    def forget_winners(self) -> None:
        """Have each winner chosen from its records again, when it is next asked for."""
        self._winners.clear()

    def _winner(self, search: Search) -> float:
        if self._identity(search) not in self._winners:
            winner = float(self.table(search)["chosen"].idxmax())
            self._winners[self._identity(search)] = winner  # completing the search may have changed its identity
        return self._winners[self._identity(search)]

    def _identity(self, search: Search) -> tuple[str, ...]:
        """A user's function may be edited while the study is open, and its search is then another one."""
        if search.name == "all":
            of_terms = [self._identity(Search(search.model, name)) for name in self.config.terms_of_all]
            return (*search, *(part for identity in of_terms for part in identity))
        if not self.config.view(search.name).users_functions and not self.config.users_penalty:
            return search
        job = self.jobs(search)[-1]
        return (*search, self._folder.keys.evaluation(self._folder.key(job.run), job.tests[-1]).name)


def search_jobs(config: Config, model: str, name: str) -> list[Job]:
    """Return `none` and a run for each lambda of the grid, or for each scale if the name is `all`."""

    def short_run(condition: str, weight: float | None = None) -> Run:
        return make_run(config, condition, model=model, lambdas=weight, settings={"train_size": short_size(config)})

    views = (CLEAN, *config.terms_of_all) if name == "all" else (CLEAN, name)
    kind: Kind = "familiar" if config.search_rule == "f1" else "held_out"
    tests = tuple(Questions.of(Test(config.dev_data, view, kind=kind), config) for view in views)
    jobs = [Job(short_run("none"), tests)]
    if name == "all":
        for scale in SCALES:
            jobs.append(Job(replace(short_run(name), scale=scale), tests, label=f"all, lambdas x {scale:g}"))
    else:
        for weight in sorted(config.lambda_grid):
            jobs.append(Job(short_run(name, weight), tests))
    return jobs


def short_size(config: Config) -> int | None:
    """Return how many examples a run of the search trains on, or None for all."""
    limits = [size for size in (config.search_train_size, config.train_size) if size]
    return min(limits, default=None)


def search_table(rows: pd.DataFrame, rule: str, is_all: bool = False) -> pd.DataFrame:
    """Return one row per lambda, with the winner marked in the column `chosen`. Lambda 0 is `none`.

    `rows` are those of `search_jobs`, with the `weight` that each run tried. For `all`, that weight is a scale.
    """
    clean = rows[rows["view"] == CLEAN]
    perturbed = rows[rows["view"] != CLEAN]
    f1s = clean.pivot(index="weight", columns="id", values="f1")
    of_none = f1s.loc[[0.0]].to_numpy()
    f1_changes = [mean_interval(f1s.loc[[weight]].to_numpy() - of_none) for weight in f1s.index]
    table = pd.concat(
        [
            clean.groupby("weight")[["f1", "entropy"]].mean().add_prefix("clean_"),
            perturbed.groupby("weight")[["f1", "entropy"]].mean().add_prefix("perturbed_"),
            pd.DataFrame(f1_changes, index=f1s.index).add_prefix("f1_change_"),
        ],
        axis=1,
    ).rename_axis("lambda")
    table["spares_clean"] = (table["clean_entropy"] - table["clean_entropy"][0.0]).abs() <= ENTROPY_MARGIN
    if rule == "smallest":
        room = perturbed.groupby("weight")["ceiling"].mean() - table["clean_entropy"]
        gap = (table["perturbed_entropy"] - table["clean_entropy"]) / room
        table["learnt"] = 100 * (gap - gap[0.0]) / (1 - gap[0.0])  # as `results.learnt` has it
    else:
        table["spares_clean"] &= table["f1_change_high"] >= 0
    table["chosen"] = table.index == _choose(table.drop(index=0.0), "guarded" if is_all else rule)
    return table


def _choose(candidates: pd.DataFrame, rule: str) -> float:
    if rule == "f1":  # the paper's rule
        return candidates["clean_f1"].idxmax()
    # At small sizes F1 is noise, and it does not see a model grow unsure of everything.
    sparing = candidates[candidates["spares_clean"]]
    if sparing.empty:
        return candidates.index.min()
    if rule == "smallest" and (sparing["learnt"] > LEARNT).any():
        return sparing.index[sparing["learnt"] > LEARNT].min()
    return sparing.index.max()
