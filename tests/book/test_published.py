"""The committed records, which must stay readable with no data, model or network."""

import json
import re
import shutil
import socket

import pytest
from support import ROOT, all_jobs, cli, records_in

from perturbqa import PerturbQAError, Study, load_config
from perturbqa.config import DEFAULT_LAMBDA
from perturbqa.presets import published_folder
from perturbqa.study.store import read_manifest


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the published preset used the network"))
    monkeypatch.delenv("PERTURBQA_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("preset", ["published", "published/minilm", "published/natural"])
def test_every_record_is_there_and_used(tmp_path, preset):
    study, folder = Study(preset), published_folder(preset)
    study.complete_all()
    on_disk = records_in(folder)
    assert study.store.names_read == on_disk == set(study.manifest.records)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("published", "preset"), [("published", "full"), ("published/minilm", "minilm"), ("published/natural", "natural")]
)
def test_the_records_are_the_whole_preset(published, preset):
    assert all_jobs(Study(published)) == all_jobs(Study(preset))


def test_the_records_of_the_models_that_write_are_their_chapters_and_hold_no_text():
    study = Study("published/writers")
    study.complete_all(grid := study.grid("written_answers"))
    on_disk = records_in(study.store.folder)
    assert study.store.names_read == on_disk and grid.jobs == Study("writers").grid("written_answers").jobs
    assert not any(any(study.evaluation(job.run, test).rows.answer) for job in grid.jobs for test in job.tests)


def test_the_records_of_the_taught_writer_are_its_protocols_and_hold_no_text():
    study, planned = Study("published/taught_writer"), load_config("writers")
    study.complete_all(grid := study.grid("taught_writer"))
    on_disk = records_in(study.store.folder)
    assert study.store.names_read == on_disk and len(on_disk) == 6 * 13
    recipe = ("seeds", "lambdas", "train_size", "batch_size", "learning_rate", "eval_size", "ood_size", "revisions")
    assert study.config.select(*recipe) == planned.select(*recipe)
    assert not any("answer" in study.measured(own) for own in grid.measurements)


def test_the_records_of_the_spacing_study_are_its_protocols():
    study = Study("published/spacing")
    study.complete_all(grid := study.grid("spacing"))
    on_disk = records_in(study.store.folder)
    assert study.store.names_read == on_disk and grid.jobs == Study("spacing").grid("spacing").jobs
    trainings = [study.training(job.run) for job in grid.jobs]
    made = sorted((len(own.curves["loss"]), own.provenance.precision) for own in trainings)
    assert made == [(100, "fp32")] * 6 + [(600, "fp32")] * 6 and not study.manifest.label


def test_the_records_of_the_reference_models_are_their_chapters():
    study = Study("published/reference_models")
    study.complete_all(grid := study.grid("kept_answer"))
    assert study.store.names_read == records_in(study.store.folder)
    assert grid.jobs == Study("cpu").grid("kept_answer").jobs


def test_the_natural_study_shares_the_main_studys_runs_of_none():
    natural, main = published_folder("published/natural"), published_folder("published/minilm")
    shared = [name for name in read_manifest(natural).records if (main / name).exists()]
    assert all((natural / name).read_bytes() == (main / name).read_bytes() for name in shared)
    assert sorted(re.findall(r"none-seed(\d+)-\w+/addsent-", " ".join(shared))) == sorted(map(str, range(12)))


def test_the_default_lambda_is_the_winner_of_the_main_studys_searches():
    study = Study("published/minilm")
    assert len(study.config.search) == 4 and not study.config.lambdas
    assert {study.lambdas(study.run(name))[name] for name in study.config.search} == {DEFAULT_LAMBDA}


def test_the_records_stay_small():
    """They ship in the wheel."""
    assert sum(path.stat().st_size for path in (ROOT / "book").rglob("*.gz")) < 40_000_000


def test_a_subset_is_read_from_the_records():
    study = Study("published", conditions="none,all")
    assert list(study.frame("cross_perturbation")["condition"].unique()) == [
        "none",
        "all",
    ]


@pytest.mark.parametrize("change", [{"lambdas": 7}, {"seeds": 99}, {"models": "other"}, {"keep_answer": False}])
def test_a_setting_that_needs_a_new_run_names_the_presets_that_train(change):
    with pytest.raises(PerturbQAError, match="Choose a preset that trains: .*demo"):
        Study("published", **change).complete_all()


def test_publishing_replaces_old_records_and_nothing_else(tmp_path):
    shutil.copytree(published_folder(), tmp_path / "study" / "records")
    (tmp_path / "study" / "records" / "stale.json.gz").touch()
    for label in ("First.", "Second."):
        assert cli("publish", "study", "--to", "results", "--label", label).exit_code == 0
    assert read_manifest(tmp_path / "results").label == "Second."
    assert not (tmp_path / "results" / "stale.json.gz").exists()
    (tmp_path / "results" / "mine.json").write_text(json.dumps("precious"))
    assert cli("publish", "study", "--to", "results").exit_code == 0
    assert (tmp_path / "results" / "mine.json").exists()


def test_the_guides_python_examples_run(tiny_model, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "book" / "guide" / "api.md").read_text("utf-8"), re.DOTALL)
    tiny = f"load_config('demo', models={str(tiny_model('distilbert'))!r}, trainable_layers=1)"
    exec("\n".join(blocks).replace('load_config("demo")', tiny), {})
    printed = capsys.readouterr().out
    assert "f1=100.0, n=64" in printed and "shuf_sent" in printed
