"""From a question's answers as the file gives them, to texts and their places in the context."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from perturbqa.data.example import Span, trim
from perturbqa.data.values import as_list, as_text, get, has, is_blank, offsets, required
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import exact_match

MOVED = "answer offsets moved to the nearest exact match"
WHOLE_WORD = "answers with a match inside a word, which was passed over"
_GUESSED = "answers with no offset that occur several times, placed at the first"
_RESPELLED = "answers that differ from the context only in white space or the coding of accents, spelt as there"

_USUAL_SLIP = 3  # characters by which stripped spaces or an editor shift an offset
_PHRASE_WORDS = 3  # so many words do not match by chance
# Chinese, Japanese, Thai and Korean may break a line between any two letters, so an answer may end anywhere in them.
_LETTER = r"[\d[[\p{L}\p{M}]--[\p{lb=ID}\p{lb=CJ}\p{lb=NS}\p{lb=SA}\p{Hangul}]]]"
_INSIDE_A_WORD = regex.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d", regex.V1)


class Answers(NamedTuple):
    """A question's accepted texts, the spans of those that stand in the context, and what was done to find them."""

    texts: list[str]
    spans: list[Span]
    findings: list[str]

    @property
    def are_in_place(self) -> bool:
        """Whether some answer stands in the context, and no offset had to be moved."""
        return bool(self.spans) and MOVED not in self.findings


class _GivenAnswer(NamedTuple):
    place: str
    text: object
    start: object


def find_answers(value: object, starts: object, context: str, place: str) -> Answers:
    """Find a question's answers in its context.

    `value` is one text, a list of texts, a list of `{text, answer_start}`, or one such object that holds lists.
    `starts` are the offsets, where the file has them in a column of their own.
    """
    answers = Answers([], [], [])
    for given in _given_answers(value, starts, place):
        if is_blank(given.text):
            continue
        text = as_text(given.text, given.place)
        if text.strip() not in context and (spelling := _spelling_in(context, text)):
            text = spelling
            answers.findings.append(_RESPELLED)
        answers.texts.append(text)
        if possible_starts := offsets(given.start, given.place):
            span = _span_at(context, text, possible_starts, answers.findings)
        else:
            span = _first_span(context, text.strip(), answers.findings)
        if span:
            answers.spans.append(span)
    return answers


def has_offsets(value: object, starts: object) -> bool:
    """Say whether the answers come with any offset. The arguments are those of `find_answers`."""
    inner_starts = [get(item, "answer_start") for item in as_list(value)]
    return not all(map(is_blank, [starts, *inner_starts]))


def mrqa_answers(question: Mapping[str, object], context: str, place: str) -> Answers:
    """Read the answers of an MRQA question, which lists its accepted texts apart from its spans."""
    listed = as_list(get(question, "answers"))
    texts = [as_text(text, f"{place}.answers[{number}]") for number, text in enumerate(listed) if not is_blank(text)]
    spans: list[Span] = []
    findings: list[str] = []
    for number, detected in enumerate(as_list(question["detected_answers"])):
        answer_place = f"{place}.detected_answers[{number}]"
        for pair in as_list(required(detected, "char_spans", answer_place)):
            start, end = _mrqa_span(pair, answer_place)
            text = as_text(detected.get("text", ""), answer_place).strip()
            # A span may differ from its text in what scoring ignores. Any other difference means that it slipped.
            has_slipped = text and not exact_match(context[start:end], [text])
            if has_slipped and text in context:
                if span := _nearest_span(context, text, start, findings):
                    spans.append(span)
            elif start < end <= len(context) and context[start:end].strip():
                spans.append(trim(context, (start, end)))
    return Answers(texts, list(dict.fromkeys(spans)), findings)


def _mrqa_span(pair: object, place: str) -> Span:
    meanings = [offsets(value, place) for value in pair] if isinstance(pair, list) else []
    if len(meanings) != 2 or not all(meanings):
        raise PerturbQAError(f"{place}: 'char_spans' holds {str(pair)[:40]}; expected [first, last]")
    first, last = (numbers[0] for numbers in meanings)
    return max(first, 0), last + 1  # MRQA's ends are inclusive


