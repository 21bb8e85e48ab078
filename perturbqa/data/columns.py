"""Which of a file's names means what."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from perturbqa.data.values import by_plain_name, plain_name
from perturbqa.errors import PerturbQAError

# The names that each column may have, best first, without regard to case, spaces or punctuation.
COLUMNS = {
    "id": ("id", "qid", "question_id", "uid"),
    "question": ("question", "question_text", "query"),
    "context": ("context", "passage", "paragraph", "context_text", "document", "story", "text"),
    "answer": ("answers", "answer", "answers.text", "answer_text", "gold_answer", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start", "offset"),
}
REQUIRED = ("question", "context", "answer")
EXPECTED = "question, context and answer, and optionally id and answer_start"


@lru_cache(maxsize=64)
def columns_of(names: tuple[Any, ...]) -> dict[str, Any]:
    """The file's name for each column that it has."""
    plain = dict(by_plain_name(names))
    found: dict[str, Any] = {}
    for column, aliases in COLUMNS.items():
        if alias := next((alias for alias in map(plain_name, aliases) if alias in plain), None):
            found[column] = plain.pop(alias)
    return found


def missing_columns(names: Iterable[Any]) -> list[str]:
    columns = columns_of(tuple(names))
    return [column for column in REQUIRED if column not in columns]


def require_columns(names: Iterable[Any], place: str) -> dict[str, Any]:
    names = tuple(names)
    if missing := missing_columns(names):
        found = [str(name)[:40] for name in names[:20]]
        raise PerturbQAError(f"{place}: no {missing[0]!r} among {found}; expected {EXPECTED}")
    columns, plain = columns_of(names), [plain_name(name) for name in names]
    if twice := [name for name in columns.values() if plain.count(plain_name(name)) > 1]:
        raise PerturbQAError(f"{place}: two columns are named {twice[0]!r}; rename or delete one")
    return columns
