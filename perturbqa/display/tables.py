"""pandas' tables, with a caption and with users' names escaped."""

from collections.abc import Sequence
from html import escape

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from perturbqa.display.html import NOT_MATH, with_interval
from perturbqa.intervals import Interval


def styled(table: pd.DataFrame, caption: str, precision: int = 1) -> Styler:
    """A `Styler`, to which you can add. Its `data` is the table."""
    style = table.rename_axis(columns=[None] * table.columns.nlevels).style
    style.format(precision=precision, na_rep="–", thousands=",", escape="html")
    style.format_index(escape="html", precision=2).format_index(escape="html", axis="columns")
    return style.set_caption(escape(caption)).set_table_attributes(f'class="{NOT_MATH}"')


def interval_table(
    found: pd.DataFrame, index: str | Sequence[str], columns: str | Sequence[str], caption: str, spec: str = "+.1f"
) -> Styler:
    """A pivot of estimates or changes, in which each interval stands under its value."""

    def cell(value: float, low: float, high: float) -> str:
        text = with_interval(Interval(value, low, high), spec)
        return text.partition(" ")[0] if np.isnan(low) else text.replace(" [", "\n[")

    cells = found.assign(cell=[cell(*row) for row in found[["value", "low", "high"]].to_numpy()])
    table = cells.pivot_table("cell", index, columns, aggfunc="first", sort=False)
    style = styled(table, caption).set_table_attributes(f'class="intervals {NOT_MATH}"')
    return style.set_table_styles([{"selector": "td", "props": "white-space: pre"}])
