"""The rows of a CSV or TSV file or a workbook, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from perturbqa.data import limits
from perturbqa.data.content import starts_with
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import plain_name
from perturbqa.data.workbook import WORKBOOK_SIGNATURES, Sheet, read_sheets
from perturbqa.errors import PerturbQAError

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_WITHIN = 100  # lines
_LONGEST_HEADER = 100_000  # characters

# The ways of quoting. Each is the remark that tells the user of it.
_USUAL = ""
_PADDED = "spaces around quoted cells are ignored"
_BACKSLASHED = "quotation marks are escaped with backslashes"
_UNQUOTED = "quotation marks are read as text, since they do not enclose cells"
_WRAPPED = "each line is one quoted cell, as when a spreadsheet expected another separator; it was split again"

MissingColumns = Callable[[Sequence[str]], list[str]]
"""Gives the columns that a header with these names would lack."""

IsWholeRow = Callable[[list[str]], bool]
"""Says whether these cells look like a whole row. Two such lines in one cell betray a stray quotation mark."""


class _Misquoted(PerturbQAError):
    """The file may still be right under another way of quoting."""


class _Header(NamedTuple):
    line: int  # from 1
    quoting: str
    separator: str
    names: list[str]


class Table:
    """A text file, or one sheet of a workbook, whose header has been found."""

    def __init__(self, path: Path, sheet: Sheet | None, missing_columns: MissingColumns, forgiving: bool) -> None:
        self.source = f"{path}, sheet {sheet.name!r}" if sheet else str(path)
        self.sheet = sheet
        self._lines: Callable[[], Iterable[str]] = sheet.lines.copy if sheet else TextFile.of(path).lines
        self._forgiving = forgiving
        self.first_lines = list(islice(self._lines(), _HEADER_WITHIN)) or [""]

        header = _find_header(self.first_lines, missing_columns)
        self.header_line = header.line
        self.quoting = header.quoting
        self.separator = header.separator
        self.names = header.names

        *above_header, header_text = self.first_lines[: header.line]
        self.title_lines = [line for line, text in enumerate(above_header, start=1) if plain_name(text)]
        self.has_plain_line_ends = "\r" not in header_text
        self.had_stray_quotes = False
        self._is_padded = f"{self.separator} " in header_text or f" {self.separator}" in header_text

    def rows(self, is_whole_row: IsWholeRow) -> Iterator[tuple[int, list[str]]]:
        """Return the line and the cells of each row that is not empty.

        The header's quoting is taken if the whole file obeys it, and another only if every row gets the header's width.
        """
        quotings = [self.quoting, _BACKSLASHED, _PADDED]
        if self.separator == "\t":
            quotings.append(_UNQUOTED)
        errors: list[str] = []
        for quoting in quotings:
            is_fallback = bool(errors)
            try:
                rows = self._parse(quoting, is_whole_row)
                fits = all(len(cells) == len(self.names) or not is_fallback for _, cells in rows)
            except _Misquoted as error:
                errors.append(str(error))
                continue
            if fits:
                self.quoting = quoting
                return self._parse(quoting, is_whole_row)
        raise PerturbQAError(errors[0])

    def _parse(self, quoting: str, is_whole_row: IsWholeRow) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
        lines_of_row: list[str] = []

        def lines_below_header() -> Iterator[str]:
            for text in islice(self._lines(), self.header_line, None):
                lines_of_row.append(text)
                yield _in_usual_quoting(text, quoting, self.separator)

        reader = csv.reader(
            lines_below_header(),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if quoting == _UNQUOTED else csv.QUOTE_MINIMAL,
            skipinitialspace=self._is_padded or quoting == _PADDED or self._forgiving,
            strict=not self._forgiving,
        )
        line = self.header_line + 1
        try:
            for count, cells in enumerate(reader, start=1):
                limits.require(count, limits.ROWS, self.source, "rows")
                if len(lines_of_row) > 1 and self._are_separate_rows(lines_of_row, is_whole_row):
                    self.had_stray_quotes = True
                    raise csv.Error("it takes in the next row")
                if self._forgiving and len(cells) == 1:  # a spreadsheet may wrap only some lines
                    cells = _split(cells[0], _USUAL, self.separator)
                if not self._forgiving and "".join(cells[len(self.names) :]).strip():
                    raise _Misquoted(
                        f"{self.source}, line {line}: {len(cells)} cells under a header of {len(self.names)}; "
                        f"put quotation marks around text that holds {SEPARATORS[self.separator]}"
                    )
                if "".join(cells).strip("\x1a \t\r\n"):  # DOS ends a file with \x1a
                    yield line, [cell.strip() for cell in cells] if self._is_padded else cells
                line += len(lines_of_row)
                lines_of_row.clear()
        except csv.Error as error:
            raise _Misquoted(
                f"{self.source}, line {line}: a quotation mark opens a cell but does not close it ({error}); "
                "double any quotation mark inside a quoted cell"
            ) from error

    def _are_separate_rows(self, lines: list[str], is_whole_row: IsWholeRow) -> bool:
        """Whether lines that were parsed as one row are really several."""
        cells_by_line = [text.rstrip("\r\n").split(self.separator) for text in lines]
        # Prose is full of commas, but it has no tabs that would line up by chance.
        tabs_line_up = self.separator == "\t" and all(len(cells) == len(self.names) for cells in cells_by_line)
        return tabs_line_up or sum(map(is_whole_row, cells_by_line)) > 1


def read_tables(path: Path, missing_columns: MissingColumns, forgiving: bool = False) -> list[Table]:
    """Return a text file's table, or those of a workbook's sheets that have all columns, or else its closest sheet's.

    `forgiving` lets stray cells and quotation marks pass, for a file whose free text does not count.
    """
    if not starts_with(path, *WORKBOOK_SIGNATURES):
        return [Table(path, None, missing_columns, forgiving)]
    tables = [Table(path, sheet, missing_columns, forgiving) for sheet in read_sheets(path)]
    complete = [table for table in tables if not missing_columns(table.names)]
    return complete or [min(tables, key=lambda table: len(missing_columns(table.names)))]


def _find_header(lines: Sequence[str], missing_columns: MissingColumns) -> _Header:
    """The first line that lacks the fewest columns, under any separator."""
    candidates = [
        _Header(line, quoting, separator, _split(text[:_LONGEST_HEADER], quoting, separator))
        for line, text in enumerate(lines, start=1)
        for quoting, separator in product((_USUAL, _WRAPPED), SEPARATORS)
    ]
    return min(candidates, key=lambda header: len(missing_columns(header.names)))


def _in_usual_quoting(line: str, quoting: str, separator: str) -> str:
    """Rewrite a line for the strict parser. The lenient one would drop a stray quotation mark in silence."""
    if quoting == _BACKSLASHED:
        return re.sub(r'\\([\\"])', lambda match: match[1].replace('"', '""'), line)
    if quoting == _PADDED:
        return re.sub(rf'(?<!")((?:"")*+") ++(?=[{re.escape(separator)}\r\n]|$)', r"\1", line)
    if quoting == _WRAPPED and (match := re.fullmatch(r'"(.*)"([\r\n]*)', line)):
        return match[1].replace('""', '"') + match[2]
    return line


def _split(line: str, quoting: str, separator: str) -> list[str]:
    without_breaks = re.sub("[\r\n]", " ", line.rstrip("\r\n"))
    usual = _in_usual_quoting(without_breaks, quoting, separator)
    return next(csv.reader([usual], delimiter=separator, skipinitialspace=True), [])
