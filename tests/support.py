"""Helpers that many tests share."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from perturbqa import Example, Test, locate, read
from perturbqa.cli import main

ROOT = Path(__file__).parents[1]
REAL_DATA = Path(os.environ.get("PERTURBQA_DATA_DIR") or ROOT.parent / "shared" / "data")


def needs_real_data(test):
    reason = "needs the real data sets; point PERTURBQA_DATA_DIR at them"
    return pytest.mark.slow(pytest.mark.skipif(not (REAL_DATA / "predictions").is_dir(), reason=reason)(test))


def paper_table(number, model):
    """Means by condition and test set, read apart from the library's way."""
    import pandas as pd

    cells = pd.read_csv(ROOT / "perturbqa" / "results" / "paper_tables.csv")
    own = cells[(cells["table"] == number) & (cells["model"] == model)]
    return own.pivot_table("mean", "trained_on", "tested_on", sort=False)


def example_audit():
    from perturbqa import Study
    from perturbqa.auditing.audit import of_checkpoint

    stored = Study("published/audit")
    return of_checkpoint(stored, stored.config.models[0])


def sample(part):
    return read(locate(f"sample_{part}")).examples


def example(context, answer=None, question="What?", id="q"):
    if answer is None:
        return Example(id, question, context)
    start = context.index(answer)
    return Example(id, question, context, (answer,), ((start, start + len(answer)),))


def squad(*qas, context="The cat sat on the mat."):
    return {"data": [{"paragraphs": [{"context": context, "qas": list(qas)}]}]}


def qa(id="q", text="cat", start=4, question="Who sat?"):
    return {"id": id, "question": question, "answers": [{"text": text, "answer_start": start}]}


def as_rows(examples):
    """As SQuAD's rows are on the hub."""
    return [
        {
            "id": e.id,
            "question": e.question,
            "context": e.context,
            "answers": {"text": list(e.answers), "answer_start": [start for start, _ in e.spans]},
        }
        for e in examples
    ]


def write_csv(path, examples, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        rows = [(e.id, e.question, e.context, e.answers[0], e.spans[0][0]) for e in examples]
        csv.writer(file, **dialect).writerows([("id", "question", "context", "answer", "answer_start"), *rows])
    return path


def with_options(examples):
    """Each question's options are its answer and those of the next two, and the right one goes round."""
    texts = [e.answers[0] for e in examples] * 2
    rotated = ([texts[n + (k - n) % 3] for k in range(3)] for n in range(len(examples)))
    return [
        Example(e.id, e.question, e.context, e.answers[:1], (), tuple(own))
        for e, own in zip(examples, rotated, strict=True)
    ]


def write_choices(path, examples):
    rows = [
        {"id": e.id, "question": e.question, "context": e.context, "options": e.options, "answer": e.answers[0]}
        for e in examples
    ]
    return write(path, rows)


def write(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def cli(*arguments):
    """Run a command in this process."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def start(*arguments, launcher=("-m", "perturbqa"), **options):
    """Start a command in a process of its own, on one thread, as two of them share the cores."""
    command = [sys.executable, *launcher, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    output, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    return output, errors


def as_options(settings):
    return [part for name, value in settings.items() for part in ("--set", f"{name}={value}")]


def records_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.gz")}


def all_jobs(study):
    return study.in_order(study.grid().jobs)


def all_rows(study):
    return study.rows(all_jobs(study))


def dev_job(study, condition):
    views = ["clean", *study.config.perturbations]
    return study.job(condition, tests=[Test(study.config.dev_data, view) for view in views])
