"""Bootstrap intervals over questions and seeds. Arrays have one row per seed and one column per question."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval."""

    value: float
    low: float
    high: float


def bootstrap(statistic: Callable[..., float], *arrays: Array, draws: int = 2000) -> Interval:
    """Resample seeds and questions, the same ones in every array, so that comparisons are paired.

    With one seed, the interval covers the choice of questions alone.
    """
    seeds, questions = arrays[0].shape
    if any(array.shape != (seeds, questions) for array in arrays):
        raise ValueError(f"Paired arrays need one shape, not {[array.shape for array in arrays]}")
    rng = np.random.default_rng(0)
    resampled = []
    for _ in range(draws):
        cells = np.ix_(rng.integers(seeds, size=seeds), rng.integers(questions, size=questions))
        resampled.append(statistic(*(array[cells] for array in arrays)))
    value = float(statistic(*arrays))
    low, high = (value, value) if np.isnan(resampled).all() else np.nanpercentile(resampled, [2.5, 97.5])
    return Interval(value, float(low), float(high))


def mean(values: Array) -> float:
    """The mean of the values that are there; NaN stands for one that is not."""
    present = values[~np.isnan(values)]
    return float(present.mean()) if present.size else np.nan


def mean_interval(values: Array) -> Interval:
    return bootstrap(mean, values)


def difference_interval(treated: Array, control: Array) -> Interval:
    """The mean of `treated` minus the mean of `control`, on the same questions and seeds."""
    return bootstrap(lambda one, other: mean(one) - mean(other), treated, control)
