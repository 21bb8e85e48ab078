"""One example for each SQuAD-style row. Unlike `read`, this skips and merges nothing, and needs no answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from perturbqa.data.answers import find_answers
from perturbqa.data.columns import columns_of, require_columns
from perturbqa.data.example import Example
from perturbqa.data.passages import joined_passages
from perturbqa.data.rivals import losing_columns
from perturbqa.data.values import answers_in_cell, as_id, as_text, from_literal, from_nested_literal, is_blank

ASKED = ("question", "context")


def row_columns(rows: Sequence[Mapping[str, Any]], source: str) -> dict[str, str]:
    """The rows' name for each of our columns."""
    names = dict.fromkeys(name for row in rows for name in row)
    require_columns(names, source, ASKED)
    losers = losing_columns(rows, source).names
    return columns_of(tuple(name for name in names if name not in losers))


def example_of(row: Mapping[str, Any], columns: Mapping[str, str], place: str, made_up_id: str) -> Example:
    """The row as an example. It has no options, and no answers if the row has none."""
    cells = {column: row.get(name) for column, name in columns.items()}
    context = cells["context"]
    joined = joined_passages(from_nested_literal(context) if isinstance(context, str) else context)
    context = as_text(context if joined is None else joined, f"{place}, context")
    texts, spans, _ = find_answers(*answer_cells(row, columns, context), context, place)
    name = made_up_id if is_blank(cells.get("id")) else as_id(cells["id"], f"{place}, id")
    return Example(name, as_text(cells["question"], f"{place}, question"), context, tuple(texts), tuple(spans))


def answer_cells(row: Mapping[str, Any], columns: Mapping[str, str], context: str) -> tuple[Any, Any]:
    """The row's answers and its separate offsets, as lists or objects even where a CSV file made text of them."""
    answers = row.get(columns.get("answer", ""))
    starts = row.get(columns.get("answer_start", ""))
    if isinstance(answers, str) and answers not in context:
        answers = answers_in_cell(answers)
    return answers, from_literal(starts) if isinstance(starts, str) else starts
