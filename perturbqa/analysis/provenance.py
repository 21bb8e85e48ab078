"""For each run: the commit, data, hardware and time behind its records, and the command that repeats it."""

import re
import shlex
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd

from perturbqa.analysis.origin import training_preset
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, bullets, join, table
from perturbqa.study.jobs import Job, all_jobs
from perturbqa.study.records import EvaluationRecord, Provenance, TrainingRecord
from perturbqa.study.study import Study

Made = TrainingRecord | EvaluationRecord


def records_by_job(study: Study) -> dict[Job, list[Made]]:
    jobs = all_jobs(study.config)
    study.complete(jobs)
    return {
        job: [
            *([study.training(job.run)] if job.run.is_trained else []),
            *(study.evaluation(job.run, test) for test in job.tests),
        ]
        for job in jobs
    }


def overview(study: Study, made: dict[Job, list[Made]]) -> Html:
    records = _distinct(made.values())
    sources = [record.provenance for record in records]
    trainings = sum(isinstance(record, TrainingRecord) for record in records)
    libraries = {name: _listed(p.versions.get(name, "?") for p in sources) for name in sources[0].versions}
    models = dict.fromkeys(job.run.model for job in made)
    return bullets(
        [
            f"{trainings} trainings and {len(records) - trainings} evaluations, {_duration(sources)} (h:mm:ss) in all",
            f"Finished: {_dates(sources)}",
            f"Hardware: {_listed(f'{p.hardware}, {p.precision}' for p in sources)}",
            f"Versions: {', '.join(f'{name} {version}' for name, version in libraries.items())}",
            *(f"{model} at revision {study.keys.revision(model)[:12]}" for model in models),
        ],
        "This run:",
    )


def data_table(made: dict[Job, list[Made]]) -> Html:
    files = {record.data.name: record.data for records in made.values() for record in records}
    rows = [
        {
            "data": title_of(name),
            "questions": f"{data.questions:,}",
            "official file": {True: "yes", False: "no", None: "–"}[data.official],
            "SHA-256 begins": data.sha256[:12],
        }
        for name, data in files.items()
    ]
    notes = [f"{title_of(name)}: {note}." for name, data in files.items() for note in data.notes]
    return table(pd.DataFrame(rows).set_index("data"), "This run: its data", " ".join(notes))


def runs_list(study: Study, made: dict[Job, list[Made]]) -> Html:
    return join(_entry(study, number, job, records) for number, (job, records) in enumerate(made.items()))


def command(study: Study, number: int, hardware: str) -> str:
    preset, overrides = training_preset(study)
    threads = re.search(r"(\d+) threads?$", hardware)  # sums are ordered by thread, so their number matters
    words = [f"OMP_NUM_THREADS={threads[1]}"] if threads else []
    words += ["perturbqa", "train", "--preset", preset, "--run", str(number)]
    for name, value in overrides.items():
        words += ["--set", shlex.quote(f"{name}={_as_typed(value)}")]
    return " ".join(words)


def _entry(study: Study, number: int, job: Job, records: Sequence[Made]) -> Html:
    sources = [record.provenance for record in records]
    training = [record.provenance for record in records if isinstance(record, TrainingRecord)]
    facts = [
        f"Records: {study.key(job.run).folder}",
        f"Commit: {_listed(short_commit(p) for p in sources)}",
        f"Data: {', '.join(dict.fromkeys(title_of(record.data.name) for record in records))}",
        f"Hardware: {_listed(f'{p.hardware}, {p.precision}' for p in sources)}",
        f"Time: {_duration(training)} of training, {_duration(sources[len(training) :])} of evaluation",
        f"Finished: {_dates(sources)}",
    ]
    repeat = f'<p class="command"><code>{escape(command(study, number, sources[0].hardware))}</code></p>'
    summary = escape(f"{number}. {job.run} ({_duration(sources)})")
    return Html(f'<details class="run"><summary>{summary}</summary>{bullets(facts).markup}{repeat}</details>')


def short_commit(provenance: Provenance) -> str:
    commit, _, changes = (provenance.commit or "unknown").partition("+")
    return commit[:12] + (" with changes" if changes else "")


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={weight}" for name, weight in value.items())
    if isinstance(value, list):
        return ",".join(map(str, value)) or "[]"
    return "null" if value is None else str(value)


def _distinct(groups: Iterable[Sequence[Made]]) -> list[Made]:
    """A search's winner is also a run of the grid, and must not be counted twice."""
    return list({str(record.inputs): record for records in groups for record in records}.values())


def _duration(sources: Iterable[Provenance]) -> str:
    hours, rest = divmod(round(sum(source.seconds for source in sources)), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}"


def _dates(sources: Sequence[Provenance]) -> str:
    days = sorted(source.finished[:10] for source in sources)
    return " to ".join(dict.fromkeys([days[0], days[-1]]))


def _listed(values: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(values))
