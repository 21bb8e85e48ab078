"""A measure of a frame's rows, in each draw of their questions and seeds."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from perturbqa.files import digest
from perturbqa.intervals import DRAWS, Array, draw_counts, over_seeds, resampled_means
from perturbqa.results.grouping import QUESTION, SET, numbered, require_one_run_per_seed

Statistic = Callable[[pd.DataFrame, Array], Array]
"""A function that takes one seed's rows and how much each counts in each draw, and returns a value for each draw."""
Measure = str | Statistic
"""A statistic, or the name of a column. A column stands for its mean, in which every data set counts alike."""

_CELLS_PER_BLOCK = 150_000  # draws times rows that a statistic gets at a time


class _DataSet(NamedTuple):
    """The rows of one data set, and the stream of random numbers that draws its questions."""

    rows: pd.DataFrame
    stream: int


def resample(rows: pd.DataFrame, measure: Measure, draws: int = DRAWS) -> Array:
    """Return the measure and its draws, as `resampled_means` does. The same questions and seeds get the same draws."""
    data_sets = _data_sets(numbered(rows))
    if not isinstance(measure, str):
        return _resample_statistic(data_sets, measure, draws)
    by_set = [resampled_means(_table(data.rows, measure), draws, data.stream) for data in data_sets]
    return np.mean(by_set, axis=0)


def resample_change(treated: pd.DataFrame, control: pd.DataFrame, measure: Measure, draws: int) -> Array:
    """Return the measure of the `treated` rows minus that of the `control` rows, and the draws of that change."""
    # Where no value is missing, a difference of means is the mean of the differences, which needs one resampling.
    if isinstance(measure, str) and (differences := _differences(treated, control, measure)):
        by_set = [resampled_means(table, draws, stream) for table, stream in differences]
        return np.mean(by_set, axis=0)
    return resample(treated, measure, draws) - resample(control, measure, draws)


def _differences(treated: pd.DataFrame, control: pd.DataFrame, column: str) -> list[tuple[Array, int]] | None:
    """Return each data set's table of differences with its stream, or None if a value has no counterpart."""
    differences = []
    for treated_set, control_set in zip(_data_sets(treated), _data_sets(control), strict=True):
        treated_table = _table(treated_set.rows, column)
        control_table = _table(control_set.rows, column)
        if treated_table.shape != control_table.shape:
            return None
        difference = treated_table - control_table
        if np.isnan(difference).any():
            return None
        differences.append((difference, treated_set.stream))
    return differences


def _resample_statistic(data_sets: Sequence[_DataSet], statistic: Statistic, draws: int) -> Array:
    rows = pd.concat([data.rows for data in data_sets])
    # A statistic may compare a question's views or variants, so those may share a group.
    require_one_run_per_seed(rows, also_by=["test", "view", "id"])
    weights = rows["share"].to_numpy() if "share" in rows else 1.0
    places_by_seed = [np.flatnonzero(rows["seed"] == seed) for seed in sorted(set(rows["seed"]))]
    rows_by_seed = [rows.iloc[places] for places in places_by_seed]

    blocks = []  # each has a row for each seed, and a column for each of its draws
    for counts in _row_counts(data_sets, draws):
        weighted_counts = weights * counts
        block = [
            statistic(seed_rows, weighted_counts.take(places, axis=1))
            for seed_rows, places in zip(rows_by_seed, places_by_seed, strict=True)
        ]
        blocks.append(block)
    return over_seeds(np.hstack(blocks))


def _data_sets(rows: pd.DataFrame) -> list[_DataSet]:
    """Split the rows by data set. Sets of the same questions, such as AddSent and AddOneSent, get the same stream."""
    if rows[SET].nunique() == 1:
        return [_DataSet(rows, stream=0)]
    data_sets = []
    for _, set_rows in rows.groupby(SET):
        questions = sorted(set(set_rows["unit"].tolist()))
        data_sets.append(_DataSet(set_rows, stream=int(digest(questions), 16)))
    return data_sets


def _table(rows: pd.DataFrame, column: str) -> Array:
    """Return a row for each seed and a column for each question, with NaN where a seed was not asked a question."""
    require_one_run_per_seed(rows)
    seeds, _ = pd.factorize(rows["seed"].to_numpy(), sort=True)
    questions, _ = pd.factorize(rows[QUESTION].to_numpy(), sort=True)
    values = np.full((seeds.max() + 1, questions.max() + 1), np.nan)
    values[seeds, questions] = rows[column].to_numpy(dtype=float)
    return values


def _row_counts(data_sets: Sequence[_DataSet], draws: int) -> Iterator[Array]:
    """Yield how often each row's question is drawn, a block of draws at a time. Each data set keeps its size.

    The first block counts every row once, which gives the statistic itself.
    """
    drawn = []
    for data in data_sets:
        question_of_row, questions = pd.factorize(data.rows[QUESTION], sort=True)
        drawn.append((draw_counts(len(questions), draws, data.stream), question_of_row))
    row_count = sum(len(data.rows) for data in data_sets)
    yield np.ones((1, row_count))
    block = max(_CELLS_PER_BLOCK // row_count, 1)
    for done in range(0, draws, block):
        by_set = [counts[done : done + block].take(question_of_row, axis=1) for counts, question_of_row in drawn]
        yield np.hstack(by_set, dtype=float)
