"""SQuAD JSON and MRQA JSON Lines, recognized by content, and files of predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from perturbqa.data.example import Example, Span, trim
from perturbqa.data.json_file import json_values
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import exact_match


@dataclass
class Reading:
    """A file's questions, and the ids of those that were not as they should be."""

    examples: list[Example] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)  # once per answer whose offset was moved
    unlocated: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        findings = (
            (self.repaired, "answer offsets moved to the nearest exact match"),
            (self.unlocated, "questions whose answer has no place in the context, scored but not trained on"),
            (self.skipped, "questions without an answer, skipped"),
        )
        return [f"{what}: {len(ids)} (first id {ids[0]})" for ids, what in findings if ids]


def read(path: str | Path) -> Reading:
    """Read a SQuAD or MRQA file, gzipped or not."""
    reading = Reading()
    places: dict[str, str] = {}
    for place, paragraph in _paragraphs(Path(path)):
        context = _text(paragraph, "context", place)
        for number, entry in enumerate(_list(paragraph, "qas", place)):
            here = f"{place}.qas[{number}]"
            is_mrqa = isinstance(entry, dict) and ("qid" in entry or "detected_answers" in entry)
            question_id = _text(entry, "qid" if is_mrqa and "qid" in entry else "id", here)
            if question_id in places:
                raise PerturbQAError(f"{here}: id {question_id!r} is already used at {places[question_id]}")
            places[question_id] = here.removeprefix(f"{Path(path)}, ")
            answers, spans, repaired = (_mrqa_answers if is_mrqa else _squad_answers)(entry, context, here)
            if not answers:
                reading.skipped.append(question_id)
                continue
            reading.repaired += [question_id] * repaired
            if not spans:
                reading.unlocated.append(question_id)
            question = _text(entry, "question", here)
            reading.examples.append(Example(question_id, question, context, tuple(answers), tuple(spans)))
    if not reading.examples:
        raise PerturbQAError(f"{path}: no question with an answer ({len(reading.skipped)} without one)")
    return reading


def read_predictions(path: str | Path) -> dict[str, str]:
    """Read one JSON object that maps question ids to answer strings."""
    values = [value for _, value in json_values(Path(path))]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise PerturbQAError(f"{path}: expected one JSON object that maps question ids to answer strings")
    return {question_id: _text(values[0], question_id, str(path)) for question_id in values[0]}


def _paragraphs(path: Path) -> Iterator[tuple[str, Any]]:
    """Both formats hold objects with a `context` and its `qas`. They differ in what surrounds them."""
    values = json_values(path)
    first = next(values)
    keys = list(first[1]) if isinstance(first[1], dict) else []
    if "data" in keys:
        for _, document in chain([first], values):
            for a, article in enumerate(_list(document, "data", str(path))):
                for p, paragraph in enumerate(_list(article, "paragraphs", f"{path}, data[{a}]")):
                    yield f"{path}, data[{a}].paragraphs[{p}]", paragraph
    elif "header" in keys or "qas" in keys:
        for line, row in chain([first], values):
            if not (isinstance(row, dict) and "header" in row and "qas" not in row):
                yield f"{path}, line {line}", row
    else:
        raise PerturbQAError(
            f"{path}: found {_describe(first[1])}; expected SQuAD JSON (key 'data') "
            "or MRQA JSON Lines (keys 'context' and 'qas' on each line)"
        )


def _squad_answers(entry: Any, context: str, place: str) -> tuple[list[str], list[Span], int]:
    answers, spans, repaired = [], [], 0
    for number, answer in enumerate(_list(entry, "answers", place)):
        here = f"{place}.answers[{number}]"
        text = _text(answer, "text", here)
        if not text.strip():
            continue
        answers.append(text)
        start = _offset(_field(answer, "answer_start", here), here)
        if start >= 0 and context.startswith(text, start):
            spans.append(trim(context, (start, start + len(text))))
        # -1 is how `perturb` says that the span is gone; another mention of the text is not that span.
        elif (start != -1 or context.startswith(text)) and (span := nearest_match(context, text.strip(), start)):
            spans.append(span)
            repaired += 1
    return answers, spans, repaired


def _mrqa_answers(entry: Any, context: str, place: str) -> tuple[list[str], list[Span], int]:
    listed = _list(entry, "answers", place)
    answers = [_as_text(answer, f"{place}.answers[{number}]") for number, answer in enumerate(listed)]
    spans, repaired = [], 0
    for number, detected in enumerate(_list(entry, "detected_answers", place)):
        here = f"{place}.detected_answers[{number}]"
        for pair in _list(detected, "char_spans", here):
            if not isinstance(pair, list) or len(pair) != 2:
                raise PerturbQAError(f"{here}: 'char_spans' holds {pair!r}; expected [first, last]")
            start, end = max(_offset(pair[0], here), 0), _offset(pair[1], here) + 1  # MRQA's ends are inclusive
            text = _as_text(detected.get("text", ""), here).strip()
            # A span may differ from its text in what scoring ignores. Any other difference means that it slipped.
            slipped = text and not exact_match(context[start:end], [text])
            if slipped and (span := nearest_match(context, text, start)):
                spans.append(span)
                repaired += 1
            elif start < end <= len(context) and context[start:end].strip():
                spans.append(trim(context, (start, end)))
    return [answer for answer in answers if answer.strip()], list(dict.fromkeys(spans)), repaired


def nearest_match(context: str, text: str, near: int) -> Span | None:
    near = max(near, 0)
    starts = [s for s in (context.rfind(text, 0, near + len(text)), context.find(text, near)) if s >= 0]
    if not starts:
        return None
    start = min(starts, key=lambda s: abs(s - near))
    return start, start + len(text)


def _field(parent: Any, key: str, place: str) -> Any:
    if not isinstance(parent, dict) or key not in parent:
        raise PerturbQAError(f"{place}: expected an object with the key {key!r}; found {_describe(parent)}")
    return parent[key]


def _list(parent: Any, key: str, place: str) -> list[Any]:
    value = _field(parent, key, place)
    if not isinstance(value, list):
        raise PerturbQAError(f"{place}: {key!r} should be a list; found {_describe(value)}")
    return value


def _text(parent: Any, key: str, place: str) -> str:
    return _as_text(_field(parent, key, place), f"{place}, {key!r}")


def _as_text(value: Any, place: str) -> str:
    if isinstance(value, int) and not isinstance(value, bool):  # ids and years are often saved as numbers
        return str(value)
    if not isinstance(value, str):
        raise PerturbQAError(f"{place}: expected text; found {_describe(value)}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise PerturbQAError(f"{place}: character {error.start} is half of a UTF-16 surrogate pair") from error
    return value


def _offset(value: Any, place: str) -> int:
    try:
        if not isinstance(value, bool) and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError, OverflowError):
        pass
    raise PerturbQAError(f"{place}: an answer's offset should be a whole number; found {_describe(value)}")


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"the keys {list(value)[:10]}"
    if isinstance(value, list):
        return (
            f"a list whose first item has {_describe(value[0])}" if value and isinstance(value[0], dict) else "a list"
        )
    return "null" if value is None else repr(value)[:40]
