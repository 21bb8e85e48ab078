"""Score an answer that was written or chosen. This needs no torch, so an audit of a user's function loads none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perturbqa.config import Config
from perturbqa.metrics import answer_words, exact_match, f1
from perturbqa.perturbations.perturbed import Perturbed

_REASONING_TAG = r"((?:\w+:)?think|thinking|thought|reasoning)"
REASONING_START = re.compile(f"<{_REASONING_TAG}>")
REASONING_END = re.compile(f"</{_REASONING_TAG}>")


class Reply(NamedTuple):
    """What a model wrote or chose for one question, and how sure it was."""

    answer: str
    confidence: float
    entropy: float = 0.0
    ceiling: float = 0.0  # the largest entropy that is possible
    cut: bool = False  # the passage lost its end, to fit the model
    unfinished: bool = False  # the answer did not end within `max_answer_length`
    declines: bool = False  # it would rather write something else than an option's letter


def after_reasoning(text: str) -> str | None:
    """What follows a block such as `<think>…</think>`, or all the text if it has none. None if the block is open."""
    answer = REASONING_END.split(text)[-1]
    return None if REASONING_START.match(answer.lstrip()) else answer


def reply_row(perturbed: Perturbed, changed: bool, reply: Reply, config: Config) -> dict[str, object]:
    """Score a reply, and return its row for a record's `ReplyRows`."""
    shown = perturbed.example
    answer = reply.answer
    is_option = answer in shown.options
    if shown.options:  # a choice is right or wrong, with no credit for shared words
        em = float(answer in shown.answers)
        overlap = em
    else:
        em = exact_match(answer, shown.answers)
        overlap = f1(answer, shown.answers)
    says_no_answer = _has_phrase(answer, config.abstentions) and not em and not is_option
    return reply._asdict() | {
        "id": shown.id,
        "start": shown.options.index(answer) if is_option else -1,
        "end": -1,
        "em": em,
        "f1": overlap,
        "abstains": reply.declines or not answer or says_no_answer,
        "first_position": 0.0,
        "effect": None,
        "changed": changed,
    }


def _has_phrase(answer: str, phrases: Sequence[str]) -> bool:
    """Whether the answer holds the words of one of these phrases, as whole words."""
    return any(_between_spaces(phrase) in _between_spaces(answer) for phrase in phrases if answer_words(phrase))


def _between_spaces(text: str) -> str:
    """The words that scoring compares, each with a space on both sides."""
    words = answer_words(text.replace("’", ""))  # scoring drops only the straight apostrophe
    return f" {' '.join(words)} "