def _given_answers(value: object, starts: object, place: str) -> Iterator[_GivenAnswer]:
    if isinstance(value, Mapping):
        starts = get(value, "answer_start")
        value = required(value, "text", place)
    items = as_list(value)
    item_starts = as_list(starts)
    if items and item_starts and len(item_starts) != len(items):
        raise PerturbQAError(f"{place}: {len(items)} answers, but {len(item_starts)} offsets")
    joiner = "." if place.endswith("]") else ", "  # as in "qas[2].answers[0]" and "line 3, answers[0]"
    for number, item in enumerate(items):
        item_place = f"{place}{joiner}answers[{number}]" if isinstance(value, list) else place
        if isinstance(item, Mapping):
            start = get(item, "answer_start" if has(item, "answer_start") else "start")
            yield _GivenAnswer(item_place, required(item, "text", item_place), start)
        else:
            yield _GivenAnswer(item_place, item, item_starts[number] if item_starts else None)


def _spelling_in(context: str, text: str) -> str:
    """The text as the context spells it, or "". A text that was typed or pasted may have other spaces or accents."""
    word_lists = (unicodedata.normalize(form, text).split() for form in ("NFC", "NFD"))
    patterns = (r"\s+".join(map(re.escape, words)) for words in word_lists)
    match = re.search("|".join(patterns), context)
    return match[0] if match else ""


def _first_span(context: str, text: str, findings: list[str]) -> Span | None:
    """The first mention that is whole words, for an answer with no offset."""
    # In a script without spaces, a mention between two marks is the likelier one.
    set_apart = [match.span() for match in re.finditer(rf"(?<!\w){re.escape(text)}(?!\w)", context)]
    spans = _whole_words_noting(context, set_apart or _mentions(context, text), findings)
    if not spans:
        spans = _whole_words(context, _mentions(context, text))
    if len(spans) > 1:
        findings.append(_GUESSED)
    return spans[0] if spans else None


def _span_at(context: str, text: str, possible_starts: Sequence[int], findings: list[str]) -> Span | None:
    """The span at the answer's offset, or else the mention nearest to it."""
    for start in possible_starts:
        if start >= 0 and context.startswith(text, min(start, len(context))):
            return trim(context, (start, start + len(text)))
    # -1 is how `perturb` says that the span is gone, and another mention of the text is not that span.
    if possible_starts[0] == -1 and not context.startswith(text):
        return None
    return _nearest_span(context, text.strip(), possible_starts[0], findings)


def _nearest_span(context: str, text: str, offset: int, findings: list[str]) -> Span | None:
    """The mention nearest to the offset that is whole words, or else a phrase there whose last word is cut."""
    spans = sorted(_mentions(context, text), key=lambda span: abs(span[0] - offset))
    if not spans:
        return None
    nearest_start = spans[0][0]
    is_phrase_at_offset = (
        len(text.split()) >= _PHRASE_WORDS
        and offset > 0
        and abs(nearest_start - offset) <= _USUAL_SLIP
        and not _INSIDE_A_WORD.match(context, nearest_start)
    )
    # Such a phrase is surely the one meant, even if its annotator's mouse fell short of the last word's end.
    if not is_phrase_at_offset or _whole_words(context, spans):
        spans = _whole_words_noting(context, spans, findings)
    if not spans:
        return None
    findings.append(MOVED)
    return spans[0]


def _mentions(context: str, text: str) -> list[Span]:
    return [match.span() for match in regex.finditer(regex.escape(text), context, overlapped=True)]


def _whole_words(context: str, spans: list[Span]) -> list[Span]:
    """The spans that cut no word, so that "7" is never placed in "1975", nor "5" in "5.00"."""
    return [span for span in spans if not any(_INSIDE_A_WORD.match(context, end) for end in span)]


def _whole_words_noting(context: str, spans: list[Span], findings: list[str]) -> list[Span]:
    """As `_whole_words`, with a finding if the first span is passed over."""
    whole = _whole_words(context, spans)
    if whole[:1] != spans[:1]:
        findings.append(WHOLE_WORD)
    return whole
