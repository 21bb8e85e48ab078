"""The note that says which preset, model and data made a page. All of it comes from the records."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from perturbqa.config import MAIN_STUDY, PUBLISHED
from perturbqa.data.example import group_of
from perturbqa.data.sources import SAMPLES, title_of
from perturbqa.display.html import Html, box, paragraph
from perturbqa.study.frame import jobs_of
from perturbqa.study.jobs import Job, Run, Test
from perturbqa.study.records import DataUsed, TrainingRecord
from perturbqa.study.study import Study

_OURS = {MAIN_STUDY: "our main study", PUBLISHED: "our first study", "published/natural": "our natural study"}


def about(study: Study, *experiments: str, written_for: str = MAIN_STUDY) -> Html:
    """What made the figures and tables of these experiments. It makes their records first, if there are none.

    `written_for` is the preset that the page's prose describes.
    """
    return describe(study, [job for name in experiments for job in jobs_of(study.config, name)], written_for)


def describe(study: Study, jobs: Sequence[Job], written_for: str = MAIN_STUDY) -> Html:
    study.complete(jobs)
    trainings, tested = _trainings(study, jobs), _tested(study, jobs)
    facts = [f"Preset {_preset(study)}."]
    if jobs:
        facts.append(f"Model: {', '.join(dict.fromkeys(job.run.model for job in jobs))}.")
    if trainings:
        facts.append(f"Training: {_training(study, trainings)}.")
    if tested:
        facts.append(f"Questions: {_questions(tested)}.")
    note = paragraph(" ".join([*facts, data_note(study, jobs)]).strip(), "This run.")
    return box([*_warnings(study, written_for), note])


def warnings(study: Study, written_for: str = MAIN_STUDY) -> Html:
    """What a reader must know before any number of this study: nothing, if the page was written for it."""
    return box(_warnings(study, written_for))


def is_evidence(study: Study) -> bool:
    config = study.config
    return not {config.train_data, config.dev_data, *config.ood_data, *config.adversarial_data} & set(SAMPLES)


def data_note(study: Study, jobs: Sequence[Job]) -> str:
    return unofficial_note([*(record.data for record in _trainings(study, jobs)), *_tested(study, jobs)])


def unofficial_note(used: Sequence[DataUsed]) -> str:
    names = ", ".join(dict.fromkeys(title_of(data.name) for data in used if data.official is False))
    return names and f"Not the official file, so compare conditions and not absolute scores: {names}."


def training_preset(study: Study) -> tuple[str, dict[str, Any]]:
    """The preset and overrides that make this study's records."""
    preset = study.manifest.preset if study.manifest else study.preset
    return preset, study.overrides(preset)


def _warnings(study: Study, written_for: str) -> list[Html]:
    parts = []
    if not is_evidence(study):
        sample = "They come from a small, model-written sample, and only show that the machinery works."
        parts.append(paragraph(sample, "These numbers are not evidence."))
    if study.preset != written_for:
        whose = _OURS.get(written_for, written_for)
        parts.append(paragraph(f"Figures and tables are this run's. The written findings are those of {whose}."))
    if study.manifest and study.manifest.label:
        parts.append(paragraph("", study.manifest.label))
    return parts


def _preset(study: Study) -> str:
    changes = [f"{name}={shorten(str(value), 200, placeholder=' …')}" for name, value in study.overrides().items()]
    stored = [f"the stored records of {study.manifest.preset}"] if study.manifest else []
    return f"{study.preset} ({'; '.join([*stored, *changes])})" if stored or changes else study.preset


def _training(study: Study, records: Sequence[TrainingRecord]) -> str:
    config, first = study.config, records[0]
    seeds = sorted({record.inputs["seed"] for record in records})
    precisions = sorted({record.provenance.precision for record in records})
    layers = f", top {config.trainable_layers} layers only" if config.trainable_layers else ""
    steps = " or ".join(f"{count:,}" for count in sorted({len(record.curves["loss"]) for record in records}))
    return (
        f"{steps} steps of {config.batch_size} examples from {title_of(first.data.name)}{layers}, "
        f"{'seeds' if len(seeds) > 1 else 'only seed'} {', '.join(map(str, seeds))}, {' and '.join(precisions)}"
    )


def _trainings(study: Study, jobs: Sequence[Job]) -> list[TrainingRecord]:
    return [study.training(run) for run in dict.fromkeys(job.run for job in jobs) if run.is_trained]


def _tested(study: Study, jobs: Sequence[Job]) -> list[DataUsed]:
    one_of_each = {(test.data, test.part, test.size): (job.run, test) for job in jobs for test in job.tests}
    return [_data_of(study, run, test) for run, test in one_of_each.values()]


def _data_of(study: Study, run: Run, test: Test) -> DataUsed:
    """On an adversarial set, a question counts once for all its variants."""
    record = study.evaluation(run, test)
    used = len(set(map(group_of, record.rows.id))) if test.part == "groups" else record.data.used
    return record.data.model_copy(update={"used": used})


def _questions(tested: Sequence[DataUsed]) -> str:
    sizes = {data.name: sorted({own.used for own in tested if own.name == data.name}) for data in tested}
    return ", ".join(f"{title_of(name)} {' or '.join(f'{n:,}' for n in own)}" for name, own in sizes.items())
