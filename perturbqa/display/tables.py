"""pandas' tables, with a caption and with users' names escaped, for a page or a paper."""

import unicodedata
from collections.abc import Sequence
from html import escape, unescape
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from IPython.display import display
from pandas.io.formats.style import Styler

from perturbqa.display.html import NOT_MATH, with_interval
from perturbqa.errors import PerturbQAError
from perturbqa.intervals import Interval

_TEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "[": "{[}",  # the `\\` that ends a row would take this and the star for its options
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\xa0": "~",
    "\n": " ",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
}
_TWO_SEEDS = (
    "With two seeds an interval is very wide, since two runs say little about how far seeds differ. "
    "A third seed would cut that part of it to about a third."
)


class Table(Styler):
    """A pandas `Styler` that can also be saved for a paper. Its `data` is the table."""

    digits = 1

    def _ipython_display_(self) -> None:
        """A notebook leaves out a table with no cells, as where a study has nothing to compare."""
        if not self.data.empty:
            display({"text/html": self.to_html(), "text/plain": unescape(self.caption)}, raw=True)

    def save(self, stem: Path) -> None:
        """Write the table to STEM.tex and STEM.csv."""
        with stem.with_name(f"{stem.name}.tex").open("w", encoding="utf-8") as file:
            self.to_latex(file)
        inert = self.data.rename(index=_no_formula, columns=_no_formula)
        inert.to_csv(stem.with_name(f"{stem.name}.csv"), encoding="utf-8-sig")  # or Excel would misread the ±

    def to_latex(self, buf: str | Path | TextIO | None = None, **options: Any) -> str | None:
        """Return or write plain LaTeX, which needs no package. The styles of the page are left out."""
        index_names = [_tex(name) if name else name for name in self.data.index.names]
        style = self.data.rename_axis(index_names).style
        style.format(self._tex_cell, na_rep="--")
        style.format_index(_tex).format_index(_tex, axis="columns")
        defaults = {"caption": _tex(unescape(self.caption)), "multirow_align": "naive", "multicol_align": "c"}
        return style.to_latex(buf, **(defaults | options))

    def _tex_cell(self, cell: object) -> str:
        return f"{cell:,.{self.digits}f}" if isinstance(cell, float) else _tex(cell)


def styled(table: pd.DataFrame, caption: str, precision: int = 1) -> Table:
    """Return a table with a caption, for a page or for LaTeX."""
    style = Table(table.rename_axis(columns=[None] * table.columns.nlevels))
    style.digits = precision
    style.format(precision=precision, na_rep="–", thousands=",", escape="html")
    style.format_index(_html).format_index(_html, axis="columns")
    return style.set_caption(escape(caption)).set_table_attributes(_attributes(table))


def two_line_table(table: pd.DataFrame, caption: str) -> Table:
    """Return a table of ready-made cells, in which a second line, if there is one, is set smaller."""
    style = styled(table, caption).set_table_attributes(_attributes(table, "intervals"))
    # A minus sign as in the book's prose, and no line break between ± and its number.
    style.format(lambda cell: escape(cell).replace("-", "−").replace("± ", "±\N{NO-BREAK SPACE}"), na_rep="–")
    return style.set_table_styles([{"selector": "td", "props": "white-space: pre"}])


def interval_table(
    found: pd.DataFrame, index: str | Sequence[str], columns: str | Sequence[str], caption: str, spec: str = "+.1f"
) -> Table:
    """Return a pivot of estimates or changes, in which each interval stands under its value."""

    def cell(value: float, low: float, high: float) -> str:
        return with_interval(Interval(value, low, high), spec).replace(" [", "\n[")

    labels = [*_as_list(index), *_as_list(columns)]
    if found.duplicated(labels).any():
        raise PerturbQAError(f"Two results have the same {', '.join(labels)}; add what tells them apart to the index")
    cells = found.assign(cell=[cell(*row) for row in found[["value", "low", "high"]].to_numpy()])
    cells = cells.fillna(dict.fromkeys(labels, "–"))  # a pivot drops the rows that lack a label
    table = cells.pivot_table("cell", index, columns, aggfunc="first", sort=False)
    if "seeds" in found and (found["seeds"] == 2).any():
        caption = f"{caption.removesuffix('.')}. {_TWO_SEEDS}"
    return two_line_table(table, caption)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _attributes(table: pd.DataFrame, *classes: str) -> str:
    """Return a table's HTML attributes. On a phone, the book sets the labels of a wide table above their numbers."""
    columns = len(table.columns)
    names = [*classes, NOT_MATH, "wide"] if columns > 2 else [*classes, NOT_MATH]
    return f'class="{" ".join(names)}" style="--columns:{columns}"'


def _label(value: object) -> str:
    """Spell a label. A lambda of 0.001 keeps its digits, whatever the precision of the cells."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _no_formula(label: object) -> object:
    """Quote a name that starts like a formula, which a spreadsheet would run."""
    return f"'{label}" if isinstance(label, str) and label.startswith(("=", "+", "-", "@")) else label


def _html(value: object) -> str:
    return escape(_label(value))


def _tex(value: object) -> str:
    return "".join(map(_tex_character, _label(value)))


def _tex_character(character: str) -> str:
    if "α" <= character <= "ω" and character not in "ος":  # LaTeX has no command of their name for those two
        letter = unicodedata.name(character).split()[-1].lower()
        command = "lambda" if letter == "lamda" else letter  # Unicode spells it without the b
        return f"$\\{command}$"
    return _TEX.get(character, character)
