"""The rows of a CSV file, however a spreadsheet has saved it."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perturbqa.data.content import blocks
from perturbqa.data.table import SEPARATORS
from perturbqa.data.values import plain_name
from perturbqa.errors import PerturbQAError


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """Empty for a missing cell: Turk and spreadsheets both leave off a row's last empty ones."""
        return self.cells.get(plain_name(column), "")


def read_sheet(
    path: Path, layouts: Sequence[Sequence[str]], row_id: re.Pattern[str]
) -> tuple[Sequence[str], list[Row]]:
    """The first of `layouts` whose columns some line names, and every other row that is not empty.

    A line above the header comes back as a row without cells, so that the caller can report it.
    `row_id` matches what each row holds once, which shows where a stray quotation mark has merged rows.
    """
    lines = io.StringIO(_decode(path), newline=None).readlines()
    # The limit is global, and Turk's results repeat whole passages.
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    for index, line in enumerate(lines):
        for delimiter in SEPARATORS:
            header = [plain_name(cell) for cell in _split(line, delimiter)]
            for layout in layouts:
                if all(plain_name(column) in header for column in layout):
                    if twice := [column for column in layout if header.count(plain_name(column)) > 1]:
                        raise PerturbQAError(f"{path}, line {index + 1}: two columns are named {twice[0]}")
                    titles = [Row(f"{path}, line {n + 1}", {}) for n in range(index) if plain_name(lines[n])]
                    return layout, [*titles, *_rows(path, lines, index + 1, delimiter, header, row_id)]
    expected = "; or ".join(", ".join(layout) for layout in layouts)
    raise PerturbQAError(
        f"{path}: {'no line names' if lines else 'the file is empty; expected'} the columns {expected}"
    )


def _decode(path: Path) -> str:
    data = b"".join(blocks(path))
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if not encoding.startswith("utf-8"):
            raise PerturbQAError(f"{path}, byte {error.start}: damaged or cut-off {encoding.upper()} text") from error
        return data.decode("cp1252", errors="replace")  # a wrong code page is harmless: the scored cells are ASCII


def _rows(
    path: Path, lines: list[str], first: int, delimiter: str, header: list[str], row_id: re.Pattern[str]
) -> Iterator[Row]:
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    start = first
    for cells in reader:
        place, end = f"{path}, line {start + 1}", first + reader.line_num
        if sum(bool(row_id.search(line)) for line in lines[start:end]) > 1:
            raise PerturbQAError(f"{place}: a quotation mark opens a cell and is not closed before the next row")
        start = end
        cells = _unwrapped(cells, delimiter)
        plain = [plain_name(cell) for cell in cells]
        if any(plain) and plain != header:  # joined files repeat the header
            yield Row(place, {column: cell.strip() for column, cell in zip(header, cells, strict=False)})


def _split(line: str, delimiter: str) -> list[str]:
    return _unwrapped(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), delimiter)


def _unwrapped(cells: list[str], delimiter: str) -> list[str]:
    """A spreadsheet that expects another delimiter puts each line into one cell, and saves it in quotes."""
    if len(cells) == 1 and delimiter in cells[0]:
        return next(csv.reader([cells[0].replace("\n", " ")], delimiter=delimiter))
    return cells
