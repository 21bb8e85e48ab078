"""One question about one context."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

Span = tuple[int, int]
"""Characters `start` up to, and not including, `end`."""


@dataclass(frozen=True, slots=True)
class Example:
    """A question, its context and its answers.

    `answers` are the strings that scoring accepts. `spans` locate answers in the context, and the first is the label.
    With `options`, the one answer is the right option.
    """

    id: str
    question: str
    context: str
    answers: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    options: tuple[str, ...] = ()


def group_of(question_id: str) -> str:
    """The id that a question shares with its adversarial variants: the part before the first hyphen."""
    return question_id.split("-")[0]


def subsample(
    examples: Sequence[Example], size: int | None, *, by_group: bool = False, from_end: bool = False
) -> list[Example]:
    """Draw `size` questions, or groups, in an order fixed by their ids alone.

    A larger sample holds every smaller one, and the order of the file does not matter.
    `from_end` draws from the other end of that order, which gives the lambda search questions of its own.
    """

    def unit_of(example: Example) -> str:
        return group_of(example.id) if by_group else example.id

    units = sorted(set(map(unit_of, examples)), key=_shuffled_rank, reverse=from_end)
    ranks = {unit: rank for rank, unit in enumerate(units[:size])}
    drawn = [example for example in examples if unit_of(example) in ranks]
    return sorted(drawn, key=lambda example: (ranks[unit_of(example)], example.id))


def _shuffled_rank(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()


def trim(text: str, span: Span) -> Span:
    """The span without white space at either end."""
    start, end = span
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end
