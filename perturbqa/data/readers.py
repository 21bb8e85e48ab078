"""Read questions from a file of any format, recognized by its content, or from a frame."""

import re
from pathlib import Path
from typing import Any

from perturbqa.data.content import open_content
from perturbqa.data.flat import Rows
from perturbqa.data.frames import PARQUET, frame_kind, frame_rows, parquet_rows
from perturbqa.data.json_layouts import add_value
from perturbqa.data.json_values import json_values
from perturbqa.data.reading import Collector, Reading
from perturbqa.data.sources import locate
from perturbqa.data.table import Header, add_table, find_header
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import as_text
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say


def read(path: Any, data_dir: str | Path | None = None) -> Reading:
    """`path` is a file, a named data set, a hub name with its split, a `datasets.Dataset` or a pandas frame."""
    kind = frame_kind(path)
    file = None if kind else path if isinstance(path, Path) else locate(path, data_dir)
    collector = Collector(str(file or f"the {kind}"))
    rows = Rows(collector)
    if file and not _is_parquet(file):
        _add_text(collector, rows, TextFile.of(file))
    else:
        collector.reading.format = kind or "Parquet"
        for number, row in enumerate(parquet_rows(file) if file else frame_rows(path, collector.source), start=1):
            rows.add(row, f"{collector.source}, row {number}")
    collector.reading.columns = {column: str(name).strip() for column, name in rows.columns.items()}
    return collector.finish()


def read_predictions(path: str | Path) -> dict[str, str]:
    """Read one JSON object that maps question ids to answer strings."""
    file = TextFile.of(Path(path))
    values = [value for _, value in json_values(file)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise PerturbQAError(f"{path}: expected one JSON object that maps question ids to answer strings")
    if file.remark:
        say(f"{path}: {file.remark}")
    return {name: as_text(answer, f"{path}, {name!r}") for name, answer in values[0].items()}


def _is_parquet(path: Path) -> bool:
    with open_content(path) as content:
        return content.read(len(PARQUET)) == PARQUET


def _add_text(collector: Collector, rows: Rows, file: TextFile) -> None:
    collector.reading.remarks += [file.remark] if file.remark else []
    if header := _table_header(file):
        add_table(collector, rows, file, header)
        return
    for line, value in json_values(file):
        add_value(collector, rows, value, f"{file.path}, line {line}")


def _table_header(file: TextFile) -> Header | None:
    """None for JSON. A table's title may begin with a bracket too, as in "[Draft]"."""
    with file.open() as text:
        start = text.read(10_000).lstrip()
    return None if re.match(r'\{|\[\s*([\[\]{"]|$)|$', start) else find_header(file)
