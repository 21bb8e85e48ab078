"""From a question's answers as the file gives them, to texts and their places in the context."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import regex

from perturbqa.data.example import Span, trim
from perturbqa.data.values import as_list, as_text, get, has, is_blank, offsets, required
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import exact_match

MOVED = "answer offsets moved to the nearest exact match"
WHOLE_WORD = "answers with a match inside a word, which was passed over"
GUESSED = "answers with no offset that occur several times, placed at the first"
RESPELLED = "answers that differ from the context only in white space or the coding of accents, spelt as there"

_SLIP = 3  # characters by which stripped spaces or an editor usually shift an offset
_PHRASE = 3  # words, which do not match by chance
# Chinese, Japanese, Thai and Korean may break a line between any two letters, so their letters mark no word's end.
_LETTER = r"[\d[[\p{L}\p{M}]--[\p{lb=ID}\p{lb=CJ}\p{lb=NS}\p{lb=SA}\p{Hangul}]]]"
_INSIDE_A_WORD = regex.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d", regex.V1)


class Answers(NamedTuple):
    texts: list[str]
    spans: list[Span]
    findings: list[str]


def find_answers(value: Any, starts: Any, context: str, place: str) -> Answers:
    """From one text, a list of texts, a list of `{text, answer_start}`, or one such object that holds lists."""
    answers = Answers([], [], [])
    for here, given, start in _pairs(value, starts, place):
        if is_blank(given):
            continue
        text = as_text(given, here)
        if text.strip() not in context and (spelling := _spelling_in(context, text)):
            text = spelling
            answers.findings.append(RESPELLED)
        answers.texts.append(text)
        if span := _locate(context, text, offsets(start, here), answers.findings):
            answers.spans.append(span)
    return answers


def mrqa_answers(question: Any, context: str, place: str) -> Answers:
    """MRQA lists the accepted texts apart from the spans, which may read otherwise."""
    listed = as_list(get(question, "answers"))
    texts = [as_text(text, f"{place}.answers[{number}]") for number, text in enumerate(listed) if not is_blank(text)]
    spans, findings = list[Span](), list[str]()
    for number, detected in enumerate(as_list(question["detected_answers"])):
        here = f"{place}.detected_answers[{number}]"
        for pair in as_list(required(detected, "char_spans", here)):
            ends = [offsets(value, here) for value in pair] if isinstance(pair, list) else []
            if len(ends) != 2 or not all(ends):
                raise PerturbQAError(f"{here}: 'char_spans' holds {str(pair)[:40]}; expected [first, last]")
            start, end = max(ends[0][0], 0), ends[1][0] + 1  # MRQA's ends are inclusive
            text = as_text(detected.get("text", ""), here).strip()
            # A span may differ from its text in what scoring ignores. Any other difference means that it slipped.
            slipped = text and not exact_match(context[start:end], [text])
            if slipped and text in context:
                spans.extend(filter(None, [nearest_match(context, text, start, findings)]))
            elif start < end <= len(context) and context[start:end].strip():
                spans.append(trim(context, (start, end)))
    return Answers(texts, list(dict.fromkeys(spans)), findings)


def _pairs(value: Any, starts: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    """Each answer's place, text and offset."""
    if isinstance(value, Mapping):
        value, starts = required(value, "text", place), get(value, "answer_start")
    items, starts = as_list(value), as_list(starts)
    if items and starts and len(starts) != len(items):
        raise PerturbQAError(f"{place}: {len(items)} answers, but {len(starts)} offsets")
    for number, item in enumerate(items):
        here = f"{place}{'.' if place.endswith(']') else ', '}answers[{number}]" if isinstance(value, list) else place
        if isinstance(item, Mapping):
            yield (
                here,
                required(item, "text", here),
                get(item, "answer_start" if has(item, "answer_start") else "start"),
            )
        else:
            yield here, item, starts[number] if starts else None


def _spelling_in(context: str, text: str) -> str:
    """An answer that was typed or pasted apart from its context may look the same and yet be coded otherwise."""
    forms = (unicodedata.normalize(form, text).split() for form in ("NFC", "NFD"))
    match = re.search("|".join(r"\s+".join(map(re.escape, words)) for words in forms), context)
    return match[0] if match else ""


def _locate(context: str, text: str, starts: Sequence[int], findings: list[str]) -> Span | None:
    bare = text.strip()
    if not starts:
        # In a script without spaces, a mention between two marks is the likelier one.
        apart = [match.span() for match in re.finditer(rf"(?<!\w){re.escape(bare)}(?!\w)", context)]
        spans = _whole_words(context, apart or _mentions(context, bare), findings)
        spans = spans or _whole_words(context, _mentions(context, bare), [])
        findings += [GUESSED] if len(spans) > 1 else []
        return spans[0] if spans else None
    for start in starts:
        if start >= 0 and context.startswith(text, min(start, len(context))):
            return trim(context, (start, start + len(text)))
    # -1 is how `perturb` says that the span is gone; another mention of the text is not that span.
    is_gone = starts[0] == -1 and not context.startswith(text)
    return None if is_gone else nearest_match(context, bare, starts[0], findings)


def nearest_match(context: str, text: str, near: int, findings: list[str] | None = None) -> Span | None:
    """The nearest mention that is whole words."""
    findings = [] if findings is None else findings
    spans = sorted(_mentions(context, text), key=lambda span: abs(span[0] - near))
    # Failing that, a phrase that the offset all but hits is the one meant, though its annotator's mouse fell short.
    is_near = spans and len(text.split()) >= _PHRASE and near > 0 and abs(spans[0][0] - near) <= _SLIP
    if not is_near or _INSIDE_A_WORD.match(context, spans[0][0]) or _whole_words(context, spans, []):
        spans = _whole_words(context, spans, findings)
    findings += [MOVED] if spans else []
    return spans[0] if spans else None


def _mentions(context: str, text: str) -> list[Span]:
    return [match.span() for match in regex.finditer(regex.escape(text), context, overlapped=True)]


def _whole_words(context: str, spans: list[Span], findings: list[str]) -> list[Span]:
    """Those that cut no word, so that "7" is never placed in "1975", nor "5" in "5.00"."""
    whole = [span for span in spans if not any(_INSIDE_A_WORD.match(context, end) for end in span)]
    findings += [WHOLE_WORD] if whole[:1] != spans[:1] else []
    return whole
