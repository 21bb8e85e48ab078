import numpy as np
import pytest
from scipy import stats
from support import ROOT

from perturbqa.intervals import interval_of, joined, mean_interval, over_seeds, resampled_means


def test_one_seeds_interval_agrees_with_scipy_and_widens_with_comparisons():
    values = np.random.default_rng(1).exponential(size=(1, 300))
    theirs = stats.bootstrap(values, np.mean, method="percentile", random_state=0).confidence_interval
    ours = resampled_means(values, 20_000)
    assert interval_of(ours) == pytest.approx((values.mean(), *theirs), abs=0.005)
    corrected = interval_of(ours, comparisons=35)
    z = stats.norm.isf(0.025 / 35)
    assert corrected.high - corrected.low == pytest.approx(2 * z * stats.sem(values[0]), rel=0.06)


def test_one_seeds_intervals_are_bit_for_bit_those_of_the_first_release():
    """The lambda search chooses by them, so a change could orphan stored runs."""
    one, other = np.random.default_rng(7).normal(size=(2, 1, 230))
    assert mean_interval(one) == (-0.15541891465838847, -0.2703725206231127, -0.04195567386533645)
    change = interval_of(resampled_means(one - other, stream=3))
    assert change == pytest.approx((-0.09624769173799394, -0.273518015266465, 0.06658249110705271), abs=1e-14)


def test_gaps_are_left_out():
    values = np.random.default_rng(0).normal(size=(1, 40))
    values[:, ::3] = np.nan
    rng = np.random.default_rng(0)
    drawn = [np.nanmean(values[0, rng.integers(40, size=40)]) for _ in range(50)]
    assert joined(resampled_means(values, 50)) == pytest.approx([np.nanmean(values), *drawn])


def test_intervals_are_paired():
    control = np.random.default_rng(1).normal(scale=30, size=(3, 50))
    assert mean_interval(control + 2 - control) == pytest.approx((2, 2, 2))
    assert resampled_means(control + 2) - resampled_means(control) == pytest.approx(2)


@pytest.mark.parametrize("by_seed", [[0, 1], [0, 0, 9], [1, 4, 2, 8, 5]])
def test_where_only_seeds_vary_the_interval_is_students(by_seed):
    values = np.repeat(np.array(by_seed, dtype=float)[:, None], 5, axis=1)
    _, low, high = interval_of(resampled_means(values, 100_000))
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    assert (low, high) == pytest.approx(expected, abs=0.02 * (expected.high - expected.low))


@pytest.mark.parametrize("gaps", [False, True])
def test_the_noise_that_questions_and_seeds_share_counts_once(gaps):
    """Against the variance components of a two-way analysis of variance."""
    rng, (seeds, questions) = np.random.default_rng(3), (40, 300)
    values = rng.normal(size=(seeds, questions)) + rng.normal(0, 0.2, questions) + rng.normal(0, 0.04, (seeds, 1))
    noise = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    shared = (noise**2).sum() / (seeds - 1) / (questions - 1) / values.size
    twice = values.mean(axis=0).var(ddof=1) / questions + values.mean(axis=1).var(ddof=1) / seeds
    assert shared > 0.2 * twice
    picks = rng.multinomial(questions, np.ones(questions) / questions, 10_000) / questions
    by_seed = np.hstack([values.mean(axis=1, keepdims=True), values @ picks.T])
    values[0, 0] = np.nan if gaps else values[0, 0]
    for parts in (resampled_means(values, 10_000), over_seeds(by_seed)):
        assert joined(parts).var() == pytest.approx(twice - shared, rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(("spread", "words"), [(0, "no spread"), (1, "as large as"), (4, "four times")])
def test_intervals_cover_the_truth_as_often_as_the_book_says(spread, words):
    """The true change is 0. `spread` is the seeds' standard error, as a multiple of the questions'."""
    rng, questions, shares = np.random.default_rng(0), 100, []
    for seeds in (3, 12):
        from_questions, covered = np.sqrt((0.25 + 1 / seeds) / questions), []
        for _ in range(1000):
            changes = rng.normal(scale=0.5, size=(1, questions)) + rng.normal(size=(seeds, questions))
            changes += rng.normal(scale=spread * from_questions * np.sqrt(seeds), size=(seeds, 1))
            interval = mean_interval(changes)
            covered.append(interval.low <= 0 <= interval.high)
        shares.append(np.mean(covered))
    assert min(shares) >= 0.93 and max(shares) <= 0.975
    line = next(line for line in (ROOT / "book" / "claims.md").read_text("utf-8").splitlines() if words in line)
    assert line.endswith("| {:.0%} | {:.0%} |".format(*shares))
