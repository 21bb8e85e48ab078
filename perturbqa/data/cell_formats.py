"""What calamine does not tell of an .xlsx or .ods file: where its cells lie, and whether a format changes them."""

import io
import re
import zlib
from collections.abc import Iterator
from itertools import product
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from perturbqa.data.content import ZIP

Cell = tuple[str, int, int, bool]
"""The sheet, the row and the column from 1, and whether the cell shows just what it holds."""

DAMAGE = (BadZipFile, zlib.error, ParseError, LookupError, ValueError)
_BUILT_IN = {"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "49": "@"}
_FIXED = re.compile(r"(#,##)?0(?:\.(0+))?")


def filled_cells(content: bytes) -> Iterator[Cell]:
    """Nothing, for another kind of workbook."""
    if content.startswith(ZIP):
        archive = ZipFile(io.BytesIO(content))
        yield from _xlsx_cells(archive) if "xl/workbook.xml" in archive.namelist() else ()
        yield from _ods_cells(archive) if "content.xml" in archive.namelist() else ()


def cell_name(row: int, column: int) -> str:
    before, letter = divmod(column - 1, 26)
    return f"{cell_name(0, before)[:-1] if before else ''}{chr(ord('A') + letter)}{row}"


def _xlsx_cells(archive: ZipFile) -> Iterator[Cell]:
    styles = fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<none/>")
    codes = _BUILT_IN | {own.attrib["numFmtId"]: own.attrib["formatCode"] for own in styles.iterfind("{*}numFmts/*")}
    formats = [codes.get(style.get("numFmtId", "0"), "") for style in styles.iterfind("{*}cellXfs/*")] or ["General"]
    parts = {link.get("Id"): link.attrib["Target"] for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    for sheet in map(_attributes, fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")):
        if sheet.get("state", "visible") != "visible":
            continue
        line = 0
        for row in _elements(archive, "xl/" + parts[sheet["id"]].lstrip("/").removeprefix("xl/"), "row"):
            line, column = int(row.get("r", line + 1)), 0
            for cell in row:
                letters = reversed(cell.get("r", "").rstrip("0123456789"))
                column = sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(letters)) or column + 1
                number = cell.get("t", "n") == "n" and cell.findtext("{*}v")
                if len(cell):
                    yield (
                        sheet["name"],
                        line,
                        column,
                        bool(number and _is_plain(number, formats[int(cell.get("s", 0))])),
                    )


def _is_plain(number: str, code: str) -> bool:
    if float(number) >= 0:  # a second section is for negative numbers, and "_)" only leaves room for its bracket
        code = re.sub(r"_.|;.*", "", code)
    if fixed := _FIXED.fullmatch(code):
        return f"{float(number):{',' if fixed[1] else ''}.{len(fixed[2] or '')}f}" == f"{float(number):.15g}"
    return code.replace("\\", "").lower() in ("general", "@") + ("yyyy-mm-dd",) * float(number).is_integer()


def _ods_cells(archive: ZipFile) -> Iterator[Cell]:
    for table in _elements(archive, "content.xml", "table"):
        name, lines = _attributes(table)["name"], range(1)
        for row in table.iterfind(".//{*}table-row"):
            lines, columns = _next(lines, row, "rows"), range(1)
            for cell in row:
                columns, given = _next(columns, cell, "columns"), _attributes(cell)
                if "value-type" in given:
                    stored = given.get("value", given.get("date-value"))
                    shown = next(("".join(text.itertext()) for text in cell.iterfind("{*}p")), stored)
                    is_plain = shown == stored or ("value" in given and shown == f"{float(given['value']):.15g}")
                    # The far corner first, so that too large a block is refused before it is counted out.
                    yield from ((name, *place, is_plain) for place in product(lines[::-1], columns[::-1]))


def _next(before: range, element: Element, unit: str) -> range:
    """OpenDocument writes equal neighbours once, with their number."""
    return range(before.stop, before.stop + int(_attributes(element).get(f"number-{unit}-repeated", 1)))


def _elements(archive: ZipFile, part: str, tag: str) -> Iterator[Element]:
    for _, element in iterparse(archive.open(part)):
        if element.tag.rpartition("}")[2] == tag:
            yield element
            element.clear()


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}
