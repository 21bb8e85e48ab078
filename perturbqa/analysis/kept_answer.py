"""Which reading of `shuf_word` gives the paper's Table 4: every gold span kept whole, the first, or none."""

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import Grid, grids_of
from perturbqa.analysis.plots import draw_intervals, legend_below, new_axes
from perturbqa.display.html import Html, bullets, paragraph, table, with_interval
from perturbqa.intervals import Interval, difference_interval, mean_interval
from perturbqa.results.paper import MODELS, paper_table, untreated_table
from perturbqa.study.jobs import READINGS, UNTRAINED, reference_jobs
from perturbqa.study.study import Study

_SHUFFLES = {f"shuf_word, {reading}": reading for reading in READINGS.values()}
_NOT_SQUAD = "These questions are not SQuAD dev, so they say nothing about the paper's table."


def reference_grids(study: Study) -> list[Grid]:
    return grids_of(study, reference_jobs(study.config))


def reference_table(grids: list[Grid]) -> Html:
    if not grids:
        return paragraph("This study has no checkpoints to test. List some in the setting 'reference_models'.")
    tests = sorted(grids[0].tests, key=lambda test: list(_SHUFFLES).index(test) if test in _SHUFFLES else -1)
    cells = _f1(grids, tests).map(lambda interval: with_interval(interval, ".1f"))
    note = f"95% bootstrap intervals over {grids[0].rows['id'].nunique():,} questions. {grids[0].note}"
    return table(cells.rename_axis("tested on"), "This run: F1 of checkpoints as they are", note)


def papers_untreated() -> Html:
    cells = untreated_table(4).map("{:.1f}".format).rename_axis("tested on")
    return table(cells, "The paper's Table 4: F1 without an entropy term", "The paper's numbers.")


def show_readings(study: Study, grids: list[Grid]) -> None:
    if not grids or "shuf_word" not in study.config.perturbations:
        display(paragraph("This comparison needs reference_models, and shuf_word among the perturbations."))
        return
    scores, papers = _f1_by_reading(grids), _papers_f1()
    axes = new_axes("This run: F1 under shuf_word", "F1 (95% interval)", height=2.9)
    draw_intervals(axes, scores, reference=None)
    if study.config.dev_data == "squad_dev":
        axes.axvspan(min(papers), max(papers), color="C8", alpha=0.45, linewidth=0, label="the paper's two models")
    legend_below(axes)
    plt.show()
    display(bullets(readings_in_words(study, grids) or [_NOT_SQUAD], "In this run:"), _costs(grids))


def readings_in_words(study: Study, grids: list[Grid]) -> list[str]:
    """A sentence for each reading, or none if the study cannot be held against the paper's table."""
    if not grids or "shuf_word" not in study.config.perturbations or study.config.dev_data != "squad_dev":
        return []
    rows = _f1_by_reading(grids).iterrows()
    return [f"{reading.capitalize()}: {against_range(row, _papers_f1())}." for reading, row in rows]


def against_range(scores: "pd.Series[Interval]", papers: list[float]) -> str:
    """Where the checkpoints' intervals lie, measured from the paper's two values."""
    low, high = min(papers), max(papers)
    places = {
        "above": sum(score.low > high for score in scores),
        "overlapping": sum(score.low <= high and score.high >= low for score in scores),
        "below": sum(score.high < low for score in scores),
    }
    values = sorted(score.value for score in scores)
    counted = ", ".join(f"{count} of {len(scores)} intervals {place}" for place, count in places.items() if count)
    span = " to ".join(dict.fromkeys(f"{value:.1f}" for value in (values[0], values[-1])))
    return f"F1 {span}, with {counted} the paper's {low:.1f} to {high:.1f}"


def _f1(grids: list[Grid], tests: list[str]) -> pd.DataFrame:
    columns = {g.model: pd.Series({t: mean_interval(g.values("f1", UNTRAINED, t)) for t in tests}) for g in grids}
    return pd.DataFrame(columns)


def _f1_by_reading(grids: list[Grid]) -> pd.DataFrame:
    return _f1(grids, list(_SHUFFLES)).rename(index=_SHUFFLES)


def _papers_f1() -> list[float]:
    return [paper_table(4, model).loc["none", "shuf_word"] for model in MODELS]


def _costs(grids: list[Grid]) -> Html:
    *kept, free = _SHUFFLES

    def gain(grid: Grid, test: str) -> str:
        whole, scattered = (grid.values("f1", UNTRAINED, name) for name in (test, free))
        return with_interval(difference_interval(whole, scattered), "+.1f")

    cells = pd.DataFrame({grid.model: {_SHUFFLES[test]: gain(grid, test) for test in kept} for grid in grids})
    note = f"95% bootstrap intervals, paired by question. {grids[0].note}"
    return table(cells.rename_axis("reading"), "This run: F1 minus that with the answers free", note)
