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
    """What a perturbation returns: the original example, and its new question and context."""

    original: Example
    question: str
    context: str
    char_map: CharMap | None = None  # None if the perturbation does not say where the context's characters went
    before_spacing: str | None = None  # the context before a control changed its spaces
    options: tuple[str, ...] = ()  # only where a control put them in another order

    @classmethod
    def unchanged(cls, example: Example) -> "Perturbed":
        """The example as it is, with every character in its place."""
        identity = np.arange(len(example.context), dtype=np.int32)
        return cls(example, example.question, example.context, identity)

    @property
    def changed(self) -> bool:
        """Whether the model would see anything else than in the original."""
        is_same = self.context == self.original.context and self.question.strip() == self.original.question.strip()
        return not is_same or bool(self.options)

    @property
    def example(self) -> Example:
        """The new text with the original id and gold strings, and the gold spans that survived."""
        followed = (self.follow(span) for span in self.original.spans)
        spans = tuple(span for span in followed if span)
        options = self.options or self.original.options
        return Example(self.original.id, self.question, self.context, self.original.answers, spans, options)

    def follow(self, span: Span) -> Span | None:
        """Where a span of the original context went, if its words are still together and in order."""
        start, end = trim(self.original.context, span)
        text = self.original.context[start:end]
        if not text:
            return None
        if self.char_map is None:  # then only a single mention is sure to be the same span
            found = self.context.find(text)
            is_single = found >= 0 and found == self.context.rfind(text)
            return (found, found + len(text)) if is_single else None
        moved = self.char_map[start + _visible(text)]
        if moved[0] < 0 or (np.diff(moved) <= 0).any():
            return None
        new_span = (int(moved[0]), int(moved[-1]) + 1)
        return new_span if same_but_for_spaces(self.context[slice(*new_span)], text) else None

    def answer_text(self, span: Span) -> str:
        """The text to score for a span of the new context: a control's spaces must not cost a right answer points."""
        text = self.context[slice(*span)]
        if self.before_spacing is None or not text.strip():
            return text
        # Both contexts have the same visible characters in the same order, so counting them finds the span.
        skipped = len(_visible(self.context[: span[0]]))
        places = _visible(self.before_spacing)[skipped : skipped + len(_visible(text))]
        return self.before_spacing[places[0] : places[-1] + 1]


def rng_for(example: Example, seed: int, epoch: int) -> Random:
    """The generator that a perturbation gets. It depends on no other example, so neither does the result."""
    return Random(f"{seed}/{epoch}/{example.id}")


def rearrange(text: str, pieces: Iterable[Piece]) -> tuple[str, CharMap]:
    """Write pieces of `text` one after another, and say where each character went."""
    listed = list(pieces)
    spaces = [space for space, _ in listed]
    spans = [span for _, span in listed]
    return joined(text, spaces, spans), char_map_of(text, spaces, spans)


def joined(text: str, spaces: Sequence[str], spans: Sequence[Span]) -> str:
    """Write each span of `text` after its space. The first space is left out."""
    parts = [""] * (2 * len(spans))
    parts[2::2] = spaces[1:]
    parts[1::2] = [text[start:end] for start, end in spans]
    return "".join(parts)


def char_map_of(text: str, spaces: Sequence[str], spans: Sequence[Span]) -> CharMap:
    """Where `joined` puts each character of `text`."""
    starts, ends = np.fromiter(chain.from_iterable(spans), np.int32, 2 * len(spans)).reshape(-1, 2).T
    lengths = ends - starts
    gaps = np.fromiter(map(len, spaces), np.int32, len(spans))
    gaps[:1] = 0
    written = np.arange(lengths.sum())  # numbers the spans' characters in their new order, not counting the spaces
    old_places = written + (ends - lengths.cumsum()).repeat(lengths)
    new_places = written + gaps.cumsum().repeat(lengths)
    char_map = np.full(len(text), -1, dtype=np.int32)
    char_map[old_places] = new_places
    return char_map


def same_but_for_spaces(one: str, other: str) -> bool:
    """Whether two texts are equal once all white space is taken out."""
    # Their beginnings settle most cases, at a fraction of the cost.
    lesser, greater = sorted(_without_spaces(text[:40]) for text in (one, other))
    return greater.startswith(lesser) and _without_spaces(one) == _without_spaces(other)


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _visible(text: str) -> NDArray[np.intp]:
    """The places of the characters that are not white space."""
    return np.flatnonzero([not character.isspace() for character in text])
