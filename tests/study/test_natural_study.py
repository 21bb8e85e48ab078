"""The `natural` study: its pilot, what it shares with `minilm`, and where distractors start."""

import pytest
from support import REAL_DATA, all_jobs, needs_real_data, sample

from perturbqa import Example, Study
from perturbqa.data.example import group_of
from perturbqa.results.pooled import are_alike

OWN = {"perturbations": "near_miss", "search": "[]", "parameters.pilot": "near_miss,near_miss_local"}


@pytest.fixture
def study(tiny_settings, tmp_path):
    sizes = {"eval_size": None, "train_size": None, "search_train_size": 96, "batch_size": 48}  # few have a near miss
    return Study(out=tmp_path, **tiny_settings | OWN | sizes)


def test_the_pilot_tries_each_lambda_on_questions_that_no_result_has(study):
    rows = study.frame("pilot")
    tried = set(zip(rows["condition"], rows["lambda"], strict=True))
    assert tried == {("none", 0), *((name, weight) for name in ("near_miss", "near_miss_local") for weight in (0.1, 1))}
    assert (set(rows["train_size"]), set(rows["test"])) == ({96}, {"clean", "add-distractor"})
    assert rows.query("view != 'clean'")["changed"].any()
    held_out, reported = set(rows["id"]), study.datasets.for_test(study.grid("index").jobs[0].tests[0])
    assert len(held_out) == 6
    assert sorted([*held_out, *(own.id for own in reported)]) == sorted(example.id for example in sample("dev"))


def test_a_distractor_starts_where_the_groups_plain_passage_ends(study):
    passages = {"a": "One.", "a-1": "One. Two.", "a-2": "Two. One.", "a-3": "One.", "b-1": "Alone. Two."}
    (measurement,) = study.grid("natural_doubt").measurements
    assert measurement.function([Example(name, "?", text) for name, text in passages.items()]) == {"starts": {"a-1": 4}}


def test_the_natural_study_can_be_set_beside_the_main_one_and_not_beside_other_models():
    natural = Study("published/natural")
    assert are_alike(natural, Study("published/minilm")) and not are_alike(natural, Study("published"))


def test_its_headline_has_every_treatment_and_its_default_run_is_the_near_miss():
    study = Study("published/natural", seeds=0)
    assert set(study.frame("headline")["condition"]) == {"none", "near_miss_local", "mlm_question", "del_answer"}
    assert study.default_run().condition == "near_miss_local"


@needs_real_data
def test_no_test_set_of_the_natural_study_holds_a_question_of_its_pilot(tmp_path):
    study = Study("natural", out=tmp_path, data_dir=REAL_DATA, ood_data="[]")
    asked = {"held_out": set(), "questions": set(), "groups": set()}
    for test in {test for job in all_jobs(study) for test in job.tests if test.view.name == "clean"}:
        asked[test.part] |= {group_of(example.id) for example in study.datasets.for_test(test)}
    assert [len(ids) for ids in asked.values()] == [1000, 500, 500]
    assert not asked["held_out"] & (asked["questions"] | asked["groups"])
