"""Exact match and F1 as the official SQuAD 1.1 script defines them, and the adversarial worst case."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perturbqa.data.choices import chosen_options
from perturbqa.data.example import Example, group_of

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


@dataclass(frozen=True)
class Score:
    """Percentages over `n` questions or groups. `missing` counts the questions that had no prediction."""

    exact_match: float
    f1: float
    n: int
    missing: int


def answer_words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """1 if the prediction equals an accepted answer but for case, ASCII punctuation, articles and spacing; else 0."""
    return float(answer_words(prediction) in map(answer_words, answers))


def f1(prediction: str, answers: Sequence[str]) -> float:
    """The word overlap with the closest accepted answer, from 0 to 1."""
    predicted = Counter(answer_words(prediction))
    best = 0.0
    for gold in (Counter(answer_words(answer)) for answer in answers):
        if shared := (predicted & gold).total():
            best = max(best, 2 * shared / (predicted.total() + gold.total()))
    return best


def worst_variants(ids: Sequence[str], f1s: Sequence[float]) -> list[int]:
    """For each adversarial group, the index of its variant with the lowest F1, the first on a tie.

    The original question counts only where it has no variant.
    """
    groups: dict[str, list[int]] = defaultdict(list)
    for index, question_id in enumerate(ids):
        groups[group_of(question_id)].append(index)
    return [
        min([index for index in members if ids[index] != group] or members, key=lambda index: f1s[index])
        for group, members in groups.items()
    ]


def score(examples: Sequence[Example], predictions: Mapping[str, str], adversarial: bool = False) -> Score:
    """Score answer strings by question id. A question without a prediction scores 0.

    Where a question has options, the prediction is an option's text or letter, and is either right or wrong.
    """
    chosen = chosen_options(examples, predictions)
    ems, f1s = [], []
    for example in examples:
        if example.options or example.id not in predictions:
            is_right = float(chosen.get(example.id) in example.answers)
            ems.append(is_right)
            f1s.append(is_right)
        else:
            ems.append(exact_match(predictions[example.id], example.answers))
            f1s.append(f1(predictions[example.id], example.answers))
    counted = worst_variants([e.id for e in examples], f1s) if adversarial else list(range(len(examples)))
    return Score(
        exact_match=100 * sum(ems[index] for index in counted) / len(counted),
        f1=100 * sum(f1s[index] for index in counted) / len(counted),
        n=len(counted),
        missing=sum(e.id not in predictions for e in examples),
    )
