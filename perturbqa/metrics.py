"""Exact match and F1 as the official SQuAD 1.1 script defines them, and the adversarial worst case."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
    """The words that scoring compares: in lower case, without ASCII punctuation and articles."""
    plain = text.lower().translate(_WITHOUT_PUNCTUATION)
    return _ARTICLE.sub(" ", plain).split()


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    """1 if the prediction equals an accepted answer but for case, ASCII punctuation, articles and spacing; else 0."""
    return float(answer_words(prediction) in map(answer_words, answers))


def f1(prediction: str, answers: Sequence[str]) -> float:
    """The word overlap with the closest accepted answer, from 0 to 1."""
    predicted = Counter(answer_words(prediction))
    best = 0.0
    for answer in answers:
        gold = Counter(answer_words(answer))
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
    worst = []
    for group, members in groups.items():
        variants = [index for index in members if ids[index] != group]
        worst.append(min(variants or members, key=lambda index: f1s[index]))
    return worst


def score(examples: Sequence[Example], predictions: Mapping[str, str | None], adversarial: bool = False) -> Score:
    """Score answer strings by question id. A question without a prediction scores 0, as does a prediction of None.

    Where a question has options, only the exact text of the right option scores.
    """
    exact_matches = []
    f1s = []
    for example in examples:
        prediction = predictions.get(example.id)
        if prediction is None or example.options:
            is_right = float(prediction in example.answers)
            exact_matches.append(is_right)
            f1s.append(is_right)
        else:
            exact_matches.append(exact_match(prediction, example.answers))
            f1s.append(f1(prediction, example.answers))
    ids = [example.id for example in examples]
    counted = worst_variants(ids, f1s) if adversarial else list(range(len(examples)))
    return Score(
        exact_match=100 * sum(exact_matches[index] for index in counted) / len(counted),
        f1=100 * sum(f1s[index] for index in counted) / len(counted),
        n=len(counted),
        missing=sum(question_id not in predictions for question_id in ids),
    )
