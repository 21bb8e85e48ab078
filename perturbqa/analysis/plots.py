import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from perturbqa.display.figures import WIDTH, plot_intervals, use_book_style

__all__ = ["WIDTH", "heat_map", "interval_plot", "new_axes", "use_book_style"]


def new_axes(title: str, x: str = "", y: str = "", height: float = 3.0) -> Axes:
    _, axes = plt.subplots(figsize=(WIDTH, height))
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes


def interval_plot(intervals: pd.DataFrame, title: str, x: str) -> None:
    cells = [(name, test, *interval) for test in intervals for name, interval in intervals[test].items()]
    found = pd.DataFrame(cells, columns=["condition", "test", "value", "low", "high"])
    plot_intervals(found, "condition", "test", x).set_title(title)


def heat_map(values: pd.DataFrame, title: str, top: float | pd.DataFrame, spec: str = ".1f") -> None:
    axes = new_axes(title)
    sns.heatmap(values / top, vmin=0, vmax=1, cmap="viridis", annot=values, fmt=spec, cbar=False, ax=axes)
    axes.set(xlabel="tested on", ylabel="trained against")
