"""A frame's rows in groups, with their questions numbered."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, suggestion

Labels = dict[str, Any]

# The columns that `numbered` adds. They sort as `data`, and as `data` and then `unit`, do.
SET, QUESTION = "_set", "_question"
_ALWAYS_KEPT = ("condition", "seed", "view", "unit", "ceiling", SET, QUESTION)


def numbered(rows: pd.DataFrame, required: Sequence[str] = (), lean: bool = False) -> pd.DataFrame:
    """The rows with a number for each data set and question, since numbers are compared much faster than text.

    With `lean`, only the `required` columns are kept, and those that say whose answer a row is.
    """
    for name in required:
        if name not in rows:
            raise PerturbQAError(f"The rows have no column {name!r}; {suggestion(name, list(rows))}")
    if QUESTION not in rows:
        sets, _ = pd.factorize(rows["data"], sort=True)
        units, distinct = pd.factorize(rows["unit"], sort=True)
        rows = rows.assign(**{SET: sets, QUESTION: sets * len(distinct) + units})
    return rows[[name for name in rows if name in (*required, *_ALWAYS_KEPT) or is_of_run(name)]] if lean else rows


def is_of_run(column: str) -> bool:
    """Whether a column holds one of a run's settings."""
    return column == "model" or column in Config.model_fields or str(column).startswith("lambda")


def groups(rows: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[Labels, pd.DataFrame]]:
    """Each group's labels and rows, in the order in which the groups first come."""
    for labels, group in rows.groupby(list(by), sort=False, dropna=False):
        yield dict(zip(by, labels, strict=True)), group


def require_once(rows: pd.DataFrame, also_by: Sequence[str] = ()) -> None:
    """Refuses a group that pools several runs. Rows that differ in a column of `also_by` do not count as the same."""
    if rows.duplicated([QUESTION, "seed", *(name for name in also_by if name in rows)]).any():
        raise PerturbQAError(
            "A group holds a question twice under one seed; add what tells those rows apart to `by`, such as 'lambda', "
            "or give their jobs labels"
        )
