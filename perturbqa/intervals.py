"""Intervals over questions and seeds. Arrays have one row per seed and one column per question.

Questions are bootstrapped. Seeds are too few for that, so their spread is added as Student's t. Both hold the noise of
each question under each seed, so it is drawn a third time, alone, and taken out of the questions' part.
"""

from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


DRAWS = 2000
_CELLS = 50_000  # resampled at a time, which keeps them in the processor's cache
_Z = NormalDist().inv_cdf(0.975)
_VARIED = 10  # questions that differ from the commonest value, as in the rule of ten successes and ten failures


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval."""

    value: float
    low: float
    high: float


def resampled_means(values: Array, draws: int = DRAWS, stream: int = 0) -> Array:
    """Three rows, each the mean and then `draws` others: by the questions, by the seeds, and by their shared noise.

    Arithmetic on such arrays resamples any function of means, and `joined` then makes one row of the three.
    Arrays with as many rows get the same draws for their seeds. Those with the same `stream` get the same draws of
    questions too, so give each set of questions a stream of its own. NaN stands for a value that is not there.
    """

    def over_all_seeds(table: Array) -> Array:
        return np.append(table.mean(), _drawn_means(table.mean(axis=0, keepdims=True), draws, stream))

    if not (absent := np.isnan(values)).any():
        means, centred = over_all_seeds(values), values
    else:
        sums, counts = np.where(absent, 0, values), 1.0 - absent
        with np.errstate(invalid="ignore"):
            means = over_all_seeds(sums) / over_all_seeds(counts)
            centred = (sums - means[0] * counts) / counts.mean()
    by_seed, shared = centred.mean(axis=1), np.zeros(1 + draws)
    if (seeds := len(values)) > 1:  # the shared noise is what neither the seed nor the question explains
        residuals = centred - centred.mean(axis=0) - (by_seed - by_seed.mean())[:, None]
        draw = np.arange(draws)
        shared[1:] = _drawn_means(residuals, draws, stream)[draw, (draw + 1) % seeds] / np.sqrt(seeds - 1)
    return np.stack([means, means[0] + seed_noise(by_seed, draws), means[0] + shared])


@lru_cache(maxsize=32)  # a table's cells share a few sets of questions, and drawing costs more than the rest
def draw_counts(questions: int, draws: int, stream: int) -> NDArray[np.uint8]:
    """How often each question is picked in each draw: a row for each draw, and a column for each question."""
    counts = np.empty((draws, questions), dtype=np.uint8)
    done = 0
    for picks in _picks(questions, draws, stream):
        cells = picks + questions * np.arange(len(picks))[:, None]
        counts[done : done + len(picks)] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
        done += len(picks)
    counts.flags.writeable = False
    return counts


def over_seeds(by_seed: Array) -> Array:
    """From each seed's value and its draws of questions, to the three rows of `resampled_means`."""
    (seeds, columns), means = by_seed.shape, by_seed.mean(axis=0)
    residuals = by_seed - means - (by_seed[:, :1] - means[0])
    shared = residuals[np.arange(columns) % seeds, np.arange(columns)] / np.sqrt(max(seeds - 1, 1))
    return np.stack([means, means[0] + seed_noise(by_seed[:, 0], columns - 1), means[0] + shared])


def joined(parts: Array) -> Array:
    """The value and its draws, from three rows. With one seed they are the first row, bit for bit."""
    questions, seeds, shared = np.nan_to_num(parts - parts[0, 0])
    kept = np.sqrt(max(1 - shared.var() / questions.var(), 0)) if questions.any() else 1
    return parts[0] + (kept - 1) * questions + seeds


def seed_noise(by_seed: Array, draws: int) -> Array:
    """0, then `draws` errors of the mean of these values: Student's t times its standard error. All 0 for one seed.

    Each error is a weighted sum of the values, so the noise of a difference is the difference of the noises.
    """
    seeds = len(by_seed)
    if seeds == 1:
        return np.zeros(1 + draws)
    rng = np.random.default_rng([0, 1])
    weights = rng.normal(size=(draws, seeds)) / np.sqrt(seeds * rng.chisquare(seeds - 1, size=(draws, 1)))
    return np.append(0, weights @ (by_seed - by_seed.mean()))


def interval_of(values: Array, comparisons: int = 1) -> Interval:
    """From a value and its draws, in one row or three. With several `comparisons`, all have 95% (Bonferroni)."""
    values = joined(values) if values.ndim == 2 else values
    value, draws, tail = float(values[0]), values[1:], 2.5 / comparisons
    low, high = (value, value) if np.isnan(draws).all() else np.nanpercentile(draws, [tail, 100 - tail])
    return Interval(value, float(low), float(high))


def mean_interval(values: Array) -> Interval:
    """The mean of a table with a row for each seed, and its interval."""
    if len(values) > 1 or np.isnan(values).any():
        return interval_of(resampled_means(values))
    # The lambda search chooses by this interval, so its rounding must not depend on the machine's matrix product.
    drawn = [values.take(picks).mean(axis=1) for picks in _picks(values.size, DRAWS, stream=0)]
    return interval_of(np.concatenate([[values.mean()], *drawn]))


def bounded_mean_interval(values: Array, least: float, most: float) -> Interval:
    return justified(mean_interval(values[None]), values, least, most)


def justified(bootstrap: Interval, values: Array, least: float, most: float) -> Interval:
    """Kept to the range of its `values`, one for each question, and widened if it had little to resample.

    A bootstrap cannot imagine a question unlike those that it saw, so three right answers would give [100, 100].
    """
    value, low, high = bootstrap
    if len(values) and len(values) - np.unique(values.round(4), return_counts=True)[1].max() < _VARIED:
        wide = wilson_interval(values, least, most)
        low, high = min(low, wide.low), max(high, wide.high)
    return Interval(value, min(max(low, least), value), max(min(high, most), value))


def wilson_interval(values: Array, least: float, most: float) -> Interval:
    """Wilson's interval, with the values' own variance. For a share, that is the usual one."""
    value, count = float(values.mean()), len(values)
    centre = (count * value + _Z**2 * (least + most) / 2) / (count + _Z**2)
    radius = _Z * float(np.sqrt(count * values.var() + (_Z * (most - least) / 2) ** 2)) / (count + _Z**2)
    # Only rounding could take it out of the range, or off the value.
    low, high = np.clip([centre - radius, centre + radius], least, most).tolist()
    return Interval(value, min(low, value), max(high, value))


def _drawn_means(table: Array, draws: int, stream: int) -> Array:
    """The mean of each row of the table in each draw of its questions: a row for each draw."""
    questions = table.shape[1]
    counts = draw_counts(questions, draws, stream)
    sums = np.empty((draws, len(table)))
    block = max(_CELLS // questions, 1)
    for done in range(0, draws, block):
        sums[done : done + block] = counts[done : done + block].astype(float) @ table.T
    return sums / questions


def _picks(questions: int, draws: int, stream: int) -> Iterator[NDArray[np.int64]]:
    """The questions that each draw picks, a block of draws at a time."""
    rng = np.random.default_rng(stream)
    block = max(_CELLS // questions, 1)
    for done in range(0, draws, block):
        yield rng.integers(questions, size=(min(block, draws - done), questions))
