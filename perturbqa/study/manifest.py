"""Makes a finished study's manifest, which lets its records be found with no data, model or folder of the user's."""

import os
from pathlib import Path

import regex

from perturbqa.config import DEFAULT_LAMBDA, Config
from perturbqa.files import digest
from perturbqa.presets import overrides_of
from perturbqa.privacy import public, public_names, texts_in
from perturbqa.study.grid import Grid
from perturbqa.study.keys import Names
from perturbqa.study.records import Manifest

DECLARED_BY = "the declaration of the jobs"  # the identity that tells apart the studies of one output folder

_PLACES = ("preset", "config", "data_dir", "out")  # parameters whose effect is in the manifest's settings


def declared_by(grid: Grid, out: Path) -> str:
    """Return a name for the notebook and the parameters that listed these jobs. An edit of the notebook keeps it."""
    if not grid.notebook:
        return "the book"
    parameters = {name: str(value) for name, value in grid.parameters.items() if name not in _PLACES}
    return digest([os.path.relpath(grid.notebook.resolve(), out.resolve()), parameters])


def make_manifest(
    preset: str, config: Config, lambdas: dict[str, dict[str, float]], identities: dict[str, object], records: list[str]
) -> Manifest:
    """Return the manifest of a finished study. `lambdas` are those of each run, by the run's folder."""
    terms = {*config.perturbations, *(name for of_run in lambdas.values() for name in of_run)}
    # Every lambda that was left to the default is stated, so that a later release can change that default.
    stated = dict.fromkeys(sorted(terms - set(config.search)), DEFAULT_LAMBDA) | config.lambdas
    manifest = Manifest(
        preset=preset,
        overrides=overrides_of(config, preset),
        settings=config.model_dump(mode="json") | {"lambdas": stated},
        lambdas=lambdas,
        identities=identities,
        records=records,
    )
    return without_folders(manifest)


def without_folders(manifest: Manifest) -> Manifest:
    """Return the manifest with each local file and model known by its name alone, in settings and identities alike."""
    files_and_models = [
        name.removeprefix(prefix)
        for name in manifest.identities
        for prefix in (Names.DATA, Names.MODEL)
        if name.startswith(prefix)
    ]
    short_names = public_names([*texts_in(manifest.settings), *files_and_models])
    # In an identity's name, a path follows a space, and ends the name or stands before a comma or "and".
    path = regex.compile(r"(?<= )\L<paths>(?=$|,| and )", paths=list(short_names))
    identities = {
        path.sub(lambda match: short_names.get(match[0], ""), name): identity
        for name, identity in manifest.identities.items()
    }
    changed = {
        "settings": public(manifest.settings, short_names),
        "overrides": public(manifest.overrides, short_names),
        "identities": dict(sorted(identities.items())),
    }
    return manifest.model_copy(update=changed)
