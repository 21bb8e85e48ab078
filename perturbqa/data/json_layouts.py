"""Tell the layouts of JSON apart: SQuAD, MRQA, Label Studio, and rows as `datasets` and pandas write them."""

import re
from typing import Any

from perturbqa.data.answers import mrqa_answers
from perturbqa.data.columns import EXPECTED, columns_of, missing_columns
from perturbqa.data.passages import joined_passages
from perturbqa.data.reading import Collector
from perturbqa.data.values import as_list, as_text, describe, get, has, is_missing
from perturbqa.errors import PerturbQAError

_DELETES_TEXT = re.compile(r"\bdel_(que|func)\b")  # in the title that `perturb` gives its output


def add_value(collector: Collector, value: Any, place: str) -> None:
    """One top-level value of a file."""
    inner = get(value, "data")
    if isinstance(value, list):
        items = ((f"{place}, item {number}", item) for number, item in enumerate(value, start=1))
    elif isinstance(inner, list | dict) and missing_columns(value) and not has(value, "annotations"):
        names = get(value, "columns")  # pandas, orient="split"
        items = ((f"{collector.source}, data[{n}]", _zipped(names, item)) for n, item in enumerate(as_list(inner)))
    elif by_key := _rows_by_key(value):
        items = ((f"{collector.source}, row {str(key)[:40]!r}", item) for key, item in by_key.items())
    else:
        _add_item(collector, value, place)
        return
    for here, item in items:
        _add_item(collector, item, here)


def _add_item(collector: Collector, item: Any, place: str) -> None:
    if has(item, "qas"):
        _add_paragraph(collector, item, place)
    elif has(item, "paragraphs"):
        collector.is_perturbed |= bool(_DELETES_TEXT.search(str(get(item, "title"))))
        for number, paragraph in enumerate(as_list(get(item, "paragraphs"))):
            _add_item(collector, paragraph, f"{place}.paragraphs[{number}]")
    elif has(item, "annotations") and isinstance(get(item, "data"), dict):
        collector.reading.format = "Label Studio JSON"
        collector.add({"id": get(item, "id")} | get(item, "data") | {"answers": _marked_spans(item)}, place)
    elif isinstance(item, dict) and (not item or columns_of(tuple(item))):
        collector.reading.format = collector.reading.format or "flat JSON"
        collector.add(item, place)
    elif not has(item, "header"):  # MRQA's first line
        raise PerturbQAError(
            f"{place}: found {describe(item)}; expected SQuAD (keys 'data', then 'paragraphs'), "
            f"MRQA (keys 'context' and 'qas'), or rows with {EXPECTED}"
        )


def _add_paragraph(collector: Collector, paragraph: Any, place: str) -> None:
    collector.is_nested = True
    context = get(paragraph, "context")
    context = None if is_missing(context) else as_text(joined_passages(context) or context, f"{place}, 'context'")
    for number, question in enumerate(as_list(get(paragraph, "qas"))):
        here = f"{place}.qas[{number}]"
        if not isinstance(question, dict):
            raise PerturbQAError(f"{here}: expected an object with a question; found {describe(question)}")
        given = {"id": get(question, "qid")} if has(question, "qid") else {}
        given |= {"answer_start": None} if has(question, "answers") else {}  # they bring their own
        is_mrqa = "detected_answers" in question
        given |= {"answer": mrqa_answers(question, context or "", here)} if is_mrqa else {}
        collector.reading.format = "MRQA" if is_mrqa else "SQuAD JSON"
        collector.add(question | {"context": context}, here, **given)


def _marked_spans(task: dict[str, Any]) -> list[Any]:
    """Label Studio also stores choices and comments, which have no start."""
    annotations = [entry for entry in as_list(get(task, "annotations")) if not get(entry, "was_cancelled")]
    values = [get(result, "value") for entry in annotations for result in as_list(get(entry, "result"))]
    return [value for value in values if has(value, "start")]


def _rows_by_key(value: Any) -> dict[Any, Any]:
    """The rows of an object of columns, or of an object that has one row under each key."""
    if not isinstance(value, dict):
        return {}
    if missing_columns(value):
        are_rows = all(isinstance(row, dict) for row in value.values())
        return value if are_rows and not all(map(missing_columns, value.values())) else {}
    if not isinstance(value[columns_of(tuple(value))["question"]], list | dict):
        return {}
    columns = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in value.items()}
    columns = {name: cells for name, cells in columns.items() if isinstance(cells, dict)}
    keys = dict.fromkeys(key for cells in columns.values() for key in cells)
    return {key: {name: cells.get(key) for name, cells in columns.items()} for key in keys}


def _zipped(names: Any, cells: Any) -> Any:
    fits = isinstance(names, list) and isinstance(cells, list) and len(names) == len(cells)
    return dict(zip(map(str, names), cells, strict=True)) if fits else cells
