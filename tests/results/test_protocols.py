"""The protocols' predictions, on studies whose every answer is set by hand."""

from itertools import product

import pandas as pd
import pytest

from perturbqa import results

SETS = {
    "familiar": ["squad_dev"],
    "foreign": ["searchqa", "nq"],
    "adversarial": ["addsent", "addonesent"],
}
PLAIN = {"model": "m", "view": "clean", "f1": 50.0, "em": 100.0, "confidence": 0.5, "entropy": 1.0, "ceiling": 10.0}


def rows_of(sets=SETS, **conditions):
    """For each condition, what differs from `PLAIN` on each data set. A list gives one value for each of two seeds."""
    rows = []
    for name, own in conditions.items():
        for (kind, data), seed in product([(key, one) for key in sets for one in sets[key]], (0, 1)):
            values = {k: v[seed] if isinstance(v, list) else v for k, v in own.get(data, {}).items()}
            labels = {"condition": name, "data": data, "kind": kind, "seed": seed}
            rows += [PLAIN | labels | values | {"unit": unit} for unit in range(200 if data == "nq" else 100)]
    return pd.DataFrame(rows)


def told(found):
    return [(row.claim, round(row.value, 6), row.verdict) for row in found.fillna({"value": 999}).itertuples()]


def test_the_mix_is_half_familiar_and_weighs_the_domains_alike():
    """A quarter of the mix is wrong. Answered last, it adds a risk of 25% over a quarter of the coverage."""
    study = rows_of(none={"searchqa": {"em": 0}}, all={"searchqa": {"em": 0, "confidence": 0.1, "entropy": 9.1}})
    assert told(results.predictions(study)) == [
        ("mixed_traffic", 25 / 4 - 25, "holds"),
        ("false_alarms", 100, "holds"),
        ("false_alarms", 0, "holds"),
    ]


@pytest.mark.parametrize(
    ("searchqa", "squad", "overall"),
    [(9.1, 9, "holds"), (9, 9, "does not hold"), (9.1, 9.1, "does not hold"), ([9.1, 9], 9, "inconclusive")],
)
def test_false_alarms_need_both_parts(searchqa, squad, overall):
    study = rows_of(none={}, all={"searchqa": {"entropy": searchqa}, "squad_dev": {"entropy": squad}})
    assert set(results.predictions(study).query("claim == 'false_alarms'")["overall"]) == {overall}


def test_a_study_with_no_other_domain_tests_neither_prediction():
    study = rows_of({"familiar": ["squad_dev"]}, none={}, all={})
    assert set(results.predictions(study)["overall"]) == {"not tested"}


@pytest.mark.slow
def test_the_rules_find_what_suggested_them_in_the_first_study(first_study):
    """The figures are those of its chapters, which computed them with their own code."""
    risk, searchqa, squad = results.predictions(first_study)[["value", "low", "high"]].to_numpy()
    assert list(risk.round(1)) == [-2.5, -4.7, -0.4] and (round(searchqa[0]), round(squad[0])) == (99, 1)
