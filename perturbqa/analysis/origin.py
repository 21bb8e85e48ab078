"""Which preset, model and data made a page or a table. Every word of it comes from the records."""

import math
from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from perturbqa.data.sources import SAMPLES, title_of
from perturbqa.display.html import Html, box, paragraph
from perturbqa.study.jobs import Job, grid_runs
from perturbqa.study.records import DataUsed, TrainingRecord
from perturbqa.study.study import Study

_SHORT = 17_500  # examples: a tenth of what the paper trains on


def describe(study: Study, jobs: Sequence[Job]) -> Html:
    """The box at the top of a results page. It does the jobs first, if they have no records yet."""
    study.complete(jobs)
    used = {test.data for job in jobs for test in job.tests}
    if any(job.run.is_trained for job in jobs):
        used.add(study.config.train_data)
    parts = [*_warnings(study, bool(used & set(SAMPLES))), paragraph(_preset(study), "Preset:")]
    if jobs:
        parts.append(paragraph(", ".join(dict.fromkeys(job.run.model for job in jobs)), "Model:"))
    if trainings := _trainings(study, jobs):
        parts.append(paragraph(_training(study, trainings), "Training:"))
    if tested := _tested(study, jobs):
        parts.append(paragraph(_questions(tested), "Questions tested:"))
    return box(parts)


def warnings(study: Study) -> Html:
    """What a reader must know before any number of this study: nothing, if it is unlabelled and on real data."""
    return box(_warnings(study, not is_evidence(study)))


def _warnings(study: Study, is_on_sample: bool) -> list[Html]:
    sample = "They come from a small, model-written sample, and only show that the machinery works."
    parts = [paragraph(sample, "These numbers are not evidence.")] if is_on_sample else []
    return parts + ([paragraph("", study.manifest.label)] if study.manifest and study.manifest.label else [])


def data_note(study: Study, jobs: Sequence[Job]) -> str:
    """The sentence that a table owes its reader if it rests on a file that is not the official one."""
    return unofficial_note([*(record.data for record in _trainings(study, jobs)), *_tested(study, jobs)])


def unofficial_note(used: Sequence[DataUsed]) -> str:
    names = dict.fromkeys(title_of(data.name) for data in used if data.official is False)
    if not names:
        return ""
    return f"Not the official file, by checksum: {', '.join(names)}. Compare rows with each other, not with the paper."


def scope(study: Study, model: str) -> str:
    """How far a finding about this model reaches."""
    records = _runs_of(study, model)
    if not records:
        return "with no training"
    kind = "continued training" if any(map(_continues_training, records)) else "training"
    steps = len(records[0].curves["loss"])
    return f"after {steps:,} step{'s' * (steps > 1)} of {kind}"


def is_short_continuation(study: Study, model: str) -> bool:
    return any(_continues_training(r) and r.data.used * r.settings["epochs"] < _SHORT for r in _runs_of(study, model))


def is_evidence(study: Study) -> bool:
    config = study.config
    return not {config.train_data, config.dev_data, *config.ood_data, *config.adversarial_data} & set(SAMPLES)


def _runs_of(study: Study, model: str) -> list[TrainingRecord]:
    """One run will do: all have the same start and length."""
    return _trainings(study, [Job(run) for run in grid_runs(study.config) if run.model == model and run.is_trained][:1])


def _continues_training(record: TrainingRecord) -> bool:
    """Whether the model could answer before it was trained. A new head starts near 2 ln(max_length)."""
    return (record.curves["cross_entropy"][0] or 0) < math.log(record.settings["max_length"])


def training_preset(study: Study) -> tuple[str, dict[str, Any]]:
    """The preset and overrides that make this study's records."""
    preset = study.manifest.preset if study.manifest else study.preset
    return preset, study.overrides(preset)


def _preset(study: Study) -> str:
    text = _with(study.preset, study.overrides())
    if study.manifest:
        preset, changes = training_preset(study)
        text += f", which reads the stored records of {preset}{', with changed settings' if changes else ''}"
    return text + "."


def _with(preset: str, overrides: dict[str, object]) -> str:
    changes = "; ".join(f"{name}={shorten(str(value), 200, placeholder=' …')}" for name, value in overrides.items())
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


def _questions(tested: Sequence[DataUsed]) -> str:
    by_file = [[data for data in tested if data.name == name] for name in dict.fromkeys(d.name for d in tested)]
    differ = any(len({use.used for use in uses}) > 1 for uses in by_file)
    which = " Where there are several sizes, each table gives its own as n." if differ else ""
    return "; ".join(_count(*uses) for uses in by_file) + f".{which}"


def _count(data: DataUsed, *other_uses: DataUsed) -> str:
    sizes = " or ".join(f"{size:,}" for size in sorted({use.used for use in (data, *other_uses)}))
    return f"{sizes} of {data.questions:,} from {title_of(data.name)}" + (
        " (not the official file)" if data.official is False else ""
    )


def _trainings(study: Study, jobs: Sequence[Job]) -> list[TrainingRecord]:
    return [study.training(job.run) for job in jobs if job.run.is_trained]


def _tested(study: Study, jobs: Sequence[Job]) -> list[DataUsed]:
    one_of_each = {(test.data, test.part, test.size): (job.run, test) for job in jobs for test in job.tests}
    return [study.evaluation(run, test).data for run, test in one_of_each.values()]
