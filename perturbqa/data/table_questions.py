"""Questions from a table's rows."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from perturbqa.data.collector import Collector
from perturbqa.data.columns import EXPECTED, OPTION, REQUIRED, columns_of, known_names, missing_columns, require_columns
from perturbqa.data.reading import Reading
from perturbqa.data.table import SEPARATORS, Table, read_tables
from perturbqa.data.values import plain_name
from perturbqa.errors import PerturbQAError

_Cells = dict[str, str | None]  # None for an empty cell

_NOT_DATA = "lines that are titles, notes or a repeated header, ignored"
_LINE_ENDS = "rows whose line breaks inside a cell were read as plain newlines"
_LINE_END = re.compile(r"\r{1,2}\n|\r")  # Python's csv doubles the \r on Windows, unless told not to
_TEXT_FORMULA = re.compile(r'\A="([^"]*)"\Z')  # how exports keep a spreadsheet from turning 007 into 7


def add_table(collector: Collector, path: Path) -> None:
    """Give the collector every row of a CSV or TSV file, or of a workbook's first sheet of questions."""
    collector.is_table = True
    reading = collector.reading
    table, *other_tables = read_tables(path, missing_columns)
    rows_by_line = dict(_rows(table, _columns(table), reading))
    losers = collector.find_losers(list(rows_by_line.values()))
    columns = require_columns([name for name in table.names if name not in losers], table.source)

    for line, row in rows_by_line.items():
        cells = {column: row[name] for column, name in columns.items()}
        _refuse_formatted_cells(table, line, columns, cells)
        if question_id := cells.get("id"):
            cells["id"] = question_id.strip()
        if not table.has_plain_line_ends and any("\r" in cell for cell in cells.values() if cell):
            cells = _with_plain_line_ends(cells)
            reading.add_finding(_LINE_ENDS, f"line {line}")
        collector.add({name: cells[column] for column, name in columns.items()}, f"{table.source}, line {line}")

    reading.format = reading.format or f"table separated by {SEPARATORS[table.separator]}"
    if table.quoting:
        reading.remarks.append(table.quoting)
    for other in other_tables:
        if other.sheet:
            reading.remarks.append(f"only the first sheet of questions is read, not sheet {other.sheet.name!r}")
    if table.had_stray_quotes:
        reading.used_newer_rule = True


def _columns(table: Table) -> dict[str, str]:
    """The table's name for each of our columns. A file without them is refused by what it seems to be."""
    numbered = enumerate(table.first_lines, start=1)
    json_lines = [line for line, text in numbered if text.startswith(("{", "[{", "[\r", "[\n"))]
    if json_lines and missing_columns(table.names):
        raise PerturbQAError(f"{table.source}: JSON seems to begin on line {json_lines[0]}; delete what surrounds it")
    if not columns_of(tuple(table.names)):
        raise PerturbQAError(f"{table.source}: not JSON or Parquet, and no line is a header that names {EXPECTED}")
    return require_columns(table.names, f"{table.source}, line {table.header_line}")


def _rows(table: Table, columns: Mapping[str, str], reading: Reading) -> Iterator[tuple[int, _Cells]]:
    """The line of each row of data, and the cells that we might read, under the table's names."""
    header = [plain_name(name) for name in table.names]
    indexes = {name: table.names.index(name) for name in known_names(tuple(table.names))}

    def is_whole_row(cells: list[str]) -> bool:
        """A piece of prose that was cut at its commas hardly ever has its "answer" inside its "context"."""
        context = (_cell(cells, indexes[columns["context"]]) or "").strip('" ')
        answer = (_cell(cells, indexes[columns["answer"]]) or "").strip('" ')
        return len(cells) == len(header) and answer not in ("", context) and answer in context

    for line in table.title_lines:
        reading.add_finding(_NOT_DATA, f"line {line}")
    for line, cells in table.rows(is_whole_row):
        is_note = not "".join(cells[1:]).strip()  # a footer or a comment has text only in its first cell
        is_header = [plain_name(cell[:100]) for cell in cells] == header
        if is_note or is_header:
            reading.add_finding(_NOT_DATA, f"line {line}")
        else:
            yield line, {name: _cell(cells, index) for name, index in indexes.items()}


def _cell(cells: list[str], index: int) -> str | None:
    text = _TEXT_FORMULA.sub(r"\1", cells[index]) if index < len(cells) else ""
    return text if text.strip() else None


def _refuse_formatted_cells(table: Table, line: int, columns: Mapping[str, str], cells: _Cells) -> None:
    """A workbook stores "45%" as 0.45. That matters for every text, but not for an id or an offset."""
    if not table.sheet:
        return
    for column, name in columns.items():
        is_text = column in REQUIRED or column.startswith(OPTION)
        if is_text and (address := table.sheet.formatted.get((line, table.names.index(name)))):
            raise PerturbQAError(
                f"{table.source}, cell {address}: this {column} is a number or date that may be shown otherwise than "
                f"it is stored ({cells[column]}); save the sheet as CSV, which keeps what is shown"
            )


def _with_plain_line_ends(cells: _Cells) -> _Cells:
    """Undo the work of a program that converted the file's line ends, and with them those inside its cells."""
    converted = {column: cell and _LINE_END.sub("\n", cell) for column, cell in cells.items()}
    context = cells["context"] or ""
    answer = cells["answer"]
    start = cells.get("answer_start") or ""
    # An offset that fits the context as it stands has counted the longer line ends.
    if answer and start.isdecimal() and len(start) < 10 and context.startswith(answer, int(start)):
        converted["answer_start"] = str(len(_LINE_END.sub("\n", context[: int(start)])))
    return converted
