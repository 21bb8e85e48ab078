"""Read questions from a file of any format, recognized by its content, or from a frame; and read predictions."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from perturbqa.data.collector import Collector
from perturbqa.data.content import starts_with
from perturbqa.data.frames import PARQUET_SIGNATURE, frame_kind, frame_rows, parquet_rows
from perturbqa.data.json_layouts import add_value
from perturbqa.data.json_values import json_values
from perturbqa.data.options import GoldAs
from perturbqa.data.reading import Reading
from perturbqa.data.sources import Data, locate
from perturbqa.data.table_questions import add_table
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import as_id, as_list, as_text, describe, get, has, is_missing
from perturbqa.data.workbook import WORKBOOK_SIGNATURES
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say

# A bracket alone would not do, since the title of a table may begin with one, as in "[Draft]".
_START_OF_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|$)|$)')
_PREDICTIONS = "one JSON object that maps question ids to answer strings, or rows with 'id' and 'prediction_text'"


def read(path: Data, data_dir: str | Path | None = None, gold_as: GoldAs = "auto") -> Reading:
    """Read the questions of a data set, and report what was repaired or skipped.

    `path` is a file, a named data set, a hub name with its split, a `Dataset`, a DataFrame or a list of rows.
    """
    if kind := frame_kind(path):
        collector = Collector(f"the {kind}")
        _add_frame(collector, frame_rows(path, collector.source), kind)
        return collector.finish(gold_as)

    file = path if isinstance(path, Path) and not path.is_dir() else locate(path, data_dir)
    collector = Collector(str(file))
    if starts_with(file, PARQUET_SIGNATURE):
        _add_frame(collector, parquet_rows(file), "Parquet")
    elif starts_with(file, *WORKBOOK_SIGNATURES):
        collector.reading.format = "workbook"
        add_table(collector, file)
    else:
        _add_text(collector, TextFile.of(file))
    return collector.finish(gold_as)


def _add_frame(collector: Collector, rows: Iterable[Mapping[str, object]], format_name: str) -> None:
    collector.reading.format = format_name
    collector.is_frame = True
    for number, row in enumerate(rows, start=1):
        collector.add(row, f"{collector.source}, row {number}")


def _add_text(collector: Collector, file: TextFile) -> None:
    if file.remark:
        collector.reading.remarks.append(file.remark)
        collector.reading.used_newer_rule = True  # another version of the detector may guess another encoding
    with file.open() as text:
        start = text.read(10_000)
    if _START_OF_JSON.match(start):
        for line, value in json_values(file):
            add_value(collector, value, f"{file.path}, line {line}")
    else:
        add_table(collector, file.path)


def read_predictions(path: str | Path) -> dict[str, str]:
    """Read answers by question id, from one JSON object that maps them, or rows with `id` and `prediction_text`.

    A null is the empty answer, which is how a system abstains.
    """
    file = TextFile.of(Path(path))
    if file.remark:
        say(f"{path}: {file.remark}")
    values = list(json_values(file))
    _, first = values[0]
    if len(values) == 1 and isinstance(first, dict) and not has(first, "prediction_text"):
        return {key: _prediction(answer, f"{path}, {key!r}") for key, answer in first.items()}

    answers: dict[str, str] = {}
    for line, value in values:
        place = f"{path}, line {line}"
        for row in as_list(value) or [value]:  # an empty list is refused below
            if not (has(row, "id") and has(row, "prediction_text")):
                raise PerturbQAError(f"{place}: found {describe(row)}; expected {_PREDICTIONS}")
            question_id = as_id(get(row, "id"), f"{place}, id")
            answer = _prediction(get(row, "prediction_text"), f"{place}, {question_id!r}")
            if answers.setdefault(question_id, answer) != answer:
                raise PerturbQAError(f"{place}: two different predictions for the id {question_id!r}")
    return answers


def _prediction(value: object, place: str) -> str:
    return "" if is_missing(value) else as_text(value, place)
