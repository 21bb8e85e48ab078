"""From an answer that was written or chosen to its row. Nothing here needs torch, as a user's function may not."""

import re
from typing import Any, NamedTuple

from perturbqa.config import Config
from perturbqa.metrics import answer_words, exact_match, f1
from perturbqa.perturbations.perturbed import Perturbed

_REASONING_TAG = r"((?:\w+:)?think|thinking|thought|reasoning)"
REASONING_START = re.compile(f"<{_REASONING_TAG}>")
REASONING_END = re.compile(f"</{_REASONING_TAG}>")


class Reply(NamedTuple):
    answer: str
    confidence: float
    entropy: float = 0.0
    ceiling: float = 0.0
    cut: bool = False
    unfinished: bool = False
    declines: bool = False  # it would rather write something else than an option's letter


def after_reasoning(text: str) -> str | None:
    """What follows a block such as `<think>…</think>`, or all the text if it has none. None if the block is open."""
    answer = REASONING_END.split(text)[-1]
    return None if REASONING_START.match(answer.lstrip()) else answer


def reply_row(perturbed: Perturbed, changed: bool, reply: Reply, config: Config) -> dict[str, Any]:
    """A chosen option is right or wrong, so its `f1` is its `em`."""
    shown, answer = perturbed.example, reply.answer
    is_right = answer in shown.answers if shown.options else exact_match(answer, shown.answers)
    says_none = any(_spaced(phrase) in _spaced(answer) for phrase in config.abstentions if answer_words(phrase))
    return reply._asdict() | {
        "id": shown.id,
        "start": shown.options.index(answer) if answer in shown.options else -1,
        "end": -1,
        "em": float(is_right),
        "f1": float(is_right) if shown.options else f1(answer, shown.answers),
        "abstains": reply.declines or not answer or (says_none and not is_right and answer not in shown.options),
        "first_position": 0.0,
        "effect": None,
        "changed": changed,
    }


def _spaced(text: str) -> str:
    return f" {' '.join(answer_words(text.replace('’', '')))} "
