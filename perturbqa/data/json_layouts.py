"""Tell the layouts of JSON apart: SQuAD, MRQA, and rows as `datasets` and pandas write them."""

from typing import Any

from perturbqa.data.flat import EXPECTED, Rows, columns_of, is_complete
from perturbqa.data.nested import add_article, add_paragraph
from perturbqa.data.reading import Collector
from perturbqa.data.values import describe, get, has
from perturbqa.errors import PerturbQAError


def add_value(collector: Collector, rows: Rows, value: Any, place: str) -> None:
    """One top-level value of a file."""
    inner = get(value, "data")
    if isinstance(value, list):
        items = {f"{place}, item {number}": item for number, item in enumerate(value, start=1)}
    elif has(value, "columns") and isinstance(inner, list):  # pandas, orient="split"
        items = {f"{collector.source}, data[{n}]": _zipped(get(value, "columns"), r) for n, r in enumerate(inner)}
    elif isinstance(inner, list | dict) and not is_complete(value):
        listed = inner if isinstance(inner, list) else [inner]
        items = {f"{collector.source}, data[{number}]": item for number, item in enumerate(listed)}
    elif by_key := _rows_by_key(value):
        items = {f"{collector.source}, row {str(key)[:40]!r}": item for key, item in by_key.items()}
    else:
        items = {place: value}
    for here, item in items.items():
        _add_item(collector, rows, item, here)


def _add_item(collector: Collector, rows: Rows, item: Any, place: str) -> None:
    if has(item, "qas"):
        add_paragraph(collector, item, place)
    elif has(item, "paragraphs"):
        add_article(collector, item, place)
    elif isinstance(item, dict) and (not item or columns_of(tuple(item)).keys() & {"question", "answer"}):
        collector.reading.format = "flat JSON"
        rows.add(item, place)
    elif not has(item, "header"):  # MRQA's first line
        raise PerturbQAError(
            f"{place}: found {describe(item)}; expected SQuAD (keys 'data', then 'paragraphs'), "
            f"MRQA (keys 'context' and 'qas'), or rows with {EXPECTED}"
        )


def _rows_by_key(value: Any) -> dict[Any, Any]:
    """The rows of an object of columns, or of an object that has one row under each key."""
    if not isinstance(value, dict) or not value:
        return {}
    if not is_complete(value):
        is_keyed = all(isinstance(row, dict) and is_complete(row) for row in value.values())
        return value if is_keyed else {}
    questions = value[columns_of(tuple(value))["question"]]
    if not isinstance(questions, list | dict):
        return {}
    columns = {name: _keyed(cells) for name, cells in value.items() if isinstance(cells, list | dict)}
    keys = dict.fromkeys(key for cells in columns.values() for key in cells)
    return {key: {name: cells.get(key) for name, cells in columns.items()} for key in keys}


def _keyed(cells: list[Any] | dict[Any, Any]) -> dict[Any, Any]:
    return cells if isinstance(cells, dict) else dict(enumerate(cells))


def _zipped(names: Any, cells: Any) -> Any:
    fits = isinstance(names, list) and isinstance(cells, list) and len(names) == len(cells)
    return dict(zip(map(str, names), cells, strict=True)) if fits else cells
