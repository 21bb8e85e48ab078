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
_JOINING = frozenset("-‐‑–—/")
_CLITICS = frozenset({"s", "d", "m", "ll", "re", "ve", "t"})
# In text that is not English, Unicode's classes count too.
_FOREIGN_OPENING = regex.compile(r"\p{Ps}")
_FOREIGN_CLOSING = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}]")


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
    previous_end = 0
    previous_is_mark = False
    for start, end in tokens(text):
        this_is_mark = is_mark(text[start:end])
        space = " " if this_is_mark or previous_is_mark else text[previous_end:start]
        yield space, (start, end)
        previous_end = end
        previous_is_mark = this_is_mark


def _unspaced(text: str, language: str) -> Iterator[Piece]:
    """Drop the space before each token that clings to the one before it, or that the one before it clings to."""
    spans = tokens(text)
    is_foreign = not is_english(text, language)
    texts = ["", *(text[start:end] for start, end in spans), ""]
    open_quotes: set[str] = set()
    previous_end = 0
    clings_right = False
    for index, (start, end) in enumerate(spans, start=1):
        before, token, after = texts[index - 1 : index + 2]
        clings_left = clings_right or token in _CLOSING or token in _JOINING or token == "n't"
        is_in_a_time = token == ":" and before.isdigit() and after.isdigit()  # 10 : 30
        clings_right = token in _OPENING or token in _JOINING or is_in_a_time
        if is_foreign:
            clings_left |= bool(_FOREIGN_CLOSING.fullmatch(token))
            clings_right |= bool(_FOREIGN_OPENING.fullmatch(token))

        if token in ("'", "’") and after in _CLITICS:  # the town 's
            clings_left = True
            clings_right = True
        elif token == "'" and ("'" in (before, after) or (before.endswith("s") and token not in open_quotes)):
            clings_left = True  # the closing quote '', or the players ' union
        elif token in ("'", '"'):  # straight quotes open and close in turn
            closes = token in open_quotes
            clings_left |= closes
            clings_right = not closes
            open_quotes ^= {token}

        gap = text[previous_end:start]
        space = "" if clings_left and "\n" not in gap else gap
        yield space, (start, end)
        previous_end = end
