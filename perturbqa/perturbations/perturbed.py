"""A perturbed example, and the way between its characters and the original's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random

import numpy as np
from numpy.typing import NDArray

from perturbqa.data.example import Example, Span, trim

CharMap = NDArray[np.int32]
"""For each character of the old text, its index in the new one, or -1."""

Piece = tuple[str, Span]
"""The white space to write first, and the part of the old text to write after it."""


@dataclass(frozen=True, eq=False)
class Perturbed:
    original: Example
    question: str
    context: str
    char_map: CharMap | None = None  # None: the perturbation returned text alone
    before_spacing: str | None = None  # the context before a control changed its spaces
    options: tuple[str, ...] = ()  # only where a control put them in another order

    @classmethod
    def unchanged(cls, example: Example) -> "Perturbed":
        identity = np.arange(len(example.context), dtype=np.int32)
        return cls(example, example.question, example.context, identity)

    @property
    def changed(self) -> bool:
        is_same = self.context == self.original.context and self.question.strip() == self.original.question.strip()
        return not is_same or bool(self.options)

    @property
    def example(self) -> Example:
        """The new text with the original id and gold strings, and the gold spans that survived."""
        spans = (self.follow(span) for span in self.original.spans)
        kept = tuple(span for span in spans if span)
        options = self.options or self.original.options
        return Example(self.original.id, self.question, self.context, self.original.answers, kept, options)

    def follow(self, span: Span) -> Span | None:
        """Where a span of the original context went, if its words are still together and in order."""
        start, end = trim(self.original.context, span)
        text = self.original.context[start:end]
        if not text:
            return None
        if self.char_map is None:  # only a single mention is sure to be the same span
            found = self.context.find(text)
            return (found, found + len(text)) if found >= 0 and found == self.context.rfind(text) else None
        moved = self.char_map[start + _visible(text)]
        if moved[0] < 0 or (np.diff(moved) <= 0).any():
            return None
        new_start, new_end = int(moved[0]), int(moved[-1]) + 1
        return (new_start, new_end) if same_but_for_spaces(self.context[new_start:new_end], text) else None

    def answer_text(self, span: Span) -> str:
        """The text to score for a span of the new context: a control's spaces must not cost a right answer points."""
        text = self.context[slice(*span)]
        if self.before_spacing is None or not text.strip():
            return text
        skipped = len(_visible(self.context[: span[0]]))
        places = _visible(self.before_spacing)[skipped : skipped + len(_visible(text))]
        return self.before_spacing[places[0] : places[-1] + 1]


def rng_for(example: Example, seed: int, epoch: int) -> Random:
    """The generator that a perturbation gets. It depends on no other example, so neither does the result."""
    return Random(f"{seed}/{epoch}/{example.id}")


def rearrange(text: str, pieces: Iterable[Piece]) -> tuple[str, CharMap]:
    """Write pieces of `text` one after another, and say where each character went."""
    listed = list(pieces)
    spaces, spans = [space for space, _ in listed], [span for _, span in listed]
    return joined(text, spaces, spans), char_map_of(text, spaces, spans)


def joined(text: str, spaces: Sequence[str], spans: Sequence[Span]) -> str:
    """Each span after its space, but for the first."""
    parts = [""] * (2 * len(spans))
    parts[2::2], parts[1::2] = spaces[1:], [text[start:end] for start, end in spans]
    return "".join(parts)


def char_map_of(text: str, spaces: Sequence[str], spans: Sequence[Span]) -> CharMap:
    """Where `joined` puts each character."""
    starts, ends = np.fromiter(chain.from_iterable(spans), np.int32, 2 * len(spans)).reshape(-1, 2).T
    lengths, gaps = ends - starts, np.fromiter(map(len, spaces), np.int32, len(spans))
    gaps[:1] = 0
    written = np.arange(lengths.sum())  # counts the spans' characters, in their new order
    char_map = np.full(len(text), -1, dtype=np.int32)
    char_map[written + (ends - lengths.cumsum()).repeat(lengths)] = written + gaps.cumsum().repeat(lengths)
    return char_map


def _visible(text: str) -> NDArray[np.intp]:
    return np.flatnonzero([not character.isspace() for character in text])


def same_but_for_spaces(one: str, other: str) -> bool:
    beginnings = sorted("".join(text[:40].split()) for text in (one, other))  # which settle most cases
    return beginnings[1].startswith(beginnings[0]) and "".join(one.split()) == "".join(other.split())
