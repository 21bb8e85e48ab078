import numpy as np
import pandas as pd
import pytest

from perturbqa.study.search import search_table


def winner(rule, outcomes):
    """`outcomes` gives each lambda's clean entropy, and how many of 40 clean questions it gets wrong."""
    frames = [
        pd.DataFrame(
            {
                "id": range(40),
                "f1": 100.0 * (np.arange(40) >= wrong),
                "entropy": entropy,
                "weight": weight,
                "view": view,
            }
        )
        for weight, (entropy, wrong) in {0.0: (1.0, 5), **outcomes}.items()
        for view in ("clean", "shuf_sent")
    ]
    (chosen,) = search_table(pd.concat(frames), rule).query("chosen").index
    return chosen


@pytest.mark.parametrize(
    ("rule", "outcomes", "expected"),
    [
        ("guarded", {0.01: (1.0, 5), 0.1: (1.5, 6), 1.0: (1.6, 5)}, 0.1),  # one more error is not significant
        ("guarded", {0.01: (1.0, 5), 0.1: (1.0, 15), 1.0: (9.0, 0)}, 0.01),
        ("guarded", {0.01: (3.0, 5), 0.1: (4.0, 5)}, 0.01),
        ("f1", {0.01: (1.0, 9), 0.1: (9.0, 7), 1.0: (1.0, 8)}, 0.1),
    ],
)
def test_the_winner(rule, outcomes, expected):
    assert winner(rule, outcomes) == expected


def smallest(outcomes, is_all=False):
    """`outcomes` gives each lambda's entropy on clean and on perturbed questions. `none` has 2 and 4, of 12."""
    frames = [
        pd.DataFrame({"id": range(4), "f1": 1.0, "entropy": entropy, "ceiling": 12.0, "view": view}).assign(
            weight=value
        )
        for value, entropies in {0.0: (2.0, 4.0), **outcomes}.items()
        for view, entropy in zip(("clean", "shuf_sent"), entropies, strict=True)
    ]
    return search_table(pd.concat(frames), "smallest", is_all)


def test_the_share_learnt_is_of_the_room_that_none_leaves():
    table = smallest({0.1: (2.0, 8.0), 1.0: (7.0, 8.0), 5.0: (2.0, 12.0)})
    assert table["learnt"].tolist() == pytest.approx([0, 50, 0, 100])  # gaps of 0.2, 0.6, 0.2 and 1


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ({0.01: (2.0, 7.9), 0.1: (2.1, 11.5), 1.0: (2.2, 11.9), 5.0: (2.4, 12.0)}, 0.1),
        ({0.01: (2.0, 4.0), 0.1: (2.6, 11.5), 1.0: (2.5, 11.9), 5.0: (6.0, 12.0)}, 1.0),
        ({0.01: (2.0, 4.0), 0.1: (2.3, 4.5), 1.0: (5.0, 11.9), 5.0: (9.0, 12.0)}, 0.1),  # never learnt cleanly
        ({0.01: (3.0, 11.0), 0.1: (4.0, 12.0)}, 0.01),
    ],
)
def test_the_smallest_lambda_that_is_learnt_and_spares_clean_questions_wins(outcomes, expected):
    assert smallest(outcomes)["chosen"].idxmax() == expected


@pytest.mark.parametrize(("clean", "expected"), [((2.1, 2.2, 2.5), 1.0), ((2.1, 2.4, 2.6), 0.5), ((3, 4, 5), 0.25)])
def test_all_keeps_as_much_of_its_lambdas_as_spares_clean_questions(clean, expected):
    outcomes = {scale: (entropy, 11.9) for scale, entropy in zip((0.25, 0.5, 1.0), clean, strict=True)}
    assert smallest(outcomes, is_all=True)["chosen"].idxmax() == expected
