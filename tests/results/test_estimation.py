import numpy as np
import pandas as pd
import pytest
from in_process import function_in
from scipy import stats

from perturbqa import PerturbQAError, results
from perturbqa.intervals import joined
from perturbqa.results.resampling import resample

ENDS = ["value", "low", "high"]
NAMES = {"np": np, "pd": pd, "results": results}


def coverage_at(accuracy):
    return function_in("selective_prediction", "largest_coverage", **NAMES, accuracy=accuracy)


def rows_of(cells, column="f1"):
    """From (condition, test) to seeds by questions. A test's questions are named by its first letter."""
    rows = [
        {"condition": condition, "test": test, "data": test, "seed": seed, "unit": f"{test[0]}{unit}", column: value}
        for (condition, test), seeds in cells.items()
        for seed, questions in enumerate(seeds)
        for unit, value in enumerate(questions)
    ]
    return pd.DataFrame(rows).assign(model="m")


def weighted_f1(rows, counts):
    return counts @ rows["f1"].to_numpy() / counts.sum(axis=1)


def test_comparisons_use_only_the_questions_and_seeds_of_both_sides():
    rows = rows_of({("none", "t"): [[10, 20, 90], [70, 70, 70]], ("one", "t"): [[11, 21]]})
    (found,) = results.changes(rows, "f1").to_dict("records")
    assert [found[name] for name in ("value", "questions", "seeds")] == pytest.approx([1, 2, 1])


def test_an_interval_claims_no_more_than_its_questions_can_and_stays_in_range():
    perfect = rows_of({("none", "t"): [[100] * 3], ("all", "t"): [[100] * 3]})
    wilson = 100 * np.array(stats.binomtest(3, 3).proportion_ci(method="wilson"))
    assert results.estimates(perfect, "f1")[["low", "high"]].to_numpy()[0] == pytest.approx(wilson, abs=0.01)
    assert results.changes(perfect, "f1")[["low", "high"]].to_numpy()[0] == pytest.approx([-56.15, 56.15], abs=0.01)
    apart = rows_of({("none", "t"): [range(50), range(50, 100)]})  # Student's t for two seeds is 12.7
    assert list(results.estimates(apart, "f1")[ENDS].to_numpy()[0]) == [49.5, 0, 100]


def test_an_untrained_model_is_compared_with_every_seed():
    rows = rows_of({("none", "t"): [[0, 100], [100, 100]], ("untrained", "t"): [[0, 0]]})
    assert results.changes(rows, "f1")["value"].item() == -75


def test_every_set_counts_alike_in_a_mean_over_sets():
    rows = rows_of({("none", "a"): [[0] * 8], ("none", "b"): [[100] * 2]})
    assert results.estimates(rows, "f1", by=["model"])["value"].item() == 50


def test_sets_of_the_same_questions_are_resampled_together():
    values = [list(np.random.default_rng(0).normal(size=50))]

    def spread(*tests):
        return joined(resample(rows_of({("all", test): values for test in tests}), "f1", 5000)).std()

    assert spread("a1", "a2") == pytest.approx(spread("a1"), rel=0.05)
    assert spread("a1", "b") == pytest.approx(spread("a1") / np.sqrt(2), rel=0.05)


def test_a_statistic_gets_the_interval_that_the_column_gets():
    values = np.random.default_rng(0).normal(size=(3, 3, 40))
    rows = rows_of({("none", "t"): values[0], ("all", "t"): values[1] + values[2, :, :1]})
    by_column, by_function = (results.changes(rows, measure)[ENDS].to_numpy() for measure in ("f1", weighted_f1))
    assert by_function == pytest.approx(by_column)


