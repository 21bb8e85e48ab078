"""What the release a54b8a0 wrote still opens, whole."""

import json
from pathlib import Path

import pytest
from support import cli
from write_stored import SETTINGS, row_digests, train_directly

from perturbqa import Study
from perturbqa.study.jobs import Job


def test_the_published_study_gives_the_same_rows(expected):
    assert row_digests(Study("published")) == expected["published"]


def test_a_study_folder_gives_the_same_rows_and_is_left_as_it_was(expected):
    before = {path: path.read_bytes() for path in Path("study").rglob("*.gz")}
    study = Study(out="study", plugins="mine.py", **SETTINGS)
    study.complete_all()
    assert row_digests(study) == expected["study"]
    assert "worker" not in vars(study) and len(study.store.names_read) == len(before)
    assert {path: path.read_bytes() for path in Path("study").rglob("*.gz")} == before


def test_a_half_done_checkpoint_goes_on_to_the_same_end(expected, capsys):
    curves = train_directly(Path("half_done")).curves
    assert "Resuming after step 4\n" in capsys.readouterr().err
    assert curves.keys() == expected["curves"].keys()
    for name, values in expected["curves"].items():
        assert curves[name][:4] == values[:4] and curves[name] == pytest.approx(values, abs=1e-4)


def test_a_run_from_the_start_has_the_same_curves(expected):
    """To 1e-4, as CPUs round differently. `test_same_weights.py` compares bits on one machine."""
    curves = train_directly(None).curves
    for name, values in expected["curves"].items():
        assert curves[name] == pytest.approx(values, abs=1e-4)


def test_an_interrupted_study_resumes(expected, capsys):
    study = Study(out="interrupted", **SETTINGS)
    assert len(study.training(study.run("del_func")).curves["loss"]) == 6
    assert "Resuming after step 4\n" in capsys.readouterr().err


def test_a_human_evaluation_folder_gives_the_same_scores_and_is_the_same_study(expected):
    scores = json.loads(cli("human", "score", "human", "human/answers.csv", "--json").stdout)
    assert {view: {key: scores[view][key] for key in own} for view, own in expected["human"].items()} == expected[
        "human"
    ]
    assert cli("human", "export", "sample_dev", "--out", "human", "--per-perturbation", "2").exit_code == 0


def test_a_stored_run_is_bound_to_what_its_plugin_did_when_first_met(expected, capsys):
    def is_done():
        study = Study(out="study", plugins="mine.py", **SETTINGS)
        return study.is_done(Job(study.run("backwards")))

    plugin = Path("mine.py")
    original = plugin.read_text()
    assert is_done() and "Trusting that backwards is as it was" in capsys.readouterr().err
    plugin.write_text(original.replace("split()))", "split())) + '!' * ('probe' not in example.id)"))
    assert not is_done()
    plugin.write_text(original.replace("@perturbqa.register", "@perturbqa.register(version=2)"))
    assert not is_done()
    plugin.write_text(original)
    assert is_done()
