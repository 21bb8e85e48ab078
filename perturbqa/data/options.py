"""Questions with options. Their gold may be an option's text, letter or number, and the whole file shows which."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Literal, NamedTuple

from perturbqa.data.answers import Answers, find_answers, has_offsets
from perturbqa.data.choices import option_with_text
from perturbqa.data.columns import OPTION, Name, Row, is_single_option, options_may_be_answers
from perturbqa.data.literals import answers_in_cell, from_literal
from perturbqa.data.values import as_list, as_text, describe, get, has, is_blank, offsets
from perturbqa.errors import PerturbQAError

GoldAs = Literal["auto", "text", "letter", "from_0", "from_1"]

# The forms in which a gold can name its option, each with what messages call it.
_FORMS = {"text": "text", "letter": "letter", "from_0": "number from 0", "from_1": "number from 1"}


class _Question(NamedTuple):
    row: Row
    options: list[str]
    gold: str
    index_by_form: dict[str, int]  # the option that the gold names, in each form that fits it


def have_options(rows: Sequence[Row], columns: Mapping[str, Name]) -> bool:
    """Say whether these are questions with options, and not span questions that have some column of a like name."""
    option_columns = [column for column in columns if column.startswith((OPTION, "gold"))]
    with_options = [
        row
        for row in rows
        if any(_is_given(row.cells.get(column)) for column in option_columns) and _is_given(row.cells.get("answer"))
    ]
    span_count = sum(_has_span_answer(row, columns) for row in with_options)
    return 2 * span_count < len(with_options)


def _has_span_answer(row: Row, columns: Mapping[str, Name]) -> bool:
    """An answer with an offset is a span. So is one that stands in its passage, unless it names an option."""
    place, cells = row
    answer = answers_in_cell(cells.get("answer"))
    if isinstance(answer, Answers) or has_offsets(answer, cells.get("answer_start")):
        return True
    if not options_may_be_answers(columns):
        with suppress(PerturbQAError):  # the row then has no valid options
            if _index_by_form(as_text(cells.get("answer"), place), _options_by_label(row)):
                return False
    found = find_answers(answer, None, cells.get("context") or "", place)
    too_few_for_options = "gold" in cells and len(set(found.texts)) < 2
    return len(found.spans) == len(found.texts) or too_few_for_options


def choose_golds(rows: Sequence[Row], gold_as: GoldAs, source: str) -> str:
    """Set each row's `options`, and its `answer` to the right one of them. Return the form that the golds have."""
    questions = []
    for row in rows:
        gold = row.cells.get("gold", row.cells.get("answer"))
        if not is_blank(gold) and row.cells.get("question") is not None:
            options = _options_by_label(row)
            gold = as_text(gold, f"{row.place}, the right option")
            questions.append(_Question(row, list(options.values()), gold, _index_by_form(gold, options)))
        row.cells["answer"] = None
    form = _form_of_golds(questions, gold_as, source)
    for question in questions:
        texts = _without_letters(question.options)
        question.row.cells["answer"] = texts[question.index_by_form[form]]
        question.row.cells["options"] = tuple(text for text in texts if text)
    return _FORMS[form]


def _form_of_golds(questions: Sequence[_Question], gold_as: GoldAs, source: str) -> str:
    """The form that fits every gold. The file is refused if none does, or if two do and they name other options."""
    forms = list(_FORMS) if gold_as == "auto" else [gold_as]
    indexes = {form: [question.index_by_form.get(form) for question in questions] for form in forms}
    best = min(forms, key=lambda form: indexes[form].count(None))
    if misfits := [question for question in questions if best not in question.index_by_form]:
        no_form_fits = gold_as == "auto" and len(misfits) == len(questions)
        expected = "text, letter or number" if no_form_fits else _FORMS[best]
        first = misfits[0]
        raise PerturbQAError(
            f"{first.row.place}: the gold {first.gold[:40]!r} is not the {expected} of one of its options"
        )
    for form in forms:
        if None not in indexes[form] and indexes[form] != indexes[best]:
            raise PerturbQAError(
                f"{source}: every gold could be an option's {_FORMS[best]} or its {_FORMS[form]}; "
                f"say which, with the setting gold_as={best} or gold_as={form}"
            )
    return best


def _index_by_form(gold: str, options_by_label: Mapping[str, str]) -> dict[str, int]:
    """The index of the option that `gold` names, in each form that fits it."""
    texts = list(options_by_label.values())
    labels = [label.casefold() for label in options_by_label]
    indexes = {}
    if (index := option_with_text(gold, texts)) is not None:
        indexes["text"] = index
    as_label = gold.strip(" \t\r\n().:").casefold()
    if as_label in labels:
        indexes["letter"] = labels.index(as_label)
    else:
        with suppress(PerturbQAError, IndexError):  # the gold is then no number
            number = offsets(gold, "")[-1]
            indexes["from_0"] = number
            indexes["from_1"] = number - 1
    return {form: index for form, index in indexes.items() if 0 <= index < len(texts) and texts[index]}


def _is_given(cell: object) -> bool:
    return not is_blank(cell) and cell != []


def _options_by_label(row: Row) -> dict[str, str]:
    """The labels are the file's, or else letters. An empty option keeps its place, since the gold counts it."""
    place, cells = row
    if "gold" in cells:
        value = cells.get("answer")
    else:
        value = [cell for column, cell in cells.items() if is_single_option(column)] or cells.get("options")
    items, labels = _items_and_labels(from_literal(value))
    if not isinstance(items, list) or len(items) > len(LETTERS) or sum(not is_blank(item) for item in items) < 2:
        raise PerturbQAError(f"{place}: expected a list of 2 to {len(LETTERS)} options; found {describe(items)}")
    if len(set(map(str, labels))) != len(items):
        labels = LETTERS
    texts = ["" if is_blank(item) else as_text(item, f"{place}, options").strip() for item in items]
    return dict(zip(map(str, labels), texts, strict=False))


def _items_and_labels(value: object) -> tuple[object, Sequence[object]]:
    if has(value, "text"):  # `datasets` holds a list of objects as an object of lists
        return get(value, "text"), as_list(get(value, "label"))
    if isinstance(value, dict):
        return list(value.values()), list(value)
    if isinstance(value, list) and all(has(item, "text") for item in value):
        return [get(item, "text") for item in value], [get(item, "label") for item in value]
    return value, []


def _without_letters(texts: list[str]) -> list[str]:
    """Drop the letters if every option begins with its own, as "(B) Oslo" does. A prompt letters them anew."""
    matches = [
        re.fullmatch(rf"(?is)\(?{letter}(?:\)|[.:]\s)\s*(.+)", text)
        for letter, text in zip(LETTERS, texts, strict=False)
    ]
    return [match[1] for match in matches if match] if all(matches) else texts
