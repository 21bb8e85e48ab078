"""Data with one question to a row: flat JSON, Parquet, tables and frames."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from perturbqa.data import limits
from perturbqa.data.example import Example
from perturbqa.data.json_values import Decimal
from perturbqa.data.reading import NO_CONTEXT, NO_QUESTION, Collector, find_answers
from perturbqa.data.values import (
    as_id,
    as_list,
    as_text,
    from_literal,
    has,
    is_missing,
    plain_name,
    without_float_ending,
)
from perturbqa.errors import PerturbQAError

# The names that each column may have, best first, without regard to case, spaces or punctuation.
COLUMNS = {
    "id": ("id", "qid", "question_id", "uid"),
    "question": ("question", "question_text", "query"),
    "context": ("context", "passage", "paragraph", "context_text", "document", "story", "text"),
    "answer": ("answers", "answer", "answers.text", "answer_text", "gold_answer", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start", "offset"),
}
EXPECTED = "question, context and answer, and optionally id and answer_start"
FILLED = "rows with an empty context, given the one above, which holds their answer"
_REQUIRED = ("question", "context", "answer")


@lru_cache(maxsize=64)
def columns_of(names: tuple[Any, ...]) -> dict[str, Any]:
    """Which of these names is which column."""
    plain = {plain_name(name): name for name in reversed(names)}
    found: dict[str, Any] = {}
    for column, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(plain_name, aliases) if alias in plain), None):
            found[column] = plain.pop(alias)
    return found


def is_complete(names: Iterable[Any]) -> bool:
    return set(_REQUIRED) <= columns_of(tuple(names)).keys()


def require_columns(names: Iterable[Any], place: str) -> dict[str, Any]:
    names = tuple(names)
    columns, plain = columns_of(names), [plain_name(name) for name in names]
    if missing := [column for column in _REQUIRED if column not in columns]:
        found = [str(name)[:40] for name in names[:20]]
        raise PerturbQAError(f"{place}: no {missing[0]!r} among {found}; expected {EXPECTED}")
    if twice := [name for name in columns.values() if plain.count(plain_name(name)) > 1]:
        raise PerturbQAError(f"{place}: two columns are named {twice[0]!r}; rename or delete one")
    return columns


class Rows:
    """Adds rows to a `Collector`. A row without an id is `row1`, `row2` and so on, counting no empty ones."""

    def __init__(self, collector: Collector) -> None:
        self._collector, self._count, self._empty, self._context_above = collector, 0, 0, ""
        self.columns: dict[str, Any] = {}

    def add(self, row: Mapping[Any, Any], place: str) -> None:
        if all(_is_blank(value) for value in row.values()):
            self._empty += 1
            limits.require(self._empty, limits.ROWS, self._collector.source, "empty rows")
            return
        # Some writers leave a null field out, so only the first row has to name every column.
        columns = columns_of(tuple(row)) if self.columns else require_columns(row, place)
        self.columns = self.columns or columns
        cells = {column: row[name] for column, name in columns.items() if not is_missing(row[name])}
        self._count += 1
        name = f"row{self._count}" if _is_blank(cells.get("id")) else as_id(cells["id"], f"{place}, id")
        if "question" not in cells:
            self._collector.note(NO_QUESTION, name)
            return
        is_filled = _is_blank(cells.get("context"))  # as under a spreadsheet's merged cells
        context = self._context_above if is_filled else as_text(cells["context"], f"{place}, context")
        answer, start = cells.get("answer"), cells.get("answer_start")
        if isinstance(answer, str) and answer not in context:  # "[1]" in the context is an answer, not a list
            answer = without_float_ending(answer) if isinstance(answer, Decimal) else _answers_in(answer)
        answers = find_answers(answer, from_literal(start) if isinstance(start, str) else start, context, place)
        if is_filled:
            self._collector.note(FILLED if answers.spans else NO_CONTEXT, name)
        if answers.spans or not is_filled:
            self._context_above = context
            question = Example(name, as_text(cells["question"], f"{place}, question"), context)
            self._collector.add(place, question, answers, merge=True)


def _answers_in(cell: str) -> Any:
    """A list of texts or SQuAD's object, if that is what the cell spells."""
    value = from_literal(cell)
    return value if all(type(item) is str or has(item, "text") for item in as_list(value)) else cell


def _is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())
