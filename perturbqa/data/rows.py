"""One example for each SQuAD-style row. Unlike `read`, this skips and merges nothing, and needs no answers."""

from collections.abc import Mapping, Sequence

from perturbqa.data.answers import find_answers
from perturbqa.data.columns import columns_of, require_columns
from perturbqa.data.example import Example
from perturbqa.data.literals import answers_in_cell, from_literal, from_nested_literal
from perturbqa.data.passages import joined_passages
from perturbqa.data.rivals import losing_columns
from perturbqa.data.values import as_id, as_text, is_blank


def row_columns(rows: Sequence[Mapping[str, object]], source: str) -> dict[str, str]:
    """Return the rows' name for each of our columns. Rows without a question or a context are refused."""
    names = dict.fromkeys(name for row in rows for name in row)
    require_columns(names, source, ("question", "context"))
    losers = losing_columns(rows, source).names
    return columns_of(tuple(name for name in names if name not in losers))


def example_of(row: Mapping[str, object], columns: Mapping[str, str], place: str, default_id: str) -> Example:
    """Make an example of a row. It has no options, and no answers if the row has none."""
    cells = {column: row.get(name) for column, name in columns.items()}
    joined = joined_passages(from_nested_literal(cells["context"]))
    context = as_text(cells["context"] if joined is None else joined, f"{place}, context")
    answers = find_answers(*answer_cells(row, columns, context), context, place)
    question_id = default_id if is_blank(cells.get("id")) else as_id(cells["id"], f"{place}, id")
    question = as_text(cells["question"], f"{place}, question")
    return Example(question_id, question, context, tuple(answers.texts), tuple(answers.spans))


def answer_cells(row: Mapping[str, object], columns: Mapping[str, str], context: str) -> tuple[object, object]:
    """Return the row's answers and its separate offsets, as lists or objects even where CSV made text of them."""
    answers = row.get(columns.get("answer", ""))
    starts = row.get(columns.get("answer_start", ""))
    if isinstance(answers, str) and answers not in context:
        answers = answers_in_cell(answers)
    return answers, from_literal(starts)
