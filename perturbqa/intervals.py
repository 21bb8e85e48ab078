"""Bootstrap intervals over questions and seeds. Arrays have one row per seed and one column per question."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


DRAWS = 2000
_CELLS = 200_000  # resampled at a time, so that memory does not grow with the test set


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval."""

    value: float
    low: float
    high: float


def bootstrap(statistic: Callable[..., float], *arrays: Array, draws: int = DRAWS) -> Interval:
    """Resample seeds and questions, the same ones in every array, so that comparisons are paired.

    With one seed, the interval covers the choice of questions alone.
    """
    seeds, questions = _shape_of(*arrays)
    rng = np.random.default_rng(0)
    resampled = []
    for _ in range(draws):
        cells = np.ix_(rng.integers(seeds, size=seeds), rng.integers(questions, size=questions))
        resampled.append(statistic(*(array[cells] for array in arrays)))
    return interval_of(np.array([statistic(*arrays), *resampled]))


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
    seed_counts = np.random.default_rng([0, 1]).multinomial(seeds, [1 / seeds] * seeds, draws)
    rng, block = np.random.default_rng(stream), max(_CELLS // questions, 1)
    means = [values.mean(keepdims=True)[0]]
    for counts in np.split(seed_counts, range(block, draws, block)):
        picks = rng.integers(questions, size=(len(counts), questions))
        means.append(np.take_along_axis(counts @ values, picks, axis=1).mean(axis=1) / seeds)
    return np.concatenate(means)


def interval_of(resampled: Array, comparisons: int = 1) -> Interval:
    """From a value followed by its draws. With several `comparisons`, all together have 95% (Bonferroni)."""
    value, draws, tail = float(resampled[0]), resampled[1:], 2.5 / comparisons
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


def _shape_of(*arrays: Array) -> tuple[int, ...]:
    if any(array.shape != arrays[0].shape for array in arrays):
        raise ValueError(f"Paired arrays need one shape, not {[array.shape for array in arrays]}")
    return arrays[0].shape
