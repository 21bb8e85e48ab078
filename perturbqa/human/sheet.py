"""The rows of a file of answers, however a spreadsheet has saved it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perturbqa.data.table import read_tables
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

    def lacking(names: Sequence[str], among: Sequence[Sequence[str]] = layouts) -> list[str]:
        plain = set(map(plain_name, names))
        return min(([column for column in layout if plain_name(column) not in plain] for layout in among), key=len)

    table, *other_sheets = read_tables(path, lacking, forgiving=True)  # the scored cells are ids and offsets
    if other_sheets:
        raise PerturbQAError(f"{other_sheets[0].source}: a second sheet of answers; save each as a file of its own")
    layout = next((layout for layout in layouts if not lacking(table.names, [layout])), None)
    if not layout:
        problem = "no line names" if any(table.top) else "the file is empty; expected"
        raise PerturbQAError(f"{path}: {problem} the columns {'; or '.join(map(', '.join, layouts))}")
    header = [plain_name(name) for name in table.names]
    if twice := [column for column in layout if header.count(plain_name(column)) > 1]:
        raise PerturbQAError(f"{table.source}, line {table.header_line}: two columns are named {twice[0]}")
    rows = [Row(f"{table.source}, line {line}", {}) for line in table.title_lines]
    for line, cells in table.rows(is_row=lambda cells: any(map(row_id.search, cells))):
        plain = [plain_name(cell) for cell in cells]
        if any(plain) and plain != header:  # joined files repeat the header
            rows.append(Row(f"{table.source}, line {line}", dict(zip(header, map(str.strip, cells), strict=False))))
    return layout, rows
