"""The design of the `natural` study: its pilot, what it shares with `minilm`, and where distractors start."""

import pandas as pd
import pytest
from support import REAL_DATA, cli, needs_real_data, sample

from perturbqa import Example, Study, load_config, results
from perturbqa.config import RECIPE
from perturbqa.data.example import group_of
from perturbqa.study.evaluation import distractor_starts
from perturbqa.study.jobs import Run, all_jobs, full_job, grid_runs, pilot_jobs


@pytest.fixture(scope="module")
def study(tiny_settings, tmp_path_factory):
    own = {"perturbations": "near_miss", "pilot": "near_miss,near_miss_local", "search": "[]", "spacing_data": "[]"}
    study = Study(out=tmp_path_factory.mktemp("natural"), **tiny_settings | own, search_train_size=4)
    study.complete_all()
    return study


def test_the_pilot_tries_each_lambda_on_questions_of_its_own(study):
    rows = study.frame("pilot")
    tried = set(zip(rows["condition"], rows["lambda"], strict=True))
    assert tried == {("none", 0), *((name, weight) for name in study.config.pilot for weight in (0.1, 1))}
    assert (set(rows["train_size"]), set(rows["test"])) == ({4}, {"clean", "add-distractor"})
    assert rows.query("view != 'clean'")["changed"].any()


def test_a_pilot_keeps_its_questions_from_the_results_even_when_those_take_all(tiny_settings, tmp_path):
    study = Study(out=tmp_path, **tiny_settings | {"eval_size": "null"}, pilot="near_miss", search="[]")
    jobs = pilot_jobs(study.config)[0], full_job(study.config, study.run("none"))
    held_out, reported = ([example.id for example in study.datasets.for_test(job.tests[0])] for job in jobs)
    assert len(held_out) == 6 and sorted(held_out + reported) == sorted(example.id for example in sample("dev"))


def test_a_distractor_starts_where_the_groups_plain_passage_ends():
    passages = {"a": "One.", "a-1": "One. Two.", "a-2": "Two. One.", "a-3": "One.", "b-1": "Alone. Two."}
    assert distractor_starts([Example(name, "?", text) for name, text in passages.items()]) == {"a-1": 4}


@pytest.mark.parametrize(("past_the_end", "expected"), [([-1], 0), ([0], 100), ([1], 100), ([-1, 0, 1, 2], 75)])
def test_a_published_folder_tells_an_answer_in_the_distractor(study, tmp_path, monkeypatch, past_the_end, expected):
    assert cli("publish", study.out, "--to", tmp_path / "shared").exit_code == 0
    published = Study(tmp_path / "shared")
    asked = published.frame("adversarial_variants")
    ends = asked["unit"].map({example.id: len(example.context) for example in sample("adversarial")})
    variants = pd.concat([asked.assign(start=ends + past) for past in past_the_end], ignore_index=True)
    monkeypatch.setattr(published, "frame", lambda _, extra: variants)
    rows = results.distracted(published)
    assert list(rows["unit"]) == list(asked.query("id != unit")["unit"]) and set(rows["distracted"]) == {expected}


def test_the_natural_study_has_the_recipe_and_the_tests_of_minilm():
    natural, minilm = load_config("natural"), load_config("minilm")
    shared = (*RECIPE, "models", "seeds", "train_data", "entropy_share", "max_answer_length")
    assert natural.select(*shared) == minilm.select(*shared)
    assert minilm.revisions.items() <= natural.revisions.items()
    assert sum(run.condition != "none" for run in grid_runs(natural)) == 9
    ours, theirs = (
        [(test.data, test.size) for test in full_job(own, Run("", "none", 0)).tests if test.view.name == "clean"]
        for own in (natural, minilm)
    )
    assert ours == theirs


@needs_real_data
def test_no_test_set_of_the_natural_study_holds_a_question_of_its_pilot(tmp_path):
    study = Study("natural", out=tmp_path, data_dir=REAL_DATA, ood_data="[]")
    asked = {"held_out": set(), "questions": set(), "groups": set()}
    for test in {test for job in all_jobs(study.config) for test in job.tests if test.view.name == "clean"}:
        asked[test.part] |= {group_of(example.id) for example in study.datasets.for_test(test)}
    assert [len(ids) for ids in asked.values()] == [1000, 500, 500]
    assert not asked["held_out"] & (asked["questions"] | asked["groups"])
