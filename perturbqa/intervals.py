"""Intervals over questions and seeds. A table of values has one row per seed and one column per question.

A mean is uncertain for two reasons. The questions are bootstrapped. The seeds are too few for that, so their spread is
added as Student's t. Both of these contain the noise of each question under each seed, which would thus count twice.
So that shared noise is drawn a third time, alone, and taken out of the questions' part.
"""

from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


DRAWS = 2000
_CELLS_PER_BLOCK = 50_000  # draws times questions that are resampled at a time, so as to fit the processor's cache
_Z = NormalDist().inv_cdf(0.975)
# A bootstrap needs this many questions that differ from the commonest value, as in the rule of ten successes.
_FEWEST_VARIED_QUESTIONS = 10


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval."""

    value: float
    low: float
    high: float


def resampled_means(values: Array, draws: int = DRAWS, stream: int = 0) -> Array:
    """Resample the mean of a table in three ways: by its questions, by its seeds, and by the noise that they share.

    The result has a row for each way, which holds the mean and then `draws` resampled means.
    Arithmetic on such arrays resamples any function of means, and `joined` then makes one row of the three.
    Tables with as many seeds get the same draws for their seeds. Those with the same `stream` get the same draws of
    questions too, so give each set of questions a stream of its own. NaN stands for a value that is not there.
    """
    is_absent = np.isnan(values)
    if is_absent.any():
        sums = np.where(is_absent, 0, values)
        counts = 1.0 - is_absent
        with np.errstate(invalid="ignore"):
            by_questions = _mean_and_draws(sums, draws, stream) / _mean_and_draws(counts, draws, stream)
            # The mean is now a ratio. To first order, it varies as the plain mean of this table does.
            full_table = (sums - by_questions[0] * counts) / counts.mean()
    else:
        by_questions = _mean_and_draws(values, draws, stream)
        full_table = values
    mean = by_questions[0]
    by_seeds = mean + seed_noise(full_table.mean(axis=1), draws)
    by_shared_noise = mean + _shared_noise(full_table, draws, stream)
    return np.stack([by_questions, by_seeds, by_shared_noise])


@lru_cache(maxsize=32)  # a table's cells share a few sets of questions, and drawing costs more than the rest
def draw_counts(questions: int, draws: int, stream: int) -> NDArray[np.uint8]:
    """Return how often each question is picked, with a row for each draw and a column for each question."""
    counts = np.empty((draws, questions), dtype=np.uint8)
    done = 0
    for picks in _picks(questions, draws, stream):
        # Each draw gets its own range of numbers, so that one `bincount` counts the whole block.
        cells = picks + questions * np.arange(len(picks))[:, None]
        counts[done : done + len(picks)] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
        done += len(picks)
    counts.flags.writeable = False
    return counts


def over_seeds(by_seed: Array) -> Array:
    """Return the three rows of `resampled_means` for a statistic that is not a mean.

    `by_seed` has a row for each seed: the statistic, and then its value in each draw of questions.
    """
    seeds, columns = by_seed.shape
    by_questions = by_seed.mean(axis=0)
    mean = by_questions[0]
    by_seeds = mean + seed_noise(by_seed[:, 0], columns - 1)

    seed_effects = by_seed[:, :1] - mean
    residuals = by_seed - by_questions - seed_effects
    column = np.arange(columns)
    shared_noise = residuals[column % seeds, column] / np.sqrt(max(seeds - 1, 1))  # the seeds take turns
    return np.stack([by_questions, by_seeds, mean + shared_noise])


def joined(parts: Array) -> Array:
    """Join the three rows of `resampled_means` into one: the value, and then draws that hold all of its uncertainty.

    With one seed, the result is the first row, bit for bit.
    """
    question_errors, seed_errors, shared_errors = np.nan_to_num(parts - parts[0, 0])
    # The seeds' errors already hold the shared noise, so the questions' errors shrink by its variance.
    scale = 1.0
    if question_errors.any():
        scale = np.sqrt(max(1 - shared_errors.var() / question_errors.var(), 0))
    return parts[0] + (scale - 1) * question_errors + seed_errors


def seed_noise(by_seed: Array, draws: int) -> Array:
    """Return 0, and then `draws` errors of the mean of these values: Student's t times its standard error.

    Each error is a weighted sum of the values, so the noise of a difference is the difference of the noises.
    With one seed, all errors are 0.
    """
    seeds = len(by_seed)
    if seeds == 1:
        return np.zeros(1 + draws)
    rng = np.random.default_rng([0, 1])
    normal = rng.normal(size=(draws, seeds))
    chi_square = rng.chisquare(seeds - 1, size=(draws, 1))
    weights = normal / np.sqrt(seeds * chi_square)
    return np.append(0, weights @ (by_seed - by_seed.mean()))


def interval_of(values: Array, comparisons: int = 1) -> Interval:
    """Return the interval of a value that is followed by its draws, in one row or in three.

    With several `comparisons`, it widens so that all of them together have 95% (Bonferroni).
    """
    if values.ndim == 2:
        values = joined(values)
    value = float(values[0])
    draws = values[1:]
    if np.isnan(draws).all():
        return Interval(value, value, value)
    tail = 2.5 / comparisons
    low, high = np.nanpercentile(draws, [tail, 100 - tail])
    return Interval(value, float(low), float(high))


def mean_interval(values: Array) -> Interval:
    """Return the mean of a table with a row for each seed, and its interval."""
    if len(values) > 1 or np.isnan(values).any():
        return interval_of(resampled_means(values))
    # The lambda search chooses by this interval, so its rounding must not depend on the machine's matrix product.
    drawn = [values.take(picks).mean(axis=1) for picks in _picks(values.size, DRAWS, stream=0)]
    return interval_of(np.concatenate([[values.mean()], *drawn]))


def bounded_mean_interval(values: Array, least: float, most: float) -> Interval:
    """Return the mean and interval of one value for each question, where a value lies between `least` and `most`."""
    return corrected_for_range(mean_interval(values[None]), values, least, most)


def corrected_for_range(bootstrap: Interval, values: Array, least: float, most: float) -> Interval:
    """Widen an interval whose `values`, one for each question, hardly vary, and cut it to their possible range.

    A bootstrap draws only the questions that it saw, so three right answers would give [100, 100].
    """
    value, low, high = bootstrap
    if len(values) and _count_varied(values) < _FEWEST_VARIED_QUESTIONS:
        wilson = wilson_interval(values, least, most)
        low = min(low, wilson.low)
        high = max(high, wilson.high)
    low = max(low, least)
    high = min(high, most)
    return Interval(value, min(low, value), max(high, value))


def wilson_interval(values: Array, least: float, most: float) -> Interval:
    """Return Wilson's interval of a mean, with the variance of these values. For a share, that is the usual one."""
    value = float(values.mean())
    count = len(values)
    centre = (count * value + _Z**2 * (least + most) / 2) / (count + _Z**2)
    radius = _Z * float(np.sqrt(count * values.var() + (_Z * (most - least) / 2) ** 2)) / (count + _Z**2)
    # Only rounding could take it out of the range, or off the value.
    low, high = np.clip([centre - radius, centre + radius], least, most).tolist()
    return Interval(value, min(low, value), max(high, value))


