import json
import re
import shutil
from collections import Counter

import pytest
from support import REAL_DATA, ROOT, cli, example, needs_real_data, sample, write_csv

from perturbqa import PerturbQAError, load_config, locate, perturb, read, register
from perturbqa.human.folder import KEY, MODEL_INPUTS, PAGE, read_kit, write_kit
from perturbqa.human.tasks import draw_kit

VIEWS = ["del_func", "del_que", "shuf_word", "shuf_sent"]


def export(folder, *options):
    return cli("human", "export", "sample_dev", "--out", folder, "--per-perturbation", 8, *options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("keep_answer", [True, False])
def test_each_task_is_a_different_question_seen_through_its_perturbation(tmp_path, keep_answer):
    assert export(tmp_path, "--seed", 3, "--set", f"keep_answer={keep_answer}").exit_code == 0
    tasks, originals = read_kit(tmp_path).tasks, {e.id: e for e in sample("dev")}
    assert Counter(task.view for task in tasks) == dict.fromkeys(VIEWS, 8)
    assert len({originals[task.question_id].context for task in tasks}) == 32
    assert [task.view for task in tasks] not in (VIEWS * 8, sorted(VIEWS * 8, key=VIEWS.index))
    for task in tasks:
        original = originals[task.question_id]
        seen = perturb(original, task.view, 3, keep_answer=keep_answer)
        assert (task.question, task.context, task.gold) == (seen.question, seen.context, original.answers)


def test_the_draw_follows_the_seed_and_not_the_order_of_the_file():
    examples, config = sample("dev"), load_config("paper")
    kit = draw_kit(examples, "dev", config, 2, 0)
    assert kit == draw_kit(examples[::-1], "dev", config, 2, 0)
    assert kit.study != draw_kit(examples, "dev", config, 2, 1).study


def test_a_question_under_a_second_id_is_not_asked_again():
    examples = [example("A cat sat.", "cat", f"Who {n}?", f"q{n}") for n in range(3)]
    examples += [example("A cat sat.", "cat", "who  0? ", "copy"), example("A cat sat. Hm.", "cat", "Who 1?", "q1-b")]
    with pytest.raises(PerturbQAError, match="f.json: .* need 4 different questions, but it has 3"):
        draw_kit(examples, "f.json", load_config("paper"), 1, 0)


@needs_real_data
def test_the_papers_800_tasks_come_from_800_passages():
    examples = read(locate("squad_dev", REAL_DATA)).examples
    passages = {e.id: e.context for e in examples}
    tasks = draw_kit(examples, "squad_dev", load_config("paper"), 200, 0).tasks
    assert len({passages[task.question_id] for task in tasks}) == len(tasks) == 800


def test_what_is_handed_out_does_not_depend_on_the_secrets(kit, folder, tmp_path):
    secrets = {"view": "shuf_sent", "gold": ("other",), "question_id": "other", "changed": False}
    tasks = tuple(task.model_copy(update=secrets) for task in kit.tasks)
    write_kit(kit.model_copy(update={"tasks": tasks}), tmp_path / "other")
    ours, theirs = contents(folder), contents(tmp_path / "other")
    assert [name for name in ours if ours[name] != theirs[name]] == [KEY]
    for name in (PAGE, MODEL_INPUTS):
        assert not re.search(rb"del_|shuf|perturb", ours[name], re.IGNORECASE)


def test_no_file_names_a_folder_of_the_machine(tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "words.txt").write_text("the\nof\n")
    options = ["--out", private / "study", "--per-perturbation", 2, "--set", f"function_words={private / 'words.txt'}"]
    assert cli("human", "export", write_csv(private / "mine.csv", sample("dev")), *options).exit_code == 0
    assert read_kit(private / "study").source == "mine.csv"
    assert not any(tmp_path.name.encode() in content for content in contents(private / "study").values())


def test_the_key_names_a_data_set_of_the_hub_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("perturbqa.study.datasets.locate", lambda *_: locate("sample_dev"))
    cli("human", "export", "owner/name:validation", "--out", tmp_path, "--per-perturbation", 2)
    assert read_kit(tmp_path).source == "owner/name:validation"


def test_an_export_is_three_files(folder):
    assert set(contents(folder)) == {KEY, PAGE, MODEL_INPUTS}


@pytest.mark.parametrize("key_moved_away", [False, True])
def test_a_folder_of_the_first_release_is_the_same_study_and_keeps_every_file(tmp_path, key_moved_away):
    shutil.unpack_archive(ROOT / "tests" / "released" / "a54b8a0.zip", tmp_path)
    before = contents(folder := tmp_path / "human")
    assert "turk_batch.csv" in before
    if key_moved_away:
        (folder / KEY).unlink()
    assert export(folder, "--per-perturbation", 2).exit_code == 0
    assert contents(folder) == before


def test_the_same_export_restores_missing_files_and_keeps_edited_ones(tmp_path):
    export(tmp_path)
    (tmp_path / PAGE).write_text("with our consent form")
    before = contents(tmp_path)
    (tmp_path / MODEL_INPUTS).unlink()
    assert "left as they are" in export(tmp_path).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("key_moved_away", [False, True])
def test_another_study_is_never_overwritten(tmp_path, key_moved_away):
    export(tmp_path)
    if key_moved_away:
        (tmp_path / KEY).unlink()
    before = contents(tmp_path)
    result = export(tmp_path, "--seed", 1)
    assert result.exit_code == 1 and "choose a new folder" in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("count", "message"), [(17, "enough for 16 per perturbation"), (0, "from 1 up, not 0")])
def test_an_impossible_size_writes_nothing(tmp_path, count, message):
    result = export(tmp_path / "new", "--per-perturbation", count)
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 2}, "format version is 2"), ({"tasks": [{}]}, "tasks.0.id: Field req")]
)
def test_a_newer_or_damaged_key_is_named(folder, change, message):
    (folder / KEY).write_text(json.dumps(json.loads((folder / KEY).read_bytes()) | change))
    with pytest.raises(PerturbQAError, match=f"{KEY}.*{message}"):
        read_kit(folder)


def test_a_perturbation_may_draw_on_the_files_other_questions():
    @register
    def borrow(example, rng, others):
        return rng.choice([other.question for other in others if other.context != example.context]), example.context

    examples = sample("dev")
    contexts = {example.question: example.context for example in examples}
    tasks = draw_kit(examples, "sample", load_config("paper", perturbations="borrow"), 5, 0).tasks
    assert [contexts[task.question] != task.context for task in tasks] == [True] * 5
