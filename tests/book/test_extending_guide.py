"""The examples of "Build on it", run as they are printed, on tiny models."""

import math
import re
import runpy

import pytest
import torch
from support import ROOT, sample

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
def test_a_perturbation_becomes_a_condition_a_term_and_a_view(tiny_settings, plugin, name):
    study = Study(**tiny_settings, plugins=plugin, search=[], conditions=name)
    rows = study.frame("cross_perturbation").query("view == @name")
    assert set(rows["condition"]) == {name} and rows["changed"].all()
    assert study.lambdas(study.run("all"))[name] == 1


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
