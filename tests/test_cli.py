import json

import pytest
from support import as_options, cli, qa, sample, squad, write
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from perturbqa import perturb, read


def questions(document):
    return [(p["context"], q) for article in document["data"] for p in article["paragraphs"] for q in p["qas"]]


@pytest.mark.parametrize("name", ["del_func", "del_que", "shuf_word", "shuf_sent"])
def test_perturb_keeps_ids_and_gold_strings_and_points_at_the_answer(name):
    written = questions(json.loads(cli("perturb", "sample_dev", "--with", name, "--seed", 3).stdout))
    for (context, entry), original in zip(written, sample("dev"), strict=True):
        assert (entry["id"], tuple(a["text"] for a in entry["answers"])) == (original.id, original.answers)
        assert context == perturb(original, name, 3).context
        assert all(
            a["answer_start"] == -1 or context.startswith(a["text"], a["answer_start"]) for a in entry["answers"]
        )
    lost = [a for _, entry in written for a in entry["answers"] if a["answer_start"] == -1]
    assert bool(lost) == (name == "del_func")


def test_perturb_follows_the_gold_mention_and_its_output_reads_back(tmp_path):
    file = write(tmp_path / "in.json", squad(qa(start=15), context="A cat ran. The cat sat."))
    cli("perturb", file, "--with", "shuf_sent", "-o", tmp_path / "new" / "out.json.gz")
    (result,) = read(tmp_path / "new" / "out.json.gz").examples
    assert (result.context, result.spans) == ("The cat sat. A cat ran.", ((4, 7),))
    assert "original would be lost" in cli("perturb", file, "--with", "del_que", "-o", file).stderr


def test_perturb_hands_a_plugin_the_files_other_questions(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from perturbqa import register\n"
        "@register\n"
        "def swap(example, rng, others):\n"
        "    return next(other.question for other in others if other.id != example.id), example.context\n"
    )
    file = write(tmp_path / "f", squad(qa("a", question="Who?"), qa("b", question="What?")))
    written = json.loads(cli("perturb", file, "--with", "swap", "--set", f"plugins={tmp_path / 'mine.py'}").stdout)
    assert [entry["question"] for _, entry in questions(written)] == ["What?", "Who?"]


def test_score_prints_one_json_object_and_warns_apart(tmp_path):
    data, answers = write(tmp_path / "d", squad(qa("a"), qa("b"))), write(tmp_path / "p", {"a": "the cat", "z": ""})
    result = cli("score", data, answers, "--json")
    assert json.loads(result.stdout) == {"exact_match": 50, "f1": 50, "n": 2, "missing": 1}
    assert "1 of 2 questions have no prediction" in result.stderr


def test_train_saves_a_checkpoint_that_transformers_loads(tmp_path, tiny_settings):
    arguments = ["train", "--condition", "del_que", "--seed", 5, "--out", tmp_path, *as_options(tiny_settings)]
    folder = cli(*arguments).stdout.strip()
    model, report = AutoModelForQuestionAnswering.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert model(**AutoTokenizer.from_pretrained(folder)("Who?", "Ana.", return_tensors="pt")).start_logits.ndim == 2
    again = cli(*arguments)
    assert (again.stdout.strip(), "Training" in again.stderr) == (folder, False)


def test_plan_lists_what_is_done_and_times_the_rest_without_training(tmp_path, tiny_settings, monkeypatch):
    monkeypatch.setattr("perturbqa.study.timing._TIMING_SECONDS", 0.01)
    options = ["--out", tmp_path, *as_options(tiny_settings)]
    cli("train", "--run", 0, *options)
    runs = json.loads(cli("plan", "--json", *options).stdout)["runs"]
    assert [run["state"] for run in runs] == ["done"] + ["to do"] * 8
    assert runs[0]["seconds_left"] == 0 and all(run["seconds_left"] is not None for run in runs)
    assert len(list(tmp_path.glob("checkpoints/*/*"))) == 1
    assert "1 of 9 runs are done" in cli("plan", "--no-estimate", *options).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reproduce", "--set", "epoch=1"], "did you mean 'epochs'"),
        (["reproduce", "--set", "parameters.curve_size=1"], "did you mean 'curve_sizes'"),
        (["reproduce", "-p", "curve_sizes", "1"], "write --set parameters.curve_sizes=VALUE"),
        (["reproduce", "--read-only"], "9 runs are not done"),
        (["plan", "adversarial", "-p", "metrc", "em"], "did you mean 'metric'"),
        (["plan", "adversarail"], "did you mean 'adversarial'"),
        (["plan", "absent.ipynb"], "absent.ipynb: No such file"),
        (["reproduce", "--set", "out=x"], "Unknown setting 'out'"),
        (["reproduce", "--preset", "dmeo"], "did you mean 'demo'"),
        (["reproduce", "--data-dir", "absent"], "data folder does not exist"),
        (["reproduce", "--set", "adversarial_data=broken.json"], "broken.json, line 1, column 2"),
        (["reproduce", "--set", "ood_data=absent.json"], "absent.json: no such file"),
        (["reproduce", "--set", "max_length=600"], "has 512 positions, fewer than max_length=600"),
        (["reproduce", "--set", "trainable_layers=9"], "has 2 layers"),
        (["reproduce", "--set", "models=."], "no config.json"),
        (["reproduce", "--out", "broken.json"], "Cannot write to broken.json"),
        (["train", "--run", "0", "--out", ""], "'--out': it is empty; is a shell variable not set?"),
        (["fetch", "--preset", "published"], "nothing to fetch"),
        (["train", "--condition", "al"], "did you mean 'all'"),
        (["train"], "Name the run"),
        (["train", "--run", "99"], "runs 0 to 8"),
        (["train", "--seed", "x"], "'x' is not a valid integer"),
    ],
)
def test_a_mistake_is_one_line_and_comes_before_any_training(tmp_path, monkeypatch, tiny_settings, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.json").write_text("{oops")
    result = cli(arguments[0], *as_options(tiny_settings), *arguments[1:])
    assert result.exit_code != 0
    assert result.stderr.splitlines()[-1].startswith("Error: ") and message in result.stderr.splitlines()[-1]
    assert "Training" not in result.stderr and "Usage" not in result.stderr
