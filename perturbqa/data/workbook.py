"""An Excel or OpenDocument workbook, turned into the CSV that a spreadsheet would save."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from perturbqa.data.content import ZIP, open_content
from perturbqa.errors import PerturbQAError, first_line

WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")  # how one begins: .xlsx and .ods, or .xls


def sheets_as_csv(path: Path) -> list[tuple[str, list[str]]]:
    """The name of each sheet that is not hidden, and one line for each of its rows."""
    try:
        with open_content(path) as content:
            book = CalamineWorkbook.from_filelike(content)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return [(name, list(map(_line, book.get_sheet_by_name(name).iter_rows()))) for name in names] or [("", [])]
    except CalamineError as error:
        raise PerturbQAError(f"{path}: an unreadable workbook ({first_line(error)}); save the sheet as CSV") from error


def _line(values: list[Any]) -> str:
    """A workbook holds every number as a float, of which a spreadsheet shows 15 digits."""
    cells = (f"{value:.15g}" if isinstance(value, float) else str(value).replace('"', '""') for value in values)
    return '"' + '","'.join(cells) + '"\r\n'
