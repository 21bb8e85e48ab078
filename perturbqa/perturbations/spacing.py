"""Two controls of ours that change nothing but the white space around marks."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import regex

from perturbqa.data.example import Example
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.perturbed import Perturbed, Piece, rearrange
from perturbqa.perturbations.text import is_english, is_mark, tokens

_OPENING = frozenset("([{“‘«‹¿¡#") | {"``"}
_CLOSING = frozenset(".,;:!?)]}”’»›…")
_OPENING_ELSEWHERE, _CLOSING_ELSEWHERE = regex.compile(r"\p{Ps}"), regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}]")
_JOINING = frozenset("-‐‑–—/")
_CLITICS = frozenset({"s", "d", "m", "ll", "re", "ve", "t"})


def respace(example: Example, rng: Random) -> Perturbed:
    """Put one space on each side of every mark, as pre-tokenized text has."""
    return _with_spaces(example, _spaced)


def despace(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Remove the spaces that pre-tokenized text has around marks."""
    return _with_spaces(example, partial(_unspaced, language=language.code))


def _with_spaces(example: Example, pieces: Callable[[str], Iterator[Piece]]) -> Perturbed:
    question, _ = rearrange(example.question, pieces(example.question))
    context, char_map = rearrange(example.context, pieces(example.context))
    return Perturbed(example, question, context, char_map, before_spacing=example.context)


def _spaced(text: str) -> Iterator[Piece]:
    previous_end, after_mark = 0, False
    for start, end in tokens(text):
        mark = is_mark(text[start:end])
        yield " " if mark or after_mark else text[previous_end:start], (start, end)
        previous_end, after_mark = end, mark


def _unspaced(text: str, language: str) -> Iterator[Piece]:
    spans, is_foreign = tokens(text), not is_english(text, language)
    words = ["", *(text[start:end] for start, end in spans), ""]
    previous_end, binds_next = 0, False
    open_quotes: set[str] = set()
    for index, (start, end) in enumerate(spans, start=1):
        before, word, after = words[index - 1 : index + 2]
        gap = text[previous_end:start]
        binds_previous = binds_next or word in _CLOSING or word in _JOINING or word == "n't"
        binds_next = word in _OPENING or word in _JOINING or (word == ":" and before.isdigit() and after.isdigit())
        if is_foreign:
            binds_previous |= bool(_CLOSING_ELSEWHERE.fullmatch(word))
            binds_next |= bool(_OPENING_ELSEWHERE.fullmatch(word))
        if word in ("'", "’") and after in _CLITICS:  # the town 's
            binds_previous = binds_next = True
        elif word == "'" and ("'" in (before, after) or (before.endswith("s") and word not in open_quotes)):
            binds_previous = True  # the closing quote '', or the players ' union
        elif word in ("'", '"'):  # straight quotes open and close in turn
            binds_previous, binds_next = binds_previous or word in open_quotes, word not in open_quotes
            open_quotes ^= {word}
        yield "" if binds_previous and "\n" not in gap else gap, (start, end)
        previous_end = end
