import json
from statistics import fmean

import pytest
from scipy.stats import binom
from support import cli, example, write

from perturbqa import Example, load_config
from perturbqa.human.answers import Answer
from perturbqa.human.model_answers import answers_in_file
from perturbqa.human.scoring import score_answers
from perturbqa.human.tasks import draw_kit
from perturbqa.metrics import f1

# F1 on task 1: 1, 2/3 and 0, so 5/9. On task 2: 1. Task 3 has three empty answers, and task 4 none.
SCRIPT = [
    *[(1, "a", "The black cat"), (1, "b", "cat"), (1, "c", None), (2, "a", "007")],
    *[(3, person, None) for person in "abc"],
]


def scores(folder, *arguments):
    result = cli("human", "score", folder, *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def by_wilson(mean, deviation, least):
    """For two tasks, scored from `least` to 1. A quarter of all resamples hold one task twice, so it spans both."""
    z = 1.959964
    centre, radius = 2 * mean + z**2 * (1 + least) / 2, z * (2 * deviation**2 + z**2 * (1 - least) ** 2 / 4) ** 0.5
    low, high = ((centre + sign * radius) / (2 + z**2) for sign in (-1, 1))
    return [100 * min(low, mean - deviation), 100 * max(high, mean + deviation)]


def test_scores_by_hand(kit, folder, scripted, tmp_path):
    predictions = write(
        tmp_path / "p.json", dict(zip([t.id for t in kit.tasks], ["cat", "won", "Zoë", ""], strict=True))
    )
    result = scores(folder, scripted(*SCRIPT), "--predictions", predictions)
    assert list(result) == list(kit.views)
    expected = {
        "f1": 100 * (5 / 9 + 1) / 2,
        "f1_interval": by_wilson(7 / 9, 2 / 9, 0),
        "n": 2,
        "exported": 2,
        "answers": 4,
        "people": 3,
        "empty": 100 * (1 / 3 + 0) / 2,
        "pair_f1": 100 * (2 / 3 + 0 + 0) / 3,
        "n_with_two": 1,
        "three_agree": 0,
        "n_with_three": 1,
        "model_f1": 100 * (2 / 3 + 0) / 2,
        "model_f1_interval": by_wilson(1 / 3, 1 / 3, 0),
        "model_lead": 100 * (1 / 9 - 1) / 2,
        "model_lead_interval": by_wilson(-4 / 9, 5 / 9, -1),
    }
    assert result["del_func"] == {name: pytest.approx(value) for name, value in expected.items()}
    all_empty = {"f1": 0, "f1_interval": None, "empty": 100, "pair_f1": 100, "three_agree": 100}
    assert all_empty.items() <= result["del_que"].items()
    assert {"f1": None, "n": 0, "exported": 1, "model_f1": None}.items() <= result["shuf_word"].items()


def scores_of_tasks(kit, people_are_right, model_is_right):
    """One scripted answer to each of as many copies of the first task."""
    tasks = [kit.tasks[0].model_copy(update={"id": f"{n:04}"}) for n in range(len(people_are_right))]
    answers = [
        Answer(task, "a", (4, 13) if right else None) for task, right in zip(tasks, people_are_right, strict=True)
    ]
    predictions = {task.id: "black cat" * model_is_right for task in tasks}
    return score_answers(kit.model_copy(update={"tasks": tasks}), answers, predictions)["del_func"]


@pytest.mark.parametrize(("tasks", "wilsons"), [(3, 43.85), (30, 88.65)])
def test_tasks_that_are_all_right_justify_no_more_than_wilsons_interval(kit, tasks, wilsons):
    result = scores_of_tasks(kit, [True] * tasks, model_is_right=False)
    assert result["f1_interval"] == pytest.approx((wilsons, 100), abs=0.01)
    assert result["model_f1_interval"] == pytest.approx((0, 100 - wilsons), abs=0.01)
    assert result["model_lead_interval"] == pytest.approx((-100, 100 - 2 * wilsons), abs=0.01)


@pytest.mark.parametrize("tasks", [3, 10, 25])
def test_intervals_cover_the_truth_and_stay_in_range(kit, tasks):
    """Exactly, over every number of right answers."""
    found = [scores_of_tasks(kit, [n < right for n in range(tasks)], True)["f1_interval"] for right in range(tasks + 1)]
    assert all(0 <= low < high <= 100 for low, high in found)
    coverage = [
        sum(binom.pmf(right, tasks, truth / 100) for right, (low, high) in enumerate(found) if low <= truth <= high)
        for truth in range(5, 100, 5)
    ]
    assert fmean(coverage) > 0.94 and min(coverage) > 0.85  # with counts, no interval has 95% at every truth


def test_with_four_people_agreement_is_over_every_three_of_them(folder, scripted):
    path = scripted((1, "a", "black cat"), (1, "b", "The black cat"), (1, "c", "black cat"), (1, "d", "mat"))
    result = scores(folder, path)["del_func"]
    assert (result["three_agree"], result["pair_f1"]) == (25, 50)


def test_a_span_without_words_does_not_agree_with_no_answer(folder, scripted):
    result = scores(folder, scripted((1, "a", "The"), (1, "b", None)))["del_func"]
    assert (result["pair_f1"], result["empty"]) == (0, 50)


def test_the_table_goes_to_standard_output_and_notes_to_standard_error(folder, scripted):
    result = cli("human", "score", folder, scripted(*SCRIPT))
    assert "77.8 [{:.1f}, {:.1f}]".format(*by_wilson(7 / 9, 2 / 9, 0)) in result.stdout and "model" not in result.stdout
    assert result.stderr == "Note: tasks that nobody answered, left out: 1 of 4\n"


def test_added_spaces_cost_neither_people_nor_models(tmp_path):
    config = load_config("paper", perturbations="del_que", spacing="tokenized")
    kit = draw_kit([example("Use rock/pop here.", "rock/pop")], "test", config, 1, 0)
    (task,) = kit.tasks
    assert task.context[4:14] == "rock / pop"
    predictions = answers_in_file(write(tmp_path / "p.json", {task.id: "rock / pop"}), kit.tasks)
    result = score_answers(kit, [Answer(task, "a", (4, 14))], predictions)["del_que"]
    assert (result["f1"], result["model_f1"]) == (100, 100)


def test_a_model_is_scored_on_the_answered_tasks(kit, folder, scripted, tiny_model, load_reader):
    from perturbqa import predict

    task = kit.tasks[0]
    (prediction,) = predict(load_reader(), [Example(task.id, task.question, task.context)])
    # A random model would score 0 whatever was done with its answer, so make that answer most of the gold.
    text = task.context[slice(*prediction.span)]
    key = json.loads((folder / "answer_key.json").read_bytes())
    key["tasks"][0]["gold"] = [f"{text} more"]
    write(folder / "answer_key.json", key)
    result = scores(folder, scripted((1, "a", None)), "--model", tiny_model("roberta"), "--set", "precision=fp32")
    assert 0 < result["del_func"]["model_f1"] == pytest.approx(100 * f1(text, [f"{text} more"]))


def test_mistaken_commands_get_one_line(folder, scripted, tmp_path):
    answers, by_question = scripted(*SCRIPT), write(tmp_path / "p.json", {"q1": "cat"})
    for arguments, message in [
        ([folder, answers, "--predictions", by_question], "p.json: no prediction for 3 of the 3 answered tasks"),
        ([folder, answers, "--predictions", by_question, "--model", "m"], "not both"),
        ([folder, answers, "--set", "keep_answer=false"], "fixed by the export"),
        ([tmp_path, answers], "no answer_key.json there"),
        ([folder, tmp_path / "gone.csv"], "gone.csv: No such file"),
        ([folder, folder / "model_inputs.json"], "model_inputs.json: no line names the columns"),
    ]:
        result = cli("human", "score", *arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        assert message in result.stderr.splitlines()[-1]
