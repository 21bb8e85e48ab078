"""Figures. They have their own white ground, so they read the same in light and dark themes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from matplotlib.axes import Axes
from matplotlib_inline.backend_inline import set_matplotlib_formats

WIDTH = 4.1  # inches: two figures fit side by side in the book, and one fits a phone


def use_book_style() -> None:
    style = {"figure.constrained_layout.use": True, "text.parse_math": False, "svg.hashsalt": "perturbqa"}
    sns.set_theme("paper", "whitegrid", "colorblind", rc=style | {"axes.titlesize": 10, "legend.fontsize": 8})
    if get_ipython():
        set_matplotlib_formats("svg")


def new_axes(title: str, x: str = "", y: str = "", height: float = 3.0) -> Axes:
    _, axes = plt.subplots(figsize=(WIDTH, height))
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes


def heat_map(values: pd.DataFrame, title: str, top: float | pd.DataFrame, spec: str = ".1f") -> None:
    """Each cell is coloured by its share of `top`, which may differ from cell to cell."""
    axes = new_axes(title, height=1.5 + 0.27 * len(values))
    sns.heatmap(values / top, vmin=0, vmax=1, cmap="viridis", annot=values, fmt=spec, cbar=False, linewidths=1, ax=axes)
    axes.set(xlabel="tested on", ylabel="trained against")
    axes.set_xticks(np.arange(values.shape[1]) + 0.5, values.columns, rotation=25, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(values)) + 0.5, values.index, rotation=0)


def interval_plot(intervals: pd.DataFrame, title: str, x: str) -> None:
    axes = new_axes(title, x, "trained against", height=1.45 + 0.11 * intervals.size + 0.08 * len(intervals))
    draw_intervals(axes, intervals)
    legend_below(axes, "tested on")


def draw_intervals(axes: Axes, intervals: pd.DataFrame, reference: float | None = 0.0, first_colour: int = 0) -> None:
    """Each cell is an `Interval`, and gets a dot and a bar. Each row gets a band, and each column a colour."""
    shifts = 0.8 * ((np.arange(intervals.shape[1]) + 0.5) / intervals.shape[1] - 0.5)
    for index, (shift, (name, column)) in enumerate(zip(shifts, intervals.items(), strict=True), first_colour):
        value, low, high = np.array(column.tolist()).T
        rows, colour = np.arange(len(column)) + shift, f"C{index}"
        axes.hlines(rows, low, high, color=colour)
        axes.plot(value, rows, "osD^v"[index % 5], color=colour, label=name, markersize=4)
    if reference is not None:
        axes.axvline(reference, color="black", linewidth=0.8)
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])  # with more, signed labels run together
    axes.set_yticks(range(len(intervals)), intervals.index)
    axes.set_ylim(len(intervals) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    for row in range(0, len(intervals), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.94", zorder=0)


def legend_below(axes: Axes, title: str | None = None) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if existing := axes.get_legend():
        existing.remove()
    longest = max(map(len, labels))
    columns = 3 if longest < 14 else 2 if longest < 26 else 1
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, title=title)
