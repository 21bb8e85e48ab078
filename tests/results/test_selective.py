import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from perturbqa.results.selective import auroc, curve_of, mean_risk

confidences = st.lists(st.sampled_from([0.0, 0.1, 0.5, 0.9]), min_size=1, max_size=20).map(np.array)


def once_each(confidence, correct):
    return pd.DataFrame({"confidence": confidence, "em": correct}), np.ones((1, len(confidence)))


@given(confidences, confidences)
def test_auroc_is_the_mann_whitney_statistic(right, wrong):
    expected = mannwhitneyu(right, wrong, method="exact").statistic / (len(right) * len(wrong))
    rows = once_each([*right, *wrong], [1] * len(right) + [0] * len(wrong))
    assert auroc("confidence", "em")(*rows) == pytest.approx([expected])


def test_risk_and_coverage_by_hand():
    (coverage,), (risk,) = curve_of(*once_each([0.1, 0.9, 0.7, 0.8, 0.6, 0.5], [0, 1, 1, 0, 1, 1]))
    assert coverage == pytest.approx(np.arange(1, 7) / 6)
    assert risk == pytest.approx([0, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 2 / 6])


@given(confidences, st.randoms(use_true_random=False))
def test_mean_risk_averages_the_risk_at_each_questions_confidence(confidence, rng):
    wrong = np.array([rng.random() < 0.3 for _ in confidence])
    expected = 100 * np.mean([wrong[confidence >= t].mean() for t in confidence])
    assert mean_risk(*once_each(confidence, ~wrong)) == pytest.approx([expected])
