"""The examples of "Build on it", run as they are printed, on tiny models."""

import ast
import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from support import ROOT, as_options, as_rows, cli, finish, sample, start, write

from perturbqa import Study, load_config

PAGE = (ROOT / "book" / "guide" / "extending.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def _write_the_examples(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    page = PAGE.replace("distilbert/distilbert-base-uncased", str(tiny_model("bert")))
    for text, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(("plugin", "name"), [("mine.py", "drop_half"), ("borrowed.py", "other_question")])
def test_a_perturbation_becomes_a_condition_and_a_view(tiny_settings, plugin, name):
    study = Study(**tiny_settings, plugins=plugin, search=[], conditions=name)
    rows = study.frame("cross_perturbation").query("view == @name")
    assert set(rows["condition"]) == {name} and rows["changed"].all()
    assert set(rows["lambda"]) == {0.1} and name not in study.lambdas(study.run("all"))


def test_the_penalty_is_the_kl_divergence():
    penalty = load_config(plugins="penalty.py", penalty="kl_from_uniform").users_penalty
    start, end = torch.tensor([[0.25, 0.75, 9]]).log(), torch.zeros(1, 3)
    expected = 0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75)
    assert penalty(start, end, torch.tensor([[True, True, False]])).item() == pytest.approx(expected)


def test_the_penalty_trains_and_leaves_none_its_records(tiny_settings):
    papers, own = Study(**tiny_settings), Study(**tiny_settings, plugins="penalty.py", penalty="kl_from_uniform")
    assert min(own.training(own.run("del_que")).curves["penalty/del_que"]) >= 0
    same = [papers.key(papers.run(name)) == own.key(own.run(name)) for name in ("none", "del_que")]
    assert same == [True, False]


def test_the_trainer_script_is_a_section_of_under_20_lines():
    section = PAGE.partition("## The method in your Trainer script\n")[2].partition("\n## ")[0]
    assert "EntropyTrainer(" in section and len(section.strip().splitlines()) < 20


@pytest.mark.slow
def test_the_trainer_script_runs_from_a_wheel_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "installed", "zip")
    # `datasets` takes a folder of this name for the hub's.
    (hub := tmp_path / "rajpurkar" / "squad").mkdir(parents=True)
    write(hub / "train.json", as_rows(sample("train")[:40]))
    write(hub / "validation.json", as_rows(sample("dev")[:8]))
    apart = {"PYTHONPATH": str(tmp_path / "installed"), "HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", "import runpy; print(runpy.run_path('run_qa.py')['perturbqa'].__file__)"]
    result = subprocess.run(command, env=os.environ | apart, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    *_, metrics, imported_from = result.stdout.splitlines()
    assert Path(imported_from).is_relative_to(tmp_path / "installed")
    assert {"eval_exact_match", "eval_f1"} <= ast.literal_eval(metrics).keys()
    state = json.loads((tmp_path / "out" / "qa" / "checkpoint-6" / "trainer_state.json").read_text())
    assert {"cross_entropy", "entropy/del_que", "entropy/shuf_word"} <= state["log_history"][0].keys()


@pytest.fixture
def sweep():
    """The guide's notebook. Each of its cells begins with a comment that may name a tag."""
    cells = re.findall(r"```python\n(# (?:a|the) cell(?: tagged `(\w+)`)?.*?)```", PAGE, re.DOTALL)
    notebook = nbformat.v4.new_notebook()
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.cells = [nbformat.v4.new_code_cell(source, metadata={"tags": [tag] * bool(tag)}) for source, tag in cells]
    nbformat.write(notebook, "sweep.ipynb")
    return "sweep.ipynb"


def test_a_sweep_of_lambda_is_one_notebook_for_plan_train_papermill_and_frame(sweep, tiny_settings, tmp_path):
    options = [sweep, "-p", "weights", "0.01,1", *as_options(tiny_settings)]

    def planned():
        return {
            run["run"]: run["state"]
            for run in json.loads(cli("plan", *options, "--json", "--no-estimate").stdout)["runs"]
        }

    names = ["none", "del_func, lambda 0.01", "del_func, lambda 1", "mild, del_func 0.01, shuf_word 0.1"]
    assert planned() == {f"tiny-roberta, {name}, seed 0": "to do" for name in names}
    assert "tiny-roberta: revision" in cli("fetch", *options).stdout and not (tmp_path / "out").exists()
    assert cli("train", *options, "--run", 1).exit_code == 0
    assert list(planned().values()) == ["to do", "done", "to do", "to do"]

    given = ["-p", "weights", "0.01,1", "-p", "settings", json.dumps(tiny_settings)]
    errors = finish(start(sweep, "done.ipynb", *given, launcher=["-m", "papermill"]))[1]
    assert "unknown parameter" not in errors.lower() and set(planned().values()) == {"done"}
    assert len(list(tmp_path.glob("out/demo/checkpoints/*/*"))) == 4
    assert "mild & " in (tmp_path / "sweep.tex").read_text()
    rows = Study(**tiny_settings, read_only=True).frame(sweep, weights=[0.01, 1])
    used = rows.groupby(["condition", "lambda_del_func", "lambda_shuf_word"], sort=False).size().index
    assert list(used) == [("none", 0, 0), ("del_func", 0.01, 0), ("del_func", 1, 0), ("mild", 0.01, 0.1)]


@pytest.mark.slow
def test_a_sweep_is_reproduced_published_and_read_back(sweep, tiny_settings, tmp_path):
    output, _ = finish(start("reproduce", sweep, *as_options(tiny_settings)))
    assert "F1 minus" in Path(output.partition(" at ")[2].strip()).read_text("utf-8")
    assert cli("publish", "out/demo", "--to", "shared").exit_code == 0
    assert Study("shared").frame(sweep).equals(Study(**tiny_settings, read_only=True).frame(sweep))
