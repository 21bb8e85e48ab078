"""Where several of a file's columns could mean the same, what they hold decides which is read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perturbqa.data.choices import SAME_TRUTH
from perturbqa.data.columns import COLUMNS, GOLD_ANSWERS, OPTION, REFERENCES, columns_of, missing_columns, named
from perturbqa.data.values import answers_in_cell, as_list, from_literal, get, has, is_blank, plain_name
from perturbqa.errors import PerturbQAError

Rows = Sequence[Mapping[Any, Any]]

_ADDRESS = re.compile(r"(?i)(https?://|www\.|doi:)\S+")
_FLAGS = {"true", "false", "0", "1", "0.0", "1.0"}


class Losers(NamedTuple):
    """The names of the columns that are not read, and what the user is told of it."""

    names: list[Any]
    remarks: list[str]


def losing_columns(rows: Rows, source: str) -> Losers:
    """Find the columns that their names alone would have us read, but that lose to another by their content."""
    all_names = list(dict.fromkeys(name for row in rows for name in row))
    # `choice` is a list of options in DREAM, and elsewhere what somebody chose.
    chosen = [name for name in named(all_names, ("choice", "option")) if not _holds_lists(rows, name)]
    names = _without(all_names, chosen)
    empty = _empty_columns(rows, names)
    replies = _system_replies(rows, _without(names, empty.names), source)
    return Losers([*chosen, *empty.names, *replies.names], empty.remarks + replies.remarks)


def _empty_columns(rows: Rows, names: tuple[Any, ...]) -> Losers:
    """Those that hold nothing, if a filled one can take their place."""
    empty = [name for name in names if not _is_filled(rows, name)]
    dropped: list[Any] = []
    while True:
        kept = _without(names, dropped)
        # The options come first, since they decide what else can be the answer. A single option keeps its place.
        in_use = [name for column, name in reversed(columns_of(kept).items()) if not column.startswith(f"{OPTION} ")]
        spare = [name for name in in_use if name in empty and not missing_columns(_without(kept, [name]))]
        if not spare:
            break
        dropped.append(spare[0])
    before = columns_of(names)
    gained = [name for column, name in columns_of(kept).items() if name != before.get(column) and name not in empty]
    if not gained:
        return Losers([], [])
    return Losers(dropped, [f"nothing is in {_listed(dropped)}, so {_listed(gained)} is read"])


def _system_replies(rows: Rows, names: tuple[Any, ...], source: str) -> Losers:
    """The answer column and its offsets, if another column says that it is the gold and differs from it."""
    columns = columns_of(names)
    answer = columns.get("answer")
    has_options = any(column.startswith(OPTION) for column in columns)
    gold_names = GOLD_ANSWERS + (("correct_option", "correct_choice") if has_options else ())
    golds = [name for name in named(names, gold_names) if _is_filled(rows, name)]
    if not golds or answer in golds or not named([answer], COLUMNS["answer"]):
        return Losers([], [])
    gold = golds[0]
    if all(_agree(row.get(answer), row[gold]) for row in rows if gold in row):
        return Losers([], [])
    is_marked = any(has(item, "text") for row in rows for item in _items(row.get(answer)))
    are_options = columns.get("gold") == gold and any(len(_items(row.get(answer))) > 1 for row in rows)
    if are_options or (is_marked and plain_name(answer) == "answers"):
        return Losers([], [])

    texts = {text for row in rows for text in _texts(row.get(gold))}
    if named([gold], REFERENCES):  # which may as well be a source
        if is_marked or _is_filled(rows, columns.get("answer_start")) or all(map(_ADDRESS.fullmatch, texts)):
            return Losers([], [])
        raise _ambiguity(source, answer, gold)
    replies = {text for row in rows for text in _texts(row.get(answer))}
    if texts <= _FLAGS and not has_options and not replies <= _FLAGS | set(SAME_TRUTH):  # a verdict on the answer?
        raise _ambiguity(source, answer, gold)

    losers = named(names, COLUMNS["answer_start"])
    while (rival := columns_of(_without(names, losers))["answer"]) != gold:
        losers.append(rival)
    return Losers(losers, [f"the gold is read from {gold!r}, and {answer!r} is taken for a system's reply"])


def _ambiguity(source: str, answer: object, gold: object) -> PerturbQAError:
    return PerturbQAError(
        f"{source}: the columns {answer!r} and {gold!r} differ, and either could be the gold; "
        "rename or delete the one that is not"
    )


def _agree(answer: object, gold: object) -> bool:
    """Whether the answers hold every gold one, or both cells are empty."""
    answers, golds = _texts(answer), _texts(gold)
    return golds <= answers if golds else not answers


def _items(cell: object) -> list[Any]:
    return as_list(answers_in_cell(cell) if isinstance(cell, str) else cell)


def _texts(cell: object) -> set[str]:
    values = (get(item, "text") if has(item, "text") else item for item in _items(cell))
    return {str(text).strip().casefold() for value in values for text in as_list(value) if not is_blank(text)}


def _is_filled(rows: Rows, name: object) -> bool:
    return any(_texts(row.get(name)) for row in rows)


def _holds_lists(rows: Rows, name: object) -> bool:
    cells = (row.get(name) for row in rows)
    return any(isinstance(from_literal(cell) if isinstance(cell, str) else cell, list | dict) for cell in cells)


def _without(names: Sequence[Any], dropped: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(name for name in names if name not in dropped)


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names))
