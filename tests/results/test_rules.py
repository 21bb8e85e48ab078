import operator

import numpy as np
import pandas as pd
import pytest
from support import paper_table

from perturbqa import PerturbQAError, results
from perturbqa.results.paper import untreated
from perturbqa.results.rules import Evidence, judge

BERT, ROBERTA = "paper's BERT", "paper's RoBERTa"


@pytest.fixture(scope="module")
def papers():
    return results.paper_claims().set_index(["model", "claim"]).sort_index(kind="stable")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (-3, 0.9, "holds"),
        (-3, 1, "inconclusive"),
        (0.9, 5, "inconclusive"),
        (1, 5, "does not hold"),
        (np.nan, np.nan, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert judge(low, high, operator.lt, 1) == verdict


def test_the_rules_give_the_papers_own_conclusions_on_its_tables(papers):
    assert set(papers.loc[ROBERTA, "verdict"]) == {"holds"} and papers.loc[ROBERTA].index.nunique() == 9
    for claim in ("seen", "all"):
        assert list(papers.loc[(BERT, claim), "verdict"]) == ["holds"] * 3 + ["does not hold"]
    assert papers.loc[(BERT, "encoder"), "verdict"] == "holds"


def test_the_papers_numbers_by_hand(papers):
    before, after = (3.17 - 1.13) / (11.9 - 1.13), (8.95 - 1.13) / (11.9 - 1.13)
    shares = results.learnt(results.paper_rows("cross_perturbation")).set_index(["model", "condition", "view"])
    expected = 100 * (after - before) / (1 - before)
    assert shares["value"][ROBERTA, "shuf_word", "del_func"] == pytest.approx(expected, abs=0.05)
    own = papers.loc[ROBERTA]
    assert own.loc["unseen", "value"] == 9
    assert own.loc["ood", "value"] == pytest.approx((-16.3 + 0 - 36.5 - 0.7 - 2.1) / 5)
    assert (own.loc["degraded", "case"], round(own.loc["degraded", "value"], 1)) == ("shuf_sent on NQ", -44.3)


def test_the_papers_rows_are_its_tables_and_are_labelled_as_its_own():
    assert list(untreated("entropy")) == [BERT, ROBERTA]
    assert untreated("entropy")[BERT].to_dict() == paper_table(3, "bert-base").loc["none"].to_dict()
    assert untreated("f1")["paper's people"].to_dict() == paper_table(4, "human").loc["none"].to_dict()
    rows = results.paper_rows("other_domains").set_index(["model", "condition", "test"])
    assert len(rows) == 2 * 6 * 5 and list(rows.loc[(ROBERTA, "shuf_sent", "NQ"), ["f1", "f1_sd"]]) == [17.5, 3.9]
    assert "paper's people" in set(results.paper_rows("cross_perturbation", people=True)["model"])
    assert set(results.paper_rows("cross_perturbation")["model"]) == {BERT, ROBERTA}


def test_what_is_learnt_is_measured_against_the_none_of_the_same_recipe_or_refused():
    def rows_of(*runs):
        cells = [
            (condition, epochs, view, entropy)
            for condition, epochs, perturbed in runs
            for view, entropy in (("clean", 0), ("v", perturbed))
        ]
        rows = pd.DataFrame(cells, columns=["condition", "epochs", "view", "entropy"])
        return rows.assign(model="m", data="d", seed=0, unit="q", ceiling=10.0)

    runs = [("none", 1, 2), ("short", 1, 4), ("long", 4, 9)]
    with pytest.raises(PerturbQAError, match="long have epochs=4, and no rows of 'none' share that recipe"):
        results.learnt(rows_of(*runs))
    shares = results.learnt(rows_of(*runs, ("none", 4, 8))).set_index("condition")["value"]
    assert shares.to_dict() == pytest.approx({"short": 25, "long": 50})


def test_a_model_that_is_unsure_of_everything_has_learnt_nothing():
    cells = [("none", "clean", 1), ("none", "v", 1), ("t", "clean", 10), ("t", "v", 10)]
    rows = pd.DataFrame(cells, columns=["condition", "view", "entropy"])
    rows = rows.assign(model="m", data="d", seed=0, unit="q", ceiling=10.0)
    assert results.learnt(rows)["value"].item() == 0


@pytest.mark.parametrize(
    ("worst", "rest", "verdict"), [(-3.6, 0, "holds"), (-2.8, 0, "inconclusive"), (3.6, 4, "does not hold")]
)
def test_degradation_is_corrected_for_its_35_comparisons(worst, rest, verdict):
    """Every change has a standard error of 1, and the corrected bound is 3.19, not 1.96."""
    noise = pd.DataFrame({"unit": range(36), "noise": [-6, 6] * 18})

    def rows_of(experiment):
        rows = results.paper_rows(experiment).query("model == @ROBERTA").drop(columns="unit").merge(noise, how="cross")
        mean = np.where((rows["condition"] == "all") & (rows["test"] == "NQ"), worst, rest)
        return rows.assign(f1=(rows["condition"] != "none") * (mean + rows["noise"]))

    assert (
        Evidence(pd.concat(map(rows_of, ["other_domains", "adversarial"])), True).degraded()["verdict"].item()
        == verdict
    )


@pytest.mark.parametrize(
    ("models", "verdicts"),
    [
        (["roberta-base", "bert-base-uncased", "distilbert"], ["inconclusive", "inconclusive", "not tested"]),
        (["roberta-base", "ms-marco-MiniLM-L6-v2"], ["not tested", "not tested"]),
        (["bert-base-uncased"], ["not tested"]),
    ],
)
def test_only_the_papers_two_encoders_together_test_its_claim_about_them(models, verdicts):
    """Its tables have no intervals, so these rows can give no more than "inconclusive"."""
    rows = results.paper_rows("cross_perturbation").query("model == @ROBERTA")
    found = results.claims(pd.concat(rows.assign(model=model) for model in models), ["encoder"])
    assert list(found["verdict"]) == verdicts and found["value"].notna().all()


def test_an_unknown_claim_or_table_gets_a_suggestion():
    with pytest.raises(PerturbQAError, match="did you mean 'unseen'"):
        results.paper_claims(["unsen"])
    with pytest.raises(PerturbQAError, match="The paper has no table for 'spacing'"):
        results.paper_rows("spacing")


def test_doubt_is_judged_on_the_questions_that_were_perturbed_and_f1_on_all():
    def cell(condition, view, units, entropy, f1):
        return pd.DataFrame({"condition": condition, "view": view, "unit": units, "entropy": entropy, "f1": f1})

    both, only_clean = range(20), range(20, 40)
    rows = pd.concat(
        [
            cell("none", "clean", [*both, *only_clean], 1.0, 80.0),
            cell("none", "del_que", both, 1.0, 0.0),
            cell("all", "clean", both, 1.0, 80.0),
            cell("all", "clean", only_clean, 9.0, 60.0),
            cell("all", "del_que", both, 9.0, 0.0),
        ]
    ).assign(model="m", seed=0, data="d", kind="familiar", ceiling=11.0)
    values = results.claims(rows, ["all", "clean"]).set_index("claim")["value"]
    assert values.to_dict() == pytest.approx({"all": 80, "clean": -10})
