"""The loop that teaches a model that writes, on a tiny T5."""

import re
from functools import partial

import pytest
import torch
from in_process import run_cells
from support import as_options, cli, sample

from perturbqa import PerturbQAError, Study, Test, perturb
from perturbqa.notebook import OwnLoop
from perturbqa.study.grid import Notebook
from perturbqa.writing.writer import Writer


@pytest.fixture
def again(tiny_writer, tmp_path_factory, monkeypatch):
    data = {"train_data": "sample_train", "dev_data": "sample_dev", "ood_data": "sample_ood", "search_size": 0}
    sizes = {"train_size": 8, "batch_size": 4, "eval_size": 3, "ood_size": 3, "adversarial_size": 2}
    own = {"adversarial_data": "sample_adversarial", "parameters.writers": tiny_writer("t5"), "max_answer_length": 3}
    out = tmp_path_factory.getbasetemp() / "taught"
    return partial(run_cells, monkeypatch, "taught_writer", preset="writers", seeds="0", out=out, **data | sizes | own)


def test_the_loss_is_transformers_own_less_each_perturbations_entropy(again):
    page, batch = again(), sample("train")[:4]
    writer = Writer.load(page["models"][0], page["recipe"])

    def alone(example):
        labels = writer.tokenizer(example.answers[0], return_tensors="pt").input_ids
        output = writer.model(torch.tensor([writer.prompt(example).ids]), labels=labels)
        return output.loss * labels.numel(), torch.distributions.Categorical(logits=output.logits).entropy().sum()

    expected = sum(alone(own)[0] for own in batch) / 4
    for name, weight, examples in [("del_que", 0.5, batch[::2]), ("shuf_word", 2, batch[1::2])]:
        expected = expected - weight * sum(alone(perturb(own, name, 7).example)[1] for own in examples) / 2
    ours = page["loss_of"](writer, batch, {"del_que": 0.5, "shuf_word": 2}, 7, 0)
    assert ours.item() == pytest.approx(expected.item(), rel=1e-4)


def test_its_results_are_stored_without_text_and_a_new_recipe_has_new_ones(again, tmp_path, monkeypatch, capsys):
    def trained_by(**changes):
        capsys.readouterr()
        page = again(**changes)
        return page, re.findall(r"Training tiny-t5, (\w+)", capsys.readouterr().err)

    first = again()
    second, trained = trained_by()
    assert trained == [] and first["rows"].equals(second["rows"])
    assert not any("answer" in record.found for record in first["records"])
    none, treated = (first["loop"].losses(job.run) for job in first["loop_runs"])
    assert len(none) == 2 and none != treated
    assert len(first["rows"].query("kind == 'adversarial'")) == 2 * 2 and len(first["verdicts"]) == 7
    assert trained_by(lambdas=1)[1] == ["all"]  # `none` has no lambda
    first["study"].complete_all(first["study"].grid("taught_writer"))
    published = run_cells(monkeypatch, "taught_writer", preset=Study(first["study"].store.folder), out=tmp_path)
    assert published["rows"].equals(first["rows"])


@pytest.fixture
def loop_of(tiny_writer, tmp_path):
    """Opens a loop that trains nothing, and gives these losses."""
    data = {"train_data": "sample_train", "dev_data": "sample_dev", "eval_size": 2, "max_answer_length": 1}

    def loop_of(losses, version=1, views=("clean",), **settings):
        study = Study("writers", out=tmp_path, models=tiny_writer("t5"), **data)
        job = study.job("none", tests=[Test("sample_dev", view) for view in views], **settings)
        return OwnLoop(study, lambda *_: losses, [job], version), job.run

    return loop_of


def test_a_loop_runs_again_only_for_a_new_version_or_recipe(loop_of):
    def losses(*arguments, **settings):
        loop, run = loop_of(*arguments, **settings)
        return loop.losses(run)

    assert [losses([1]), losses([2]), losses([3], version=2), losses([4], epochs=3)] == [[1], [1], [3], [4]]


def test_rows_of_two_different_trainings_are_not_mixed(loop_of):
    loop_of([1])[0].rows()
    with pytest.raises(PerturbQAError, match=r"came out different when it was trained again; delete .*none-seed0-"):
        loop_of([2], views=("clean", "del_que"))[0].rows()


def test_a_causal_model_is_refused(again, tiny_writer):
    with pytest.raises(PerturbQAError, match="it needs an encoder-decoder"):
        again(writers=str(tiny_writer("gpt2")))


@pytest.fixture
def options(tiny_writer, tmp_path):
    data = {"train_data": "sample_train", "dev_data": "sample_dev", "ood_data": "[]", "adversarial_data": "[]"}
    own = ["taught_writer", "--preset", "writers", "-p", "writers", tiny_writer("t5"), "--out", tmp_path]
    return own + as_options(data)


def test_fetch_gets_the_weights_that_the_loop_starts_from(options, tiny_writer, monkeypatch):
    loaded = []
    monkeypatch.setattr("perturbqa.study.fetch.load_writing_model", lambda source, _: loaded.append(str(source)))
    assert cli("fetch", *options).exit_code == 0 and loaded == [str(tiny_writer("t5"))]


def test_with_no_records_a_plan_names_its_runs_and_read_only_trains_nothing(options, tmp_path):
    assert cli("plan", *options).stderr.count(", seed ") == 6
    refused = cli("reproduce", *options, "--read-only")
    assert refused.exit_code == 1 and "6 runs are not done" in refused.stderr
    assert not list(tmp_path.rglob("*.gz"))


def test_the_parameter_models_names_the_one_that_is_taught(tiny_writer, tmp_path):
    given = {"preset": "writers", "models": str(tiny_writer("bart")), "out": tmp_path}
    grid = Notebook.named("taught_writer").grid(given | {"settings": {"train_data": "sample_train"}})
    assert {measurement.tokenizer for measurement in grid.measurements} == {str(tiny_writer("bart"))}


def test_the_runs_that_the_last_release_published_still_open(from_history):
    study = Study(from_history("2e84b6f", "book/studies/taught_writer") / "book/studies/taught_writer")
    study.complete_all(study.grid("taught_writer"))
    assert study.store.names_read == set(study.manifest.records) and len(study.manifest.records) == 6 * 13


def test_an_edited_loop_is_not_shown_the_published_results():
    study = Study("published/taught_writer")
    with pytest.raises(PerturbQAError, match="only reads stored records"):
        OwnLoop(study, print, [study.job("none")], version=2).rows()
