"""pandas' tables, with a caption and with users' names escaped, for a page or a paper."""

import unicodedata
from collections.abc import Sequence
from html import escape, unescape
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from perturbqa.display.html import NOT_MATH, with_interval
from perturbqa.errors import PerturbQAError
from perturbqa.intervals import Interval

_TEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}  # `\\` would take those two for options
_TEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\xa0": "~", "\n": " "}
_TEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "±": r"$\pm$", "×": r"$\times$"}


class Table(Styler):
    """A `Styler`, to which you can add. Its `data` is the table."""

    digits = 1

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """Plain LaTeX, which needs no package. The styles of the page are left out."""
        style = self.data.rename_axis([name and _tex(name) for name in self.data.index.names]).style
        style.format(lambda cell: f"{cell:,.{self.digits}f}" if isinstance(cell, float) else _tex(cell), na_rep="--")
        style.format_index(_tex).format_index(_tex, axis="columns")
        plain = {"caption": _tex(unescape(self.caption)), "multirow_align": "naive", "multicol_align": "c"}
        return style.to_latex(buf, **plain | options)


def styled(table: pd.DataFrame, caption: str, precision: int = 1) -> Table:
    style = Table(table.rename_axis(columns=[None] * table.columns.nlevels))
    style.digits = precision
    style.format(precision=precision, na_rep="–", thousands=",", escape="html")
    style.format_index(_html).format_index(_html, axis="columns")
    return style.set_caption(escape(caption)).set_table_attributes(f'class="{NOT_MATH}"')


def interval_table(
    found: pd.DataFrame, index: str | Sequence[str], columns: str | Sequence[str], caption: str, spec: str = "+.1f"
) -> Table:
    """A pivot of estimates or changes, in which each interval stands under its value."""

    def cell(value: float, low: float, high: float) -> str:
        text = with_interval(Interval(value, low, high), spec)
        return text.partition(" ")[0] if np.isnan(low) else text.replace(" [", "\n[")

    labels = [name for own in (index, columns) for name in ([own] if isinstance(own, str) else own)]
    if found.duplicated(labels).any():
        raise PerturbQAError(f"Two results have the same {', '.join(labels)}; add what tells them apart to the index")
    cells = found.assign(cell=[cell(*row) for row in found[["value", "low", "high"]].to_numpy()])
    table = cells.fillna(dict.fromkeys(labels, "–")).pivot_table("cell", index, columns, aggfunc="first", sort=False)
    style = styled(table, caption).set_table_attributes(f'class="intervals {NOT_MATH}"')
    return style.set_table_styles([{"selector": "td", "props": "white-space: pre"}])


def _label(value: Any) -> str:
    """A lambda of 0.001 keeps its digits."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _html(value: Any) -> str:
    return escape(_label(value))


def _tex(value: Any) -> str:
    def spelt(sign: str) -> str:
        if "α" <= sign <= "ω" and sign not in "ος":
            return f"$\\{unicodedata.name(sign).split()[-1].lower().replace('lamda', 'lambda')}$"
        return _TEX.get(sign, sign)

    return "".join(map(spelt, _label(value)))
