"""The committed records, which must stay readable with no data, model or network."""

import json
import re
import shutil
import socket

import pytest
from support import ROOT, cli

from perturbqa import PerturbQAError, Study, load_config
from perturbqa.analysis.kept_answer import reference_grids, reference_table
from perturbqa.auditing.audit import reference_audit
from perturbqa.auditing.report import report
from perturbqa.config import DEFAULT_LAMBDAS, published_folder
from perturbqa.display.html import with_interval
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
    on_disk = {path.relative_to(folder).as_posix() for path in folder.rglob("*.gz")}
    assert study.store.names_read == on_disk == set(study.manifest.records)
    assert all_rows(study)["data"].nunique() == 8
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("published", "preset"), [("published", "cpu"), ("published/minilm", "minilm"), ("published/natural", "natural")]
)
def test_the_records_are_the_whole_preset(published, preset):
    assert all_jobs(Study(published).config) == all_jobs(load_config(preset))


def test_the_natural_study_shares_the_main_studys_runs_of_none():
    natural, main = published_folder("published/natural"), published_folder("published/minilm")
    shared = [name for name in read_manifest(natural).records if (main / name).exists()]
    assert all((natural / name).read_bytes() == (main / name).read_bytes() for name in shared)
    assert sorted(re.findall(r"none-seed(\d)-\w+/addsent-", " ".join(shared))) == ["0", "1", "2"]


def test_the_guides_second_model_needs_only_its_own_runs():
    guide = (ROOT / "book" / "guide" / "rerunning.md").read_text("utf-8")
    models = re.search(r"--set models=(\S+)", guide)[1].split(",")
    published = all_jobs(Study("published").config)
    added = [job for job in all_jobs(load_config("cpu", models=models)) if job not in published]
    assert [job.run.model for job in added] == [models[1]] * 16


def test_the_audit_and_the_chapter_give_one_interval_for_one_score():
    study = Study("published")
    in_audit = with_interval(reference_audit(study).views["del_func"].interval("f1"), ".1f")
    assert in_audit in reference_table(reference_grids(study)).markup


def test_the_audit_explains_only_the_columns_that_it_has():
    markup = report(reference_audit(Study("published"))).markup.lower()
    assert "abstains, %" in markup and "abstains:" in markup
    assert "same answer" not in markup


def test_the_default_lambdas_are_the_winners_of_the_search():
    study = Study("published")
    assert set(study.config.search) == set(DEFAULT_LAMBDAS) and not study.config.lambdas
    assert study.lambdas(study.run("all")) == DEFAULT_LAMBDAS


def test_the_records_stay_small():
    assert sum(path.stat().st_size for path in (ROOT / "book").rglob("*.gz")) < 15_000_000


def test_a_subset_is_read_from_the_records():
    study = Study("published", conditions="none,all")
    assert list(study.results(grid_jobs(study.config, dev_tests(study.config)))["condition"].unique()) == [
        "none",
        "all",
    ]


@pytest.mark.parametrize("change", [{"lambdas": 7}, {"seeds": 99}, {"models": "other"}, {"keep_answer": False}])
def test_a_setting_that_needs_a_new_run_names_the_presets_that_train(change):
    with pytest.raises(PerturbQAError, match="demo, cpu, colab, paper"):
        Study("published", **change).complete_all()


def test_publishing_replaces_old_records_and_nothing_else(tmp_path):
    shutil.copytree(published_folder(), tmp_path / "study" / "records")
    (tmp_path / "study" / "records" / "stale.json.gz").touch()
    for label in ("First.", "Second."):
        assert cli("publish", "study", "--to", "results", "--label", label).exit_code == 0
    assert read_manifest(tmp_path / "results").label == "Second."
    assert not (tmp_path / "results" / "stale.json.gz").exists()
    (tmp_path / "results" / "mine.json").write_text(json.dumps("precious"))
    assert "would delete it" in cli("publish", "study", "--to", "results").stderr
    assert (tmp_path / "results" / "mine.json").exists()


def test_the_guides_python_examples_run(tiny_model, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "book" / "guide" / "api.md").read_text("utf-8"), re.DOTALL)
    tiny = f"load_config('demo', models={str(tiny_model('distilbert'))!r}, trainable_layers=1)"
    exec("\n".join(blocks).replace('load_config("demo")', tiny), {})
    printed = capsys.readouterr().out
    assert "f1=100.0, n=64" in printed and "shuf_sent" in printed
