"""Stores the runs of a training loop that a notebook defines itself, for a model that writes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from perturbqa.config import DEFAULT_LAMBDA
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.perturbations.view import View
from perturbqa.progress import say
from perturbqa.study.folder import present
from perturbqa.study.job import Job, LoopMeasurement, MeasuringFunction, Questions, Run, Test
from perturbqa.study.records import MeasurementRecord, ReplyRows
from perturbqa.study.rows import Result, rows_of
from perturbqa.study.study import Study

if TYPE_CHECKING:
    from perturbqa.writing.writer import Writer

Train = Callable[["Writer", list[Example], dict[str, float], int], Sequence[float]]


class OwnLoop:
    """Makes a study's `jobs` with your `train(writer, examples, lambdas, seed)`, and stores their losses and rows.

    `train` changes `writer.model` in place, finds the run's settings in `writer.config`, and returns each step's loss.
    A run is trained only if one of its records is missing. No weights are kept, so an interrupted run starts again.
    The records do not notice an edit of `train`: raise `version` after one.
    """

    def __init__(self, study: Study, train: Train, jobs: Iterable[Job], version: int = 1) -> None:
        self._study = study
        self._train = train
        self._jobs = list(jobs)
        self._version = version
        self._latest: tuple[Run, Writer, list[float]] | None = None
        for job in self._jobs:
            if not job.run.is_trained:
                raise PerturbQAError("A loop has nothing to do for the condition 'untrained'; use `study.rows` for it")

    @property
    def measurements(self) -> list[LoopMeasurement]:
        """One for each record. A grid cell calls them `measurements`, so that `reproduce` and `publish` know them."""
        measurements = []
        for job in self._jobs:
            measurements.append(self._losses_measurement(job.run))
            measurements += [self._test_measurement(job.run, test) for test in job.tests]
        return measurements

    def rows(self) -> pd.DataFrame:
        """Return one row for each run, test and question, with the columns of `study.rows`."""
        results = []
        for job in self._jobs:
            training = self._record(self._losses_measurement(job.run))
            for test in job.tests:
                measurement = self._test_measurement(job.run, test)
                record = self._record(measurement)
                if record.found["training"] != digest(training.found["loss"]):
                    folder = self._study.store.folder / self._study.keys.measurement(measurement).folder
                    raise PerturbQAError(f"{job.run} came out different when it was trained again; delete {folder}")
                rows = ReplyRows.model_validate(record.found | {"answer": [""] * len(record.found["id"])})
                results.append(Result(job, test, self._lambdas(job.run), training.data.used, record.data, rows))
        return rows_of(self._study.config, self._jobs, results)

    def losses(self, run: Run) -> list[float]:
        """Return the loss at each step of a job's run."""
        return self._study.measured(self._losses_measurement(run))["loss"]

    def records(self) -> list[MeasurementRecord]:
        """Return all records, each with its `data` and its `provenance`."""
        return [self._record(measurement) for measurement in self.measurements]

    def checksum(self) -> str:
        """Return a digest of all losses and rows, by which a chapter's findings know their runs."""
        return digest([record.found for record in self.records()])

    def _record(self, measurement: LoopMeasurement) -> MeasurementRecord:
        self._study.measured(measurement)
        return present(self._study.record_of(measurement))

    def _lambdas(self, run: Run) -> dict[str, float]:
        """No lambda is searched for, since the search trains with the library's loop."""
        of_study = self._study.config.lambdas
        return {name: of_study.get(name, DEFAULT_LAMBDA) if stated is None else stated for name, stated in run.terms}

    def _losses_measurement(self, run: Run) -> LoopMeasurement:
        config = run.settings(self._study.config)
        training_data = Questions.of(Test(config.train_data, size=config.train_size), config)
        return self._measurement(run, training_data, lambda *_: {"loss": self._trained(run)[1]})

    def _test_measurement(self, run: Run, test: Questions) -> LoopMeasurement:
        return self._measurement(run, test, partial(self._score, run))

    def _measurement(self, run: Run, test: Questions, function: MeasuringFunction) -> LoopMeasurement:
        if test.kind != "held_out":
            test = replace(test, reserved=0)  # with no search, nothing needs to be kept from the results
        with_lambdas = replace(run, terms=tuple(self._lambdas(run).items()))
        return LoopMeasurement(
            str(run), test, function, tokenizer=run.model, trains=True, run=with_lambdas, version=self._version
        )

    def _score(self, run: Run, examples: Sequence[Example], view: View, tokenizer: object) -> dict[str, object]:
        from perturbqa.study.evaluation import evaluate  # here, so that reading the records does not wait for torch

        writer, losses = self._trained(run)
        columns = evaluate(writer, examples, view).model_dump(exclude={"answer"})  # an answer may quote the data
        return columns | {"training": digest(losses)}

    def _trained(self, run: Run) -> tuple["Writer", list[float]]:
        """Train a run, unless it is the latest. Its tests come one after another, so that one model is enough."""
        if self._latest is None or self._latest[0] != run:
            from transformers import set_seed

            from perturbqa.writing.writer import Writer

            self._latest = None  # frees the last model before the next is loaded
            say(f"Training {run}")
            config = run.settings(self._study.config)
            source, revision = self._study.keys.source(run.model)
            set_seed(run.seed)
            writer = Writer.load(source, config, revision)
            losses = self._train(writer, self._study.datasets.for_training(config), self._lambdas(run), run.seed)
            self._latest = (run, writer, [round(float(loss), 4) for loss in losses])
        return self._latest[1:]
