"""The numbers of the paper's Tables 3 to 6."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from perturbqa.data.sources import SOURCES, title_of
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.perturbations.view import CLEAN

PAPER_CEILING = 2 * math.log(384)
READERS = {"bert-base": "paper's BERT", "roberta-base": "paper's RoBERTa", "human": "paper's people"}
_TABLES = {
    "cross_perturbation": (3, 4),
    "other_domains": (5,),
    "adversarial": (6,),
    "headline": (4, 5, 6),
    "tables": (3, 4, 5, 6),
}


def paper_rows(experiment: str, people: bool = False, beside: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the paper's means, labelled like the rows of `study.frame(experiment)`, so that both can be concatenated.

    `f1_sd` and `entropy_sd` are its deviations over seeds. `people` adds the human scores of Table 4.
    Given the rows that they will stand `beside`, only the conditions of those rows are kept.
    """
    if experiment not in _TABLES:
        raise PerturbQAError(f"The paper has no table for {experiment!r}; {suggestion(str(experiment), _TABLES)}")
    rows = rows_of_tables(_TABLES[experiment], people)
    if experiment == "headline":
        rows = rows[rows["condition"].isin(["none", "all"]) & (rows["view"] == CLEAN)]
    if beside is not None:
        rows = rows[rows["condition"].isin(beside["condition"])]
    return rows.reset_index(drop=True)


def rows_of_tables(numbers: Sequence[int], people: bool = False) -> pd.DataFrame:
    """Return a row for each model, condition and test in the paper's tables of these numbers."""
    cells = pd.read_csv(Path(__file__).with_name("paper_tables.csv"))
    cells = cells[cells["table"].isin(numbers)]
    if not people:
        cells = cells[cells["model"] != "human"]
    is_data_set = cells["tested_on"].isin(SOURCES)  # or else a view of the dev set
    labels = {
        "model": cells["model"].map(READERS),
        "condition": cells["trained_on"],
        "test": cells["tested_on"].map(title_of),
        "data": cells["tested_on"].where(is_data_set, "squad_dev"),
        "view": cells["tested_on"].mask(is_data_set, CLEAN),
        "part": (cells["table"] == 6).map({True: "groups", False: "questions"}),
        "kind": cells["table"].map({5: "foreign", 6: "adversarial"}).fillna("familiar"),
    }
    measures: dict[str, pd.Series] = {}
    for metric in cells["metric"].unique():
        metric_cells = cells[cells["metric"] == metric]
        measures[metric] = metric_cells["mean"]
        measures[f"{metric}_sd"] = metric_cells["std"]
    row_per_metric = pd.DataFrame(labels | measures)
    # `first` skips empty cells, so it merges the F1 and the entropy of a test into one row.
    rows = row_per_metric.groupby(list(labels), sort=False).first().reset_index()
    if "entropy" in rows:
        rows["ceiling"] = PAPER_CEILING
    return rows.assign(seed=0, unit="mean")  # as if of one question, which gets no interval


def untreated(measure: str) -> pd.DataFrame:
    """Return the row `none` of Table 3 or 4, by view, with a column for each model. F1 has one for people too."""
    rows = paper_rows("cross_perturbation", people=True).query("condition == 'none'")
    return rows.pivot_table(measure, "view", "model", sort=False)
