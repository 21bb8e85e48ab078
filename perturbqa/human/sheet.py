"""The rows of a file of answers, however a spreadsheet has saved it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perturbqa.data.table import read_tables
from perturbqa.data.values import plain_name
from perturbqa.errors import PerturbQAError

Layout = Sequence[str]
"""The columns that one kind of file must have."""


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]  # by the plain name of their column

    def __getitem__(self, column: str) -> str:
        """A missing cell is empty, since Turk and spreadsheets both leave off a row's last empty ones."""
        return self.cells.get(plain_name(column), "")


def read_sheet(path: Path, layouts: Sequence[Layout], row_id: re.Pattern[str]) -> tuple[Layout, list[Row]]:
    """Return the first of `layouts` whose columns some line names, and every other row that is not empty.

    A line above the header comes back as a row without cells, so that the caller can report it.
    `row_id` matches what each row holds once, which shows where a stray quotation mark has merged rows.
    """

    def fewest_missing(names: Sequence[str]) -> list[str]:
        return min((_missing_columns(names, layout) for layout in layouts), key=len)

    # Only ids and offsets are scored, so a damaged cell of free text does no harm.
    table, *other_tables = read_tables(path, fewest_missing, forgiving=True)
    if other_tables:
        raise PerturbQAError(f"{other_tables[0].source}: a second sheet of answers; save each as a file of its own")
    layout = next((layout for layout in layouts if not _missing_columns(table.names, layout)), None)
    if not layout:
        problem = "no line names" if any(table.first_lines) else "the file is empty; expected"
        expected = "; or ".join(", ".join(columns) for columns in layouts)
        raise PerturbQAError(f"{path}: {problem} the columns {expected}")
    header = [plain_name(name) for name in table.names]
    if repeated := [column for column in layout if header.count(plain_name(column)) > 1]:
        raise PerturbQAError(f"{table.source}, line {table.header_line}: two columns are named {repeated[0]}")

    rows = [Row(f"{table.source}, line {line}", {}) for line in table.title_lines]
    for line, cells in table.rows(is_whole_row=lambda cells: any(map(row_id.search, cells))):
        plain_cells = [plain_name(cell) for cell in cells]
        if any(plain_cells) and plain_cells != header:  # joined files repeat the header
            by_column = {column: cell.strip() for column, cell in zip(header, cells, strict=False)}
            rows.append(Row(f"{table.source}, line {line}", by_column))
    return layout, rows


def _missing_columns(names: Sequence[str], layout: Layout) -> list[str]:
    plain_names = set(map(plain_name, names))
    return [column for column in layout if plain_name(column) not in plain_names]
