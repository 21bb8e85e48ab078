"""A study's folder of records: how to find those of a job. What happens if one is missing is left to a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from perturbqa.config import Config
from perturbqa.data.sources import title_of
from perturbqa.errors import PerturbQAError
from perturbqa.study.datasets import Datasets
from perturbqa.study.grid import Grid
from perturbqa.study.job import Job, Measurement, Questions, Run
from perturbqa.study.keys import Key, Keys, RunKey
from perturbqa.study.overlap import Overlap, worst_of_each_set
from perturbqa.study.records import DistributionsRecord, EvaluationRecord, MeasurementRecord, RunRecord, TrainingRecord
from perturbqa.study.rows import Result
from perturbqa.study.search import LambdaSearch
from perturbqa.study.store import Store

if TYPE_CHECKING:
    from perturbqa.study.output import OutputFolder

R = TypeVar("R", bound=RunRecord)
T = TypeVar("T")


class RecordFolder(ABC):
    """Either a `PublishedFolder` or an `OutputFolder`. A method that returns one record gives None if there is none."""

    def __init__(self, config: Config, datasets: Datasets, store: Store, keys: Keys, search: LambdaSearch) -> None:
        self.config = config
        self.datasets = datasets
        self.store = store
        self.keys = keys
        self.search = search

    @abstractmethod
    def complete(self, jobs: Sequence[Job], keep_weights: bool = True) -> list[Job]:
        """See to it that the jobs have their records, or raise. Return the jobs as this folder holds them."""

    @abstractmethod
    def complete_grid(self, grid: Grid, keep_weights: bool) -> None:
        """Do the same for all jobs and measurements of a grid."""

    @abstractmethod
    def for_making(self) -> "OutputFolder":
        """Return this folder if records may be made in it, and else raise an error that says why not."""

    def in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """Return one job for each run, after the jobs of the lambda searches that they await."""
        return self.search.with_searches_first(jobs)

    def key(self, run: Run) -> RunKey:
        """Return a run's key. If its lambdas await a search, that search is completed first."""
        return self.keys.training(run, self.search.lambdas(run))

    def is_done(self, job: Job) -> bool:
        """Return whether a job has all its records. This never trains: a run that awaits a search is not done."""
        return self.search.is_finished_for(job.run) and self.has_records(job, self.key(job.run))

    def has_records(self, job: Job, run_key: RunKey) -> bool:
        """Return whether the job's records are all stored under this key."""
        if not self.weights_of(run_key):
            return False
        if not all(self.evaluation(run_key, test) for test in job.tests):
            return False
        return not job.distributions or self.distributions(run_key) is not None

    def training(self, run_key: RunKey) -> TrainingRecord | None:
        return self.store.read(run_key.name, TrainingRecord)

    def evaluation(self, run_key: RunKey, test: Questions) -> EvaluationRecord | None:
        return self._of_current_weights(run_key, self.keys.evaluation(run_key, test), EvaluationRecord)

    def distributions(self, run_key: RunKey) -> DistributionsRecord | None:
        return self._of_current_weights(run_key, self.keys.distributions(run_key), DistributionsRecord)

    def measurement(self, measurement: Measurement) -> MeasurementRecord | None:
        return self.store.read(self.keys.measurement(measurement).name, MeasurementRecord)

    def weights_of(self, run_key: RunKey) -> str:
        """Return what identifies a run's weights, or "" before it has been trained."""
        if not run_key.run.is_trained:
            return run_key.inputs["revision"]
        record = self.training(run_key)
        return record.weights if record else ""

    def results(self, jobs: Sequence[Job]) -> list[Result]:
        """Return the result of each test of these finished jobs."""
        results = []
        for job in jobs:
            run_key = self.key(job.run)
            train_size = present(self.training(run_key)).data.used if job.run.is_trained else 0
            for test in job.tests:
                record = present(self.evaluation(run_key, test))
                results.append(Result(job, test, run_key.lambdas, train_size, record.data, record.rows))
        return results

    def overlaps(self, jobs: Sequence[Job]) -> list[Overlap]:
        """Return an overlap for each data set of these finished jobs that has questions which a run was trained on."""
        overlaps = []
        for job in (job for job in jobs if job.run.is_trained):
            config = job.run.settings(self.config)
            for test in job.tests:
                if shared := self.keys.count_shared(config, test):
                    record = present(self.evaluation(self.key(job.run), test))
                    overlaps.append(Overlap(title_of(test.data), shared, record.data.used))
        return worst_of_each_set(overlaps)

    def _of_current_weights(self, run_key: RunKey, key: Key, kind: type[R]) -> R | None:
        # Training again on another machine gives other weights, and results of two must not be mixed.
        record = self.store.read(key.name, kind)
        return record if record and record.weights == self.weights_of(run_key) else None


def present(record: T | None) -> T:
    """Return a record that was there a moment ago."""
    if record is None:
        raise PerturbQAError("A record vanished while it was being read; is the output folder still there?")
    return record
