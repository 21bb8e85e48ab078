"""Sentences, words and marks, as spans of the original text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import regex
from sentencex import get_sentence_boundaries

from perturbqa.data.example import Span, trim
from perturbqa.data.scripts import has_own_marks

_MARK = r"[^\P{P}%&]"
# \x1c-\x1f are white space to Python's str, which measures the spans.
_RUN = r"(?:[^\s\x1c-\x1f\p{P}]|[%&])++"
_ABBREVIATION = r"\p{L}(?:\.\p{L}(?![\p{L}\d]))+\.?"  # U.S., e.g.
_JOINER = r"(?:[-‐‑–'’]|(?<=\d)[.,](?=\d))"  # well-known, 24–10, don't, 1,250.5
_PART = rf"(?:{_ABBREVIATION}|{_RUN})"
_PLAIN = r"[a-zA-Z]++(?=[ ,])|[0-9]++(?= )|,"  # most tokens; the general rule gives the same, more slowly
# Passing over the space before a token saves trying every rule on it.
_TOKEN = regex.compile(rf" ?+\K(?:{_PLAIN}|{_PART}(?:{_JOINER}{_PART})*|{_MARK})")
_IS_MARK = regex.compile(_MARK)
_WIDE_SPACE_AFTER_INITIAL = regex.compile(r"[^\S\x00-\x7f](?=\s*\.)(?<=\p{Lu}\s+)")  # sentencex crashes on it
_CLOSER = r"""["'\p{Pe}\p{Pi}\p{Pf}]"""
# A token that ends a sentence, and one that may follow it.
_ENDING = regex.compile(r"\p{Sentence_Terminal}"), regex.compile(_CLOSER)
_ENGLISH_ENDING = regex.compile(r"[.?!]"), regex.compile(r"""["'”’»›)\]}]""")  # a foreign mark there is only quoted
# Chinese and Japanese put no space after a sentence. Their marks are wide, or else followed by a wide letter.
_WIDE = r"[\p{ea=W}\p{ea=F}\p{ea=H}]"
_UNSPACED_END = regex.compile(
    rf"(?:(?<=(?={_WIDE})\p{{Sentence_Terminal}}{_CLOSER}*)|(?<=[?!]{_CLOSER}*)(?={_WIDE}))"
    # Not in ３．５, in 「行く。」と言った, or before a further mark.
    rf"(?!(?<=\d．)\d|(?<={_CLOSER})\p{{Hiragana}}|\p{{Sentence_Terminal}}|\p{{Pe}})"
)


@dataclass(frozen=True, slots=True)
class Sentence:
    body: list[Span]  # words and marks
    final_mark: Span | None


def is_mark(token: str) -> bool:
    return _IS_MARK.fullmatch(token) is not None


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Every word and mark. Together they cover all that is not white space."""
    return list(map(regex.Match.span, _TOKEN.finditer(text, start, end, concurrent=False)))


def sentence_spans(text: str, unbroken: Sequence[Span] = (), language: str = "en") -> list[Span]:
    """Sentences, split at white space, unless the script has none, and never inside one of the `unbroken` spans."""
    cuts = [cut for cut in _cuts(text, language) if not any(start < cut < end for start, end in unbroken)]
    spans = (trim(text, span) for span in zip([0, *cuts], [*cuts, len(text)], strict=True))
    return [(start, end) for start, end in spans if start < end]


def sentences(text: str, unbroken: Sequence[Span] = (), language: str = "en") -> list[Sentence]:
    ending = _ENGLISH_ENDING if is_english(text, language) else _ENDING
    spans = sentence_spans(text, unbroken, language)
    return [_split_off_final_mark(text, tokens(text, *span), *ending) for span in spans]


def space_between(spans: Sequence[Span]) -> str:
    """What a text puts between these sentences. A space where it had none would give a perturbation away."""
    return "" if any(one[1] == other[0] for one, other in pairwise(sorted(spans))) else " "


def is_english(text: str, language: str) -> bool:
    """Whether the rules for English apply, as they do unless the setting or the script says otherwise."""
    return language == "en" and not has_own_marks(text)


@lru_cache(maxsize=256)  # a context is split once for all its perturbations
def _cuts(text: str, language: str) -> tuple[int, ...]:
    safe = text if text.isascii() else _WIDE_SPACE_AFTER_INITIAL.sub(" ", text)
    starts = (boundary["start_index"] for boundary in get_sentence_boundaries(language, safe))
    may_touch = not is_english(text, language)

    def is_clear(cut: int) -> bool:
        return text[cut - 1].isspace() or text[cut].isspace() or bool(may_touch and _UNSPACED_END.match(text, cut))

    return tuple(cut for cut in starts if 0 < cut < len(text) and is_clear(cut))


def _split_off_final_mark(text: str, spans: list[Span], ender: regex.Pattern, closer: regex.Pattern) -> Sentence:
    closers = len(spans)
    while closers and closer.fullmatch(text, *spans[closers - 1]):
        closers -= 1
    enders = closers
    while enders and ender.fullmatch(text, *spans[enders - 1]):
        enders -= 1
    if enders == closers:
        return Sentence(spans, None)
    return Sentence(spans[:enders], (spans[enders][0], spans[-1][1]))
