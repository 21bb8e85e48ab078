"""From records to one row for each run, test and question, in a form on which a plain `groupby` is right."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perturbqa.config import Config
from perturbqa.data.example import group_of
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import worst_variants
from perturbqa.study.datasets import Datasets
from perturbqa.study.job import Job, Questions, Run
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.labels import READINGS, names_of_tests, short_names
from perturbqa.study.records import EvaluationRecord, ReplyRows

LABELS = ["model", "condition", "seed", "train_size", "test", "data", "view", "reading", "part", "kind", "id", "unit"]
_MEASURES: dict[str, type] = {
    **dict.fromkeys(["f1", "em", "entropy", "ceiling", "confidence", "first_position", "effect"], float),
    "changed": bool,
    "start": int,
    "end": int,
}
_OF_REPLIES = ["abstains", "cut", "unfinished"]
_TEXTS = ["question", "context", "gold", "prediction"]


def rows_of(
    config: Config,
    jobs: Sequence[Job],
    trained: Mapping[Run, tuple[dict[str, float], int]],
    evaluation: Callable[[Run, Questions], EvaluationRecord],
    text_from: Datasets | None,
) -> pd.DataFrame:
    """One row for each run, test and question. `trained` gives each run's lambdas and number of training examples."""
    asked = dict.fromkeys((job.run, job.label, test) for job in jobs for test in job.tests)
    test_names = names_of_tests(asked, config)
    models = model_names(config, jobs)
    terms = dict.fromkeys([*config.perturbations, *(name for job in jobs for name, _ in job.run.terms)])
    varied = dict.fromkeys(name for job in jobs for name in job.varied if name not in LABELS)
    columns = [*LABELS, *_MEASURES, "lambda", *(f"lambda_{name}" for name in terms), *varied]
    labels, answers = [], []  # one entry for each record
    for run, label, test in asked:
        lambdas, train_size = trained[run]
        settings = run.settings(config)
        labels.append(
            {
                "model": models[run.model],
                "condition": label or run.condition,
                "seed": run.seed,
                "train_size": train_size,
                "test": test_names[test],
                "data": test.data,
                "view": test.view.name,
                "reading": READINGS[test.view.keep_answer] if test.view.name == "shuf_word" else "",
                "part": test.part,
                "kind": test.kind,
                "lambda": _shared_lambda(lambdas),
                **{f"lambda_{name}": lambdas.get(name, 0.0) for name in terms},
                **{name: _cell(getattr(settings, name)) for name in varied},
            }
        )
        answers.append(_answers(evaluation(run, test), test, text_from))
    columns += _OF_REPLIES if any("abstains" in of_record for of_record in answers) else []
    columns += _TEXTS if text_from else []
    if not answers:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(_MEASURES, float))
    # Whole columns are built at once: a frame for each record takes several times the time and the memory.
    record_of_row = np.repeat(np.arange(len(answers)), [len(of_record["id"]) for of_record in answers])
    rows = pd.DataFrame(labels).take(record_of_row).reset_index(drop=True)
    for place, name in enumerate(columns):
        if name not in rows:
            rows.insert(place, name, _column(name, answers))
    return rows[columns]


def _answers(record: EvaluationRecord, test: Questions, text_from: Datasets | None) -> dict[str, list[Any]]:
    """The columns of one record that differ from question to question."""
    ids = record.rows.id
    answers = dict(record.rows) | {"unit": list(map(group_of, ids)) if test.part == "groups" else ids}
    if text_from:
        answers |= _texts(text_from, test, record)
    if test.part == "groups" and not test.every_variant:
        worst = sorted(worst_variants(ids, record.rows.f1))
        return {name: [column[index] for index in worst] for name, column in answers.items()}
    return answers


def _column(name: str, answers: Sequence[Mapping[str, list[Any]]]) -> pd.Series:
    """Joins the records' lists. Only a model that writes has the columns of replies; another gets NaN there."""
    values: list[Any] = []
    for of_record in answers:
        values += of_record.get(name) or [np.nan] * len(of_record["id"])
    if name not in _MEASURES:
        return pd.Series(values)
    numbers: np.ndarray = np.array(values, dtype=_MEASURES[name])  # None becomes NaN
    return pd.Series(100 * numbers if name in ("f1", "em") else numbers)


def common_questions(rows: pd.DataFrame) -> pd.DataFrame:
    """Those that every condition of a model was asked."""
    asked = rows.groupby(["model", "test", "unit"])["condition"].transform("nunique")
    return rows[asked == rows.groupby(["model", "test"])["condition"].transform("nunique")].reset_index(drop=True)


def model_names(config: Config, jobs: Iterable[Job] = ()) -> dict[str, str]:
    """The label of each model in the column `model`."""
    return short_names([*config.models, *(job.run.model for job in jobs)], lambda model: Path(model).name)


def _shared_lambda(lambdas: Mapping[str, float]) -> float:
    """0 with no term, and NaN if the terms differ."""
    return float("nan") if len(set(lambdas.values())) > 1 else max(lambdas.values(), default=0.0)


def _cell(setting: Any) -> Any:
    """pandas would spread a list over the rows, and drop a group of None."""
    return ",".join(setting) if isinstance(setting, tuple) else "null" if setting is None else setting


def _texts(datasets: Datasets, test: Questions, record: EvaluationRecord) -> dict[str, list[str]]:
    """Records hold no text, so the questions are read and perturbed again."""
    if datasets.sha256(test.data) != record.data.sha256:
        raise PerturbQAError(f"{datasets.path(test.data)} is not the file that these records were made from")
    examples, view = {example.id: example for example in datasets.for_test(test)}, datasets.view_of(test)
    view.prepare(list(examples.values()), EVALUATION_SEED)
    shown = [view(examples[name], EVALUATION_SEED) for name in record.rows.id]
    spans = zip(shown, record.rows.start, record.rows.end, strict=True)
    marked = (own.answer_text((start, end)) for own, start, end in spans)
    return {
        "question": [own.question for own in shown],
        "context": [own.context for own in shown],
        "gold": [own.original.answers[0] for own in shown],
        "prediction": record.rows.answer if isinstance(record.rows, ReplyRows) else list(marked),
    }
