from dataclasses import replace

import pandas as pd

from perturbqa.analysis.grid import Grid, grids_of
from perturbqa.analysis.verdicts import estimates_table
from perturbqa.display.html import Html, join, table
from perturbqa.intervals import Interval, difference_interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.results import cues, learnt
from perturbqa.study.jobs import spacing_jobs
from perturbqa.study.study import Study


def spacing_grids(study: Study) -> list[Grid]:
    grids = grids_of(study, spacing_jobs(study.config))
    return [replace(grid, rows=grid.rows.assign(condition=grid.rows["spacing"].fillna("none"))) for grid in grids]


def changes_from_untouched(grid: Grid, metric: str) -> pd.DataFrame:
    tests = grid.rows.drop_duplicates("test").set_index("test")
    untouched = {data: test for test, data in tests.loc[tests["view"] == CLEAN, "data"].items()}

    def change(condition: str, test: str) -> Interval:
        before = untouched[tests.loc[test, "data"]]
        return difference_interval(grid.values(metric, condition, test), grid.values(metric, condition, before))

    return grid.cells(change, tests=list(tests.index[tests["view"] != CLEAN]))


def spacing_findings(grid: Grid) -> Html:
    shares = estimates_table(learnt(grid.rows[grid.rows["test"] == grid.rows["view"]]), "% learnt", ".0f")
    changes = (grid.interval_table(grid.differences(name), f"{name} minus that of none") for name in ("entropy", "f1"))
    return shares + join(changes)


def cue_table(study: Study) -> Html:
    sums = cues(study).groupby(["tokenizer", "test"], sort=False).sum().astype(float)
    cells = {
        "contexts whose text changes": sums["text_changed"].astype(int),
        "of those, ids change too, %": 100 * sums["ids_changed"] / sums["text_changed"],
        "tokens that are new, %": 100 * sums["new_tokens"] / sums["tokens"],
    }
    return table(pd.DataFrame(cells).round(1), "This run: what each tokenizer sees of the spaces")
