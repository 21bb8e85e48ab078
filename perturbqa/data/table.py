"""The rows of a CSV or TSV file or a workbook, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from perturbqa.data import limits
from perturbqa.data.content import starts_with
from perturbqa.data.text_file import TextFile
from perturbqa.data.values import plain_name
from perturbqa.data.workbook import WORKBOOK, Sheet, read_sheets
from perturbqa.errors import PerturbQAError

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_WITHIN = 100  # lines

_USUAL = ""
_PADDED = "spaces around quoted cells are ignored"
_BACKSLASHED = "quotation marks are escaped with backslashes"
_UNQUOTED = "quotation marks are read as text, since they do not enclose cells"
_WRAPPED = "each line is one quoted cell, as when a spreadsheet expected another separator; it was split again"

Lacking = Callable[[Sequence[str]], list[str]]  # the columns that a header with these names would lack


class _Misquoted(PerturbQAError):
    """The file may still be right under another way of quoting."""


class Table:
    """Its header is the first line that lacks the fewest columns, under any separator."""

    def __init__(self, path: Path, sheet: Sheet | None, lacking: Lacking, forgiving: bool) -> None:
        self.source, self.sheet = f"{path}, sheet {sheet.name!r}" if sheet else str(path), sheet
        self._lines: Callable[[], Iterable[str]] = sheet.lines.copy if sheet else TextFile.of(path).lines
        self._forgiving = forgiving
        self.top = list(islice(self._lines(), _HEADER_WITHIN)) or [""]
        ways = product(range(len(self.top)), (_USUAL, _WRAPPED), SEPARATORS)
        headers = {(n, quoting, mark): _split(self.top[n][:100_000], quoting, mark) for n, quoting, mark in ways}
        (index, self.quoting, self.separator), self.names = min(headers.items(), key=lambda h: len(lacking(h[1])))
        self.header_line, header = index + 1, self.top[index]
        self.title_lines = [n + 1 for n in range(index) if plain_name(self.top[n])]
        self.has_plain_line_ends = "\r" not in header
        self.had_stray_quotes = False
        self._is_padded = f"{self.separator} " in header or f" {self.separator}" in header

    def rows(self, is_row: Callable[[list[str]], bool]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its line. `is_row` knows a line that a stray quotation mark has swallowed.

        The usual quoting is taken if the whole file obeys it, and another only if every row gets the header's width.
        """
        errors: list[str] = []
        for quoting in [self.quoting, _BACKSLASHED, _PADDED] + [_UNQUOTED] * (self.separator == "\t"):
            try:
                if all(not errors or len(cells) == len(self.names) for _, cells in self._parse(quoting, is_row)):
                    self.quoting = quoting
                    return self._parse(quoting, is_row)
            except _Misquoted as error:
                errors.append(str(error))
        raise PerturbQAError(errors[0])

    def _parse(self, quoting: str, is_row: Callable[[list[str]], bool]) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
        lines: list[str] = []  # of the row that is being read

        def body() -> Iterator[str]:
            for line in islice(self._lines(), self.header_line, None):
                lines.append(line)
                yield _in_usual_quoting(line, quoting, self.separator)

        reader = csv.reader(
            body(),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if quoting == _UNQUOTED else csv.QUOTE_MINIMAL,
            skipinitialspace=self._is_padded or quoting == _PADDED or self._forgiving,
            strict=not self._forgiving,
        )
        number = self.header_line + 1
        try:
            for count, cells in enumerate(reader, start=1):
                limits.require(count, limits.ROWS, self.source, "rows")
                if len(lines) > 1 and self._are_rows(lines, is_row):
                    self.had_stray_quotes = True
                    raise csv.Error("it takes in the next row")
                if self._forgiving and len(cells) == 1:  # a spreadsheet may wrap only some lines
                    cells = _split(cells[0], _USUAL, self.separator)
                if not self._forgiving and "".join(cells[len(self.names) :]).strip():
                    raise _Misquoted(
                        f"{self.source}, line {number}: {len(cells)} cells under a header of {len(self.names)}; "
                        f"put quotation marks around text that holds {SEPARATORS[self.separator]}"
                    )
                if "".join(cells).strip("\x1a \t\r\n"):
                    yield number, [cell.strip() for cell in cells] if self._is_padded else cells
                number += len(lines)
                lines.clear()
        except csv.Error as error:
            raise _Misquoted(
                f"{self.source}, line {number}: a quotation mark opens a cell but does not close it ({error}); "
                "double any quotation mark inside a quoted cell"
            ) from error

    def _are_rows(self, lines: list[str], is_row: Callable[[list[str]], bool]) -> bool:
        """Prose is full of commas, but it has no tabs that would line up by chance."""
        apart = [line.rstrip("\r\n").split(self.separator) for line in lines]
        line_up = self.separator == "\t" and all(len(cells) == len(self.names) for cells in apart)
        return line_up or sum(map(is_row, apart)) > 1


def read_tables(path: Path, lacking: Lacking, forgiving: bool = False) -> list[Table]:
    """A text file's table, or each sheet's that has the columns; failing that, the closest.

    `forgiving` lets stray cells and quotation marks pass, for a file whose free text does not count.
    """
    if not starts_with(path, *WORKBOOK):
        return [Table(path, None, lacking, forgiving)]
    tables = [Table(path, sheet, lacking, forgiving) for sheet in read_sheets(path)]
    return [table for table in tables if not lacking(table.names)] or [min(tables, key=lambda t: len(lacking(t.names)))]


def _in_usual_quoting(line: str, quoting: str, separator: str) -> str:
    """The csv module reads other quotings only leniently, and would then drop a stray quotation mark in silence."""
    if quoting == _BACKSLASHED:
        return re.sub(r'\\([\\"])', lambda match: match[1].replace('"', '""'), line)
    if quoting == _PADDED:
        return re.sub(rf'(?<!")((?:"")*+") ++(?=[{re.escape(separator)}\r\n]|$)', r"\1", line)
    if quoting == _WRAPPED and (match := re.fullmatch(r'"(.*)"([\r\n]*)', line)):
        return match[1].replace('""', '"') + match[2]
    return line


def _split(line: str, quoting: str, separator: str) -> list[str]:
    line = _in_usual_quoting(re.sub("[\r\n]", " ", line.rstrip("\r\n")), quoting, separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
