import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from perturbqa.display.figures import use_book_style

__all__ = ["heat_map", "use_book_style"]


def heat_map(values: pd.DataFrame, title: str, top: float | pd.DataFrame, spec: str = ".1f") -> None:
    _, axes = plt.subplots()
    sns.heatmap(values / top, vmin=0, vmax=1, cmap="viridis", annot=values, fmt=spec, cbar=False, ax=axes)
    axes.set(title=title, xlabel="tested on", ylabel="trained against")
