"""Means, paired changes and other statistics of a frame's rows, each with its 95% interval."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.files import digest
from perturbqa.intervals import DRAWS, Array, interval_of, justified, over_seeds, resampled_means
from perturbqa.progress import say
from perturbqa.study.job import UNTRAINED

Statistic = Callable[[pd.DataFrame, Array], Array]
"""From one seed's rows, and how much each of them counts in each draw, to a value for each draw."""
Measure = str | Statistic
"""A column stands for its mean, in which every data set counts alike."""

Group = tuple[dict[str, Any], pd.DataFrame]

_OF_A_TERM = ("lambda", "entropy_share", "penalty", "terms_of_all")
_RANGES = dict.fromkeys(["f1", "em", "alarm", "distracted", "mean_risk", "sure", "declined"], (0, 100)) | {
    "effect": (-1, 1)
}
_RANGES |= dict.fromkeys(["confidence", "first_position", "area_under_roc"], (0, 1))
_UNBOUNDED, _NOT_A_MEAN = (-np.inf, np.inf), np.empty(0)
ESTIMATE = ["value", "low", "high", "questions", "seeds"]
_CELLS = 500_000  # draws times rows, at a time


def estimates(
    rows: pd.DataFrame, measure: Measure, by: Sequence[str] = ("model", "condition", "test"), draws: int = DRAWS
) -> pd.DataFrame:
    """One row for each group: its `value`, `low` and `high`, and how many `questions` and `seeds` it rests on."""
    found = [
        labels | summary(resample(own, measure, draws), own, _range(own, measure), _by_question(own, measure))
        for labels, own in groups(rows, by, measure)
    ]
    return as_frame(found, by)


def changes(
    rows: pd.DataFrame,
    measure: Measure,
    by: Sequence[str] = ("model", "test"),
    of: str = "condition",
    against: str = "none",
    draws: int = DRAWS,
    comparisons: int = 1,
) -> pd.DataFrame:
    """Each condition minus `none`, on every question and seed that the two share. The columns are as in `estimates`.

    `of` and `against` compare something else, such as each view with `clean`. With several `comparisons`, the intervals
    widen so that so many hold together.
    """
    by, found, alone = [name for name in by if name != of], [], []
    grouped = list(groups(rows, [*by, of], measure))
    controls = [group for group in grouped if group[0][of] == against]
    for labels, own in (group for group in grouped if group[0][of] != against):
        treated, control = shared(own, _control_for({name: labels[name] for name in by}, controls, own[:0]))
        if len(control):
            change = resample(treated, measure, draws) - resample(control, measure, draws)
            least, most = _range(own, measure)
            paired = _by_question(treated, measure) - _by_question(control, measure)
            found.append(labels | summary(change, control, (least - most, most - least), paired, comparisons))
        else:
            alone.append(", ".join(map(str, labels.values())))
    if alone:
        say(
            f"Left out, as no rows of {against!r} match them: {alone[0]}"
            + f" and {len(alone) - 1} more" * (len(alone) > 1)
        )
    return as_frame(found, [*by, of])


def gain(rows: pd.DataFrame, measure: Measure, condition: str, against: str = "none") -> pd.DataFrame:
    return changes(rows[rows["condition"].isin([condition, against])], measure, ["model"], against=against)


def _control_for(labels: dict[str, Any], controls: Sequence[Group], nothing: pd.DataFrame) -> pd.DataFrame:
    """The group with these labels. `none` has no entropy term, so it also stands for any settings of one."""

    def having(names: Sequence[str]) -> list[pd.DataFrame]:
        return [own for theirs, own in controls if all(str(theirs[name]) == str(labels[name]) for name in names)]

    any_term = having([name for name in labels if not name.startswith(_OF_A_TERM)])
    return (having(list(labels)) or [own for own in any_term if (own["condition"] == "none").all()] or [nothing])[0]


def resample(rows: pd.DataFrame, measure: Measure, draws: int = DRAWS) -> Array:
    """As `resampled_means` gives them. Rows of the same questions and seeds get the same draws."""
    sets = [own for _, own in rows.groupby("data")]
    # AddSent and AddOneSent vary the same questions, which are therefore drawn together.
    streams = [int(digest(sorted(set(own["unit"]))), 16) if len(sets) > 1 else 0 for own in sets]
    if isinstance(measure, str):
        means = [resampled_means(_matrix(own, measure), draws, n) for own, n in zip(sets, streams, strict=True)]
        return np.mean(means, axis=0)
    rows = pd.concat(sets)
    seeds = [(rows["seed"] == seed).to_numpy() for seed in sorted(set(rows["seed"]))]
    weights = rows["share"].to_numpy() if "share" in rows else 1.0
    by_seed = [rows[own] for own in seeds]
    blocks = [
        [measure(own, counts[:, columns]) for own, columns in zip(by_seed, seeds, strict=True)]
        for counts in (weights * counts for counts in _counts(sets, streams, draws))
    ]
    return over_seeds(np.hstack(blocks))


