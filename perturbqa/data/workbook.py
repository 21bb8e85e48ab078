"""An Excel or OpenDocument workbook, as lines of CSV, and which of its cells show something else than they hold."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import regex
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from perturbqa.data import limits
from perturbqa.data.cell_formats import DAMAGE, cell_name, filled_cells
from perturbqa.data.content import ZIP, open_content
from perturbqa.errors import PerturbQAError, refusing

WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")  # how one begins: .xlsx and .ods, or .xls
_NUMBER = regex.compile(r"(?:\p{Sc}\s?)?(?<![\d.,])(-?\d+(?:[.,]\d+)*?)(?:[.,]0+)?(?![.,]?\d)(?:\s?[%\p{Sc}])?")


class Sheet(NamedTuple):
    name: str
    lines: list[str]  # one for each row
    formatted: dict[tuple[int, int], str]  # the names of such cells, by their line and their index in it


def read_sheets(path: Path) -> list[Sheet]:
    """Those that are not hidden."""
    with open_content(path) as content:
        whole = content.read()
    with refusing(f"{path}: an unreadable workbook", CalamineError, *DAMAGE, advice="save the sheet as CSV"):
        formatted: dict[str, set[tuple[int, int]]] = {}
        extents: dict[str, tuple[int, int]] = {}
        for name, row, column, is_plain in filled_cells(whole):
            extents[name] = max(row, extents.get(name, (0, 0))[0]), max(column, extents.get(name, (0, 0))[1])
            _require_size(path, name, *extents[name])  # now, since calamine makes room for every empty cell
            formatted.setdefault(name, set()).update([] if is_plain else [(row, column)])
        book = CalamineWorkbook.from_filelike(io.BytesIO(whole))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return [_sheet(path, book, name, formatted.get(name)) for name in names] or [Sheet("", [], {})]


def _sheet(path: Path, book: CalamineWorkbook, name: str, formatted: set[tuple[int, int]] | None) -> Sheet:
    sheet, result = book.get_sheet_by_name(name), Sheet(name, [], {})
    (_, first), (last_row, last_column) = sheet.start or (0, 0), sheet.end or (0, 0)
    _require_size(path, name, last_row + 1, last_column + 1)
    for line, values in enumerate(sheet.iter_rows(), start=1):
        result.lines.append('"' + '","'.join(_text(value).replace('"', '""') for value in values) + '"\r\n')
        for column, value in enumerate(values, start=first + 1):
            if isinstance(value, str | bool):
                continue
            if not _is_spelt_so(_text(value), values) if formatted is None else (line, column) in formatted:
                result.formatted[line, column - first - 1] = cell_name(line, column)
    return result


def _text(value: Any) -> str:
    """A workbook holds every number as a float, of which a spreadsheet shows 15 digits."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _is_spelt_so(number: str, row: Iterable[Any]) -> bool:
    """An .xls file's formats are out of reach. There a number is plain if its row's texts have it, and only plainly."""
    mentions = (match for text in row if isinstance(text, str) for match in _NUMBER.finditer(text))
    return {match[0] for match in mentions if match[1] == number} == {number}


def _require_size(path: Path, name: str, rows: int, columns: int) -> None:
    if rows * columns > limits.CELLS:
        raise PerturbQAError(
            f"{path}, sheet {name!r}: its cells reach {cell_name(rows, columns)}, which makes more than "
            f"{limits.CELLS:,}; delete any that lie far from the table, or save the sheet as CSV"
        )
