import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from perturbqa.analysis.selective import auroc, coverage_at, mean_risk, risk_coverage

confidences = st.lists(st.sampled_from([0.0, 0.1, 0.5, 0.9]), min_size=1, max_size=20).map(np.array)


@given(confidences, confidences)
def test_auroc_is_the_mann_whitney_statistic(clean, perturbed):
    expected = mannwhitneyu(clean, perturbed, method="exact").statistic / (len(clean) * len(perturbed))
    assert auroc(clean, perturbed) == pytest.approx(expected)


def test_risk_and_coverage_by_hand():
    confidence, correct = np.array([0.1, 0.9, 0.7, 0.8, 0.6, 0.5]), np.array([0, 1, 1, 0, 1, 1])
    coverage, risk = risk_coverage(confidence, correct)
    assert coverage == pytest.approx(np.arange(1, 7) / 6)
    assert risk == pytest.approx([0, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 2 / 6])
    assert coverage_at(confidence, correct, 0.8) == pytest.approx(5 / 6)  # past a dip below 80%
    assert coverage_at(confidence, correct, 0.9) == pytest.approx(1 / 6)
    assert coverage_at(confidence, 0 * correct, 0.8) == 0
    assert mean_risk(confidence, correct) == pytest.approx((1 / 2 + 1 / 3 + 1 / 4 + 1 / 5 + 2 / 6) / 6)


@given(confidences, st.randoms(use_true_random=False))
def test_mean_risk_averages_the_risk_at_each_questions_confidence(confidence, rng):
    wrong = np.array([rng.random() < 0.3 for _ in confidence])
    assert mean_risk(confidence, ~wrong) == pytest.approx(np.mean([wrong[confidence >= t].mean() for t in confidence]))


@given(confidences, st.randoms(use_true_random=False))
def test_coverage_is_that_of_the_best_threshold(confidence, rng):
    correct = np.array([rng.random() < 0.7 for _ in confidence])
    reached = [(confidence >= t).mean() for t in confidence if correct[confidence >= t].mean() >= 0.8]
    assert coverage_at(confidence, correct, 0.8) == pytest.approx(max(reached, default=0))
