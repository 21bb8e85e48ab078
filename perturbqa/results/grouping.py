"""A frame's rows in groups, with their questions numbered."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, suggestion

Labels = dict[str, Any]
"""The value that a group has in each column by which the rows were grouped."""

# The columns that `numbered` adds. A set's number sorts as `data` does, and a question's as `data` and then `unit`.
SET = "_set"
QUESTION = "_question"
_ALWAYS_KEPT = ("condition", "seed", "view", "unit", "ceiling", SET, QUESTION)


def numbered(rows: pd.DataFrame, required: Sequence[str] = ()) -> pd.DataFrame:
    """Add a number for each data set and question, since numbers are compared much faster than text.

    Rows that lack a `required` column are refused.
    """
    for name in required:
        if name not in rows:
            raise PerturbQAError(f"The rows have no column {name!r}; {suggestion(name, list(rows))}")
    if QUESTION in rows:
        return rows
    set_numbers, _ = pd.factorize(rows["data"], sort=True)
    unit_numbers, units = pd.factorize(rows["unit"], sort=True)
    return rows.assign(**{SET: set_numbers, QUESTION: set_numbers * len(units) + unit_numbers})


def narrowed(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Number the rows, and keep only these columns and those that identify the run and the question, for speed."""
    rows = numbered(rows, columns)
    return rows[[name for name in rows if name in columns or name in _ALWAYS_KEPT or is_run_setting(name)]]


def is_run_setting(column: str) -> bool:
    """Return whether a column holds one of a run's settings."""
    return column == "model" or column in Config.model_fields or str(column).startswith("lambda")


def groups(rows: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[Labels, pd.DataFrame]]:
    """Yield each group's labels and rows, in the order in which the groups first come."""
    for labels, group in rows.groupby(list(by), sort=False, dropna=False):
        yield dict(zip(by, labels, strict=True)), group


def require_one_run_per_seed(rows: pd.DataFrame, also_by: Sequence[str] = ()) -> None:
    """Refuse a group that holds a question twice under one seed, unless those rows differ in a column of `also_by`."""
    further_columns = [name for name in also_by if name in rows]
    if rows.duplicated([QUESTION, "seed", *further_columns]).any():
        raise PerturbQAError(
            "A group holds a question twice under one seed; add what tells those rows apart to `by`, such as 'lambda', "
            "or give their jobs labels"
        )
