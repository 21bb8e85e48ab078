"""The design of the `cpu` study, with the second model that the guide says how to add."""

from collections import Counter

from perturbqa import Study, load_config
from perturbqa.study.jobs import all_jobs, full_job, grid_runs, reference_jobs, searches, spacing_jobs

(MAIN,) = load_config("cpu").models
FOLLOW_UP = "distilbert/distilbert-base-cased-distilled-squad"
CPU = load_config("cpu", models=[MAIN, FOLLOW_UP])


def test_untrained_checkpoints_come_first_and_the_follow_up_last():
    runs = [job.run for job in all_jobs(CPU)]
    assert [(run.model, run.condition) for run in runs[:3]] == [(m, "untrained") for m in CPU.reference_models]
    models = [run.model for run in runs[3:]]
    assert models == sorted(models, key=CPU.models.index)


def test_references_get_a_thousand_questions_under_each_reading_of_the_shuffle():
    tests = reference_jobs(CPU)[0].tests
    assert {test.size for test in tests} == {1000} and len(tests) == 7
    assert {test.view.keep_answer for test in tests if test.view.name == "shuf_word"} == {True, "first", False}


def test_only_the_first_models_headline_runs_get_the_large_tests():
    sizes = {(run.model, run.condition): [test.size for test in full_job(CPU, run).tests] for run in grid_runs(CPU)}
    assert sizes.pop((MAIN, "none")) == sizes.pop((MAIN, "all")) == [500] * 12
    assert all(own == [500] * 5 + [100] * 7 for own in sizes.values())


def test_the_follow_up_repeats_three_conditions_and_tries_the_grid_on_one():
    seeds = Counter((run.model, run.condition) for run in grid_runs(CPU))
    assert [seeds[MAIN, name] for name in CPU.conditions] == [3] * 6
    assert [seeds[FOLLOW_UP, name] for name in CPU.conditions] == [3, 1, 1, 1, 3, 3]
    assert (len(searches(CPU, MAIN)), searches(CPU, FOLLOW_UP)) == (4, ["shuf_sent"])
    assert {job.run.model for job in spacing_jobs(CPU)} == {MAIN}


def test_the_follow_up_takes_the_first_models_lambda_whatever_its_own_search_says(tmp_path, monkeypatch):
    import pandas as pd

    study = Study("cpu", out=tmp_path, models=CPU.models)
    winners = {MAIN: 5.0, FOLLOW_UP: 0.01}
    monkeypatch.setattr(study, "search", lambda model, _: pd.DataFrame({"chosen": [True]}, [winners[model]]))
    assert study.lambdas(study.run("shuf_sent", model=FOLLOW_UP)) == {"shuf_sent": 5.0}