def test_the_paper_gets_no_interval_and_is_left_out_of_a_measure_that_it_lacks():
    ours = rows_of({("none", "NQ"): [[0, 100]], ("all", "NQ"): [[100, 100]]}).eval("em = f1")
    both = pd.concat([ours, results.paper_rows("other_domains")])
    f1 = results.changes(both, "f1").set_index(["model", "condition", "test"])
    papers = f1.loc[("paper's RoBERTa", "all", "NQ"), ENDS]
    assert list(papers) == pytest.approx([-36.5, np.nan, np.nan], nan_ok=True)
    assert list(results.changes(both, "em")["model"]) == ["m"]


def test_a_misspelt_column_and_a_group_that_mixes_runs_are_errors():
    rows = rows_of({("none", "t"): [[1, 2]], ("all", "t"): [[3, 4]]})
    with pytest.raises(PerturbQAError, match="no column 'f11'; did you mean 'f1'"):
        results.estimates(rows, "f11")
    with pytest.raises(PerturbQAError, match="holds a question twice"):
        results.estimates(rows, "f1", by=["model"])


def test_a_share_weighs_a_row_as_copies_of_it_would():
    rng = np.random.default_rng(0)
    rows = rows_of({("none", "t"): [rng.integers(5, size=30)]}, "confidence")
    rows = rows.assign(em=rng.integers(2, size=30), share=rng.integers(1, 4, size=30))
    copies = rows.loc[rows.index.repeat(rows["share"])].drop(columns="share")
    copies = copies.assign(unit=range(len(copies)))
    for statistic in (results.mean_risk, coverage_at(0.5), results.auroc("confidence", "em")):
        weighed, copied = (results.estimates(own, statistic, draws=0)["value"].item() for own in (rows, copies))
        assert weighed == pytest.approx(copied)


def test_the_gap_within_sets_is_the_slope_of_a_regression_with_an_intercept_for_each():
    rng = np.random.default_rng(0)
    rows = rows_of({("all", "a"): [rng.normal(size=40)], ("all", "b"): [rng.normal(9, size=25)]})
    rows["flag"] = rng.random(65) < np.where(rows["data"] == "a", 0.2, 0.8)
    design = np.column_stack([rows["flag"], rows["data"] == "a", rows["data"] == "b"]).astype(float)
    gap = function_in("other_domains", "gap_within_sets", **NAMES)
    found = results.estimates(rows.assign(change=rows["f1"], flagged=rows["flag"]), gap, by=["model"])["value"].item()
    assert found == pytest.approx(np.linalg.lstsq(design, rows["f1"], rcond=None)[0][0])
    assert stats.linregress(design[:, 0], rows["f1"]).slope > found + 3  # which takes the set for the flag


def test_the_curve_of_risk_and_its_largest_coverage_by_hand():
    rows = rows_of({("none", "t"): [[0.9, 0.8, 0.7, 0.6]]}, "confidence").assign(em=[100, 0, 100, 0], share=1.0)
    risk = function_in("selective_prediction", "curve", **NAMES)(rows).set_index("coverage")["risk"]
    assert list(risk[[25, 50, 75, 100]]) == pytest.approx([0, 50, 100 / 3, 50])
    assert [coverage_at(accuracy)(rows, np.ones((1, 4))).item() for accuracy in (0.5, 0.6, 0.7)] == [100, 75, 25]


def sweep():
    rows = rows_of({("none", "t"): [[10, 20]], ("a", "t"): [[11, 21]], ("b", "t"): [[15, 25]]})
    weights = rows["condition"].map({"none": 0, "a": 0.1, "b": np.nan})
    return rows.assign(condition=rows["condition"].replace(["a", "b"], "doubt"), **{"lambda": weights})


def test_each_lambda_is_compared_with_the_one_run_of_none():
    found = results.changes(sweep(), "f1", by=["model", "lambda"])
    assert found[["lambda", "value"]].fillna(-1).to_numpy().tolist() == [[0.1, 1], [-1, 5]]


def runs_of(*runs):
    """Each run is its condition, its F1 on two questions, and its other columns."""
    parts = [rows_of({(condition, "t"): [[f1, f1 + 10]]}).assign(**columns) for condition, f1, columns in runs]
    return pd.concat(parts)


