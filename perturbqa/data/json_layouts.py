"""Tell the layouts of JSON apart: SQuAD, MRQA, Label Studio, and rows as `datasets` and pandas write them."""

import re
from collections.abc import Iterator

from perturbqa.data.answers import mrqa_answers
from perturbqa.data.collector import Collector
from perturbqa.data.columns import EXPECTED, columns_of, missing_columns
from perturbqa.data.passages import joined_passages
from perturbqa.data.values import as_list, as_text, describe, get, has, is_missing
from perturbqa.errors import PerturbQAError

_DELETES_TEXT = re.compile(r"\bdel_(que|func)\b")  # in the title that `perturb` gives its output


def add_value(collector: Collector, value: object, place: str) -> None:
    """Give the collector every question in one top-level value of a file."""
    for item, item_place in _items(value, place, collector.source):
        _add_item(collector, item, item_place)


def _items(value: object, place: str, source: str) -> Iterator[tuple[object, str]]:
    """The articles, paragraphs or rows that the value holds, each with its place."""
    if isinstance(value, list):
        for number, item in enumerate(value, start=1):
            yield item, f"{place}, item {number}"
    elif _wraps_data(value):
        names = get(value, "columns")  # as pandas writes them with orient="split"
        for index, item in enumerate(as_list(get(value, "data"))):
            yield _with_names(item, names), f"{source}, data[{index}]"
    elif rows := _rows_by_key(value):
        for key, row in rows.items():
            yield row, f"{source}, row {str(key)[:40]!r}"
    else:
        yield value, place


def _wraps_data(value: object) -> bool:
    """Whether the questions are under the key `data`. A row, or a task of Label Studio, may have that key too."""
    if not isinstance(value, dict) or not isinstance(get(value, "data"), list | dict):
        return False
    return bool(missing_columns(value)) and not has(value, "annotations")


def _add_item(collector: Collector, item: object, place: str) -> None:
    if has(item, "qas"):
        _add_paragraph(collector, item, place)
    elif has(item, "paragraphs") and not has(item, "question"):  # beside a question, they are its passages
        if _DELETES_TEXT.search(str(get(item, "title"))):
            collector.is_perturbed = True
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


def _add_paragraph(collector: Collector, paragraph: object, place: str) -> None:
    collector.is_nested = True
    given = get(paragraph, "context")
    context = None if is_missing(given) else as_text(joined_passages(given) or given, f"{place}, 'context'")
    for number, question in enumerate(as_list(get(paragraph, "qas"))):
        question_place = f"{place}.qas[{number}]"
        if not isinstance(question, dict):
            raise PerturbQAError(f"{question_place}: expected an object with a question; found {describe(question)}")
        overrides: dict[str, object] = {}
        if has(question, "qid"):
            overrides["id"] = get(question, "qid")
        if has(question, "answers"):
            overrides["answer_start"] = None  # each of the answers brings its own offset
        if "detected_answers" in question:
            overrides["answer"] = mrqa_answers(question, context or "", question_place)
            collector.reading.format = "MRQA"
        else:
            collector.reading.format = "SQuAD JSON"
        collector.add(question | {"context": context}, question_place, **overrides)


def _marked_spans(task: object) -> list[object]:
    """The spans that annotators marked. Label Studio also stores choices and comments, which have no start."""
    annotations = [entry for entry in as_list(get(task, "annotations")) if not get(entry, "was_cancelled")]
    values = [get(result, "value") for entry in annotations for result in as_list(get(entry, "result"))]
    return [value for value in values if has(value, "start")]


def _rows_by_key(value: object) -> dict[object, object]:
    """The rows of an object that has one row under each key, or of an object of columns. Empty for any other value."""
    if not isinstance(value, dict):
        return {}
    if missing_columns(value):
        are_objects = all(isinstance(row, dict) for row in value.values())
        return value if are_objects and not all(map(missing_columns, value.values())) else {}
    questions = value[columns_of(tuple(value))["question"]]
    if not isinstance(questions, list | dict):  # the value is then a single row
        return {}
    cells_by_name = {
        name: dict(enumerate(cells)) if isinstance(cells, list) else cells
        for name, cells in value.items()
        if isinstance(cells, list | dict)
    }
    keys = dict.fromkeys(key for cells in cells_by_name.values() for key in cells)
    return {key: {name: cells.get(key) for name, cells in cells_by_name.items()} for key in keys}


def _with_names(cells: object, names: object) -> object:
    """A list of cells as an object, if there is a name for each."""
    if isinstance(names, list) and isinstance(cells, list) and len(names) == len(cells):
        return dict(zip(map(str, names), cells, strict=True))
    return cells
