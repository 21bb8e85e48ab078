"""Where several of a file's columns could mean the same, what they hold decides which is read."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from perturbqa.data.choices import SAME_TRUTH
from perturbqa.data.columns import (
    COLUMNS,
    GOLD_ANSWERS,
    OPTION,
    REFERENCES,
    Name,
    columns_of,
    is_single_option,
    missing_columns,
    named,
)
from perturbqa.data.literals import answers_in_cell, from_literal
from perturbqa.data.values import as_list, get, has, is_blank, plain_name
from perturbqa.errors import PerturbQAError

FileRows = Sequence[Mapping[Name, object]]
"""Rows with their cells under the file's names."""

_LINK = re.compile(r"(?i)(https?://|www\.|doi:)\S+")
_FLAGS = {"true", "false", "0", "1", "0.0", "1.0"}


class Losers(NamedTuple):
    """The names of the columns that are not read, and what the user is told of it."""

    names: list[Name]
    remarks: list[str]


def losing_columns(rows: FileRows, source: str) -> Losers:
    """Find the columns that their names alone would have us read, but that lose to another by their content."""
    all_names = list(dict.fromkeys(name for row in rows for name in row))
    # `choice` is a list of options in DREAM, and elsewhere what somebody chose.
    not_options = [name for name in named(all_names, ("choice", "option")) if not _holds_lists(rows, name)]
    names = _without(all_names, not_options)
    empty = _empty_columns(rows, names)
    replies = _system_replies(rows, _without(names, empty.names), source)
    return Losers([*not_options, *empty.names, *replies.names], empty.remarks + replies.remarks)


def _empty_columns(rows: FileRows, names: tuple[Name, ...]) -> Losers:
    """The columns that hold nothing, if a filled one can take their place."""
    empty = [name for name in names if not _is_filled(rows, name)]
    dropped: list[Name] = []
    while spare := _spare_names(_without(names, dropped), empty):
        dropped.append(spare[0])
    before = columns_of(names)
    after = columns_of(_without(names, dropped))
    replacements = [name for column, name in after.items() if name != before.get(column) and name not in empty]
    if not replacements:
        return Losers([], [])
    return Losers(dropped, [f"nothing is in {_listed(dropped)}, so {_listed(replacements)} is read"])


def _spare_names(names: tuple[Name, ...], empty: Sequence[Name]) -> list[Name]:
    """The empty columns that would be read, and without which the file would still have all that we need."""
    # A list of options comes first, since it decides what else can be the answer. A single option keeps its place.
    in_use = [name for column, name in reversed(columns_of(names).items()) if not is_single_option(column)]
    return [name for name in in_use if name in empty and not missing_columns(_without(names, [name]))]


def _system_replies(rows: FileRows, names: tuple[Name, ...], source: str) -> Losers:
    """The answer column and its offsets, if another column says that it is the gold and differs from it."""
    columns = columns_of(names)
    answer_name = columns.get("answer")
    has_options = any(column.startswith(OPTION) for column in columns)
    aliases = (*GOLD_ANSWERS, "correct_option", "correct_choice") if has_options else GOLD_ANSWERS
    gold_names = [name for name in named(names, aliases) if _is_filled(rows, name)]
    if not gold_names or answer_name in gold_names or not named([answer_name], COLUMNS["answer"]):
        return Losers([], [])
    gold_name = gold_names[0]
    if all(_agree(row.get(answer_name), row[gold_name]) for row in rows if gold_name in row):
        return Losers([], [])

    # Neither a list of options nor SQuAD's `answers`, which are objects, can be what a system replied.
    are_options = columns.get("gold") == gold_name and any(len(_items(row.get(answer_name))) > 1 for row in rows)
    are_objects = any(has(item, "text") for row in rows for item in _items(row.get(answer_name)))
    if are_options or (are_objects and plain_name(answer_name) == "answers"):
        return Losers([], [])

    golds = _column_texts(rows, gold_name)
    if named([gold_name], REFERENCES):  # a reference may as well be the answer's source
        if are_objects or _is_filled(rows, columns.get("answer_start")) or all(map(_LINK.fullmatch, golds)):
            return Losers([], [])
        raise _ambiguity(source, answer_name, gold_name)
    # True or false beside answers in words may be a verdict on those answers.
    if golds <= _FLAGS and not has_options and not _column_texts(rows, answer_name) <= _FLAGS | set(SAME_TRUTH):
        raise _ambiguity(source, answer_name, gold_name)

    losers = named(names, COLUMNS["answer_start"])
    while (rival := columns_of(_without(names, losers))["answer"]) != gold_name:
        losers.append(rival)
    return Losers(losers, [f"the gold is read from {gold_name!r}, and {answer_name!r} is taken for a system's reply"])


def _ambiguity(source: str, answer_name: Name, gold_name: Name) -> PerturbQAError:
    return PerturbQAError(
        f"{source}: the columns {answer_name!r} and {gold_name!r} differ, and either could be the gold; "
        "rename or delete the one that is not"
    )


def _agree(answer_cell: object, gold_cell: object) -> bool:
    """Whether the answers hold every gold one, or both cells are empty."""
    answers = _cell_texts(answer_cell)
    golds = _cell_texts(gold_cell)
    return golds <= answers if golds else not answers


def _items(cell: object) -> list[object]:
    return as_list(answers_in_cell(cell))


def _cell_texts(cell: object) -> set[str]:
    values = (get(item, "text") if has(item, "text") else item for item in _items(cell))
    return {str(text).strip().casefold() for value in values for text in as_list(value) if not is_blank(text)}


def _column_texts(rows: FileRows, name: Name) -> set[str]:
    return {text for row in rows for text in _cell_texts(row.get(name))}


def _is_filled(rows: FileRows, name: Name) -> bool:
    return any(_cell_texts(row.get(name)) for row in rows)


def _holds_lists(rows: FileRows, name: Name) -> bool:
    return any(isinstance(from_literal(row.get(name)), list | dict) for row in rows)


def _without(names: Sequence[Name], dropped: Sequence[Name]) -> tuple[Name, ...]:
    return tuple(name for name in names if name not in dropped)


def _listed(names: Sequence[Name]) -> str:
    return ", ".join(map(repr, names))
