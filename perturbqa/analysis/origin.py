"""Which preset, model and data made a page or a table. Every word of it comes from the records."""

from collections.abc import Sequence

from perturbqa.analysis.html import Html, join, paragraph
from perturbqa.data.sources import SAMPLES, title_of
from perturbqa.study.jobs import Job
from perturbqa.study.records import DataUsed, TrainingRecord
from perturbqa.study.study import Study


def describe(study: Study, jobs: Sequence[Job]) -> Html:
    """The box at the top of a results page. It does the jobs first, if they have no records yet."""
    study.complete(jobs)
    parts = [paragraph(_preset(study), "Preset:")]
    if study.manifest and study.manifest.label:
        parts.insert(0, paragraph("", study.manifest.label))
    if {study.config.train_data, *(test.data for job in jobs for test in job.tests)} & set(SAMPLES):
        warning = "They come from a small, model-written sample, and only show that the machinery works."
        parts.insert(0, paragraph(warning, "These numbers are not evidence."))
    if jobs:
        parts.append(paragraph(", ".join(dict.fromkeys(job.run.model for job in jobs)), "Model:"))
    if trainings := _trainings(study, jobs):
        parts.append(paragraph(_training(study, trainings), "Training:"))
    if tested := _tested(study, jobs):
        parts.append(paragraph("; ".join(map(_count, tested)) + ".", "Questions tested:"))
    return Html(f'<div class="origin">{join(parts).markup}</div>')


def data_note(study: Study, jobs: Sequence[Job]) -> str:
    """The sentence that a table owes its reader if it rests on a file that is not the official one."""
    return unofficial_note([*(record.data for record in _trainings(study, jobs)), *_tested(study, jobs)])


def unofficial_note(used: Sequence[DataUsed]) -> str:
    names = dict.fromkeys(title_of(data.name) for data in used if data.official is False)
    if not names:
        return ""
    return f"Not the official file, by checksum: {', '.join(names)}. Compare rows with each other, not with the paper."


def _preset(study: Study) -> str:
    text = _with(study.preset, study.overrides())
    if study.manifest:
        text += f", which reads the stored records of {_with(study.manifest.preset, study.manifest.overrides)}"
    return text + "."


def _with(preset: str, overrides: dict[str, object]) -> str:
    changes = "; ".join(f"{name}={value}" for name, value in overrides.items())
    return f"{preset} ({changes})" if changes else preset


def _training(study: Study, records: Sequence[TrainingRecord]) -> str:
    config, first = study.config, records[0]
    seeds = sorted({record.inputs["seed"] for record in records})
    precisions = sorted({record.provenance.precision for record in records})
    layers = f", top {config.trainable_layers} layers only" if config.trainable_layers else ""
    return (
        f"{len(first.curves['loss']):,} steps of {config.batch_size} examples, on {_count(first.data)}{layers}; "
        f"{'seeds' if len(seeds) > 1 else 'only seed'} {', '.join(map(str, seeds))}; {' and '.join(precisions)}."
    )


def _count(data: DataUsed) -> str:
    return f"{data.used:,} of {data.questions:,} from {title_of(data.name)}" + (
        " (not the official file)" if data.official is False else ""
    )


def _trainings(study: Study, jobs: Sequence[Job]) -> list[TrainingRecord]:
    return [study.training(job.run) for job in jobs if job.run.is_trained]


def _tested(study: Study, jobs: Sequence[Job]) -> list[DataUsed]:
    one_of_each = {(test.data, test.part): (job.run, test) for job in jobs for test in job.tests}
    return [study.evaluation(run, test).data for run, test in one_of_each.values()]
