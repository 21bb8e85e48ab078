"""Questions from a table's rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perturbqa.data.columns import EXPECTED, OPTION, REQUIRED, columns_of, known_names, missing_columns, require_columns
from perturbqa.data.reading import Collector, Reading
from perturbqa.data.table import SEPARATORS, Table, read_tables
from perturbqa.data.values import plain_name
from perturbqa.errors import PerturbQAError

NOT_DATA = "lines that are titles, notes or a repeated header, ignored"
LINE_ENDS = "rows whose line breaks inside a cell were read as plain newlines"
_LINE_END = re.compile(r"\r{1,2}\n|\r")  # Python's csv doubles the \r on Windows, unless told not to
_TEXT_FORMULA = re.compile(r'\A="([^"]*)"\Z')  # how exports keep a spreadsheet from turning 007 into 7


def add_table(collector: Collector, path: Path) -> None:
    (table, *other_sheets), reading = read_tables(path, missing_columns), collector.reading
    columns, collector.is_table = _columns(table), True
    rows = dict(_rows(table, columns, reading))
    losers = collector.find_losers(list(rows.values()))
    columns = require_columns([name for name in table.names if name not in losers], table.source)
    for line, by_name in rows.items():
        row = {column: by_name[name] for column, name in columns.items()}
        for column in (name for name in columns if name in REQUIRED or name.startswith(OPTION)):
            if table.sheet and (cell := table.sheet.formatted.get((line, table.names.index(columns[column])))):
                raise PerturbQAError(
                    f"{table.source}, cell {cell}: this {column} is a number or date that may be shown otherwise than "
                    f"it is stored ({row[column]}); save the sheet as CSV, which keeps what is shown"
                )
        row["id"] = row.get("id") and row["id"].strip()
        if not table.has_plain_line_ends and any("\r" in cell for cell in row.values() if cell):
            _unify_line_ends(row)
            reading.note(LINE_ENDS, f"line {line}")
        collector.add({name: row[column] for column, name in columns.items()}, f"{table.source}, line {line}")
    reading.format = reading.format or f"table separated by {SEPARATORS[table.separator]}"
    reading.remarks += [table.quoting] if table.quoting else []
    unread = (other.sheet.name for other in other_sheets if other.sheet)
    reading.remarks += [f"only the first sheet of questions is read, not sheet {name!r}" for name in unread]
    reading.is_revised |= table.had_stray_quotes


def _rows(table: Table, columns: dict[str, str], reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row of data with its line, as the cells that we might read, by the table's own names."""
    header = [plain_name(name) for name in table.names]
    places = {name: table.names.index(name) for name in known_names(tuple(table.names))}

    def is_row(cells: list[str]) -> bool:  # prose that was cut at its commas hardly ever repeats itself so
        context, answer = ((_cell(cells, places[columns[name]]) or "").strip('" ') for name in ("context", "answer"))
        return len(cells) == len(header) and answer not in ("", context) and answer in context

    for line in table.title_lines:
        reading.note(NOT_DATA, f"line {line}")
    for line, cells in table.rows(is_row):
        is_note = not "".join(cells[1:]).strip()  # a footer or a comment has text only in its first cell
        if is_note or [plain_name(cell[:100]) for cell in cells] == header:
            reading.note(NOT_DATA, f"line {line}")
        else:
            yield line, {name: _cell(cells, index) for name, index in places.items()}


def _columns(table: Table) -> dict[str, str]:
    json_lines = [n for n, line in enumerate(table.top, start=1) if line.startswith(("{", "[{", "[\r", "[\n"))]
    if json_lines and missing_columns(table.names):
        raise PerturbQAError(f"{table.source}: JSON seems to begin on line {json_lines[0]}; delete what surrounds it")
    if not columns_of(tuple(table.names)):
        raise PerturbQAError(f"{table.source}: not JSON or Parquet, and no line is a header that names {EXPECTED}")
    return require_columns(table.names, f"{table.source}, line {table.header_line}")


def _cell(cells: list[str], index: int) -> str | None:
    cell = _TEXT_FORMULA.sub(r"\1", cells[index]) if index < len(cells) else ""
    return cell if cell.strip() else None


def _unify_line_ends(row: dict[str, Any]) -> None:
    """A program that converts a file's line ends converts those inside its cells too."""
    context, answer, start = (row.get(column) or "" for column in ("context", "answer", "answer_start"))
    if start.isdecimal() and len(start) < 10 and answer and context.startswith(answer, int(start)):
        row["answer_start"] = len(_LINE_END.sub("\n", context[: int(start)]))
    row.update({column: _LINE_END.sub("\n", cell) for column, cell in row.items() if isinstance(cell, str)})
