"""A finished study's manifest, which lets its records be found with no data, model or folder of the user's."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import regex

from perturbqa.config import DEFAULT_LAMBDA, Config
from perturbqa.files import digest
from perturbqa.privacy import public, public_names, texts_in
from perturbqa.study.grid import Grid
from perturbqa.study.job import Job, Questions, Test
from perturbqa.study.records import Manifest

DECLARED_BY = "the declaration of the jobs"  # the identity that tells apart the studies of one output folder


def declared_by(grid: Grid, out: Path) -> str:
    """A name for the notebook and the parameters that listed these jobs, which an edit of the notebook keeps."""
    if not grid.notebook:
        return "the book"
    places = ("preset", "config", "data_dir", "out")  # what they lead to is in the manifest's settings
    parameters = {name: str(value) for name, value in grid.parameters.items() if name not in places}
    return digest([os.path.relpath(grid.notebook.resolve(), out.resolve()), parameters])


def make_manifest(config: Config, lambdas: dict[str, dict[str, float]], **fields: Any) -> Manifest:
    unsearched = {*config.perturbations, *(name for own in lambdas.values() for name in own)} - set(config.search)
    stated = dict.fromkeys(sorted(unsearched), DEFAULT_LAMBDA) | config.lambdas  # so that the default can change
    settings = config.model_dump(mode="json") | {"lambdas": stated}
    return without_folders(Manifest(settings=settings, lambdas=lambdas, **fields))


def without_folders(manifest: Manifest) -> Manifest:
    """Its identities name the files and models too, and are found again under their new names."""
    of_jobs = [match[1] for what in manifest.identities if (match := regex.fullmatch("the (?:data|model) (.*)", what))]
    names = public_names([*texts_in(manifest.settings), *of_jobs])
    inside = regex.compile(r"(?<= )\L<names>(?=$|,| and )", names=list(names))
    identities = {inside.sub(lambda x: names.get(x[0], ""), what): own for what, own in manifest.identities.items()}
    changed = {name: public(getattr(manifest, name), names) for name in ("settings", "overrides")}
    return manifest.model_copy(update=changed | {"identities": dict(sorted(identities.items()))})


class FollowUp:
    """Earlier releases could make the models after the first a smaller check. This opens such a study."""

    def __init__(self, manifest: Manifest | None) -> None:
        settings = manifest.settings if manifest else {}
        self._conditions = settings.get("follow_up", [])
        self._models = settings["models"] if self._conditions else []

    def searches(self, model: str, names: Sequence[str]) -> list[tuple[str, str]]:
        """Those models tried a few lambdas too, but took the first's, which therefore come last."""
        if model not in self._models[1:]:
            return [(model, name) for name in names]
        tried = [(model, name) for name in names if name in self._conditions and name != "all"]
        return [*tried, *((self._models[0], name) for name in names)]

    def as_run(self, jobs: Sequence[Job], config: Config, is_done: Callable[[Job], bool]) -> list[Job]:
        """Those models had fewer of the jobs, and no test of a larger size."""

        def smaller(job: Job) -> Job:
            sizes = (Questions.of(Test(test.data, kind=test.kind), config).size for test in job.tests)
            return replace(job, tests=tuple(replace(t, size=size) for t, size in zip(job.tests, sizes, strict=True)))

        def found(job: Job) -> Job | None:
            return next(filter(is_done, (job, smaller(job))), None) if job.run.model in self._models[1:] else job

        return list(filter(None, map(found, jobs)))
