"""Intervals over questions and seeds. Arrays have one row per seed and one column per question.

Questions are bootstrapped. Seeds are too few for that, so their spread is added as Student's t.
"""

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
    """The mean, followed by `draws` resampled means. Arithmetic on such arrays resamples any function of means.

    Arrays with as many rows get the same draws for their seeds. Those with the same `stream` get the same draws of
    questions too, so give each set of questions a stream of its own. NaN stands for a value that is not there.
    """
    if not (absent := np.isnan(values)).any():
        return _question_means(values, draws, stream) + seed_noise(values.mean(axis=1), draws)
    sums, counts = np.where(absent, 0, values), 1.0 - absent
    with np.errstate(invalid="ignore"):
        means = _question_means(sums, draws, stream) / _question_means(counts, draws, stream)
        return means + seed_noise((sums - means[0] * counts).mean(axis=1) / counts.mean(), draws)


def over_seeds(by_seed: Array) -> Array:
    """From each seed's value and its draws of questions, to their mean and draws that vary with the seeds too."""
    return by_seed.mean(axis=0) + seed_noise(by_seed[:, 0], by_seed.shape[1] - 1)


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
    """From a value followed by its draws. With several `comparisons`, all together have 95% (Bonferroni)."""
    value, draws, tail = float(values[0]), values[1:], 2.5 / comparisons
    low, high = (value, value) if np.isnan(draws).all() else np.nanpercentile(draws, [tail, 100 - tail])
    return Interval(value, float(low), float(high))


def mean_interval(values: Array) -> Interval:
    return interval_of(resampled_means(values))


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


def difference_interval(treated: Array, control: Array, stream: int = 0) -> Interval:
    """The mean of `treated` minus the mean of `control`, on the same questions and seeds."""
    return interval_of(resampled_means(treated - control, stream=stream))


def _question_means(values: Array, draws: int, stream: int) -> Array:
    by_question, rng = values.mean(axis=0), np.random.default_rng(stream)
    questions = len(by_question)
    block = max(_CELLS // questions, 1)
    picks = (rng.integers(questions, size=(min(block, draws - done), questions)) for done in range(0, draws, block))
    return np.concatenate([[values.mean()], *(by_question.take(own).mean(axis=1) for own in picks)])
