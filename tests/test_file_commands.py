"""`perturb` and `score`."""

import json

import pytest
from support import ROOT, cli, qa, squad, write

from perturbqa import read

CASES = ROOT / "tests" / "data" / "cases"


def test_another_file_is_refused_before_the_input_is_read_unless_asked_for(tmp_path):
    (tmp_path / "broken.json").write_text("{oops")
    (mine := tmp_path / "mine.csv").write_text("mine")
    result = cli("perturb", tmp_path / "broken.json", "--with", "del_que", "-o", mine)
    assert (result.exit_code, "give --overwrite" in result.stderr, mine.read_text()) == (1, True, "mine")
    cli("perturb", "sample_dev", "--with", "del_que", "-o", mine, "--overwrite")
    assert read(mine).examples[0].question == ""


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_an_earlier_output_may_be_made_again_but_not_lost(tmp_path, name):
    command = ["perturb", "sample_dev", "--with", "shuf_word", "-o", tmp_path / name]
    cli(*command)
    first = (tmp_path / name).read_bytes()
    assert cli(*command).exit_code == 0
    assert "give --overwrite" in cli(*command, "--seed", 1).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [first]


def test_the_input_is_never_overwritten(tmp_path):
    file = write(tmp_path / "f", squad(qa()))
    assert "is the input file" in cli("perturb", file, "--with", "del_que", "-o", file, "--overwrite").stderr


def test_an_unrepeatable_plugin_writes_nothing_even_if_it_often_comes_out_the_same(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import random, perturbqa\n"
        "own = random.Random(0)\n"
        "@perturbqa.register\n"
        "def coin(example, rng):\n"
        "    return example.context if own.random() < 0.5 else 'Tails.'\n"
    )
    file = write(tmp_path / "f", squad(qa()))
    result = cli("perturb", file, "--with", "coin", "--set", f"plugins={tmp_path / 'mine.py'}")
    assert ("'coin' is not repeatable" in result.stderr, result.stdout) == (True, "")


@pytest.mark.parametrize("name", ["french", "turkish", "hindi", "chinese"])
def test_score_gives_the_language_note_until_a_language_is_set(tmp_path, name):
    file = CASES / f"{name}.json"
    command = ["score", file, write(tmp_path / "p", {"00": read(file).examples[0].answers[0]}), "--json"]
    result = cli(*command)
    assert "does not seem to be English" in result.stderr and json.loads(result.stdout)["f1"] == 100
    assert cli(*command, "--set", "language=xx").stderr == ""
