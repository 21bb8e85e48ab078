import gzip
import hashlib
import json
import shutil
from importlib import import_module

import pytest
import speed
import torch
from baseline import Baseline
from click.testing import CliRunner
from support import REAL_DATA, needs_real_data, sample

from perturbqa import locate, read
from perturbqa.perturbations.view import View


@pytest.fixture
def positions():
    """A clock that counts the positions that any tiny model has computed, so that no test depends on time."""
    counted = []

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 1000:  # of words, not of places
            counted.append(inputs[0].numel())

    def positions():
        return sum(counted)

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        yield positions


@pytest.mark.parametrize("compiles", [False, True])
def test_the_speed_benchmark_finds_the_work_that_is_saved(tmp_path, tiny_model, monkeypatch, positions, compiles):
    monkeypatch.setattr(torch, "compile", lambda model: model)
    monkeypatch.setattr(speed, "native_precision", lambda _: "bf16")
    monkeypatch.setattr(speed, "matmul_rate", lambda *_: 1e9)
    shutil.copy(locate("sample_dev"), tmp_path / "dev-v1.1.json")
    (tmp_path / "train-v1.1.json.gz").write_bytes(gzip.compress(locate("sample_train").read_bytes()))
    result = speed.measure(tmp_path, str(tiny_model("roberta")), 1, 4, "fp32", positions, speed.Scale(1, 1, compiles))
    assert result["train_vs_padded"] / 2 > result["train_vs_dynamic"] > 0.9  # four examples leave little to sort
    assert result["eval_vs_padded"] / 2 > result["eval_vs_dynamic"] > 0.9
    assert result["sampled_vs_exact"] > 1.5  # a quarter of four terms in five is left
    assert result["sampled_vs_padded"] > result["train_vs_padded"] and result["none_vs_padded"] > 2
    assert result.get("train_vs_compiled") == (result["train_vs_padded"] if compiles else None)
    assert result["eval_again_vs_padded"] == result["eval_vs_padded"] and not result["packed"]
    assert result["mixed_precision_gain"] == 1  # it computes the same positions


def test_every_contender_goes_first_in_turn_and_its_warm_up_is_not_counted():
    done = []
    contenders = {name: lambda batch, name=name: done.extend(name * len(batch)) for name in "abc"}
    times = speed.race(contenders, [sample("dev")[:2]] * 3, clock=lambda: len(done))
    assert {done[first] for first in (3, 9, 15)} == set("abc")
    assert times == dict.fromkeys("abc", [2, 2, 2])


def test_both_sides_of_the_evaluation_race_read_the_same_text(load_reader):
    reader, read_by = load_reader(), []

    def note(_, __, inputs):
        rows = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
        read_by[-1].update(tuple(ids[mask.bool()].tolist()) for ids, mask in rows)

    reader.model.register_forward_pre_hook(note, with_kwargs=True)
    baseline = Baseline(reader.model, reader.tokenizer, reader.config)
    for work, side in ((speed.evaluate_views, reader), (speed.evaluate_views_plainly, baseline)):
        read_by.append(set())
        work(side, sample("dev")[:3])
    assert read_by[0] == read_by[1] and len(read_by[0]) > 10


@pytest.mark.parametrize("script", ["linear", "scale", "speed", "stand_ins"])
def test_each_benchmark_starts(script):
    assert "Usage" in CliRunner().invoke(import_module(script).main, ["--help"]).stdout


@needs_real_data
def test_no_speed_up_changes_the_text_of_shuf_word_that_stored_records_had():
    view = View("shuf_word")
    shuffled = map(view, read("squad_dev", REAL_DATA).examples[::5])
    output = repr([(own.question, own.context, own.char_map.tolist()) for own in shuffled])
    assert hashlib.sha256(output.encode()).hexdigest().startswith("65c2d3520ee9127b")


def test_the_writing_benchmark_races_the_audit_against_generate(tmp_path, tiny_writer):
    shutil.copy(locate("sample_dev"), tmp_path / "dev-v1.1.json")
    options = ["--data-dir", tmp_path, "--model", tiny_writer("t5"), "--rounds", 1, "--questions", 2]
    result = json.loads(CliRunner().invoke(import_module("writing").main, list(map(str, options))).stdout)
    ours, alone = (result["seconds"][name][0] for name in ("perturbqa", "one_at_a_time"))
    assert result["audit_vs_one_at_a_time"] == round(alone / ours, 2)
