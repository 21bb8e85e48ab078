"""An output folder, in which a study makes the records that it lacks. This file decides what is made, and when."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from perturbqa.config import Config
from perturbqa.data.sources import Unavailable
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say
from perturbqa.study.current_keys import CurrentKeys
from perturbqa.study.datasets import Datasets
from perturbqa.study.folder import RecordFolder
from perturbqa.study.grid import Grid
from perturbqa.study.job import Job, Measurement, Run, merged
from perturbqa.study.keys import RunKey
from perturbqa.study.locks import is_claimed
from perturbqa.study.manifest import DECLARED_BY, declared_by, make_manifest
from perturbqa.study.search import LambdaSearch
from perturbqa.study.store import Store, write_manifest
from perturbqa.study.weights import Weights

if TYPE_CHECKING:
    from perturbqa.study.worker import Worker

# A second round is needed only if lost weights came out different, which outdates their earlier results.
_ROUNDS = 2


class OutputFolder(RecordFolder):
    """Holds records, checkpoints and logs under `out`. With `read_only`, a missing record is an error."""

    keys: CurrentKeys

    def __init__(self, out: Path, preset: str, config: Config, datasets: Datasets, read_only: bool) -> None:
        store = Store(out / "records")
        super().__init__(config, datasets, store, CurrentKeys(config, datasets, store), LambdaSearch(self, config))
        self.out = out
        self._preset = preset
        self._read_only = read_only

    def complete(self, jobs: Sequence[Job], keep_weights: bool = True) -> list[Job]:
        self.keys.own_functions.spot_check()
        possible = merged(map(self.without_unavailable_tests, jobs))
        rounds = 0
        while pending := [job for job in possible if not self.is_done(job)]:
            if self._read_only:
                raise self._lacks(f"the records of {pending[0].run}")
            if rounds == _ROUNDS:
                raise PerturbQAError(f"The records of {pending[0].run} do not last in {self.out}; is that disk sound?")
            self._check_before_work(pending)
            self._work_off(pending, keep_weights)
            rounds += 1

        asked = {test.data for job in jobs for test in job.tests}
        failures = [str(error) for data, error in self.datasets.unavailable.items() if data in asked]
        if failures:
            raise Unavailable(f"{' '.join(failures)} All else is done and kept.")
        return list(jobs)

    def complete_grid(self, grid: Grid, keep_weights: bool) -> None:
        jobs = self.in_order(grid.jobs)
        for measurement in grid.measurements:  # first: most are quick, and a bad name should stop us early
            if self.datasets.is_available(measurement.test.data):
                self._measure_if_missing(measurement)
        self.complete(jobs, keep_weights)

        # The manifest lists what this grid uses and nothing else. So forget all that was read, and read it again.
        self.store.names_read.clear()
        self.keys.used.clear()
        self.search.forget_winners()
        self.overlaps(self.complete(jobs))
        for measurement in grid.measurements:
            self._measure_if_missing(measurement)
        if not self._read_only:
            self._write_manifest(grid, jobs)

    def for_making(self) -> Self:
        if self._read_only:
            raise self._lacks("some of what was asked for")
        return self

    def is_done(self, job: Job) -> bool:
        return self.without_unavailable_tests(job) == job and super().is_done(job)

    def without_unavailable_tests(self, job: Job) -> Job:
        """Return the job without the tests whose data cannot be downloaded."""
        return replace(job, tests=tuple(test for test in job.tests if self.datasets.is_available(test.data)))

    def checkpoint(self, run: Run) -> Path:
        """Return the folder of a run's weights. The run is trained if they are not there, even if its records are."""
        self._check_before_work([Job(run)])
        self._work_on(Job(run), Weights.REQUIRE)
        return self.weights_folder(self.key(run))

    def weights_folder(self, run_key: RunKey) -> Path:
        return self.out / "checkpoints" / run_key.folder

    def resume_folder(self, run_key: RunKey) -> Path:
        return self.out / "resume" / run_key.folder

    def log_folder(self, run_key: RunKey) -> Path:
        return self.out / "logs" / run_key.folder

    def steps_checkpointed(self, run_key: RunKey) -> int:
        """Return how many steps an interrupted run need not repeat."""
        files = self.resume_folder(run_key).glob("step-*.safetensors")
        return max((int(file.stem.removeprefix("step-")) for file in files), default=0)

    @cached_property
    def worker(self) -> "Worker":
        """What trains and evaluates."""
        from perturbqa.study.worker import Worker  # here, so that reading records does not wait for torch

        return Worker(self)

    def _measure_if_missing(self, measurement: Measurement) -> None:
        if not self.measurement(measurement):
            self.for_making().worker.measure(measurement)

    def _check_before_work(self, jobs: Sequence[Job]) -> None:
        self.keys.own_functions.forget()  # nothing is stored on the strength of a spot check
        search_jobs = [search_job for job in jobs for search_job in self.search.undecided_jobs(job.run)]
        self.worker.check([*jobs, *search_jobs])

    def _work_off(self, jobs: Sequence[Job], keep_weights: bool) -> None:
        """Do the jobs in order. One that another command is at is left for last, so that the two share the work."""
        waiting = list(jobs)
        while waiting:
            job = next(filter(self._can_start, waiting), waiting[0])
            waiting.remove(job)
            if len(jobs) > 1:
                say(f"Run {len(jobs) - len(waiting)} of {len(jobs)}")
            if keep_weights or any(self._may_share_weights(job.run, later.run) for later in waiting):
                self._work_on(job, Weights.KEEP)
            else:
                self._work_on(job, Weights.DROP)

    def _can_start(self, job: Job) -> bool:
        return self.search.is_finished_for(job.run) and not is_claimed(self.out, self.key(job.run).folder)

    def _may_share_weights(self, run: Run, later: Run) -> bool:
        """Two runs are one if their lambdas come out the same, as those of a search's winner and its condition do."""
        if later.model != run.model or later.seed != run.seed:
            return False
        return not self.search.is_finished_for(later) or self.key(later) == self.key(run)

    def _work_on(self, job: Job, weights: Weights) -> None:
        """Do one job. If it trains a run of the search again, that may come out different, and another lambda win."""
        while True:
            run_key = self.key(job.run)
            self.worker.complete(job, run_key, weights)
            self.search.forget_winners()
            if self.search.lambdas(job.run) == run_key.lambdas:
                return
            say(f"The search now chooses another lambda for {job.run}")

    def _write_manifest(self, grid: Grid, jobs: Sequence[Job]) -> None:
        run_keys = [self.key(job.run) for job in jobs]
        manifest = make_manifest(
            self._preset,
            self.config,
            lambdas={run_key.folder: dict(run_key.lambdas) for run_key in run_keys},
            identities=self.keys.used | {DECLARED_BY: declared_by(grid, self.out)},
            records=sorted(self.store.names_read),
        )
        write_manifest(self.store.folder, manifest)

    def _lacks(self, what: str) -> PerturbQAError:
        return PerturbQAError(
            f"{self.out} lacks {what}, and nothing is trained here. Finish the study first, with the notebook "
            "run_study or `perturbqa reproduce`, and give it the same preset and settings"
        )
