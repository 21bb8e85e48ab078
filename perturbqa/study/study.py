"""Ask for results; only what has no record yet is trained and evaluated."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from perturbqa.config import DEFAULT_LAMBDA, Config
from perturbqa.data.sources import Unavailable, data_folder, title_of
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.view import CLEAN
from perturbqa.presets import PUBLISHED, TRAINING_PRESETS, load_config, published_folder
from perturbqa.progress import say
from perturbqa.setting_types import as_kind
from perturbqa.study.datasets import Datasets
from perturbqa.study.grid import Grid, Notebook, book_grid, book_notebooks
from perturbqa.study.job import Job, Measurement, Questions, Run, Test, make_run, merged
from perturbqa.study.keys import Key, Keys, not_published
from perturbqa.study.ledger import Ledger
from perturbqa.study.locks import is_claimed
from perturbqa.study.manifest import DECLARED_BY, FollowUp, declared_by, make_manifest
from perturbqa.study.overlap import Overlap
from perturbqa.study.records import Distribution, EvaluationRecord, Manifest, MeasurementRecord, TrainingRecord
from perturbqa.study.rows import common_questions, rows_of
from perturbqa.study.search import search_jobs, search_table, searched_terms
from perturbqa.study.store import Store, read_manifest, write_manifest

if TYPE_CHECKING:
    from perturbqa.study.worker import Weights, Worker

T = TypeVar("T")

READ_ONLY = "PERTURBQA_READ_ONLY"  # set in the kernel that `reproduce --read-only` starts

# Given one of these settings, `load_config` derives the others, unless they are given too.
_DERIVES = {
    "perturbations": ("terms_of_all", "conditions"),
    "search": ("lambdas", "search_size"),
    "search_rule": ("search_size",),
}


class Study:
    """A preset with overrides, and the folder that holds its records and checkpoints (`out/<preset>` by default).

    A preset may also be a folder that `perturbqa publish` wrote, whose records are then read as `published`'s are.
    With `read_only`, a missing record is an error, where it would otherwise be made.
    """

    def __init__(
        self,
        preset: str | Path = "demo",
        *,
        config: str | Path | None = None,
        out: str | Path | None = None,
        data_dir: str | Path | None = None,
        read_only: bool = False,
        **settings: Any,
    ) -> None:
        published = None if preset in TRAINING_PRESETS else published_folder(preset)
        is_path = published == Path(preset).expanduser().resolve()  # a notebook's kernel may start elsewhere
        self.preset = str(published if is_path else preset)
        self.read_only = read_only or READ_ONLY in os.environ
        self.config = load_config(preset, config, **settings)
        default_out = Path("out", PUBLISHED, Path(self.preset).name) if is_path else Path("out", preset)
        self.out = Path(out or default_out).expanduser()
        self.manifest = read_manifest(published) if published else None
        self.data_dir = data_folder(data_dir) if data_dir or not self.manifest else None
        self.datasets = Datasets(self.config, self.data_dir)
        self.store = Store(published or self.out / "records")
        pinned = self.manifest.identities if self.manifest else None
        self._whole = _whole_config(self.config, self.manifest)
        self.keys = Keys(self._whole, self.datasets, pinned, self.store.folder, self.preset)
        self.ledger = Ledger(self.out, self.store, self.keys)
        self._follow_up = FollowUp(self.manifest)
        self._winners: dict[tuple[str, ...], float] = {}

    # Saying which runs

    def job(
        self,
        condition: str,
        seed: int | None = None,
        tests: Iterable[Test] = (),
        *,
        model: str | Path | None = None,
        lambdas: Any = None,
        label: str = "",
        distributions: bool = False,
        **settings: Any,
    ) -> Job:
        """A run and its tests, as a study with these `settings` would make them. This runs nothing.

        `lambdas` is one weight, or a mapping. A condition of your own is a new name with such a mapping.
        """
        run = make_run(self.config, condition, seed, model, lambdas, settings)
        questions = tuple(Questions.of(test, run.settings(self.config)) for test in tests)
        return Job(run, questions, distributions, str(label), tuple(settings))

    def run(self, condition: str, seed: int | None = None, model: str | None = None) -> Run:
        """Name a run. The seed and the model default to the study's first."""
        return self.job(condition, seed, model=model).run

    def default_run(self) -> Run:
        """The run to show when none is named: `all`, or else the first condition that has an entropy term."""
        runs = [self.run(name) for name in self.config.conditions]
        return max(runs, key=lambda run: (run.condition == "all", bool(run.terms), run.is_trained))

    def measurement(
        self, name: str, test: Test, function: Any, tokenizer: str = "", trains: bool = False
    ) -> Measurement:
        """No question is held out of it."""
        return Measurement(name, replace(Questions.of(test, self.config), reserved=0), function, tokenizer, trains)

    def parameter(self, name: str, given: Any, kind: Any, default: Any = None) -> Any:
        """A notebook's own parameter as a `kind` such as `list[float]`, even from text. None takes the preset's."""
        return as_kind(
            f"Parameter {name!r}", self.config.parameters.get(name, default) if given is None else given, kind
        )

    def grid(self, notebook: str | Path | None = None, **parameters: Any) -> Grid:
        """What a notebook asks of this study, or else what all those of the book do."""
        if notebook is None:
            return book_grid(self)
        named = Notebook.named(notebook)
        return named.grid(parameters | ({"preset": self} if "preset" in named.parameters else {}))

    def in_order(self, jobs: Iterable[Job]) -> list[Job]:
        """One job for each run, after those of the lambda searches that they await."""
        jobs = self._follow_up.as_run(list(jobs), self.config, self.is_done)
        searches = dict.fromkeys(pair for job in jobs for pair in self.searches(job.run))
        in_turn = sorted(searches, key=lambda pair: pair[1] == "all")
        return merged([*(job for pair in in_turn for job in self.search_jobs(*pair)), *jobs])

    # Getting results

    def rows(self, jobs: Iterable[Job], *, text: bool = False) -> pd.DataFrame:
        """One row for each run, test and question. `text` adds the text, and so needs the data."""
        jobs = self.complete(jobs)
        for overlap in self.overlaps(jobs):
            say(overlap.note)
        return self._rows(jobs, text)

    def frame(
        self, experiment: str | Path | None = None, *, text: bool = False, extra: bool = False, **parameters: Any
    ) -> pd.DataFrame:
        """The rows of one of the book's experiments, of all, or of a notebook's path, under this study's settings.

        `extra` adds the questions that only some conditions were asked.
        """
        parts = []
        for notebook in book_notebooks() if experiment is None else [Notebook.named(experiment)]:
            grid = self.grid(notebook.path, **parameters)
            named = grid.experiments.get(str(experiment), grid.jobs)
            for name, jobs in (grid.experiments if experiment is None else {Path(experiment).stem: named}).items():
                rows = self.rows([replace(job, distributions=False) for job in jobs if job.tests], text=text)
                rows.insert(0, "experiment", name)
                parts.append(rows if extra else common_questions(rows))
        return pd.concat([rows for rows in parts if len(rows)] or parts, ignore_index=True)

    def training(self, run: Run) -> TrainingRecord:
        self._require_trained(run)
        self.complete([Job(run)])
        return _present(self.ledger.training(self.key(run)))

    def evaluation(self, run: Run, test: Questions) -> EvaluationRecord:
        self.complete([Job(run, (test,))])
        return _present(self.ledger.evaluation(self.key(run), test))

    def distributions(self, run: Run) -> list[Distribution]:
        self.complete([Job(run, distributions=True)])
        recorded = _present(self.ledger.distributions(self.key(run))).distributions
        return [shown for shown in recorded if shown.view in (CLEAN, *self.config.perturbations)]

    def measured(self, measurement: Measurement) -> dict[str, Any]:
        if not (record := self.record_of(measurement)):
            self.worker.measure(measurement)
            record = _present(self.record_of(measurement))
        return dict(record.model_extra or {})

    def record_of(self, measurement: Measurement) -> MeasurementRecord | None:
        return self.store.read(self.keys.measurement(measurement).name, MeasurementRecord)

    def checkpoint(self, run: Run) -> Path:
        """The folder of the run's Hugging Face checkpoint."""
        self._require_trained(run)
        self.keys.own_functions.forget()
        self.worker.check([Job(run), *self._open_searches(run)])
        self._work_on(Job(run), "wanted")
        return self.ledger.weights_folder(self.key(run))

    def overlaps(self, jobs: Iterable[Job]) -> list[Overlap]:
        """For each data set of these finished jobs that has questions which a run was trained on: how many it has."""
        found = []
        for job in jobs:
            for test in job.tests:
                if shared := self.keys.shared_questions(job.run, test):
                    record = _present(self.ledger.evaluation(self.key(job.run), test))
                    found.append(Overlap(title_of(test.data), shared, record.data.used))
        worst_last = sorted(found, key=lambda overlap: (overlap.is_alarming, overlap.shared, -overlap.asked))
        return list({overlap.data: overlap for overlap in worst_last}.values())

    def leaks(self, jobs: Iterable[Job]) -> list[str]:
        """A warning for each of the `overlaps` that is large enough to raise a score."""
        return [overlap.note for overlap in self.overlaps(jobs) if overlap.is_alarming]

    # Making records

    def complete(self, jobs: Iterable[Job], keep_weights: bool = True) -> list[Job]:
        """Make whatever records the jobs lack, the lambda search's included. Returns the jobs that this study has."""
        self.keys.own_functions.check()
        jobs = self._follow_up.as_run(list(jobs), self.config, self.is_done)
        possible = merged(map(self.at_hand, jobs))
        # A second round is needed only if lost weights came out different, which outdates their earlier results.
        for attempt in range(3):
            pending = [job for job in possible if not self.is_done(job)]
            if not pending:
                break
            if self.manifest:
                raise not_published(f"these settings ({pending[0].run})", self.preset)
            if self.read_only:
                raise self._not_there(f"the records of {pending[0].run}")
            if attempt == 2:
                raise PerturbQAError(f"The records of {pending[0].run} do not last in {self.out}; is that disk sound?")
            self.keys.own_functions.forget()  # nothing is stored on the strength of a spot check
            self.worker.check([*pending, *(step for job in pending for step in self._open_searches(job.run))])
            self._work_off(pending, keep_weights)
        asked = {test.data for job in jobs for test in job.tests}
        if lacking := [str(error) for data, error in self.datasets.unavailable.items() if data in asked]:
            raise Unavailable(f"{' '.join(lacking)} All else is done and kept.")
        return jobs

    def complete_all(self, grid: Grid | None = None, keep_weights: bool = True) -> None:
        """Make the records of one notebook's grid, or else of the book's, and the manifest that lists just those."""
        grid = grid or self.grid()
        jobs = self.in_order(grid.jobs)
        for measurement in grid.measurements:  # first: most are quick, and a bad name should stop us early
            if self.manifest or self.datasets.is_available(measurement.test.data):
                self.measured(measurement)
        self.complete(jobs, keep_weights)
        for noted in (self.store.names_read, self.keys.used, self._winners):  # of anything else that was asked
            noted.clear()
        self.overlaps(self.complete(jobs))
        for measurement in grid.measurements:
            self.measured(measurement)
        if not self.manifest and not self.read_only:
            lambdas = {self.key(job.run).folder: self.lambdas(job.run) for job in jobs}
            identities = {what: self.keys.identities[what] for what in self.keys.used}
            identities[DECLARED_BY] = declared_by(grid, self.out)
            made = {"preset": self.preset, "overrides": self.overrides(), "records": sorted(self.store.names_read)}
            write_manifest(self.store.folder, make_manifest(self.config, lambdas, identities=identities, **made))

    def at_hand(self, job: Job) -> Job:
        """Without the tests whose data cannot be downloaded."""
        return replace(job, tests=tuple(t for t in job.tests if self.manifest or self.datasets.is_available(t.data)))

    def is_done(self, job: Job) -> bool:
        """Never trains: a run whose lambdas await the search is not done."""
        is_possible = self.at_hand(job) == job and self.knows_lambdas(job.run)
        return is_possible and self.ledger.is_done(job, self.key(job.run))

    def key(self, run: Run) -> Key:
        return self.keys.training(run, self.lambdas(run))

    @cached_property
    def worker(self) -> "Worker":
        if self.manifest:
            raise not_published("weights, or for these settings", self.preset)
        if self.read_only:
            raise self._not_there("some of what was asked for")
        from perturbqa.study.worker import Worker  # reading records should not wait for torch

        return Worker(self.config, self.datasets, self.keys, self.ledger)

    def overrides(self, preset: str | None = None) -> dict[str, Any]:
        """The settings that turn a preset into this study: by default, the study's own preset."""
        base, own = (config.model_dump(mode="json") for config in (load_config(preset or self.preset), self.config))
        changed = [name for name in Config.model_fields if own[name] != base[name]]
        return {name: own[name] for first in changed for name in (first, *_DERIVES.get(first, ()))}

    # The lambda search

    def lambdas(self, run: Run) -> dict[str, float]:
        """The weight of each entropy term of a run. A lambda of 0 has no term."""
        winners = {name: self._winner(model, name) for model, name in self.searches(run)}
        scale = winners.pop("all", run.scale or 1)
        known = self.config.lambdas | {name: scale * weight for name, weight in winners.items()}
        lambdas = {name: known.get(name, DEFAULT_LAMBDA) if given is None else given for name, given in run.terms}
        return {name: weight for name, weight in lambdas.items() if weight}

    def searches(self, run: Run) -> list[tuple[str, str]]:
        """The model and the perturbation of each search that a run's lambdas come from."""
        return self._follow_up.searches(run.model, searched_terms(self.config, run))

    def search_jobs(self, model: str, perturbation: str) -> list[Job]:
        """The runs of a lambda search, which are on `search_seed`."""
        return search_jobs(self._whole, model, perturbation)

    @property
    def search_seed(self) -> int:
        """The seed of the runs that guide choices: the first of the study's, or of all that were published."""
        return self._whole.seeds[0]

    def search(self, model: str, perturbation: str) -> pd.DataFrame:
        """The lambda search's table; its column `chosen` marks the winner."""
        jobs = self.complete(self.search_jobs(model, perturbation))
        tried = (
            self._rows([job]).assign(weight=job.run.scale or self.lambdas(job.run).get(perturbation, 0.0))
            for job in jobs
        )
        return search_table(pd.concat(tried), self.config.search_rule, perturbation == "all")

    def knows_lambdas(self, run: Run) -> bool:
        return all(self.is_done(job) for job in self._open_searches(run))

    def _winner(self, model: str, name: str) -> float:
        if self._search_of(model, name) not in self._winners:
            winner = float(self.search(model, name)["chosen"].idxmax())
            self._winners[self._search_of(model, name)] = winner
        return self._winners[self._search_of(model, name)]

    def _search_of(self, model: str, name: str) -> tuple[str, ...]:
        """A user's function may be edited while the study is open, and its search is then another."""
        if name == "all":
            return model, name, *(part for term in self.config.terms_of_all for part in self._search_of(model, term))
        if not self.config.view(name).users_functions and not self.config.users_penalty:
            return model, name
        job = self.search_jobs(model, name)[-1]
        return model, name, self.keys.evaluation(self.key(job.run), job.tests[-1]).name

    def _open_searches(self, run: Run) -> list[Job]:
        """The search jobs whose outcome the run needs and this study has not seen yet."""
        pairs = [pair for pair in self.searches(run) if self._search_of(*pair) not in self._winners]
        return [job for pair in pairs for job in self.search_jobs(*pair)]

    def _work_off(self, jobs: Sequence[Job], keep_weights: bool) -> None:
        """In order, but a run that another command holds is left for last, so that the two share the work."""

        def is_free(job: Job) -> bool:
            return self.knows_lambdas(job.run) and not is_claimed(self.out, self.key(job.run).folder)

        left = list(jobs)
        while left:
            job = next(filter(is_free, left), left[0])
            left.remove(job)
            if len(jobs) > 1:
                say(f"Run {len(jobs) - len(left)} of {len(jobs)}")
            twins = (own for own in left if (own.run.model, own.run.seed) == (job.run.model, job.run.seed))
            is_needed = keep_weights or any(
                not self.knows_lambdas(own.run) or self.key(own.run) == self.key(job.run) for own in twins
            )
            self._work_on(job, "kept" if is_needed else "dropped")

    def _work_on(self, job: Job, weights: "Weights") -> None:
        """A run of the search that is trained again may come out different, so the winners are then chosen anew."""
        lambdas = self.lambdas(job.run)
        while True:
            self.worker.complete(job, lambdas, weights)
            self._winners.clear()
            used, lambdas = lambdas, self.lambdas(job.run)
            if lambdas == used:
                return
            say(f"The search now chooses another lambda for {job.run}")

    def _rows(self, jobs: Sequence[Job], text: bool = False) -> pd.DataFrame:
        keys = {job.run: self.key(job.run) for job in jobs}
        sizes = {
            run: _present(self.ledger.training(key)).data.used if run.is_trained else 0 for run, key in keys.items()
        }
        trained = {run: (self.lambdas(run), size) for run, size in sizes.items()}

        def evaluation(run: Run, test: Questions) -> EvaluationRecord:
            return _present(self.ledger.evaluation(keys[run], test))

        return rows_of(self.config, jobs, trained, evaluation, self.datasets if text else None)

    def _not_there(self, what: str) -> PerturbQAError:
        return PerturbQAError(
            f"{self.out} lacks {what}, and nothing is trained here. Finish the study first, with the notebook "
            "run_study or `perturbqa reproduce`, and give it the same preset and settings"
        )

    @staticmethod
    def _require_trained(run: Run) -> None:
        if not run.is_trained:
            raise PerturbQAError("The condition 'untrained' has no training and no checkpoint of its own")


def _whole_config(config: Config, manifest: Manifest | None) -> Config:
    """A part of a published study was searched and recorded with the seeds and perturbations of the whole."""
    if not manifest:
        return config
    return config.model_copy(update={name: tuple(manifest.settings[name]) for name in ("seeds", "perturbations")})


def _present(record: T | None) -> T:
    if record is None:
        raise PerturbQAError("A record vanished while it was being read; is the output folder still there?")
    return record
