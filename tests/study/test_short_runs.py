"""The search and the learning curve train on fewer examples than the study's own runs."""

from dataclasses import replace

import pytest
from support import all_rows

from perturbqa import PerturbQAError, Study, results
from perturbqa.notebook import about
from perturbqa.study.search import search_jobs

SETTINGS = {
    "perturbations": "del_que,shuf_word",
    "search": "del_que",
    "search_rule": "smallest",
    "search_train_size": 4,
    "parameters.curve_sizes": "4",
    "entropy_share": 0.5,
    "parameters.check_share": True,
    "parameters.spacing_data": "[]",
}


@pytest.fixture(scope="module")
def study(tiny_settings, tmp_path_factory):
    study = Study(out=tmp_path_factory.mktemp("short"), **tiny_settings | SETTINGS)
    study.complete_all()
    return study


def test_the_search_trains_on_its_own_size_and_the_grid_on_the_studys(study):
    for name in ("del_que", "all"):
        assert {
            study.training(job.run).data.used for job in search_jobs(study.config, study.config.models[0], name)
        } == {4}
    assert {study.training(study.run(name)).data.used for name in study.config.conditions} == {8}


def test_a_short_run_is_the_run_of_a_smaller_study(study, tiny_settings, tmp_path):
    smaller = Study(out=tmp_path, **tiny_settings | {"train_size": 4})
    short = study.job("none", train_size=4).run
    assert study.key(short) == smaller.key(smaller.run("none"))
    assert study.training(short).weights == smaller.training(smaller.run("none")).weights


def test_all_scales_the_lambdas_that_were_searched_for_and_no_other(study, tiny_settings, monkeypatch):
    model = study.config.models[0]
    alone = study.lambdas(study.run("del_que"))["del_que"]
    assert study.lambdas(search_jobs(study.config, model, "all")[2].run) == {"del_que": alone / 2, "shuf_word": 5}

    monkeypatch.setattr("perturbqa.study.search.ENTROPY_MARGIN", -1)  # nothing spares, so the least of each wins
    again = Study(out=study.out, **tiny_settings | SETTINGS)
    assert again.lambdas(again.run("all")) == {"del_que": 0.1 * 0.25, "shuf_word": 5}


def test_the_search_and_the_results_share_no_question(study):
    rows = all_rows(study).query("data == 'sample_dev'")
    ids = rows.groupby("part")["id"].agg(set)
    assert len(ids["held_out"]) == len(ids["questions"]) == 6
    assert not ids["held_out"] & ids["questions"]


def test_the_curve_keeps_each_sizes_rows_apart(study):
    rows = study.frame("learning_curve").query("view == 'clean'")
    sizes = rows.groupby(["condition", "train_size"]).size()
    assert sizes.to_dict() == {("all", 4): 6, ("all", 8): 6, ("none", 4): 6, ("none", 8): 6}
    assert "1 or 2 steps of 4 examples" in about(study, study.grid("learning_curve").jobs).markup


def test_the_searchs_frame_tells_the_scales_of_all_apart(study):
    rows = study.frame("lambda_search").query("condition.str.startswith('all')")
    used = rows.groupby("condition")["lambda_del_que"].first() / study.lambdas(study.run("del_que"))["del_que"]
    assert used.to_dict() == {"all, lambdas x 0.25": 0.25, "all, lambdas x 0.5": 0.5, "all, lambdas x 1": 1}


def test_the_search_and_the_results_agree_on_what_is_learnt(study):
    rows = study.frame("lambda_search", extra=True).query(
        "condition == 'none' or (condition == 'del_que' and `lambda` == 1)"
    )
    (share,) = results.learnt(rows)["value"]
    assert study.search(study.config.models[0], "del_que")["learnt"][1.0] == pytest.approx(share)


def test_the_twin_of_all_differs_from_the_searchs_winner_in_its_share_alone(study):
    sampled, whole = (study.training(job.run) for job in study.grid("lambda_search").experiments["entropy_share"])
    winner = study.search(study.config.models[0], "all")["chosen"].idxmax()
    assert sampled == study.training(replace(study.job("all", train_size=4).run, scale=winner))
    assert sampled.inputs == whole.inputs | {"entropy_share": 0.5}
    assert sampled.counts["tokens"] < whole.counts["tokens"]
    rows = study.frame("entropy_share")
    assert set(rows["condition"]) == {"all", "all, every example"} and set(rows["part"]) == {"held_out"}


def test_no_size_is_capped(tiny_settings, tmp_path):
    sizes = {"eval_size": 2, "ood_size": 5, "adversarial_size": 3, "parameters.curve_sizes": 12, "conditions": "none"}
    study = Study(out=tmp_path, **tiny_settings | sizes)
    asked = study.frame("headline").groupby("test")["unit"].nunique().to_dict()
    assert asked == {"clean": 2, "sample_ood": 5, "sample_tokenized": 5, "sample_adversarial": 3}
    assert set(study.frame("learning_curve")["train_size"]) == {8, 12}


def test_which_questions_are_reported_does_not_depend_on_the_experiments(tiny_settings, tmp_path):
    def reported(**settings):
        study = Study(out=tmp_path, **tiny_settings | {"eval_size": None} | settings)
        return study.datasets.for_test(study.grid("cross_perturbation").jobs[0].tests[0])

    assert len(reported()) == 58
    assert reported() == reported(conditions="none") == reported(search=[]) == reported(**SETTINGS)
    with pytest.raises(PerturbQAError, match="No dev questions are held out.*set search_size"):
        Study("paper", entropy_share=0.5, parameters={"check_share": True}).grid()
