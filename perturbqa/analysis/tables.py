"""The paper's Tables 3 to 6: this run's, and the paper's own beside them."""

import math
from collections.abc import Sequence

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import Grid, headline_grids, model_names
from perturbqa.analysis.plots import heat_map, interval_plot
from perturbqa.analysis.words import signs_in_words
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, join, paragraph, table
from perturbqa.results.paper import MODELS, PAPER_CEILING, paper_table, printed_table
from perturbqa.study.jobs import Test, grid_runs, is_follow_up, is_searched
from perturbqa.study.study import Study

_ABSTAINS = 0.05  # the mean probability of the first position above which entropy is misleading
_NO_COMPARISON = "A comparison needs the condition none and at least one other."


def papers_tables(number: int) -> Html:
    note = "The paper's numbers: mean ± standard deviation over 3 seeds."
    return join(
        table(printed_table(number, model).rename(columns=title_of), f"The paper's Table {number}, {name}", note)
        for model, name in MODELS.items()
    )


def entropy_table(grid: Grid) -> Html:
    ceilings = grid.means("ceiling").iloc[0]
    note = f"The ceiling is {ceilings.iloc[0]:.2f}."
    if ceilings.round(2).nunique() > 1:
        note = f"Mean ceilings: {', '.join(f'{test} {value:.2f}' for test, value in ceilings.items())}."
    if not math.isclose(ceilings.min(), PAPER_CEILING, abs_tol=0.005):
        note += f" The paper's is {PAPER_CEILING:.2f}, so the values do not compare with its Table 3."
    if grid.means("first_position").max().max() > _ABSTAINS:
        note += (
            " This model at times abstains, as SQuAD 2.0 checkpoints do, by putting its probability on the first "
            "position. That lowers entropy without being an answer, and the paper's models were not trained to do it."
        )
    return grid.summary("entropy", "entropy in nats", 2, note)


def heat_maps(grids: list[Grid], metric: str) -> None:
    """This run's heat map for each model, then the paper's two, each coloured from 0 to its ceiling."""
    number, papers_top, spec = (3, PAPER_CEILING, ".1f") if metric == "entropy" else (4, 100, ".0f")
    for grid in grids:
        top = grid.means("ceiling") if metric == "entropy" else 100
        heat_map(grid.means(metric), f"This run: {grid.model}", top, spec)
    for model, name in MODELS.items():
        heat_map(paper_table(number, model), f"The paper: {name}", papers_top, spec)


def show_summaries(grids: list[Grid], metric: str, title: str, setting: str) -> None:
    """A table for each model, or the reason why there is none: the `setting` lists no data."""
    display(*[grid.summary(metric, title) for grid in grids] or [paragraph(f"This study's {setting} is empty.")])


def show_differences(grid: Grid, metric: str, what: str, spec: str = "+.1f", tests: tuple[str, ...] = ()) -> None:
    """Each condition minus `none`, as a table and a plot."""
    if grid.treated:
        show_intervals(grid, grid.differences(metric, tests), f"{what} minus that of none", spec)
    else:
        display(paragraph(_NO_COMPARISON))


def show_f1_differences(grid: Grid) -> None:
    """With the rises and falls read out, since no verdict looks for a rise under a single perturbation."""
    if not grid.treated:
        display(paragraph(_NO_COMPARISON))
        return
    differences = grid.differences("f1")
    show_intervals(grid, differences, "F1 minus that of none", "+.1f")
    display(signs_in_words(differences, "F1"))


def show_headline_differences(study: Study, tests: Sequence[Test], what: str) -> None:
    """Only where some conditions were asked more questions than the others."""
    for grid in headline_grids(study, tests):
        plt.show()  # earlier figures belong to the smaller sets
        display(grid.summary("f1", f"{what}, on the larger test sets"))
        show_differences(grid, "f1", f"on the larger sets, {what}")


def show_intervals(grid: Grid, intervals: pd.DataFrame, what: str, spec: str) -> None:
    display(grid.interval_table(intervals, what, spec))
    interval_plot(intervals, f"This run: {grid.model}", f"{what} (95% interval)")


def unchanged_note(grid: Grid) -> Html:
    rows = grid.rows[grid.rows["view"] != "clean"].drop_duplicates(["test", "id"])
    counts = (~rows["changed"]).groupby(rows["test"], sort=False).sum()
    listed = ", ".join(f"{test} {count}" for test, count in counts.items())
    return paragraph(f"{listed}, of {rows['id'].nunique():,}. They stay in the means.", "Questions left unchanged:")


def lambdas_table(study: Study) -> Html:
    config, rows = study.config, {}
    for run in grid_runs(config):
        search = "the first model's search" if is_follow_up(config, run.model) else "the search"
        for name, weight in study.lambdas(run).items():
            rows[model_names(config)[run.model], name] = {
                "lambda": f"{weight:g}",
                "from": search if is_searched(config, name) else "stated by us",
            }
    if not rows:
        return paragraph("No condition of this study has an entropy term.")
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "perturbation"])
    return table(frame.droplevel("model") if len(config.models) == 1 else frame, "This run: the lambdas in use")
