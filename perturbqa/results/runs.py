"""What runs recorded besides their rows: curves, probabilities over a passage, token ids and provenance."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perturbqa.data.sources import title_of
from perturbqa.study import jobs
from perturbqa.study.frame import model_names
from perturbqa.study.jobs import Run
from perturbqa.study.keys import DISTRIBUTIONS_TEST, EVALUATION_SEED
from perturbqa.study.records import EvaluationRecord, TrainingRecord
from perturbqa.study.study import Study


def curves(study: Study, run: Run) -> pd.DataFrame:
    """One row per `step` and `curve`, such as `cross_entropy` or `entropy/del_que`, with its `value`."""
    wide = pd.DataFrame(study.training(run).curves, dtype=float)
    return wide.assign(step=wide.index + 1).melt("step", var_name="curve")


def words(study: Study, run: Run) -> pd.DataFrame:
    """One row per word of two sample passages in each view: the probability that the answer starts and ends there."""
    examples = {example.id: example for example in study.datasets.for_test(DISTRIBUTIONS_TEST)}
    parts = []
    for shown in study.distributions(run):
        view = study.datasets.view_of(replace(DISTRIBUTIONS_TEST, view=study.config.view(shown.view)))
        example = examples[shown.id]
        # A masked language model changes only the question, which is recorded. Asking it again would download it.
        context = example.context if view.mlm else view(example, EVALUATION_SEED).context
        found = list(re.finditer(r"\S+", context))
        owners = np.searchsorted([word.end() for word in found[:-1]], _places(shown.tokens, context), side="right")
        sums = {side: np.bincount(owners, getattr(shown, side), len(found))[: len(found)] for side in ("start", "end")}
        labels = {"condition": run.condition, "id": shown.id, "view": shown.view, "question": shown.question}
        parts.append(pd.DataFrame(labels | {"entropy": shown.entropy, "word": [word[0] for word in found]} | sums))
    return pd.concat(parts, ignore_index=True)


def searches(study: Study) -> pd.DataFrame:
    """One row per model, perturbation and lambda that was tried, with the columns of `Study.search`.

    Under the rule `smallest` there are rows for `all` too, whose "lambda" is the scale of the others' winners.
    """
    short = model_names(study.config)
    tables = {(short[model], name): study.search(model, name) for model, name in jobs.all_searches(study.config)}
    return pd.concat(tables, names=["model", "perturbation"]).reset_index() if tables else pd.DataFrame()


def cues(study: Study) -> pd.DataFrame:
    """One row per tokenizer, spacing control and passage: whether its text and its token ids change."""
    fields = {"tokens", "new_tokens", "text_changed", "ids_changed"}
    parts = [
        pd.DataFrame(study.cue(tokenizer, test).model_dump(include=fields)).assign(
            tokenizer=Path(tokenizer).name, test=f"{title_of(test.data)}, {test.view.name}"
        )
        for tokenizer, test in jobs.cue_tests(study.config)
    ]
    return pd.concat(parts or [pd.DataFrame(columns=["tokenizer", "test", *sorted(fields)])], ignore_index=True)


def records(study: Study) -> pd.DataFrame:
    """One row per training and evaluation of each run: its data, commit, hardware, versions and time.

    A search's winner is also a run of the grid, so `repeated` marks the records that an earlier row has too.
    """
    everything, rows = jobs.all_jobs(study.config), []
    study.complete(everything)
    for number, job in enumerate(everything):
        made: list[TrainingRecord | EvaluationRecord] = [study.training(job.run)] if job.run.is_trained else []
        made += [study.evaluation(job.run, test) for test in job.tests]
        run = {"number": number, "run": str(job.run), "model": job.run.model, "folder": study.key(job.run).folder}
        for record in made:
            kind = "training" if isinstance(record, TrainingRecord) else "evaluation"
            data = record.data.model_dump(exclude={"name"}) | {"notes": "; ".join(record.data.notes)}
            versions = ", ".join(f"{name} {version}" for name, version in record.provenance.versions.items())
            source = record.provenance.model_dump() | {"versions": versions, "inputs": str(record.inputs)}
            rows.append(run | {"kind": kind, "data": title_of(record.data.name)} | data | source)
    found = pd.DataFrame(rows)
    return found.assign(repeated=found.pop("inputs").duplicated())


def _places(tokens: list[str], context: str) -> list[int]:
    """Where each token begins. The bytes of one character can be several tokens, which all repeat that character."""
    places, end = [], 0
    for token in map(str.strip, tokens):
        start = len(context) - len(context[end:].lstrip())
        if context.startswith(token, start) or not context[:end].endswith(token):
            end = context.index(token, end) + len(token)
        places.append(end - len(token))
    return places
