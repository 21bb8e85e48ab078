"""F1, empty answers and agreement for each perturbation. Scores and shares run from 0 to 100."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb
from statistics import fmean
from typing import Any

import numpy as np

from perturbqa.human.answers import Answer
from perturbqa.human.tasks import Kit, Task
from perturbqa.intervals import bounded_mean_interval
from perturbqa.metrics import answer_words, f1

ViewScore = dict[str, Any]
"""Every answered task weighs the same, however many people answered it. None: too few answers to say."""


def answered_tasks(answers: Sequence[Answer]) -> list[Task]:
    return sorted({answer.task for answer in answers}, key=lambda task: task.id)


def score_answers(
    kit: Kit, answers: Sequence[Answer], predictions: Mapping[str, str] | None = None
) -> dict[str, ViewScore]:
    """`predictions` are a model's answers by task id. They are scored on the tasks that people answered."""
    return {view: _score_view(kit, view, answers, predictions) for view in kit.views}


def _score_view(kit: Kit, view: str, answers: Sequence[Answer], predictions: Mapping[str, str] | None) -> ViewScore:
    answers = [answer for answer in answers if answer.task.view == view]
    texts: dict[Task, list[str]] = defaultdict(list)
    for answer in sorted(answers, key=lambda answer: answer.task.id):  # the intervals must not depend on row order
        texts[answer.task].append(answer.text)
    human = [fmean(f1(text, task.gold) for text in given) for task, given in texts.items()]
    pairs = [fmean(_overlap(*pair) for pair in combinations(given, 2)) for given in texts.values() if len(given) > 1]
    triples = [_share_of_equal_triples(given) for given in texts.values() if len(given) > 2]
    model = [] if predictions is None else [f1(predictions[task.id], task.gold) for task in texts]
    lead = [of_model - of_people for of_model, of_people in zip(model, human, strict=False)]
    return {
        **_estimate("f1", human),
        "n": len(texts),
        "exported": sum(task.view == view for task in kit.tasks),
        "answers": len(answers),
        "people": len({answer.person for answer in answers}),
        "empty": _percent([given.count("") / len(given) for given in texts.values()]),
        "pair_f1": _percent(pairs),
        "n_with_two": len(pairs),
        "three_agree": _percent(triples),
        "n_with_three": len(triples),
        **_estimate("model_f1", model),
        **_estimate("model_lead", lead, least=-100),
    }


def _normalized(text: str) -> tuple[str, ...] | None:
    """None for "no answer", which a span of nothing but "the" is not."""
    return tuple(answer_words(text)) if text else None


def _overlap(one: str, other: str) -> float:
    return 1.0 if _normalized(one) == _normalized(other) else f1(one, [other])


def _share_of_equal_triples(texts: Sequence[str]) -> float:
    return sum(comb(count, 3) for count in Counter(map(_normalized, texts)).values()) / comb(len(texts), 3)


def _percent(values: Sequence[float]) -> float | None:
    return 100 * fmean(values) if values else None


def _estimate(name: str, values: Sequence[float], least: float = 0) -> ViewScore:
    interval = bounded_mean_interval(100 * np.array(values), least, 100)[1:] if len(values) > 1 else None
    return {name: _percent(values), f"{name}_interval": interval}
