"""Ask for results; only what has no record yet is trained and evaluated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from perturbqa.config import PUBLISHED, TRAINING_PRESETS, load_config, published_folder
from perturbqa.data.example import group_of
from perturbqa.data.sources import data_folder
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.metrics import worst_variants
from perturbqa.progress import say
from perturbqa.study.datasets import Datasets
from perturbqa.study.jobs import (
    UNTRAINED,
    Job,
    Run,
    Test,
    all_jobs,
    cue_tests,
    distractor_tests,
    is_scaled,
    is_searched,
    lambda_source,
    search_jobs,
)
from perturbqa.study.keys import Key, Keys, not_published
from perturbqa.study.ledger import Ledger
from perturbqa.study.locks import is_claimed
from perturbqa.study.records import (
    CueRecord,
    DistractorRecord,
    Distribution,
    EvaluationRecord,
    Manifest,
    Rows,
    TrainingRecord,
)
from perturbqa.study.search import search_table
from perturbqa.study.store import Store, read_manifest, write_manifest

if TYPE_CHECKING:
    from perturbqa.study.worker import Worker

T = TypeVar("T")

_ROW = [*(field.name for field in fields(Run)), "data", "part", "view", "keep_answer", "view_spacing", "id"]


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
        self.preset, self.read_only = str(published if is_path else preset), read_only
        self.config = load_config(preset, config, **settings)
        self.out = Path(
            out or (Path("out", PUBLISHED, Path(self.preset).name) if is_path else Path("out", preset))
        ).expanduser()
        self.manifest = read_manifest(published) if published else None
        self.data_dir = data_folder(data_dir) if data_dir or not self.manifest else None
        self.datasets = Datasets(self.data_dir, self.config.text_language)
        self.store = Store(published or self.out / "records")
        pinned = self.manifest.identities if self.manifest else None
        self.keys = Keys(self.config, self.datasets, pinned, self.store.folder, self.preset)
        self.ledger = Ledger(self.out, self.store, self.keys)
        self._winners: dict[tuple[str, ...], float] = {}

    def run(self, condition: str, seed: int | None = None, model: str | None = None) -> Run:
        """Name a run. The seed and the model default to the study's first."""
        known = self.config.known_conditions
        if condition not in known:
            raise PerturbQAError(f"Unknown condition {condition!r}; {suggestion(str(condition), known)}")
        if seed is not None and (type(seed) is not int or seed < 0):
            raise PerturbQAError(f"The seed should be a whole number from 0 up, not {seed!r}")
        return Run(model or self.config.models[0], condition, self.config.seeds[0] if seed is None else seed)

    def default_run(self, seed: int | None = None) -> Run:
        """The run to show when none is named: `all`, or else the last condition that is trained."""
        trained = [name for name in self.config.conditions if name != UNTRAINED] or [UNTRAINED]
        return self.run("all" if "all" in trained else trained[-1], seed)

    def complete(self, jobs: Sequence[Job]) -> None:
        """Make whatever records the jobs lack, the lambda search's included."""
        self.keys.own_functions.check()
        # A second round is needed only if lost weights came out different, which outdates their earlier results.
        for attempt in range(3):
            pending = [job for job in jobs if not self.is_done(job)]
            if not pending:
                return
            if self.manifest:
                raise not_published(f"these settings ({pending[0].run})", self.preset)
            if self.read_only:
                raise self._not_there(f"the records of {pending[0].run}")
            if attempt == 2:
                raise PerturbQAError(f"The records of {pending[0].run} do not last in {self.out}; is that disk sound?")
            self.keys.own_functions.forget()  # nothing is stored on the strength of a spot check
            self.worker.check([*pending, *(step for job in pending for step in self._searches_for(job.run))])
            self._work_off(pending)

    def complete_all(self) -> None:
        """Run every experiment of the book, and write the manifest that lists their records."""
        jobs = all_jobs(self.config)
        for tokenizer, test in cue_tests(self.config):  # first: they are quick, and a bad name should stop us early
            self.cue(tokenizer, test)
        for test in distractor_tests(self.config):
            self.distractors(test)
        self.complete(jobs)
        if not self.manifest and not self.read_only:
            write_manifest(self.store.folder, self._manifest())

    def frame(self, experiment: str | None = None, *, text: bool = False, extra: bool = False) -> pd.DataFrame:
        """One row per run and question, of one experiment or of all. `text` adds the text, and so needs the data.

        `extra` adds the questions that only the `headline` conditions were asked.
        """
        from perturbqa.study.frame import frame  # which imports this module

        return frame(self, experiment, text, extra)

    def results(self, jobs: Sequence[Job]) -> pd.DataFrame:
        """One row per run, test and question.

        `part` is "held_out" for the lambda search's own questions, which no result may report. On adversarial sets it
        is "groups", `unit` is the question's group and `counted` marks the group's worst variant. Elsewhere it is
        "questions", `unit` is the id, and every row is counted.
        """
        self.complete(jobs)
        columns: dict[str, list[Any]] = defaultdict(list)
        for job in jobs:
            key = self.key(job.run)
            for test in job.tests:
                for name, values in _columns(job.run, test, _present(self.ledger.evaluation(key, test)).rows).items():
                    columns[name] += values
        if not columns:
            return pd.DataFrame()
        rows = pd.DataFrame(columns).astype({"effect": float, "weight": float, "scale": float})
        return rows.drop_duplicates(_ROW, ignore_index=True)  # a larger sample holds every smaller one

    def training(self, run: Run) -> TrainingRecord:
        self._require_trained(run)
        self.complete([Job(run)])
        return _present(self.ledger.training(self.key(run)))

    def evaluation(self, run: Run, test: Test) -> EvaluationRecord:
        self.complete([Job(run, (test,))])
        return _present(self.ledger.evaluation(self.key(run), test))

    def distributions(self, run: Run) -> list[Distribution]:
        self.complete([Job(run, distributions=True)])
        return _present(self.ledger.distributions(self.key(run))).distributions

    def cue(self, tokenizer: str, test: Test) -> CueRecord:
        name = self.keys.cue(tokenizer, test).name
        if not self.store.read(name, CueRecord):
            self.worker.record_cue(tokenizer, test)
        return _present(self.store.read(name, CueRecord))

    def distractors(self, test: Test) -> DistractorRecord:
        name = self.keys.distractors(test).name
        if not self.store.read(name, DistractorRecord):
            self.worker.record_distractors(test)
        return _present(self.store.read(name, DistractorRecord))

    def checkpoint(self, run: Run) -> Path:
        """The folder of the run's Hugging Face checkpoint."""
        self._require_trained(run)
        self.keys.own_functions.forget()
        self.worker.check([Job(run), *self._searches_for(run)])
        self._work_on(Job(run), keep_weights=True)
        return self.ledger.weights_folder(self.key(run))

    def search(self, model: str, perturbation: str) -> pd.DataFrame:
        """The lambda search's table; its column `chosen` marks the winner."""
        return search_table(self.results(search_jobs(self.config, model, perturbation)), self.config.search_rule)

    def lambdas(self, run: Run) -> dict[str, float]:
        """The weight of each entropy term of a run. A lambda of 0 has no term."""
        lambdas = {name: self._lambda(run, name) for name in run.perturbations(self.config)}
        return {name: weight for name, weight in lambdas.items() if weight}

    def key(self, run: Run) -> Key:
        return self.keys.training(run, self.lambdas(run))

    def is_done(self, job: Job) -> bool:
        """Never trains: a run whose lambdas await the search is not done."""
        return self.knows_lambdas(job.run) and self.ledger.is_done(job, self.key(job.run))

    def knows_lambdas(self, run: Run) -> bool:
        return all(self.is_done(job) for job in self._searches_for(run))

    @cached_property
    def worker(self) -> "Worker":
        if self.manifest:
            raise not_published("weights, or for these settings", self.preset)
        if self.read_only:
            raise self._not_there("some of what was asked for")
        from perturbqa.study.worker import Worker  # reading records should not wait for torch

        return Worker(self.config, self.datasets, self.keys, self.ledger)

    def overrides(self, preset: str | None = None) -> dict[str, Any]:
        """The settings that differ from those of a preset: by default, the study's own."""
        base = load_config(preset or self.preset).model_dump(mode="json")
        return {name: value for name, value in self.config.model_dump(mode="json").items() if value != base[name]}

    def _work_off(self, jobs: Sequence[Job]) -> None:
        """In order, but a run that another command holds is left for last, so that the two share the work."""

        def is_free(job: Job) -> bool:
            return self.knows_lambdas(job.run) and not is_claimed(self.out, self.key(job.run).folder)

        left = list(jobs)
        while left:
            job = next(filter(is_free, left), left[0])
            left.remove(job)
            if len(jobs) > 1:
                say(f"Run {len(jobs) - len(left)} of {len(jobs)}")
            self._work_on(job)

    def _work_on(self, job: Job, keep_weights: bool = False) -> None:
        """A run of the search that is trained again may come out different, so the winners are then chosen anew."""
        lambdas = self.lambdas(job.run)
        while True:
            self.worker.complete(job, lambdas, keep_weights)
            self._winners.clear()
            used, lambdas = lambdas, self.lambdas(job.run)
            if lambdas == used:
                return
            say(f"The search now chooses another lambda for {job.run}")

    def _lambda(self, run: Run, name: str) -> float:
        if run.weight is not None:
            return run.weight
        if not is_searched(self.config, name):
            return self.config.stated_lambda(name)
        model = lambda_source(self.config, run.model)
        scale = self._winner(model, "all") if is_scaled(self.config, run) else run.scale
        return self._winner(model, name) * (scale or 1)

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
        job = search_jobs(self.config, model, name)[-1]
        return model, name, self.keys.evaluation(self.key(job.run), job.tests[-1]).name

    def _not_there(self, what: str) -> PerturbQAError:
        return PerturbQAError(
            f"{self.out} lacks {what}, and nothing is trained here. Finish the study first, with the notebook "
            "run_study or `perturbqa reproduce`, and give it the same preset and settings"
        )

    def _searches_for(self, run: Run) -> list[Job]:
        """The search jobs whose outcome the run needs and this study has not seen yet."""
        names = run.perturbations(self.config) if run.weight is None else ()
        model = lambda_source(self.config, run.model)
        searched = [name for name in names if is_searched(self.config, name)] + ["all"] * is_scaled(self.config, run)
        open_names = [name for name in searched if self._search_of(model, name) not in self._winners]
        return [job for name in open_names for job in search_jobs(self.config, model, name)]

    def _manifest(self) -> Manifest:
        return Manifest(
            preset=self.preset,
            overrides=self.overrides(),
            settings=self.config.model_dump(mode="json"),
            identities=dict(sorted(self.keys.identities.items())),
            records=sorted(self.store.names_read),
        )

    @staticmethod
    def _require_trained(run: Run) -> None:
        if not run.is_trained:
            raise PerturbQAError("The condition 'untrained' has no training and no checkpoint of its own")


def _columns(run: Run, test: Test, rows: Rows) -> dict[str, list[Any]]:
    view, size = test.view, len(rows.id)
    shared = vars(run) | {"data": test.data, "view": view.name, "keep_answer": view.keep_answer}
    own = dict(rows) | {name: [value] * size for name, value in shared.items()}
    own |= {
        "unit": rows.id,
        "counted": [True] * size,
        "part": [test.part] * size,
        "view_spacing": [view.spacing] * size,
    }
    if test.part == "groups":
        worst = set(worst_variants(rows.id, rows.f1))
        own |= {"unit": list(map(group_of, rows.id)), "counted": [index in worst for index in range(size)]}
    return own


def _present(record: T | None) -> T:
    if record is None:
        raise PerturbQAError("A record vanished while it was being read; is the output folder still there?")
    return record
