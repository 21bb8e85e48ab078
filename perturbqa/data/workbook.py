"""An Excel or OpenDocument workbook, as lines of CSV, and which of its cells show something else than they hold."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import regex
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from perturbqa.data import limits
from perturbqa.data.cell_formats import DAMAGE_ERRORS, cell_address, filled_cells
from perturbqa.data.content import ZIP_SIGNATURE, open_content
from perturbqa.errors import PerturbQAError, refusing

WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")  # of .xlsx and .ods, and of .xls

# A number in a text, with any currency, percent sign or zeros after its point. Group 1 is the bare number.
_NUMBER = regex.compile(r"(?:\p{Sc}\s?)?(?<![\d.,])(-?\d+(?:[.,]\d+)*?)(?:[.,]0+)?(?![.,]?\d)(?:\s?[%\p{Sc}])?")

_Position = tuple[int, int]  # a row and a column, from 1


class Sheet(NamedTuple):
    name: str
    lines: list[str]  # a line of CSV for each row
    # The address of each number or date that may be shown otherwise than it is stored, by its line and index in it.
    formatted: dict[tuple[int, int], str]


def read_sheets(path: Path) -> list[Sheet]:
    """Read the sheets that are not hidden."""
    with open_content(path) as file:
        content = file.read()
    with refusing(f"{path}: an unreadable workbook", CalamineError, *DAMAGE_ERRORS, advice="save the sheet as CSV"):
        not_plain = _cells_that_are_not_plain_numbers(path, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return [_read_sheet(path, workbook, name, not_plain.get(name)) for name in names] or [Sheet("", [], {})]


def _cells_that_are_not_plain_numbers(path: Path, content: bytes) -> dict[str, set[_Position]]:
    """By sheet. Too large a sheet is refused here, before calamine makes room for each of its empty cells."""
    positions: dict[str, set[_Position]] = {}
    extents: dict[str, _Position] = {}
    for cell in filled_cells(content):
        last_row, last_column = extents.get(cell.sheet, (0, 0))
        extents[cell.sheet] = (max(last_row, cell.row), max(last_column, cell.column))
        _require_size(path, cell.sheet, *extents[cell.sheet])
        of_sheet = positions.setdefault(cell.sheet, set())
        if not cell.is_plain_number:
            of_sheet.add((cell.row, cell.column))
    return positions


def _read_sheet(path: Path, workbook: CalamineWorkbook, name: str, not_plain: set[_Position] | None) -> Sheet:
    """`not_plain` is None where the formats are out of reach, as in an .xls file."""
    stored = workbook.get_sheet_by_name(name)
    _, columns_before = stored.start or (0, 0)  # calamine leaves out the empty columns on the left
    last_row, last_column = stored.end or (0, 0)
    _require_size(path, name, last_row + 1, last_column + 1)
    sheet = Sheet(name, [], {})
    for line, values in enumerate(stored.iter_rows(), start=1):
        escaped = (_text(value).replace('"', '""') for value in values)
        sheet.lines.append('"' + '","'.join(escaped) + '"\r\n')
        for index, value in enumerate(values):
            if isinstance(value, str | bool):
                continue
            column = columns_before + index + 1
            is_plain = _is_spelt_so(_text(value), values) if not_plain is None else (line, column) not in not_plain
            if not is_plain:
                sheet.formatted[line, index] = cell_address(line, column)
    return sheet


def _text(value: object) -> str:
    """A workbook holds every number as a float, of which a spreadsheet shows 15 digits."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _is_spelt_so(number: str, row: Iterable[object]) -> bool:
    """Whether the row's texts mention the number, and never with a currency, a percent sign or further zeros."""
    mentions = (match for text in row if isinstance(text, str) for match in _NUMBER.finditer(text))
    return {match[0] for match in mentions if match[1] == number} == {number}


def _require_size(path: Path, sheet: str, rows: int, columns: int) -> None:
    if rows * columns > limits.CELLS:
        raise PerturbQAError(
            f"{path}, sheet {sheet!r}: its cells reach {cell_address(rows, columns)}, which makes more than "
            f"{limits.CELLS:,}; delete any that lie far from the table, or save the sheet as CSV"
        )
