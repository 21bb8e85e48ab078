"""Download all that a study needs, so that it can run where there is no network."""

from collections.abc import Iterator, Sequence

from perturbqa.data.sources import Unavailable
from perturbqa.masked_model import MaskedModel
from perturbqa.model.loading import load_model, load_tokenizer, writes
from perturbqa.study.grid import Grid
from perturbqa.study.job import Measurement, Questions, Run
from perturbqa.study.study import Study
from perturbqa.writing.loading import load_writing_model


def fetch(study: Study, grid: Grid) -> Iterator[str]:
    """Open each file, tokenizer and model as a run would, which fills the caches. Yield a line about each."""
    jobs = study.in_order(grid.jobs)
    runs = [job.run for job in jobs]
    tests = [test for job in jobs for test in job.tests]
    tests += [measurement.test for measurement in grid.measurements]
    yield from _fetch_data(study, runs, tests)
    yield from _fetch_models(study, runs, grid.measurements)
    yield from _fetch_masked_models(study, runs, tests)
    if study.datasets.unavailable:
        raise Unavailable(" ".join(map(str, study.datasets.unavailable.values())))


def _fetch_data(study: Study, runs: Sequence[Run], tests: Sequence[Questions]) -> Iterator[str]:
    names = [run.settings(study.config).train_data for run in runs if run.is_trained]
    names += [test.data for test in tests]
    for name in dict.fromkeys(names):
        if study.datasets.is_available(name):
            yield f"{name}: {study.datasets.path(name)}"


def _fetch_models(study: Study, runs: Sequence[Run], measurements: Sequence[Measurement]) -> Iterator[str]:
    with_weights = [run.model for run in runs]
    with_weights += [measurement.tokenizer for measurement in measurements if measurement.trains]
    tokenizers = [measurement.tokenizer for measurement in measurements if measurement.tokenizer]
    for name in dict.fromkeys([*with_weights, *tokenizers]):
        source, revision = study.keys.source(name)
        load_tokenizer(source, revision)
        if name in with_weights and writes(source, revision):
            load_writing_model(source, revision)
        elif name in with_weights:
            load_model(source, revision, new_head_seed=0)
        yield f"{name}: revision {study.keys.revision(name)}"


def _fetch_masked_models(study: Study, runs: Sequence[Run], tests: Sequence[Questions]) -> Iterator[str]:
    views = [test.view for test in tests]
    views += [run.settings(study.config).view(name) for run in runs for name, _ in run.terms]
    for model in dict.fromkeys(view.mlm for view in views if isinstance(view.mlm, MaskedModel)):
        model.load()
        yield f"{model.name}: revision {model.revision}"