def shared(one: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both, cut to the questions and seeds that they share. An untrained model is the same under every seed."""
    is_untrained = any((side["condition"] == UNTRAINED).all() for side in (one, other))
    keys = ["data", "unit"] if is_untrained else ["data", "unit", "seed"]
    return one.merge(other[keys].drop_duplicates(), on=keys), other.merge(one[keys].drop_duplicates(), on=keys)


def summary(
    values: Array,
    rows: pd.DataFrame,
    bounds: tuple[float, float] = _UNBOUNDED,
    by_question: Array = _NOT_A_MEAN,
    comparisons: int = 1,
) -> dict[str, float]:
    """One question, as a mean of the paper's is, gives no interval."""
    value, low, high = justified(interval_of(values, comparisons), by_question[np.isfinite(by_question)], *bounds)
    questions = len(rows.drop_duplicates(["data", "unit"]))
    if questions == rows["data"].nunique() or values.shape[-1] == 1:
        low = high = np.nan
    return dict(zip(ESTIMATE, (value, low, high, questions, rows["seed"].nunique()), strict=True))


def groups(rows: pd.DataFrame, by: Sequence[str], measure: Measure) -> Iterator[Group]:
    """Each group's labels and rows. A model that lacks the measure, as the paper's lack `em`, is left out."""
    for name in [*by, measure] if isinstance(measure, str) else by:
        if name not in rows:
            raise PerturbQAError(f"The rows have no column {name!r}; {suggestion(name, list(rows))}")
    if isinstance(measure, str):
        rows = rows[rows[measure].notna().groupby(rows["model"]).transform("any").astype(bool)]
    for labels, own in rows.groupby(list(by), sort=False, dropna=False):
        yield dict(zip(by, labels, strict=True)), own


def as_frame(found: Sequence[dict[str, Any]], labels: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(found, columns=[*labels, *ESTIMATE]).astype(dict.fromkeys(ESTIMATE[:3], float))


def _range(rows: pd.DataFrame, measure: Measure) -> tuple[float, float]:
    if measure == "entropy" and "ceiling" in rows:
        return 0, rows["ceiling"].max()
    return _RANGES.get(getattr(measure, "__name__", str(measure)), _UNBOUNDED)


def _by_question(rows: pd.DataFrame, measure: Measure) -> Array:
    """Over the seeds. Only a mean with a known range has a rule for too few questions."""
    if not isinstance(measure, str) or _range(rows, measure) == _UNBOUNDED:
        return _NOT_A_MEAN
    return rows.groupby(["data", "unit"])[measure].mean().to_numpy(dtype=float)


def _matrix(rows: pd.DataFrame, column: str) -> Array:
    (seeds, _), (units, _) = (pd.factorize(rows[name], sort=True) for name in ("seed", "unit"))
    values = np.full((seeds.max() + 1, units.max() + 1), np.nan)
    if len(set(zip(seeds.tolist(), units.tolist(), strict=True))) < len(rows):
        raise PerturbQAError(
            "A group holds a question twice under one seed; add what tells those rows apart to `by`, such as 'lambda', "
            "or give their jobs labels"
        )
    values[seeds, units] = rows[column].to_numpy(dtype=float)
    return values


def _counts(sets: Sequence[pd.DataFrame], streams: Sequence[int], draws: int) -> Iterator[Array]:
    """How often each row's question is drawn: once each, and then in blocks of draws. Each set keeps its size."""
    units = [pd.factorize(own["unit"], sort=True)[0] for own in sets]
    rngs = [np.random.default_rng(stream) for stream in streams]
    total = sum(map(len, units))
    yield np.ones((1, total))
    block = max(_CELLS // total, 1)
    for done in range(0, draws, block):
        size, parts = min(block, draws - done), []
        for own, rng in zip(units, rngs, strict=True):
            n = own.max() + 1
            picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
            parts.append(np.bincount(picks.ravel(), minlength=size * n).reshape(size, n)[:, own])
        yield np.hstack(parts).astype(float)
