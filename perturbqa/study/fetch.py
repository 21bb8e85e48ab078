"""Download all that a study needs, so that it can run where there is no network."""

from collections.abc import Iterator

from perturbqa.model.loading import load_model, load_tokenizer
from perturbqa.study.jobs import all_jobs, cue_tests
from perturbqa.study.study import Study


def fetch(study: Study) -> Iterator[str]:
    """Open each file, tokenizer and model as a run would, which fills the caches. Yields a line for each."""
    jobs, cues = all_jobs(study.config), cue_tests(study.config)
    training = [study.config.train_data] if any(job.run.is_trained for job in jobs) else []
    tests = [*(test for job in jobs for test in job.tests), *(test for _, test in cues)]
    for name in dict.fromkeys([*training, *(test.data for test in tests)]):
        yield f"{name}: {study.datasets.path(name)}"
    models = dict.fromkeys(job.run.model for job in jobs)
    for name in dict.fromkeys([*models, *(tokenizer for tokenizer, _ in cues)]):
        source, revision = study.keys.source(name)
        load_tokenizer(source, revision)
        if name in models:
            load_model(source, revision, new_head_seed=0)
        yield f"{name}: revision {study.keys.revision(name)}"
    if "mlm_question" in study.config.perturbations and study.config.view("mlm_question").mlm:
        study.config.masked_model.load()
        yield f"{study.config.mlm_model}: revision {study.config.masked_model.revision}"
