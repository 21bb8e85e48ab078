"""The note that says which preset, model and data made a page. All of it comes from the records."""

from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import Any

from perturbqa.data.example import group_of
from perturbqa.data.sources import SAMPLES, title_of
from perturbqa.display.html import Html, join, listed, paragraph
from perturbqa.privacy import public, without_folder
from perturbqa.study.job import Job, Questions, Run
from perturbqa.study.records import DataUsed, TrainingRecord
from perturbqa.study.study import Study


def about(study: Study, jobs: Sequence[Job] = ()) -> Html:
    """Return the note that says what made the rows of these jobs. It first makes any record that they lack."""
    jobs = study.complete(jobs)
    runs = dict.fromkeys(job.run for job in jobs)
    trainings = [study.training(run) for run in runs if run.is_trained]
    tested = _tested_data(study, jobs)
    models = listed(dict.fromkeys(without_folder(job.run.model) for job in jobs)) if jobs else ""
    facts = []
    if trainings:
        facts += [f"trained {models} {_training(trainings)}.", _lambdas(study, jobs)]
    elif jobs:
        facts.append(f"took {models} with no training.")
    if tested:
        facts.append(f"Questions in each test: {_questions(tested)}.")
    facts.append(unofficial_note([*(record.data for record in trainings), *tested]))
    # A few shared questions are a fact. Many are a warning, which stands above.
    facts += [overlap.note for overlap in study.folder.overlaps(jobs) if not overlap.is_alarming]
    facts.append(f"Its preset is {_preset(study)}." if jobs else f"has the preset {_preset(study)}.")
    note = join([*_warnings(study, jobs), paragraph(" ".join(filter(None, facts)), "This run")])
    return Html(f'<div class="origin">{note.markup}</div>')


def unofficial_note(used: Sequence[DataUsed]) -> str:
    """Return a sentence that names each data set whose file is not the official one, or nothing if all are."""
    names = ", ".join(dict.fromkeys(title_of(data.name) for data in used if data.official is False))
    return f"Not the official file, so compare conditions and not absolute scores: {names}." if names else ""


def training_preset(study: Study) -> tuple[str, dict[str, Any]]:
    """Return the preset and the overrides that would make this study's records, even if it only reads them."""
    preset = study.manifest.preset if study.manifest else study.preset
    return preset, study.overrides(preset)


def _warnings(study: Study, jobs: Sequence[Job]) -> list[Html]:
    config = study.config
    parts = [paragraph("", overlap.note) for overlap in study.folder.overlaps(jobs) if overlap.is_alarming]
    test_data = {test.data for job in jobs for test in job.tests} or {config.dev_data}
    if {config.train_data, *test_data} & set(SAMPLES):
        sample = "They come from a small, model-written sample, and only show that the machinery works."
        parts.append(paragraph(sample, "These numbers are not evidence."))
    if study.manifest and study.manifest.label:
        parts.append(paragraph("", study.manifest.label))
    return parts


def _preset(study: Study) -> str:
    overrides = public(study.overrides())
    changes = [f"{name}={shorten(str(value), 200, placeholder=' …')}" for name, value in overrides.items()]
    stored = [f"the stored records of {study.manifest.preset}"] if study.manifest else []
    name = without_folder(study.preset)
    return f"{name} ({'; '.join([*stored, *changes])})" if stored or changes else name


def _training(records: Sequence[TrainingRecord]) -> str:
    data = _alternatives(title_of(record.data.name) for record in records)
    steps = _alternatives(len(record.curves["loss"]) for record in records)
    batch_size = _alternatives(record.inputs["batch_size"] for record in records)
    layers = _alternatives(filter(None, (record.inputs["trainable_layers"] for record in records)))
    precision = _alternatives(record.provenance.precision for record in records)
    seeds = [str(seed) for seed in sorted({record.inputs["seed"] for record in records})]
    parts = [f"on {data}", f"for {steps} steps of {batch_size} examples"]
    if layers:
        parts.append(f"in the top {layers} layers only")
    parts.append(f"in {precision}")
    parts.append(f"with the seeds {listed(seeds)}" if len(seeds) > 1 else f"with one seed ({seeds[0]})")
    return ", ".join(parts)


def _alternatives(values: Iterable[int | str]) -> str:
    """Spell the distinct values in order: "500 or 2,000"."""
    return " or ".join(f"{value:,}" if isinstance(value, int) else value for value in sorted(set(values)))


def _lambdas(study: Study, jobs: Sequence[Job]) -> str:
    weights = sorted({weight for job in jobs for weight in study.lambdas(job.run).values()})
    if not weights:
        return ""
    return f"The weight of doubt, lambda, is {' or '.join(f'{weight:g}' for weight in weights)}."


def _tested_data(study: Study, jobs: Sequence[Job]) -> list[DataUsed]:
    """Return the data of each set of questions that the jobs ask. Any one run that was asked them can tell it."""
    one_run_each = {(test.data, test.part, test.size): (job.run, test) for job in jobs for test in job.tests}
    return [_data_of(study, run, test) for run, test in one_run_each.values()]


def _data_of(study: Study, run: Run, test: Questions) -> DataUsed:
    """Return the data that a test used. On an adversarial set, a question counts once for all its variants."""
    record = study.evaluation(run, test)
    used = len(set(map(group_of, record.rows.id))) if test.part == "groups" else record.data.used
    return record.data.model_copy(update={"used": used})


def _questions(tested: Sequence[DataUsed]) -> str:
    parts = []
    for name in dict.fromkeys(data.name for data in tested):
        sizes = _alternatives(data.used for data in tested if data.name == name)
        parts.append(f"{title_of(name)} {sizes}")
    return ", ".join(parts)
