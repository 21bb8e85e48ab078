"""The questions of a file, with a report of everything that was repaired or left out on the way."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from perturbqa.data import limits
from perturbqa.data.example import Example, Span, trim
from perturbqa.data.values import as_list, as_text, get, has, is_missing, offsets, required
from perturbqa.errors import PerturbQAError

MOVED = "answer offsets moved to the nearest exact match"
GUESSED = "answers with no offset that occur several times, placed at the first"
RESPELLED = "answers that differ from the context only in white space or the coding of accents, spelt as there"
UNLOCATED = "questions whose answer has no place in the context, scored but not trained on"
MERGED = "rows that repeat an id, question and context, taken as further answers"
NO_ANSWER = "questions without an answer, skipped"
NO_QUESTION = "rows without a question, skipped"
NO_CONTEXT = "rows without a context, skipped"
_SKIPS = (NO_ANSWER, NO_QUESTION, NO_CONTEXT)


class Answers(NamedTuple):
    texts: list[str]
    spans: list[Span]
    findings: list[str]


@dataclass
class Reading:
    examples: list[Example] = field(default_factory=list)
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # for rows: the file's name for each of ours
    findings: dict[str, list[str]] = field(default_factory=dict)  # what happened, and to which ids or lines
    remarks: list[str] = field(default_factory=list)  # about the whole file

    @property
    def repaired(self) -> list[str]:
        """An id for each answer whose offset was moved."""
        return self.findings.get(MOVED, [])

    @property
    def unlocated(self) -> list[str]:
        return self.findings.get(UNLOCATED, [])

    @property
    def skipped(self) -> list[str]:
        return [name for reason in _SKIPS for name in self.findings.get(reason, [])]

    def notes(self, shown: int = 1) -> list[str]:
        def first(names: list[str]) -> str:
            return ", ".join(map(printable, list(dict.fromkeys(names))[:shown]))

        found = [f"{what}: {len(names):,} (first: {first(names)})" for what, names in self.findings.items()]
        return [*self.remarks, *found]


class Collector:
    """Builds a `Reading`, one question at a time. `source` is what errors call the file."""

    def __init__(self, source: str) -> None:
        self.source, self.reading = source, Reading()
        self._seen: dict[str, tuple[str, int | None]] = {}  # each id's place, and its index among the examples
        self._contexts: dict[str, str] = {}

    def note(self, finding: str, name: str) -> None:
        names = self.reading.findings.setdefault(finding, [])
        names.append(name)
        limits.require(len(names), limits.ROWS, self.source, finding)

    def add(self, place: str, question: Example, answers: Answers, merge: bool = False) -> None:
        """With `merge`, a question may come again with another answer, as in a table with a row for each."""
        examples = self.reading.examples
        for finding in answers.findings:
            self.note(finding, question.id)
        if question.id in self._seen:
            earlier, index = self._seen[question.id]
            if not merge or index is None or not _adds_an_answer(examples[index], question, answers):
                raise PerturbQAError(f"{place}: id {question.id!r} is already used at {earlier}")
            examples[index] = _with(examples[index], answers)
            self.note(MERGED, question.id)
            return
        self._seen[question.id] = (place.removeprefix(f"{self.source}, "), len(examples) if answers.texts else None)
        limits.require(len(self._seen), limits.ROWS, self.source, "questions")
        if answers.texts:
            context = self._contexts.setdefault(question.context, question.context)  # tables repeat theirs
            examples.append(_with(replace(question, context=context), answers))
        else:
            self.note(NO_ANSWER, question.id)

    def finish(self) -> Reading:
        for example in self.reading.examples:
            if not example.spans:
                self.note(UNLOCATED, example.id)
        if not self.reading.examples:
            raise PerturbQAError("; ".join([f"{self.source}: no question with an answer", *self.reading.notes()]))
        return self.reading


def find_answers(value: Any, starts: Any, context: str, place: str) -> Answers:
    """From one text, a list of texts, a list of `{text, answer_start}`, or one such object that holds lists."""
    answers = Answers([], [], [])
    for here, given, start in _pairs(value, starts, place):
        text = "" if is_missing(given) else as_text(given, here)
        if text.strip():
            if text.strip() not in context and (spelling := _spelling_in(context, text)):
                text = spelling
                answers.findings.append(RESPELLED)
            answers.texts.append(text)
            span, finding = _locate(context, text, offsets(start, here))
            answers.spans.extend([span] if span else [])
            answers.findings.extend([finding] if finding else [])
    return answers


def _pairs(value: Any, starts: Any, place: str) -> list[tuple[str, Any, Any]]:
    if isinstance(value, Mapping):
        value, starts = required(value, "text", place), get(value, "answer_start")
    items, starts = as_list(value), as_list(starts)
    if items and starts and len(starts) != len(items):
        raise PerturbQAError(f"{place}: {len(items)} answers, but {len(starts)} offsets")
    pairs = []
    for number, item in enumerate(items):
        here = f"{place}{'.' if place.endswith(']') else ', '}answers[{number}]" if isinstance(value, list) else place
        if isinstance(item, Mapping):
            start = get(item, "answer_start" if has(item, "answer_start") else "start")
            pairs.append((here, required(item, "text", here), start))
        else:
            pairs.append((here, item, starts[number] if starts else None))
    return pairs


def _spelling_in(context: str, text: str) -> str:
    """An answer that was typed or pasted apart from its context may look the same and yet be coded otherwise."""
    forms = (unicodedata.normalize(form, text).split() for form in ("NFC", "NFD"))
    match = re.search("|".join(r"\s+".join(map(re.escape, words)) for words in forms), context)
    return match[0] if match else ""


def _locate(context: str, text: str, starts: Sequence[int]) -> tuple[Span | None, str]:
    """The answer's span, and what is to be reported about it."""
    bare = text.strip()
    if not starts:
        # Whole words come first, so that "7" is not placed inside "1975".
        for pattern in (rf"(?<!\w){re.escape(bare)}(?!\w)", re.escape(bare)):
            matches = re.compile(pattern).finditer(context)
            if first := next(matches, None):
                return first.span(), GUESSED if next(matches, None) else ""
        return None, ""
    for start in starts:
        if start >= 0 and context.startswith(text, min(start, len(context))):
            return trim(context, (start, start + len(text))), ""
    # -1 is how `perturb` says that the span is gone; another mention of the text is not that span.
    span = nearest_match(context, bare, starts[0]) if starts[0] != -1 or context.startswith(text) else None
    return span, MOVED if span else ""


def nearest_match(context: str, text: str, near: int) -> Span | None:
    near = min(max(near, 0), len(context))
    starts = [s for s in (context.rfind(text, 0, near + len(text)), context.find(text, near)) if s >= 0]
    if not starts:
        return None
    start = min(starts, key=lambda s: abs(s - near))
    return start, start + len(text)


def _adds_an_answer(known: Example, again: Example, answers: Answers) -> bool:
    is_same = (known.question, known.context) == (again.question, again.context)
    is_new = not (set(answers.texts) <= set(known.answers) and set(answers.spans) <= set(known.spans))
    return is_same and (is_new or len(known.answers) > 1)


def _with(example: Example, answers: Answers) -> Example:
    return replace(example, answers=(*example.answers, *answers.texts), spans=(*example.spans, *answers.spans))


def printable(text: str) -> str:
    """Users' text for a terminal, which would obey its control characters."""
    return text[:80] if text.isprintable() else repr(text[:80])
