import numpy as np
import pandas as pd
import pytest

from perturbqa.study.search import search_table


def winner(rule, outcomes):
    """`outcomes` gives each lambda's clean entropy, and how many of 40 clean questions it gets wrong."""
    frames = [
        pd.DataFrame(
            {"id": range(40), "f1": np.arange(40) >= wrong, "entropy": entropy, "weight": weight, "view": view}
        )
        for weight, (entropy, wrong) in {np.nan: (1.0, 5), **outcomes}.items()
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
