import operator

import numpy as np
import pandas as pd
import pytest
from perturbqa.analysis.claims import CLAIMS, Finding, judge
from perturbqa.analysis.evidence import PaperEvidence, RunEvidence, learnt_share, resampled_gain
from scipy import stats

from perturbqa import Study
from perturbqa.analysis.grid import Grid, grids, headline_grids
from perturbqa.analysis.headline import findings_in_words
from perturbqa.analysis.kept_answer import against_range
from perturbqa.analysis.one_run import course_in_words
from perturbqa.analysis.origin import describe
from perturbqa.analysis.selective import show_detection
from perturbqa.analysis.verdicts import claims_tables, verdicts
from perturbqa.analysis.words import disagreement_in_words
from perturbqa.intervals import Interval, interval_of, resampled_means
from perturbqa.study.jobs import dev_tests, grid_jobs, ood_tests

BERT, ROBERTA = PaperEvidence("bert-base"), PaperEvidence("roberta-base")


def verdicts_on(evidence, claim):
    return [finding.verdict for finding in CLAIMS[claim].findings(evidence)]


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-3, 0.9, "holds"), (-3, 1, "inconclusive"), (0.9, 5, "inconclusive"), (1, 5, "does not hold")],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert judge(Interval((low + high) / 2, low, high), operator.lt, 1).verdict == verdict


def test_the_rules_give_the_papers_own_conclusions_on_its_tables():
    assert {verdict for claim in CLAIMS for verdict in verdicts_on(ROBERTA, claim)} == {"holds"}
    assert verdicts_on(BERT, "seen") == verdicts_on(BERT, "all") == ["holds"] * 3 + ["does not hold"]
    assert verdicts_on(BERT, "encoder") == ["holds"]


def test_the_papers_numbers_by_hand():
    before, after = (3.17 - 1.13) / (11.9 - 1.13), (8.95 - 1.13) / (11.9 - 1.13)
    share = learnt_share(ROBERTA.mean, "shuf_word", "del_func")
    assert share == pytest.approx(100 * (after - before) / (1 - before), abs=0.05)
    values = {name: CLAIMS[name].findings(ROBERTA)[0] for name in ("unseen", "ood", "degraded")}
    assert values["unseen"].interval.value == 9
    assert values["ood"].interval.value == pytest.approx((-16.3 + 0 - 36.5 - 0.7 - 2.1) / 5)
    assert (values["degraded"].label, round(values["degraded"].interval.value, 1)) == ("shuf_sent on NQ", -44.3)


def test_a_model_that_is_unsure_of_everything_has_learnt_nothing():
    entropy = {("none", "clean"): 1, ("none", "v"): 1, ("t", "clean"): 10, ("t", "v"): 10}

    def mean(metric, condition, view, among):
        return np.array([10.0 if metric == "ceiling" else entropy[condition, view]], dtype=float)

    assert learnt_share(mean, "t", "v") == 0


def test_resampled_means_agree_with_scipy_and_widen_with_seeds_and_comparisons():
    values = np.random.default_rng(1).exponential(size=(1, 300))
    theirs = stats.bootstrap(values, np.mean, method="percentile", random_state=0).confidence_interval
    ours = resampled_means(values, 20_000)
    assert interval_of(ours) == pytest.approx((values.mean(), *theirs), abs=0.005)
    corrected = interval_of(ours, comparisons=35)
    z = stats.norm.isf(0.025 / 35)
    assert corrected.high - corrected.low == pytest.approx(2 * z * stats.sem(values[0]), rel=0.06)
    assert interval_of(resampled_means(np.array([[0.0] * 5, [1.0] * 5]), 500)) == (0.5, 0, 1)


def grid_of(cells):
    """From (condition, test) to seeds by questions. A test's questions are named by its first letter."""
    rows = [
        {"condition": condition, "test": test, "seed": seed, "unit": f"{test[0]}{unit}", "counted": True, "f1": value}
        for (condition, test), seeds in cells.items()
        for seed, questions in enumerate(seeds)
        for unit, value in enumerate(questions)
    ]
    return Grid("model", pd.DataFrame(rows), "")


def test_comparisons_use_only_the_questions_and_seeds_of_both_sides():
    grid = grid_of({("none", "t"): [[10, 20, 90], [70, 70, 70]], ("one", "t"): [[11, 21]]}).only("none", "one")
    assert grid.differences("f1").loc["one", "t"] == (1, 1, 1) == interval_of(resampled_gain(grid, "f1", "one", "t"))
    assert "n = 2. Only the first seed for one." in grid.summary("f1", "F1").markup


def test_sets_of_the_same_questions_are_resampled_together():
    gains = [list(np.random.default_rng(0).normal(size=50))]
    grid = grid_of({(c, t): gains if c == "all" else [[0] * 50] for c in ("none", "all") for t in ("a1", "a2", "b")})
    first, twin, other = (resampled_gain(grid, "f1", "all", test) for test in ("a1", "a2", "b"))
    assert (first == twin).all() and abs(np.corrcoef(first, other)[0, 1]) < 0.1


