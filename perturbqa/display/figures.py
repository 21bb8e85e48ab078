"""The book's style of figure, and the one plot that seaborn lacks: intervals that are already computed."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from matplotlib.axes import Axes
from matplotlib_inline.backend_inline import set_matplotlib_formats

WIDTH = 5.2  # inches: still legible when a phone scales it down
PER_MODEL = {"row": "model", "height": 2.7, "aspect": 1.55}  # for seaborn: a panel for each model, as wide as that

_MARKERS = "osD^v"  # so that hues can be told apart without colour
_STYLE = {
    "figure.figsize": (WIDTH, 2.8),
    "savefig.bbox": "tight",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "grid.color": "0.9",
    "text.parse_math": False,  # a dollar sign in a user's name for something stays one
    "pdf.fonttype": 42,  # real fonts, which publishers ask for
    "svg.hashsalt": "perturbqa",  # the same figure gives the same file
}


def use_book_style() -> None:
    """Set the style of all figures. They keep a white ground, so they read the same in light and dark themes."""
    sns.set_theme("paper", "whitegrid", "colorblind", rc=_STYLE)
    if get_ipython():
        set_matplotlib_formats("svg")


def plot_intervals(found: pd.DataFrame, y: str, hue: str, xlabel: str, reference: float | None = 0) -> Axes:
    """Draw a dot at each `value` and a bar from `low` to `high`, in a band for each `y` and a colour for each `hue`."""
    bands = pd.Index(found[y].unique())
    hues = found[hue].unique()
    band_height = 0.12 + 0.08 * len(hues)  # inches
    _, axes = plt.subplots(figsize=(WIDTH, 1.0 + len(bands) * band_height), layout="constrained")
    for index, (name, intervals) in enumerate(found.groupby(hue, sort=False)):
        offset_in_band = 0.75 * ((index + 0.5) / len(hues) - 0.5)
        places = bands.get_indexer(intervals[y]) + offset_in_band
        axes.hlines(places, intervals["low"], intervals["high"], color=f"C{index}", linewidth=1.8)
        marker = _MARKERS[index % len(_MARKERS)]
        axes.plot(intervals["value"], places, marker, color=f"C{index}", label=name, markersize=4.5)
    if reference is not None:
        axes.axvline(reference, color="black", linewidth=0.8)
    for band in range(0, len(bands), 2):
        axes.axhspan(band - 0.5, band + 0.5, color="0.96", zorder=0)
    axes.set_yticks(np.arange(len(bands)), bands)
    axes.set(xlabel=xlabel, ylim=(max(len(bands), 1) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])  # with more, signed labels run together
    axes.grid(axis="y", visible=False)
    if len(hues):
        columns = 3 if max(len(str(name)) for name in hues) < 24 else 2
        axes.figure.legend(loc="outside upper center", ncols=columns, handletextpad=0.1, columnspacing=1)
    return axes
