"""The examples of "Build on it", run as they are printed, on tiny models."""

import json
import math
import re
import runpy
from pathlib import Path

import nbformat
import pytest
import torch
from support import ROOT, as_options, cli, finish, sample, start

from perturbqa import Study, load_config
from perturbqa.model.training import Trainer

PAGE = (ROOT / "book" / "guide" / "extending.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def _write_the_examples(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    page = PAGE.replace("distilbert/distilbert-base-cased-distilled-squad", str(tiny_model("bert")))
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


def test_the_plain_trainer_trains_on_the_librarys_loss(load_reader):
    loop, examples = runpy.run_path("loop.py"), sample("train")[:4]
    assert loop["trainer"].state.global_step == 2
    reader = load_reader("bert", pad_stand_ins=None)
    plain = loop["trainer"].compute_loss(reader.model, loop["collate"](examples))
    ours, _ = Trainer(reader, {"del_que": 1.0}, 0).backward(examples, 0, 0)
    assert plain.item() == pytest.approx(ours["loss"], abs=1e-4)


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
