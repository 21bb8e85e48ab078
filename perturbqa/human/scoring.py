"""F1, empty answers and agreement for each perturbation."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb
from statistics import fmean
from typing import TypedDict

import numpy as np

from perturbqa.human.answers import Answer
from perturbqa.human.tasks import Kit, Task
from perturbqa.intervals import bounded_mean_interval
from perturbqa.metrics import answer_words, f1

Bounds = tuple[float, float]


class ViewScore(TypedDict):
    """What `perturbqa human score --json` prints for one perturbation. The guide explains each key.

    Scores and shares run from 0 to 100, and are None where there are too few answers.
    Every answered task weighs the same, however many people answered it.
    """

    f1: float | None
    f1_interval: Bounds | None
    n: int
    exported: int
    answers: int
    people: int
    empty: float | None
    pair_f1: float | None
    n_with_two: int
    three_agree: float | None
    n_with_three: int
    model_f1: float | None
    model_f1_interval: Bounds | None
    model_lead: float | None
    model_lead_interval: Bounds | None


def answered_tasks(answers: Sequence[Answer]) -> list[Task]:
    """Return the tasks that somebody answered, in the order of their ids."""
    return sorted({answer.task for answer in answers}, key=lambda task: task.id)


def score_answers(
    kit: Kit, answers: Sequence[Answer], predictions: Mapping[str, str] | None = None
) -> dict[str, ViewScore]:
    """Score people's answers for each perturbation, and any model's `predictions`, by task id, on the same tasks."""
    return {view: _score_view(kit, view, answers, predictions) for view in kit.views}


def _score_view(kit: Kit, view: str, all_answers: Sequence[Answer], predictions: Mapping[str, str] | None) -> ViewScore:
    answers = [answer for answer in all_answers if answer.task.view == view]
    texts_by_task: dict[Task, list[str]] = defaultdict(list)
    for answer in sorted(answers, key=lambda answer: answer.task.id):  # the intervals must not depend on row order
        texts_by_task[answer.task].append(answer.text)

    # Each of these lists has one value, from 0 to 1, for each task that has enough answers.
    people_f1 = [fmean(f1(text, task.gold) for text in texts) for task, texts in texts_by_task.items()]
    empty = [texts.count("") / len(texts) for texts in texts_by_task.values()]
    pair_f1 = [_mean_pair_f1(texts) for texts in texts_by_task.values() if len(texts) >= 2]
    three_agree = [_share_of_equal_triples(texts) for texts in texts_by_task.values() if len(texts) >= 3]
    model_f1: list[float] = []
    model_lead: list[float] = []
    if predictions is not None:
        model_f1 = [f1(predictions[task.id], task.gold) for task in texts_by_task]
        model_lead = [model - people for model, people in zip(model_f1, people_f1, strict=True)]

    return ViewScore(
        f1=_percent(people_f1),
        f1_interval=_bounds(people_f1),
        n=len(texts_by_task),
        exported=sum(task.view == view for task in kit.tasks),
        answers=len(answers),
        people=len({answer.person for answer in answers}),
        empty=_percent(empty),
        pair_f1=_percent(pair_f1),
        n_with_two=len(pair_f1),
        three_agree=_percent(three_agree),
        n_with_three=len(three_agree),
        model_f1=_percent(model_f1),
        model_f1_interval=_bounds(model_f1),
        model_lead=_percent(model_lead),
        model_lead_interval=_bounds(model_lead, least=-100),
    )


def _normalized(text: str) -> tuple[str, ...] | None:
    """The words that exact match compares. "No answer" gives None, and so differs from a span of only "the"."""
    return tuple(answer_words(text)) if text else None


def _mean_pair_f1(texts: Sequence[str]) -> float:
    pairs = combinations(texts, 2)
    return fmean(1.0 if _normalized(one) == _normalized(other) else f1(one, [other]) for one, other in pairs)


def _share_of_equal_triples(texts: Sequence[str]) -> float:
    counts = Counter(map(_normalized, texts))
    equal_triples = sum(comb(count, 3) for count in counts.values())
    return equal_triples / comb(len(texts), 3)


def _percent(values: Sequence[float]) -> float | None:
    return 100 * fmean(values) if values else None


def _bounds(values: Sequence[float], least: float = 0) -> Bounds | None:
    """The 95% interval of the mean, in percent."""
    if len(values) < 2:
        return None
    interval = bounded_mean_interval(100 * np.array(values), least, 100)
    return interval.low, interval.high