class Shifted(PaperEvidence):
    """Every comparison has the same standard error of 1, and all but one a mean of `rest`."""

    def __init__(self, worst, rest, model="roberta-base"):
        super().__init__("roberta-base")
        self.worst, self.rest, self.model = worst, rest, model

    def gain(self, condition, kind, test, draws=2000):
        mean = self.worst if (condition, test) == ("all", "NQ") else self.rest
        return np.append(mean, stats.norm.ppf(np.linspace(0, 1, draws + 2)[1:-1], mean))


@pytest.mark.parametrize(
    ("worst", "rest", "verdict"), [(-3.3, 0, "holds"), (-3, 0, "inconclusive"), (3.3, 4, "does not hold")]
)
def test_degradation_is_corrected_for_its_35_comparisons(worst, rest, verdict):
    assert verdicts_on(Shifted(worst, rest), "degraded") == [verdict]  # the corrected bound is 3.19, not 1.96


def test_stand_ins_are_suggestive_at_most():
    assert verdicts_on(Shifted(0, 0, "a/tinyroberta"), "encoder") == ["suggestive, for: a stand-in for RoBERTa"]
    assert verdicts_on(Shifted(0, 0, "a/distilbert"), "encoder") == ["suggestive, against: a stand-in for BERT"]


def test_words_follow_the_intervals():
    findings = [Finding(name, Interval(0, 0, 0), kind) for name, kind in (("a", "holds"), ("b", "no"), ("c", "holds"))]
    assert verdicts(findings) == {"holds": "for a, c", "no": "for b"}
    scores = pd.Series([Interval(40, 37, 43), Interval(30, 29, 33)])
    assert "F1 30.0 to 40.0, with 1 of 2 intervals above, 1 of 2 intervals overlapping" in against_range(
        scores, [26, 29]
    )


def test_a_mean_does_not_hide_a_set_that_moves_the_other_way():
    up, down, flat = Interval(2, 1, 3), Interval(-9, -12, -6), Interval(1, -1, 3)
    assert disagreement_in_words({"A": down, "B": up, "C": flat}).endswith(
        "F1 rises on B (+2.0 [+1.0,\xa0+3.0]), and falls on A (-9.0 [-12.0,\xa0-6.0])."
    )
    assert disagreement_in_words({"A": down, "C": flat}).endswith("number, F1 falls on A (-9.0 [-12.0,\xa0-6.0]).")
    assert [disagreement_in_words(gains) for gains in ({}, {"A": down, "B": down}, {"C": flat})] == [""] * 3


def test_the_course_of_a_curve_counts_steps_from_one_and_skips_gaps():
    curve = pd.Series([None, 0.5, 9, *[4] * 8, 1, 2], dtype=float)
    assert course_in_words(curve) == "0.5 at the start, at most 9.0 (step 3), and 1.5 over the last tenth of the run"


def test_another_study_gets_no_finding_that_it_did_not_produce(tmp_path, tiny_settings, tiny_model):
    models = [tiny_model("roberta"), tiny_model("bert")]
    own = {"models": models, "conditions": "none,del_que,all", "seeds": "0,1", "search": [], "adversarial_data": []}
    sizes = {"headline": "none,all", "follow_up": "none,all", "ood_size": 3, "ood_data": "sample_ood", "train_size": 4}
    study = Study(out=tmp_path, **tiny_settings | own | sizes)
    markup = claims_tables(study).markup
    needs = ("SQuAD dev", "a condition for each", "adversarial_data", "the condition shuf_sent")
    assert [markup.count(f"needs {what}") for what in needs] == [2] * 4
    assert "after 1 step of training" in markup and "Whatever involves del_que has one seed" in markup
    assert "not evidence" in markup and "weak evidence" not in markup
    assert "learnt 0 of the 4" in findings_in_words(study)[1] and len(findings_in_words(study)) == 4
    show_detection(grids(study, dev_tests(study.config)[:2])[1])  # raises unless it pairs one seed with one
    tests = ood_tests(study.config)
    assert "3 or 6 of" in (box := describe(study, grid_jobs(study.config, tests)).markup) and "several sizes" in box
    assert "several sizes" not in describe(study, grid_jobs(study.config, dev_tests(study.config))).markup
    (large,) = headline_grids(study, tests)
    assert (large.rows["id"].nunique(), [grid.rows["id"].nunique() for grid in grids(study, tests)]) == (6, [3, 3])
    gain = RunEvidence(study, str(models[0])).gain("all", "ood", "sample_ood")[0]
    by_run = large.rows.groupby(["condition", "seed"])["f1"].mean()
    first, second = by_run["all"] - by_run["none"]
    assert findings_in_words(study)[3].endswith(f"Seed by seed, it is {first:+z.1f} and {second:+z.1f}.")
    assert gain == pytest.approx(large.differences("f1").loc["all", "sample_ood"].value)
