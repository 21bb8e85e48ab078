"""Read questions from a file of any format, recognized by its content, or from a frame; and read predictions."""

import re
from pathlib import Path
from typing import Any

from perturbqa.data.content import starts_with
from perturbqa.data.frames import PARQUET, frame_kind, frame_rows, parquet_rows
from perturbqa.data.json_layouts import add_value
from perturbqa.data.json_values import json_values
from perturbqa.data.options import GoldAs
from perturbqa.data.reading import Collector, Reading
from perturbqa.data.sources import locate
from perturbqa.data.table_questions import add_table
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import as_id, as_list, as_text, describe, get, has
from perturbqa.data.workbook import WORKBOOK
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say

_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$)|$)')  # a table's title may begin with a bracket too, as in "[Draft]"
_PREDICTIONS = "one JSON object that maps question ids to answer strings, or rows with 'id' and 'prediction_text'"


def read(path: Any, data_dir: str | Path | None = None, gold_as: GoldAs = "auto") -> Reading:
    """`path` is a file, a named data set, a hub name with its split, a `Dataset`, a DataFrame or a list of rows."""
    kind = frame_kind(path)
    file = None if kind else path if isinstance(path, Path) and not path.is_dir() else locate(path, data_dir)
    collector = Collector(str(file or f"the {kind}"))
    if not file or starts_with(file, PARQUET):
        collector.reading.format = kind or "Parquet"
        collector.is_frame = True
        for number, row in enumerate(parquet_rows(file) if file else frame_rows(path, collector.source), start=1):
            collector.add(row, f"{collector.source}, row {number}")
    elif starts_with(file, *WORKBOOK):
        collector.reading.format = "workbook"
        add_table(collector, file)
    else:
        _add_text(collector, TextFile.of(file))
    return collector.finish(gold_as)


def _add_text(collector: Collector, file: TextFile) -> None:
    if file.remark:  # another version of the detector may guess otherwise
        collector.reading.remarks, collector.reading.is_revised = [file.remark], True
    with file.open() as text:
        start = text.read(10_000)
    if _JSON.match(start):
        for line, value in json_values(file):
            add_value(collector, value, f"{file.path}, line {line}")
    else:
        add_table(collector, file.path)


def read_predictions(path: str | Path) -> dict[str, str]:
    """One JSON object that maps question ids to answer strings, or rows with `id` and `prediction_text`."""
    file = TextFile.of(Path(path))
    if file.remark:
        say(f"{path}: {file.remark}")
    values = list(json_values(file))
    if len(values) == 1 and isinstance(by_id := values[0][1], dict) and not has(by_id, "prediction_text"):
        return {name: as_text(answer, f"{path}, {name!r}") for name, answer in by_id.items()}
    answers: dict[str, str] = {}
    for place, row in ((f"{path}, line {line}", row) for line, value in values for row in as_list(value) or [value]):
        if not (has(row, "id") and has(row, "prediction_text")):
            raise PerturbQAError(f"{place}: found {describe(row)}; expected {_PREDICTIONS}")
        name = as_id(get(row, "id"), f"{place}, id")
        answer = as_text(get(row, "prediction_text"), f"{place}, {name!r}")
        if answers.setdefault(name, answer) != answer:
            raise PerturbQAError(f"{place}: two different predictions for the id {name!r}")
    return answers
