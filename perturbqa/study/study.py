"""Ask for results. Only what has no record yet is trained and evaluated."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perturbqa.data.sources import data_folder
from perturbqa.errors import PerturbQAError
from perturbqa.presets import PUBLISHED, TRAINING_PRESETS, load_config, overrides_of, published_folder
from perturbqa.progress import say
from perturbqa.setting_types import as_kind
from perturbqa.study.datasets import Datasets
from perturbqa.study.folder import RecordFolder, present
from perturbqa.study.follow_up import FollowUpFolder, has_follow_up
from perturbqa.study.grid import Grid, Notebook, book_grid, book_notebooks
from perturbqa.study.job import Job, Lambdas, Measurement, MeasuringFunction, Questions, Run, Test, make_run
from perturbqa.study.keys import RunKey
from perturbqa.study.output import OutputFolder
from perturbqa.study.published import PublishedFolder
from perturbqa.study.records import EvaluationRecord, Manifest, MeasurementRecord, TrainingRecord
from perturbqa.study.rows import common_questions, rows_of
from perturbqa.study.search import Search
from perturbqa.study.store import read_manifest

READ_ONLY = "PERTURBQA_READ_ONLY"  # set in the kernel that `reproduce --read-only` starts


class Study:
    """A preset with overrides, and the folder that holds its records.

    A preset that trains makes them under `out`, which is `out/PRESET` by default. With `read_only` it makes none,
    and a missing record is an error. `published`, or any folder that `perturbqa publish` wrote, is only ever read.
    """

    folder: RecordFolder
    manifest: Manifest | None  # of a published folder

    def __init__(
        self,
        preset: str | Path = "demo",
        *,
        config: str | Path | None = None,
        out: str | Path | None = None,
        data_dir: str | Path | None = None,
        read_only: bool = False,
        **settings: object,
    ) -> None:
        self.config = load_config(preset, config, **settings)
        self.read_only = read_only or READ_ONLY in os.environ
        if preset in TRAINING_PRESETS:
            self._open_output_folder(str(preset), out, data_dir)
        else:
            self._open_published_folder(preset, out, data_dir)
        self.keys = self.folder.keys
        self.store = self.folder.store

    def _open_output_folder(self, preset: str, out: str | Path | None, data_dir: str | Path | None) -> None:
        self.preset = preset
        self.out = Path(out or Path("out", preset)).expanduser()
        self.data_dir = data_folder(data_dir)
        self.datasets = Datasets(self.config, self.data_dir)
        self.manifest = None
        self.folder = OutputFolder(self.out, preset, self.config, self.datasets, self.read_only)

    def _open_published_folder(self, preset: str | Path, out: str | Path | None, data_dir: str | Path | None) -> None:
        path = published_folder(preset)
        if path == Path(preset).expanduser().resolve():
            self.preset = str(path)  # absolute, since a notebook's kernel may start elsewhere
            default_out = Path("out", PUBLISHED, path.name)
        else:
            self.preset = str(preset)
            default_out = Path("out", preset)
        self.out = Path(out or default_out).expanduser()  # only a rendered book goes there
        self.data_dir = data_folder(data_dir) if data_dir else None
        self.datasets = Datasets(self.config, self.data_dir)
        self.manifest = read_manifest(path)
        folder_class = FollowUpFolder if has_follow_up(self.manifest) else PublishedFolder
        self.folder = folder_class(path, self.manifest, self.preset, self.config, self.datasets)

    # Saying which runs. None of this trains.

    def job(
        self,
        condition: str,
        seed: int | None = None,
        tests: Iterable[Test] = (),
        *,
        model: str | Path | None = None,
        lambdas: Lambdas | None = None,
        label: str = "",
        distributions: bool = False,
        **settings: object,
    ) -> Job:
        """Describe a run and its tests, as a study with these `settings` would make them.

        `lambdas` is one weight, or a mapping. A condition of your own is a new name with such a mapping.
        """
        run = make_run(self.config, condition, seed, model, lambdas, settings)
        questions = tuple(Questions.of(test, run.settings(self.config)) for test in tests)
        return Job(run, questions, distributions, str(label), varied=tuple(settings))

    def run(self, condition: str, seed: int | None = None, model: str | None = None) -> Run:
        """Name a run. The seed and the model default to the study's first."""
        return make_run(self.config, condition, seed, model)

    def default_run(self) -> Run:
        """Return the run to show when none is named: `all`, or else the first condition that has an entropy term."""
        runs = [self.run(condition) for condition in self.config.conditions]
        return max(runs, key=lambda run: (run.condition == "all", bool(run.terms), run.is_trained))

    def measurement(
        self, name: str, test: Test, function: MeasuringFunction, tokenizer: str = "", trains: bool = False
    ) -> Measurement:
        """Describe a `Measurement` of a test's text. It may draw the dev questions that the search holds out."""
        return Measurement(name, replace(Questions.of(test, self.config), reserved=0), function, tokenizer, trains)

    def parameter(self, name: str, given: object, kind: object, default: object = None) -> Any:
        """Return a notebook's parameter as a `kind` such as `list[float]`, even from text. None takes the preset's."""
        if given is None:
            given = self.config.parameters.get(name, default)
        return as_kind(f"Parameter {name!r}", given, kind)

    def overrides(self, preset: str | None = None) -> dict[str, Any]:
        """Return the settings that turn a preset into this study: by default, the study's own preset."""
        return overrides_of(self.config, preset or self.preset)

    def grid(self, notebook: str | Path | None = None, **parameters: object) -> Grid:
        """Return what a notebook asks of this study, or else what all notebooks of the book do."""
        if notebook is None:
            return book_grid(self)
        named = Notebook.named(notebook)
        if "preset" in named.parameters:
            parameters["preset"] = self
        return named.grid(parameters)

    def in_order(self, jobs: Iterable[Job]) -> list[Job]:
        """Return one job for each run, after the jobs of the lambda searches that they await."""
        return self.folder.in_order(list(jobs))

    def searches(self, run: Run) -> list[Search]:
        """Return the model and the perturbation of each search that a run's lambdas come from."""
        return self.folder.search.awaited_by(run)

    def is_done(self, job: Job) -> bool:
        """Return whether a job has all its records."""
        return self.folder.is_done(job)

    def record_of(self, measurement: Measurement) -> MeasurementRecord | None:
        """Return a measurement's record, or None if it has not been made."""
        return self.folder.measurement(measurement)

    # Getting results. Each of these first makes the records that it needs.

    def rows(self, jobs: Iterable[Job], *, text: bool = False) -> pd.DataFrame:
        """Return one row for each run, test and question. `text` adds the text, and so needs the data."""
        jobs = self.complete(jobs)
        for overlap in self.folder.overlaps(jobs):
            say(overlap.note)
        return rows_of(self.config, jobs, self.folder.results(jobs), self.datasets if text else None)

    def frame(
        self, experiment: str | Path | None = None, *, text: bool = False, extra: bool = False, **parameters: object
    ) -> pd.DataFrame:
        """Return the rows of one of the book's experiments, of all, or of a notebook's path, under these settings.

        `extra` adds the questions that only some conditions were asked.
        """
        frames = []
        for name, jobs in self._experiments(experiment, parameters):
            rows = self.rows([replace(job, distributions=False) for job in jobs if job.tests], text=text)
            rows.insert(0, "experiment", name)
            frames.append(rows if extra else common_questions(rows))
        filled = [rows for rows in frames if len(rows)]  # an empty frame would change the columns' types
        return pd.concat(filled or frames, ignore_index=True)

    def training(self, run: Run) -> TrainingRecord:
        """Return the record of a run's training, with its curves."""
        _require_trained(run)
        self.complete([Job(run)])
        return present(self.folder.training(self.key(run)))

    def evaluation(self, run: Run, test: Questions) -> EvaluationRecord:
        """Return the record of a run on one of its job's tests."""
        self.complete([Job(run, (test,))])
        return present(self.folder.evaluation(self.key(run), test))

    def measured(self, measurement: Measurement) -> dict[str, Any]:
        """Return what a measurement's function found."""
        if not self.record_of(measurement):
            self.folder.for_making().worker.measure(measurement)
        return present(self.record_of(measurement)).found

    def checkpoint(self, run: Run) -> Path:
        """Return the folder of a run's Hugging Face checkpoint."""
        _require_trained(run)
        return self.folder.for_making().checkpoint(run)

    def search(self, model: str, perturbation: str) -> pd.DataFrame:
        """Return the table of a lambda search. Its column `chosen` marks the winner."""
        return self.folder.search.table(Search(model, perturbation))

    def lambdas(self, run: Run) -> dict[str, float]:
        """Return the weight of each entropy term of a run."""
        return self.folder.search.lambdas(run)

    def key(self, run: Run) -> RunKey:
        """Return what identifies a run: the `folder` of its records, and the `inputs` that determine it."""
        return self.folder.key(run)

    def complete(self, jobs: Iterable[Job], keep_weights: bool = True) -> list[Job]:
        """Make whatever records the jobs lack, the lambda search's included. Return the jobs that this study has."""
        return self.folder.complete(list(jobs), keep_weights)

    def complete_all(self, grid: Grid | None = None, keep_weights: bool = True) -> None:
        """Make the records of one notebook's grid, or else of the book's, and the manifest that lists just those."""
        self.folder.complete_grid(grid or self.grid(), keep_weights)

    def _experiments(self, experiment: str | Path | None, parameters: dict[str, object]) -> list[tuple[str, list[Job]]]:
        """Return the name and the jobs of one experiment, or of each of the book's."""
        if experiment is None:
            grids = [self.grid(notebook.path, **parameters) for notebook in book_notebooks()]
            return [named_jobs for grid in grids for named_jobs in grid.experiments.items()]
        grid = self.grid(experiment, **parameters)
        return [(Path(experiment).stem, grid.experiments.get(str(experiment), grid.jobs))]


def _require_trained(run: Run) -> None:
    if not run.is_trained:
        raise PerturbQAError("The condition 'untrained' has no training and no checkpoint of its own")
