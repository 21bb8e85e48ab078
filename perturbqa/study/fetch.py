"""Download all that a study needs, so that it can run where there is no network."""

from collections.abc import Iterator

from perturbqa.data.sources import Unavailable
from perturbqa.masked_model import MaskedModel
from perturbqa.model.loading import load_model, load_tokenizer, writes
from perturbqa.study.grid import Grid
from perturbqa.study.study import Study
from perturbqa.writing.loading import load_writing_model


def fetch(study: Study, grid: Grid) -> Iterator[str]:
    """Open each file, tokenizer and model as a run would, which fills the caches. Yields a line for each."""
    jobs = study.in_order(grid.jobs)
    configs = {job.run: job.run.settings(study.config) for job in jobs}
    tests = [*(test for job in jobs for test in job.tests), *(own.test for own in grid.measurements)]
    training = [config.train_data for run, config in configs.items() if run.is_trained]
    for name in filter(study.datasets.is_available, dict.fromkeys([*training, *(test.data for test in tests)])):
        yield f"{name}: {study.datasets.path(name)}"
    models = [*(run.model for run in configs), *(own.tokenizer for own in grid.measurements if own.trains)]
    for name in dict.fromkeys([*models, *(own.tokenizer for own in grid.measurements if own.tokenizer)]):
        source, revision = study.keys.source(name)
        load_tokenizer(source, revision)
        if name in models and writes(source, revision):
            load_writing_model(source, revision)
        elif name in models:
            load_model(source, revision, new_head_seed=0)
        yield f"{name}: revision {study.keys.revision(name)}"
    views = [*(test.view for test in tests), *(own.view(name) for run, own in configs.items() for name, _ in run.terms)]
    for masked in dict.fromkeys(view.mlm for view in views if isinstance(view.mlm, MaskedModel)):
        masked.load()
        yield f"{masked.name}: revision {masked.revision}"
    if study.datasets.unavailable:
        raise Unavailable(" ".join(map(str, study.datasets.unavailable.values())))
