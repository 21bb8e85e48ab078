"""Bootstrap intervals over questions and seeds. Arrays have one row per seed and one column per question."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


DRAWS = 2000
_CELLS = 50_000  # resampled at a time, which keeps them in the processor's cache


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval."""

    value: float
    low: float
    high: float


def resampled(statistic: Callable[..., float], *arrays: Array, draws: int = DRAWS) -> Array:
    """A statistic of one seed's questions, averaged over seeds, followed by `draws` bootstrap values of it.

    Arrays of one shape get the same draws of seeds and questions, in this call and any other, so comparisons are
    paired. With one seed, the draws cover the choice of questions alone.
    """
    seeds, questions = _shape_of(*arrays)
    rng, by_seed = np.random.default_rng(0), list(zip(*arrays, strict=True))
    values = [sum(statistic(*rows) for rows in by_seed)]
    for counts in _seed_counts(seeds, draws):
        picks = rng.integers(questions, size=questions)
        drawn = ((count, rows) for count, rows in zip(counts, by_seed, strict=True) if count)
        values.append(sum(count * statistic(*(row[picks] for row in rows)) for count, rows in drawn))
    return np.array(values) / seeds


def resampled_means(values: Array, draws: int = DRAWS, stream: int = 0) -> Array:
    """The mean, followed by `draws` bootstrap means. Arithmetic on such arrays bootstraps any function of means.

    Arrays with as many rows get the same draws of seeds. Those with the same `stream` get the same draws of
    questions too, so give each set of questions a stream of its own. NaN stands for a value that is not there.
    """
    if (absent := np.isnan(values)).any():
        with np.errstate(invalid="ignore"):
            parts = (resampled_means(part, draws, stream) for part in (np.where(absent, 0, values), 1.0 - absent))
            return np.divide(*parts)
    seeds, questions = values.shape
    rng, block = np.random.default_rng(stream), max(_CELLS // questions, 1)
    means = [values.mean(keepdims=True)[0]]
    for counts in np.split(_seed_counts(seeds, draws), range(block, draws, block)):
        picks = rng.integers(questions, size=(len(counts), questions))
        picks += questions * np.arange(len(counts))[:, None]
        means.append((counts @ values).take(picks).mean(axis=1) / seeds)
    return np.concatenate(means)


def interval_of(values: Array, comparisons: int = 1) -> Interval:
    """From a value followed by its draws. With several `comparisons`, all together have 95% (Bonferroni)."""
    value, draws, tail = float(values[0]), values[1:], 2.5 / comparisons
    low, high = (value, value) if np.isnan(draws).all() else np.nanpercentile(draws, [tail, 100 - tail])
    return Interval(value, float(low), float(high))


def mean_interval(values: Array) -> Interval:
    return interval_of(resampled_means(values))


def difference_interval(treated: Array, control: Array, stream: int = 0) -> Interval:
    """The mean of `treated` minus the mean of `control`, on the same questions and seeds."""
    _shape_of(treated, control)
    if np.isnan(treated).any() or np.isnan(control).any():  # each side is averaged over its own values
        return interval_of(resampled_means(treated, stream=stream) - resampled_means(control, stream=stream))
    return interval_of(resampled_means(treated - control, stream=stream))


def _seed_counts(seeds: int, draws: int) -> NDArray[np.int64]:
    """How often each draw takes each seed."""
    return np.random.default_rng([0, 1]).multinomial(seeds, [1 / seeds] * seeds, draws)


def _shape_of(*arrays: Array) -> tuple[int, ...]:
    if any(array.shape != arrays[0].shape for array in arrays):
        raise ValueError(f"Paired arrays need one shape, not {[array.shape for array in arrays]}")
    return arrays[0].shape
