"""CSV and TSV, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

from perturbqa.data import limits
from perturbqa.data.flat import EXPECTED, Rows, columns_of, is_complete, require_columns
from perturbqa.data.reading import Collector
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import plain_name
from perturbqa.errors import PerturbQAError

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
NOT_DATA = "lines that are titles, notes or a repeated header, ignored"
LINE_ENDS = "rows whose line breaks inside a cell were read as plain newlines"
_HEADER_WITHIN = 100  # lines
_LINE_END = re.compile(r"\r{1,2}\n|\r")  # Python's csv doubles the \r on Windows, unless told not to
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from turning 007 into 7

_USUAL = ""
_PADDED = "spaces around quoted cells are ignored"
_BACKSLASHED = "quotation marks are escaped with backslashes"
_UNQUOTED = "quotation marks are read as text, since they do not enclose cells"
_WRAPPED = "each line is one quoted cell, as when a spreadsheet expected another separator; it was split again"


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    separator: str
    line_end: str
    is_padded: bool  # spaces around the separators are layout, not text
    is_wrapped: bool


def find_header(file: TextFile) -> Header:
    """The first line that names the columns, under any separator."""
    closest: tuple[int, int, list[str]] = (0, 0, [])
    json_line = 0
    with closing(_lines(file)) as lines:
        for number, line in enumerate(islice(lines, _HEADER_WITHIN), start=1):
            json_line = json_line or number * line.startswith(("{", "[{", "[\r", "[\n"))
            text = line.rstrip("\r\n")
            for quoting, separator in product((_USUAL, _WRAPPED), SEPARATORS):
                plain = _in_usual_quoting(text[:100_000], quoting, separator)
                names = next(csv.reader([plain], delimiter=separator, skipinitialspace=True), [])
                if is_complete(names):
                    is_padded = f"{separator} " in text or f" {separator}" in text
                    return Header(number, names, separator, line[len(text) :], is_padded, quoting == _WRAPPED)
                closest = max(closest, (len(columns_of(tuple(names))), -number, names))
    if json_line:
        raise PerturbQAError(f"{file.path}: JSON seems to begin on line {json_line}; delete what stands around it")
    if closest[0]:
        require_columns(closest[2], f"{file.path}, line {-closest[1]}")
    raise PerturbQAError(f"{file.path}: not JSON or Parquet, and no line is a header that names {EXPECTED}")


def add_table(collector: Collector, rows: Rows, file: TextFile, header: Header) -> None:
    columns = require_columns(header.names, f"{file.path}, line {header.line}")
    quoting = _choose_quoting(file, header)
    collector.reading.format = f"table separated by {SEPARATORS[header.separator]}"
    collector.reading.remarks += [quoting] if quoting else []
    with closing(_lines(file)) as lines:
        for number, line in enumerate(islice(lines, header.line - 1), start=1):
            if plain_name(line):
                collector.note(NOT_DATA, f"line {number}")
    names = [plain_name(name) for name in header.names]
    for number, cells in _records(file, header, quoting):
        row = {name: _cell(cells, header.names.index(name), header) for name in columns.values()}
        if _is_note(cells) or [plain_name(cell[:100]) for cell in cells] == names:
            collector.note(NOT_DATA, f"line {number}")
            continue
        if "id" in columns and row[columns["id"]]:
            row[columns["id"]] = str(row[columns["id"]]).strip()
        if header.line_end != "\n" and _unify_line_ends(row, columns):
            collector.note(LINE_ENDS, f"line {number}")
        rows.add(row, f"{file.path}, line {number}")


def _choose_quoting(file: TextFile, header: Header) -> str:
    """The usual quoting if the whole file obeys it. Another is taken only if it gives every row the header's width."""
    usual = _WRAPPED if header.is_wrapped else _USUAL
    try:
        for _ in _records(file, header, usual):
            pass
    except PerturbQAError:
        for quoting in [_BACKSLASHED, _PADDED] + [_UNQUOTED] * (header.separator == "\t"):
            with suppress(PerturbQAError):
                if all(len(cells) == len(header.names) for _, cells in _records(file, header, quoting)):
                    return quoting
        raise
    return usual


def _in_usual_quoting(line: str, quoting: str, separator: str) -> str:
    """The csv module reads other quotings only leniently, and would then drop a stray quotation mark in silence."""
    if quoting == _BACKSLASHED:
        return re.sub(r'\\([\\"])', lambda match: match[1].replace('"', '""'), line)
    if quoting == _PADDED:
        return re.sub(rf'(?<!")((?:"")*+") ++(?=[{re.escape(separator)}\r\n]|$)', r"\1", line)
    if quoting == _WRAPPED and (match := re.fullmatch(r'"(.*)"([\r\n]*)', line)):
        return match[1].replace('""', '"') + match[2]
    return line


def _records(file: TextFile, header: Header, quoting: str) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header that is not empty, with the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    with closing(_lines(file)) as lines:
        reader = csv.reader(
            (_in_usual_quoting(line, quoting, header.separator) for line in islice(lines, header.line, None)),
            delimiter=header.separator,
            quoting=csv.QUOTE_NONE if quoting == _UNQUOTED else csv.QUOTE_MINIMAL,
            skipinitialspace=header.is_padded or quoting == _PADDED,
            strict=True,
        )
        number, empty = header.line + 1, 0
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header.names) :]):
                    raise PerturbQAError(
                        f"{file.path}, line {number}: {len(cells)} cells under a header of {len(header.names)}; "
                        f"put quotation marks around text that holds {SEPARATORS[header.separator]}"
                    )
                if any(cell.strip("\x1a \t\r\n") for cell in cells):
                    yield number, cells
                else:
                    empty += 1
                    limits.require(empty, limits.ROWS, file.path, "empty rows")
                number = header.line + reader.line_num + 1
        except csv.Error as error:
            raise PerturbQAError(
                f"{file.path}, line {number}: a quotation mark opens a cell but does not close it ({error}); "
                "double any quotation mark inside a quoted cell"
            ) from error


def _lines(file: TextFile) -> Generator[str, None, None]:
    with file.open() as text:
        for number, line in enumerate(iter(partial(text.readline, limits.ROW_CHARACTERS + 1), ""), start=1):
            limits.require(len(line), limits.ROW_CHARACTERS, f"{file.path}, line {number}", "characters in one line")
            yield line.removeprefix("\ufeff")


def _cell(cells: list[str], index: int, header: Header) -> str | None:
    cell = cells[index] if index < len(cells) else ""
    cell = cell.strip() if header.is_padded else cell
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell if cell.strip() else None


def _is_note(cells: list[str]) -> bool:
    """A footer or a comment: only the first cell has text."""
    return not any(cell.strip() for cell in cells[1:])


def _unify_line_ends(row: dict[str, Any], columns: dict[str, str]) -> bool:
    """A program that converts a file's line ends converts those inside its cells too."""
    if not any("\r" in cell for cell in row.values() if cell):
        return False
    context, answer, start = (row.get(columns.get(name, "")) or "" for name in ("context", "answer", "answer_start"))
    if start.isdecimal() and len(start) < 10 and answer and context.startswith(answer, int(start)):
        row[columns["answer_start"]] = len(_LINE_END.sub("\n", context[: int(start)]))
    row.update({name: _LINE_END.sub("\n", cell) for name, cell in row.items() if isinstance(cell, str)})
    return True