def values_of(found):
    return dict(zip(found["condition"], found["value"], strict=True))


@pytest.mark.parametrize("measure", ["f1", weighted_f1])
@pytest.mark.parametrize("setting", ["epochs", "learning_rate", "train_size", "max_length", "train_data", "model"])
def test_a_labelled_sweep_subtracts_the_none_of_each_recipe_or_is_refused(measure, setting):
    one, four = {setting: 1}, {setting: 4}
    runs = [("none", 10, one), ("short", 11, one), ("long", 53, four)]
    assert values_of(results.changes(runs_of(*runs, ("none", 50, four)), measure, ["test"])) == {"short": 1, "long": 3}
    with pytest.raises(PerturbQAError, match=f"long have {setting}=4, and no rows of 'none' share that recipe"):
        results.changes(runs_of(*runs), measure, ["test"])


def test_a_recipe_without_none_is_refused_however_the_rows_are_grouped():
    rows = sweep().dropna().assign(epochs=[1, 1, 2, 2])
    for compare in (results.changes, results.changes_if_any):
        with pytest.raises(PerturbQAError, match="epochs=2, and no rows of 'none'"):
            compare(rows, "f1", by=["epochs"])
    assert results.changes(rows, "f1", of="epochs", against=1)["value"].item() == 1
    assert results.changes(rows.eval("long = epochs > 1"), "f1", of="long", against=False)["value"].item() == 1


def test_the_settings_of_an_entropy_term_may_differ_and_equal_ones_are_preferred():
    natural, cue = {"spacing": "natural"}, {"spacing": "tokenized"}
    rows = runs_of(("none", 10, natural), ("all", 11, natural), ("all, cue", 15, cue))
    assert values_of(results.changes(rows, "f1")) == {"all": 1, "all, cue": 5}
    assert values_of(results.changes(rows, "f1", against="all")) == {"none": -1, "all, cue": 4}
    with_twin = pd.concat([rows, runs_of(("none", 13, cue))])
    assert values_of(results.changes(with_twin, "f1")) == {"all": 1, "all, cue": 2}


def test_an_untrained_model_has_no_recipe_to_share():
    rows = runs_of(("none", 10, {"train_size": 8}), ("as it came", 3, {"train_size": 0}))
    assert values_of(results.changes(rows, "f1")) == {"as it came": -7}


def test_a_view_is_never_subtracted_from_another():
    rows = runs_of(("none", 50, {"view": "del_que"}), ("none", 10, {"view": "clean"}), ("all", 11, {"view": "clean"}))
    assert values_of(results.changes(rows, "f1", ["model"])) == {"all": 1}


@pytest.mark.parametrize("compute", [results.changes, results.estimates])
@pytest.mark.parametrize("measure", ["f1", weighted_f1])
def test_two_lambdas_are_never_pooled(compute, measure):
    with pytest.raises(PerturbQAError, match="holds a question twice"):
        compute(sweep(), measure)


@pytest.mark.parametrize("conditions", [[], ["none"], ["all", "del_que"]])
def test_a_comparison_with_no_rows_is_an_error_unless_that_is_expected(conditions):
    rows = runs_of(*((name, 1, {}) for name in ("none", "all", "del_que"))).query("condition in @conditions")
    with pytest.raises(PerturbQAError, match="Nothing can be compared with 'none'"):
        results.changes(rows, "f1")
    found = results.changes_if_any(rows, "f1")
    assert found.empty and list(found)[:4] == ["model", "test", "condition", "value"]


def test_a_test_that_none_was_not_asked_is_left_out_and_named(capsys):
    rows = rows_of({("none", "t"): [[1, 2]], ("all", "t"): [[3, 4]], ("all", "u"): [[5, 6]]})
    assert list(results.changes(rows, "f1")["test"]) == ["t"]
    assert "Left out, as no rows of 'none' match them: m, u, all" in capsys.readouterr().err