def _count_varied(values: Array) -> int:
    """Return how many values differ from the commonest one."""
    _, counts = np.unique(values.round(4), return_counts=True)
    return len(values) - counts.max()


def _mean_and_draws(table: Array, draws: int, stream: int) -> Array:
    """Return the mean of the whole table, and then its mean in each draw of questions."""
    by_question = table.mean(axis=0, keepdims=True)
    return np.append(table.mean(), _drawn_means(by_question, draws, stream))


def _shared_noise(table: Array, draws: int, stream: int) -> Array:
    """Return 0, and then `draws` errors of the mean that neither the seed nor the question explains."""
    noise = np.zeros(1 + draws)
    seeds = len(table)
    if seeds > 1:
        by_seed = table.mean(axis=1)
        seed_effects = (by_seed - by_seed.mean())[:, None]
        residuals = table - table.mean(axis=0) - seed_effects
        draw = np.arange(draws)
        seed_of_draw = (draw + 1) % seeds  # the seeds take turns, as in `over_seeds`
        noise[1:] = _drawn_means(residuals, draws, stream)[draw, seed_of_draw] / np.sqrt(seeds - 1)
    return noise


def _drawn_means(table: Array, draws: int, stream: int) -> Array:
    """Return the mean of each row of the table in each draw of its questions, with a row for each draw."""
    questions = table.shape[1]
    counts = draw_counts(questions, draws, stream)
    sums = np.empty((draws, len(table)))
    block = max(_CELLS_PER_BLOCK // questions, 1)
    for done in range(0, draws, block):
        sums[done : done + block] = counts[done : done + block].astype(float) @ table.T
    return sums / questions


def _picks(questions: int, draws: int, stream: int) -> Iterator[NDArray[np.int64]]:
    """Yield the questions that each draw picks, a block of draws at a time."""
    rng = np.random.default_rng(stream)
    block = max(_CELLS_PER_BLOCK // questions, 1)
    for done in range(0, draws, block):
        yield rng.integers(questions, size=(min(block, draws - done), questions))
