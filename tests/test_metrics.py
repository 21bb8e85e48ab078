import json

import pytest
from support import REAL_DATA, cli, needs_real_data

from perturbqa import Example, score
from perturbqa.metrics import exact_match, f1, worst_variants


@pytest.mark.parametrize(
    ("prediction", "answers", "em", "overlap"),
    [
        ("The  Cat!", ["cat"], 1, 1),
        ("big red cat", ["dog", "red cat sat down"], 0, 2 * (2 / 3) * (2 / 4) / (2 / 3 + 2 / 4)),
        ("cat cat", ["cat"], 0, 2 / 3),
        ("24–10", ["24-10"], 0, 0),  # only ASCII punctuation is removed
        ("the", ["a"], 1, 0),  # as SQuAD 1.1's script has it
    ],
)
def test_by_hand(prediction, answers, em, overlap):
    assert (exact_match(prediction, answers), f1(prediction, answers)) == pytest.approx((em, overlap))


def test_a_group_is_its_first_worst_variant_and_the_original_only_when_alone():
    assert worst_variants(["a", "a-1", "a-2", "a-3", "b"], [0.0, 0.9, 0.5, 0.5, 1.0]) == [2, 4]


def test_a_missing_prediction_scores_zero_even_against_an_article():
    result = score([Example("1", "", "", ("the",)), Example("2", "", "", ("cat",))], {"2": "cat"})
    assert (result.exact_match, result.f1, result.n, result.missing) == (50, 50, 2, 1)


@needs_real_data
@pytest.mark.parametrize(
    ("predictions", "data", "flags", "expected"),
    [
        ("bert-ensemble", "squad_dev", [], (86.20624408703878, 92.19557978351145, 10570)),
        ("logistic-regression", "squad_dev", [], (40.14191106906339, 50.98153647324461, 10570)),
        ("addsent-made", "addsent", ["--adversarial"], (21.9, 24.14818328730095, 1000)),
        ("addsent-made", "addsent", [], (47.86516853932584, 49.66189258595113, 3560)),
    ],
)
def test_scores_equal_the_official_scripts(predictions, data, flags, expected):
    file = REAL_DATA / "predictions" / f"{predictions}.json.gz"
    result = cli("score", data, file, "--data-dir", REAL_DATA, "--json", *flags)
    scores = json.loads(result.stdout)
    assert (scores["exact_match"], scores["f1"], scores["n"]) == pytest.approx(expected, abs=1e-9)
    assert ("13 of 10570 questions have no prediction" in result.stderr) == (predictions == "logistic-regression")
