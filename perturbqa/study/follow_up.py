"""Opens a published study that has `follow_up`, a setting of earlier releases.

It made every model after the first a smaller check: fewer conditions, no larger tests, and the first model's lambdas.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perturbqa.config import Config
from perturbqa.study.datasets import Datasets
from perturbqa.study.folder import RecordFolder
from perturbqa.study.job import Job, Questions, Run, Test
from perturbqa.study.published import PublishedFolder
from perturbqa.study.records import Manifest
from perturbqa.study.search import LambdaSearch, Search


def has_follow_up(manifest: Manifest) -> bool:
    """Return whether the study needs a `FollowUpFolder`."""
    return bool(manifest.settings.get("follow_up"))


class FollowUpFolder(PublishedFolder):
    """Leaves out the jobs that the later models did not have, and gives them the smaller tests that they had."""

    def __init__(self, path: Path, manifest: Manifest, preset: str, config: Config, datasets: Datasets) -> None:
        super().__init__(path, manifest, preset, config, datasets)
        self.search = _FollowUpSearch(self, self.search.config, manifest)
        self._later_models = manifest.settings["models"][1:]

    def complete(self, jobs: Sequence[Job], keep_weights: bool = True) -> list[Job]:
        return super().complete(self._as_they_were_run(jobs))

    def in_order(self, jobs: Sequence[Job]) -> list[Job]:
        return super().in_order(self._as_they_were_run(jobs))

    def _as_they_were_run(self, jobs: Sequence[Job]) -> list[Job]:
        held = []
        for job in jobs:
            if job.run.model not in self._later_models or self.is_done(job):
                held.append(job)
            elif self.is_done(smaller := self._with_usual_sizes(job)):
                held.append(smaller)
        return held

    def _with_usual_sizes(self, job: Job) -> Job:
        tests = []
        for test in job.tests:
            usual = Questions.of(Test(test.data, kind=test.kind), self.config)
            tests.append(replace(test, size=usual.size))
        return replace(job, tests=tuple(tests))


class _FollowUpSearch(LambdaSearch):
    def __init__(self, folder: RecordFolder, config: Config, manifest: Manifest) -> None:
        super().__init__(folder, config)
        self._first_model, *self._later_models = manifest.settings["models"]
        self._conditions = manifest.settings["follow_up"]

    def awaited_by(self, run: Run) -> list[Search]:
        """A later model tried a few lambdas too, but took the first model's, which therefore come last."""
        searches = super().awaited_by(run)
        if run.model not in self._later_models:
            return searches
        tried = [search for search in searches if search.name in self._conditions and search.name != "all"]
        return [*tried, *(Search(self._first_model, search.name) for search in searches)]
