"""What calamine does not tell of an .xlsx or .ods file: where its cells lie, and whether a format changes them."""

import io
import re
import zlib
from collections.abc import Iterator
from itertools import product
from string import ascii_uppercase as LETTERS
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from perturbqa.data.content import ZIP_SIGNATURE

DAMAGE_ERRORS = (BadZipFile, zlib.error, ParseError, LookupError, ValueError)

_BUILT_IN_FORMATS = {"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "49": "@"}
_FIXED_POINT = re.compile(r"(?P<thousands>#,##)?0(?:\.(?P<decimals>0+))?")


class Cell(NamedTuple):
    sheet: str
    row: int  # from 1
    column: int  # from 1
    is_plain_number: bool  # it is a number or date that is shown just as it is stored


def filled_cells(content: bytes) -> Iterator[Cell]:
    """Yield the cells of an .xlsx or .ods file that are not empty. Yield nothing for another kind of workbook."""
    if not content.startswith(ZIP_SIGNATURE):
        return
    archive = ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" in archive.namelist():
        yield from _xlsx_cells(archive)
    if "content.xml" in archive.namelist():
        yield from _ods_cells(archive)


def cell_address(row: int, column: int) -> str:
    """Name a cell as a spreadsheet does: row 3 and column 28 give "AB3"."""
    letters = ""
    while column > 0:
        column, letter = divmod(column - 1, len(LETTERS))
        letters = LETTERS[letter] + letters
    return f"{letters}{row}"


def _column_number(address: str) -> int:
    """28 for "AB3", and 0 for an address without letters."""
    column = 0
    for letter in address.rstrip("0123456789").upper():
        column = column * len(LETTERS) + LETTERS.index(letter) + 1
    return column


def _xlsx_cells(archive: ZipFile) -> Iterator[Cell]:
    formats = _xlsx_formats(archive)
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    for sheet in map(_attributes, fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")):
        if sheet.get("state", "visible") != "visible":
            continue
        member = "xl/" + targets[sheet["id"]].lstrip("/").removeprefix("xl/")
        # A row or cell that does not state its position follows the one before it.
        row_number = 0
        for row in _elements(archive, member, "row"):
            row_number = int(row.get("r", row_number + 1))
            column = 0
            for cell in row:
                column = _column_number(cell.get("r", "")) or column + 1
                if len(cell) == 0:  # it has a style, but no content
                    continue
                number = cell.findtext("{*}v") if cell.get("t", "n") == "n" else None
                is_plain = _is_shown_plainly(float(number), formats[int(cell.get("s", 0))]) if number else False
                yield Cell(sheet["name"], row_number, column, is_plain)


def _xlsx_formats(archive: ZipFile) -> list[str]:
    """The number format of each style."""
    if "xl/styles.xml" not in archive.namelist():
        return ["General"]
    styles = fromstring(archive.read("xl/styles.xml"))
    custom = {entry.attrib["numFmtId"]: entry.attrib["formatCode"] for entry in styles.iterfind("{*}numFmts/*")}
    by_id = _BUILT_IN_FORMATS | custom
    return [by_id.get(style.get("numFmtId", "0"), "") for style in styles.iterfind("{*}cellXfs/*")] or ["General"]


def _is_shown_plainly(number: float, number_format: str) -> bool:
    if number >= 0:  # a second section is for negative numbers, and "_)" only leaves room for its bracket
        number_format = re.sub(r"_.|;.*", "", number_format)
    if fixed := _FIXED_POINT.fullmatch(number_format):
        grouping = "," if fixed["thousands"] else ""
        decimals = len(fixed["decimals"] or "")
        return f"{number:{grouping}.{decimals}f}" == f"{number:.15g}"
    number_format = number_format.replace("\\", "").lower()
    is_iso_date = number_format == "yyyy-mm-dd" and number.is_integer()
    return number_format in ("general", "@") or is_iso_date


def _ods_cells(archive: ZipFile) -> Iterator[Cell]:
    for table in _elements(archive, "content.xml", "table"):
        sheet = _attributes(table)["name"]
        rows = range(1)  # so that the first row is number 1
        for row in table.iterfind(".//{*}table-row"):
            rows = _positions_after(rows, row, "rows")
            columns = range(1)
            for cell in row:
                columns = _positions_after(columns, cell, "columns")
                if "value-type" not in _attributes(cell):
                    continue
                is_plain = _ods_shows_what_it_stores(cell)
                # The far corner comes first, so that too large a block is refused before it is counted out.
                for row_number, column in product(reversed(rows), reversed(columns)):
                    yield Cell(sheet, row_number, column, is_plain)


def _ods_shows_what_it_stores(cell: Element) -> bool:
    attributes = _attributes(cell)
    stored = attributes.get("value", attributes.get("date-value"))
    paragraph = cell.find("{*}p")
    shown = stored if paragraph is None else "".join(paragraph.itertext())
    return shown == stored or ("value" in attributes and shown == f"{float(attributes['value']):.15g}")


def _positions_after(before: range, element: Element, unit: str) -> range:
    """The rows or columns that an element covers. OpenDocument writes equal neighbours once, with their number."""
    count = int(_attributes(element).get(f"number-{unit}-repeated", 1))
    return range(before.stop, before.stop + count)


def _elements(archive: ZipFile, member: str, tag: str) -> Iterator[Element]:
    """The elements with this tag, streamed so that a large sheet is never held whole."""
    for _, element in iterparse(archive.open(member)):
        if _without_namespace(element.tag) == tag:
            yield element
            element.clear()


def _attributes(element: Element) -> dict[str, str]:
    return {_without_namespace(name): value for name, value in element.items()}


def _without_namespace(name: str) -> str:
    return name.rpartition("}")[2]
