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
# Chinese and Japanese put no space after a sentence. Their marks are wide, or else followed by a wide letter.
_WIDE = r"[\p{ea=W}\p{ea=F}\p{ea=H}]"
_UNSPACED_END = regex.compile(
    rf"(?:(?<=(?={_WIDE})\p{{Sentence_Terminal}}{_CLOSER}*)|(?<=[?!]{_CLOSER}*)(?={_WIDE}))"
    # Not in ３．５, in 「行く。」と言った, or before a further mark.
    rf"(?!(?<=\d．)\d|(?<={_CLOSER})\p{{Hiragana}}|\p{{Sentence_Terminal}}|\p{{Pe}})"
)


@dataclass(frozen=True)
class _Ending:
    """The tokens that end a sentence, and those that may follow them, such as a closing quote."""

    terminal: regex.Pattern
    closer: regex.Pattern


_ANY_ENDING = _Ending(regex.compile(r"\p{Sentence_Terminal}"), regex.compile(_CLOSER))
# Where English has a foreign mark, it only quotes it.
_ENGLISH_ENDING = _Ending(regex.compile(r"[.?!]"), regex.compile(r"""["'”’»›)\]}]"""))


@dataclass(frozen=True, slots=True)
class Sentence:
    """One sentence, as spans of its text."""

    body: list[Span]  # its words and marks
    final_mark: Span | None  # with any quotes and brackets after it


def is_mark(token: str) -> bool:
    """Whether the token is a punctuation mark. % and & count as words."""
    return _IS_MARK.fullmatch(token) is not None


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Find every word and mark. Together they cover all that is not white space."""
    return list(map(regex.Match.span, _TOKEN.finditer(text, start, end, concurrent=False)))


def sentence_spans(text: str, unbroken: Sequence[Span] = (), language: str = "en") -> list[Span]:
    """Split a text into sentences: at white space, unless the script has none, and never within an `unbroken` span."""
    cuts = [cut for cut in _cuts(text, language) if not any(start < cut < end for start, end in unbroken)]
    spans = (trim(text, span) for span in zip([0, *cuts], [*cuts, len(text)], strict=True))
    return [(start, end) for start, end in spans if start < end]


def sentences(text: str, unbroken: Sequence[Span] = (), language: str = "en") -> list[Sentence]:
    """Split a text as `sentence_spans` does, and each sentence into its tokens."""
    ending = _ENGLISH_ENDING if is_english(text, language) else _ANY_ENDING
    spans = sentence_spans(text, unbroken, language)
    return [_split_off_final_mark(text, tokens(text, *span), ending) for span in spans]


def space_between(spans: Sequence[Span]) -> str:
    """A space, or nothing if the text has none between these sentences. Adding one would give a perturbation away."""
    some_touch = any(end == next_start for (_, end), (next_start, _) in pairwise(sorted(spans)))
    return "" if some_touch else " "


def is_english(text: str, language: str) -> bool:
    """Whether the rules for English apply, as they do unless the setting or the script says otherwise."""
    return language == "en" and not has_own_marks(text)


@lru_cache(maxsize=256)  # a context is split once for all its perturbations
def _cuts(text: str, language: str) -> tuple[int, ...]:
    """The places where one sentence ends and the next begins."""
    safe = text if text.isascii() else _WIDE_SPACE_AFTER_INITIAL.sub(" ", text)
    starts = (boundary["start_index"] for boundary in get_sentence_boundaries(language, safe))
    may_touch = not is_english(text, language)

    def is_clear(cut: int) -> bool:
        return text[cut - 1].isspace() or text[cut].isspace() or bool(may_touch and _UNSPACED_END.match(text, cut))

    return tuple(cut for cut in starts if 0 < cut < len(text) and is_clear(cut))


def _split_off_final_mark(text: str, spans: list[Span], ending: _Ending) -> Sentence:
    first_closer = len(spans)
    while first_closer and ending.closer.fullmatch(text, *spans[first_closer - 1]):
        first_closer -= 1
    first_terminal = first_closer
    while first_terminal and ending.terminal.fullmatch(text, *spans[first_terminal - 1]):
        first_terminal -= 1
    if first_terminal == first_closer:  # closers with no terminal before them belong to the body
        return Sentence(spans, None)
    return Sentence(spans[:first_terminal], (spans[first_terminal][0], spans[-1][1]))
