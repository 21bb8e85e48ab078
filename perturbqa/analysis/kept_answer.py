import pandas as pd
from IPython.display import display

from perturbqa.analysis.grid import Grid, grids_of
from perturbqa.analysis.verdicts import estimates_table
from perturbqa.display.figures import plot_intervals
from perturbqa.display.html import Html, join, table
from perturbqa.results import changes, estimates
from perturbqa.results.paper import untreated_table
from perturbqa.study.jobs import READINGS, reference_jobs
from perturbqa.study.study import Study


def reference_grids(study: Study) -> list[Grid]:
    return grids_of(study, reference_jobs(study.config))


def reference_table(grids: list[Grid]) -> Html:
    return join(estimates_table(estimates(grid.rows, "f1", ["test"]), f"{grid.model}: F1", ".1f") for grid in grids)


def papers_untreated() -> Html:
    return table(untreated_table(4).rename_axis("tested on"), "The paper's Table 4: F1 without an entropy term")


def show_readings(study: Study, grids: list[Grid]) -> None:
    if grids:
        rows = pd.concat(grid.rows for grid in grids).query("view == 'shuf_word'")
        axes = plot_intervals(estimates(rows, "f1", ["model", "reading"]), "reading", "model", "F1", None)
        if study.config.dev_data == "squad_dev":
            axes.axvspan(*untreated_table(4).loc["shuf_word"].iloc[:2], color="C8", alpha=0.45)
        found = changes(rows, "f1", ["model"], "reading", READINGS[False])
        display(estimates_table(found, "This run: F1 minus that with the answers free"))
