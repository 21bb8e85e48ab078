"""A folder that `perturbqa publish` wrote. Its records are found through its manifest, with no data or model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.view import View
from perturbqa.presets import TRAINING_PRESETS
from perturbqa.study.datasets import Datasets
from perturbqa.study.folder import RecordFolder
from perturbqa.study.grid import Grid
from perturbqa.study.job import Job, Questions, merged
from perturbqa.study.keys import Keys, Names, Sample
from perturbqa.study.old_records import OldRecords
from perturbqa.study.records import Manifest
from perturbqa.study.search import LambdaSearch
from perturbqa.study.store import Store


class PublishedFolder(RecordFolder):
    """Never trains: whatever it lacks is an error. `preset` is its name in those errors."""

    def __init__(self, path: Path, manifest: Manifest, preset: str, config: Config, datasets: Datasets) -> None:
        # Settings may pick a part of the study. Its searches and distributions were still those of the whole.
        whole = config.model_copy(update={name: tuple(manifest.settings[name]) for name in ("seeds", "perturbations")})
        store = Store(path)
        keys = PublishedKeys(whole, manifest.identities, preset, OldRecords(store))
        super().__init__(config, datasets, store, keys, LambdaSearch(self, whole))
        self._preset = preset

    def complete(self, jobs: Sequence[Job], keep_weights: bool = True) -> list[Job]:
        for job in merged(jobs):
            if not self.is_done(job):
                raise _not_published(f"these settings ({job.run})", self._preset)
        return list(jobs)

    def complete_grid(self, grid: Grid, keep_weights: bool) -> None:
        for measurement in grid.measurements:
            if not self.measurement(measurement):
                raise _not_published(f"these settings ({measurement.name})", self._preset)
        self.complete(self.in_order(grid.jobs))

    def for_making(self) -> NoReturn:
        raise _not_published("weights, or for these settings", self._preset)


class PublishedKeys(Keys):
    """Takes every identity from a manifest."""

    def __init__(self, config: Config, identities: Mapping[str, Any], preset: str, old_records: OldRecords) -> None:
        super().__init__(config, old_records)
        self._identities = identities
        self._preset = preset

    def revision(self, model: str) -> str:
        return self._required(Names.MODEL + model)

    def data(self, name: str) -> str:
        return self._required(Names.DATA + name)

    def count_shared(self, config: Config, test: Questions) -> int:
        return self._identities.get(Names.shared(config, test), 0)  # an early manifest does not say

    def _method_version(self) -> int:
        return self._required(Names.METHOD)

    def _asking_version(self, model: str) -> int | None:
        return self._identities.get(Names.ASKING)

    def _size_without_reserved(self, test: Questions) -> int:
        return self._required(Names.size(test))

    def _fingerprint(self, view: View) -> str:
        return self._required(view.describe())

    def _behaviour(self, view: View, sample: Sample) -> str | None:
        on_any_sample = Names.behaviour(view, sample="")
        if not any(name.startswith(on_any_sample) for name in self._identities):
            return None  # an early manifest knows a user's function only by its fingerprint
        sample_name, _ = self._named_sample(sample)
        return self._required(Names.behaviour(view, sample_name))

    def _penalty(self, config: Config) -> dict[str, Any]:
        name = Names.penalty(config)
        return self._identities[name] if name in self._identities else config.entropy_term_changes()

    def _loss_digest(self, part: str) -> str | None:
        return self._identities.get(Names.loss(part))

    def _required(self, name: str) -> Any:
        """Return an identity as the manifest's JSON has it."""
        if name not in self._identities:
            raise _not_published(name, self._preset)
        return self._identities[name]


def _not_published(what: str, preset: str) -> PerturbQAError:
    return PerturbQAError(
        f"The {preset!r} preset only reads stored records, and has none for {what}. "
        f"Choose a preset that trains: {', '.join(TRAINING_PRESETS)}"
    )
