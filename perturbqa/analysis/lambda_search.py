"""Section 3.3: what each lambda does to clean and to perturbed questions."""

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import model_names
from perturbqa.analysis.origin import data_note
from perturbqa.analysis.plots import legend_below, new_axes
from perturbqa.display.html import Html, bullets, paragraph, table, with_interval
from perturbqa.intervals import Interval
from perturbqa.study.jobs import is_follow_up, search_jobs, searches
from perturbqa.study.study import Study


def show_searches(study: Study) -> None:
    pairs = [(model, name) for model in study.config.models for name in searches(study.config, model)]
    if not pairs:
        display(
            paragraph("This study searches for no lambda. List perturbations in the setting 'search' to start one.")
        )
    for model, name in pairs:
        search, title = study.search(model, name), f"{model_names(study.config)[model]}, {name}"
        note = data_note(study, search_jobs(study.config, model, name))
        if is_follow_up(study.config, model):
            note = f"The other pages use the first model's lambda instead. {note}"
        display(_table(search, name, title, f"Rule: {study.config.search_rule}. One seed. {note}"))
        for metric, label in (("entropy", "entropy in nats"), ("f1", "F1")):
            _plot(search, metric, name, title, label)
        plt.show()  # beside their table, not after the last one


def show_clean_against_shuffled(study: Study) -> None:
    """Section 3.3's evidence that BERT cannot tell the two apart: its F1 on both moves together."""
    models = [model for model in study.config.models if "shuf_sent" in searches(study.config, model)]
    if not models:
        display(paragraph("This study tries no lambdas for shuf_sent."))
    words = []
    for model in models:
        search, name = study.search(model, "shuf_sent"), model_names(study.config)[model]
        axes = new_axes(f"This run: {name}", "clean F1", "shuf_sent F1", height=3.3)
        for index, (weight, row) in enumerate(search.iterrows()):
            axes.plot(row["clean_f1"], row["perturbed_f1"], "osD^v"[index % 5], label=_tick(weight), markersize=6)
        scores = search[["clean_f1", "perturbed_f1"]].to_numpy()
        limits = (scores.min() - 3, scores.max() + 3)
        axes.plot(limits, limits, color="black", linewidth=0.8, zorder=1)
        axes.set(xlim=limits, ylim=limits)
        legend_below(axes)
        apart = (search["clean_f1"] - search["perturbed_f1"]).abs().max()
        entropies = (search["clean_entropy"] - search["perturbed_entropy"]).abs().max()
        words.append(
            f"{name}: clean F1 runs from {search['clean_f1'].min():.1f} to {search['clean_f1'].max():.1f}. "
            f"shuf_sent is never further from clean than {apart:.1f} points of F1, or {entropies:.2f} nats of entropy."
        )
    if words:
        plt.show()
        display(bullets(words, "In this run, with one seed:"))


def _table(search: pd.DataFrame, name: str, title: str, note: str) -> Html:
    changes = search[["f1_change_value", "f1_change_low", "f1_change_high"]].itertuples(index=False)
    cells = pd.DataFrame(
        {
            "clean entropy": search["clean_entropy"].map("{:.2f}".format),
            f"{name} entropy": search["perturbed_entropy"].map("{:.2f}".format),
            "clean F1": search["clean_f1"].map("{:.1f}".format),
            "change [95%]": [with_interval(Interval(*change), "+.1f") for change in changes],
            f"{name} F1": search["perturbed_f1"].map("{:.1f}".format),
            "chosen": search["chosen"].map({True: "yes", False: ""}),
        }
    )
    cells.loc[0.0, "change [95%]"] = ""
    return table(cells.rename(index=_tick), f"This run, {title}", note)


def _plot(search: pd.DataFrame, metric: str, name: str, title: str, label: str) -> None:
    axes = new_axes(title, "lambda", label, height=2.6)
    ticks = [_tick(weight) for weight in search.index]
    axes.plot(ticks, search[f"clean_{metric}"], "o-", label="clean")
    axes.plot(ticks, search[f"perturbed_{metric}"], "s--", label=name)
    axes.set_ylim(0, 100 if metric == "f1" else None)
    legend_below(axes)


def _tick(weight: float) -> str:
    return f"{weight:g}" if weight else "0 (none)"
