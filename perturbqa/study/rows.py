"""From records to one row for each run, test and question, in a form on which a plain `groupby` is right."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from perturbqa.config import Config
from perturbqa.data.example import group_of
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import worst_variants
from perturbqa.study.datasets import Datasets
from perturbqa.study.job import Job, Questions
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.labels import KEEP_ANSWER_LABELS, labels_of_tests, short_names
from perturbqa.study.records import DataUsed, ReplyRows, Rows

LABELS = ["model", "condition", "seed", "train_size", "test", "data", "view", "reading", "part", "kind", "id", "unit"]
_MEASURES: dict[str, type] = {
    **dict.fromkeys(["f1", "em", "entropy", "ceiling", "confidence", "first_position", "effect"], float),
    "changed": bool,
    "start": int,
    "end": int,
}
_IN_PERCENT = ("f1", "em")
_OF_REPLIES = ["abstains", "cut", "unfinished"]
_TEXTS = ["question", "context", "gold", "prediction"]

Columns = dict[str, Sequence[object]]


@dataclass(frozen=True)
class Result:
    """What one job's run scored on one of its tests."""

    job: Job
    test: Questions
    lambdas: Mapping[str, float]
    train_size: int
    data: DataUsed
    rows: Rows


def rows_of(
    config: Config, jobs: Sequence[Job], results: Iterable[Result], text_from: Datasets | None = None
) -> pd.DataFrame:
    """Return one row for each question of the jobs' results. Given the data, the rows have its text too."""
    distinct = {(result.job.run, result.job.label, result.test): result for result in results}
    terms = dict.fromkeys([*config.perturbations, *(name for job in jobs for name, _ in job.run.terms)])
    varied = dict.fromkeys(name for job in jobs for name in job.varied if name not in LABELS)
    columns = [*LABELS, *_MEASURES, "lambda", *(f"lambda_{name}" for name in terms), *varied]
    if any(isinstance(result.rows, ReplyRows) for result in distinct.values()):
        columns += _OF_REPLIES
    if text_from:
        columns += _TEXTS
    if not distinct:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(_MEASURES, float))

    model_labels = short_names([*config.models, *(job.run.model for job in jobs)], lambda model: Path(model).name)
    test_labels = labels_of_tests(distinct, config)
    labels = []
    for (run, label, test), result in distinct.items():
        run_config = run.settings(config)
        labels.append(
            {
                "model": model_labels[run.model],
                "condition": label or run.condition,
                "seed": run.seed,
                "train_size": result.train_size,
                "test": test_labels[test],
                "data": test.data,
                "view": test.view.name,
                "reading": KEEP_ANSWER_LABELS[test.view.keep_answer] if test.view.name == "shuf_word" else "",
                "part": test.part,
                "kind": test.kind,
                "lambda": _shared_lambda(result.lambdas),
                **{f"lambda_{name}": result.lambdas.get(name, 0.0) for name in terms},
                **{name: _as_cell(getattr(run_config, name)) for name in varied},
            }
        )
    answers = [_answers(result, text_from) for result in distinct.values()]

    # Whole columns are built at once: a frame for each result takes several times the time and the memory.
    result_of_row = np.repeat(np.arange(len(answers)), [len(of_result["id"]) for of_result in answers])
    rows = pd.DataFrame(labels).take(result_of_row).reset_index(drop=True)
    for place, name in enumerate(columns):
        if name not in rows:
            rows.insert(place, name, _joined_column(name, answers))
    return rows[columns]


def common_questions(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep only the questions that every condition of a model was asked."""
    with_question = rows.groupby(["model", "test", "unit"])["condition"].transform("nunique")
    with_test = rows.groupby(["model", "test"])["condition"].transform("nunique")
    return rows[with_question == with_test].reset_index(drop=True)


def _answers(result: Result, text_from: Datasets | None) -> Columns:
    """Return the columns that differ from question to question."""
    ids = result.rows.id
    is_adversarial = result.test.part == "groups"
    answers: Columns = dict(result.rows)
    answers["unit"] = list(map(group_of, ids)) if is_adversarial else ids
    if text_from:
        answers |= _texts(result, text_from)
    if is_adversarial and not result.test.every_variant:
        worst = sorted(worst_variants(ids, result.rows.f1))
        return {name: [column[index] for index in worst] for name, column in answers.items()}
    return answers


def _joined_column(name: str, answers: Sequence[Columns]) -> pd.Series:
    """Only a model that writes has the columns of replies; any other gets NaN there."""
    values: list[object] = []
    for of_result in answers:
        values += of_result.get(name) or [np.nan] * len(of_result["id"])
    if name not in _MEASURES:
        return pd.Series(values)
    numbers: np.ndarray = np.array(values, dtype=_MEASURES[name])  # None becomes NaN
    return pd.Series(100 * numbers if name in _IN_PERCENT else numbers)


def _shared_lambda(lambdas: Mapping[str, float]) -> float:
    """Return the lambda that all terms have: 0 if there is no term, and NaN if they differ."""
    distinct = set(lambdas.values())
    if not distinct:
        return 0.0
    return distinct.pop() if len(distinct) == 1 else float("nan")


def _as_cell(setting: object) -> object:
    if isinstance(setting, tuple):  # pandas would spread it over the rows
        return ",".join(setting)
    if setting is None:  # `groupby` would drop its group
        return "null"
    return setting


def _texts(result: Result, datasets: Datasets) -> Columns:
    """Records hold no text, so the questions are read and perturbed again."""
    test = result.test
    rows = result.rows
    if datasets.sha256(test.data) != result.data.sha256:
        raise PerturbQAError(f"{datasets.path(test.data)} is not the file that these records were made from")
    examples = {example.id: example for example in datasets.for_test(test)}
    view = datasets.view_of(test)
    view.prepare(list(examples.values()), EVALUATION_SEED)
    shown = [view(examples[question], EVALUATION_SEED) for question in rows.id]
    if isinstance(rows, ReplyRows):
        predictions = rows.answer
    else:
        spans = zip(rows.start, rows.end, strict=True)
        predictions = [perturbed.answer_text(span) for perturbed, span in zip(shown, spans, strict=True)]
    return {
        "question": [perturbed.question for perturbed in shown],
        "context": [perturbed.context for perturbed in shown],
        "gold": [perturbed.original.answers[0] for perturbed in shown],
        "prediction": predictions,
    }
