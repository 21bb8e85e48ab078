from collections.abc import Sequence

import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import Grid, headline_grids
from perturbqa.analysis.plots import heat_map, interval_plot
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, join, paragraph, table
from perturbqa.results.paper import MODELS, PAPER_CEILING, paper_table, printed_table
from perturbqa.study.jobs import Test, grid_runs
from perturbqa.study.study import Study


def papers_tables(number: int) -> Html:
    return join(
        table(printed_table(number, model).rename(columns=title_of), f"The paper's Table {number}, {name}")
        for model, name in MODELS.items()
    )


def entropy_table(grid: Grid) -> Html:
    ceilings = ", ".join(dict.fromkeys(f"{value:.2f}" for value in grid.means("ceiling").iloc[0]))
    return grid.summary("entropy", "entropy in nats", 2, f"Ceiling: {ceilings}.")


def heat_maps(grids: list[Grid], metric: str) -> None:
    for grid in grids:
        heat_map(grid.means(metric), f"This run: {grid.model}", grid.means("ceiling") if metric == "entropy" else 100)
    number, top = (3, PAPER_CEILING) if metric == "entropy" else (4, 100)
    for model, name in MODELS.items() if metric in ("entropy", "f1") else ():  # the paper reports nothing else
        heat_map(paper_table(number, model), f"The paper's Table {number}: {name}", top)


def show_summaries(grids: list[Grid], metric: str, title: str, setting: str) -> None:
    display(*[grid.summary(metric, title) for grid in grids] or [paragraph(f"This study's {setting} is empty.")])


def show_differences(grid: Grid, metric: str, what: str, spec: str = "+.1f", tests: tuple[str, ...] = ()) -> None:
    if grid.treated:
        show_intervals(grid, grid.differences(metric, tests), f"{what} minus that of none", spec)


def show_f1_differences(grid: Grid) -> None:
    show_differences(grid, "f1", "F1")


def show_headline_differences(study: Study, tests: Sequence[Test], what: str) -> None:
    for grid in headline_grids(study, tests):
        display(grid.summary("f1", f"{what}, on the larger test sets"))
        show_differences(grid, "f1", f"on the larger sets, {what}")


def show_intervals(grid: Grid, intervals: pd.DataFrame, what: str, spec: str) -> None:
    display(grid.interval_table(intervals, what, spec))
    interval_plot(intervals, f"This run: {grid.model}", what)


def unchanged_note(grid: Grid) -> Html:
    rows = grid.rows[grid.rows["view"] != "clean"].drop_duplicates(["test", "id"])
    counts = (~rows["changed"]).groupby(rows["test"], sort=False).sum()
    return paragraph(", ".join(f"{test} {count}" for test, count in counts.items()), "Questions left unchanged:")


def lambdas_table(study: Study) -> Html:
    used = [(run.model, *term) for run in grid_runs(study.config) for term in study.lambdas(run).items()]
    rows = pd.DataFrame(used, columns=["model", "perturbation", "lambda"]).drop_duplicates()
    return table(rows.set_index("model"), "This run: the lambdas in use")
