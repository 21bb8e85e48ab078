"""The figures on the protocol's page, held to the records."""

import math
import re

import pytest
from support import ROOT, records_in

from perturbqa import Study, load_config, results
from perturbqa.study.grid import Notebook

PAGE = " ".join((ROOT / "book" / "protocol.md").read_text("utf-8").split())


@pytest.fixture(scope="module")
def study():
    return Study("published/minilm")


def test_the_table_is_the_searchs(study):
    for name in (*study.config.perturbations, "all"):
        tried = study.search(study.config.models[0], name)
        rise, chosen = tried["clean_entropy"] - tried["clean_entropy"][0], tried["chosen"].idxmax()
        (weight,) = set(study.lambdas(study.run(name)).values())
        assert f"| `{name}` | {weight:g} | {tried['learnt'][chosen]:.0f}% | {rise[chosen]:+.2f} |" in PAGE
    assert f"at {rise[1]:+.2f} nats" in PAGE
    assert study.search(study.config.models[0], "shuf_sent")["learnt"].max() < 50


def test_the_t4_preset_has_the_lambdas_of_the_search(study):
    chosen = {name: study.lambdas(study.run(name))[name] for name in study.config.perturbations}
    assert load_config("t4").lambdas == chosen


def test_sampling_passed_its_check(study):
    rows = study.frame("entropy_share")
    entropy = rows.pivot_table("entropy", "view", "condition")
    apart = (entropy["all"] - entropy["all, every example"]).abs().max()
    change = results.changes(rows.query("view == 'clean'"), "f1", against="all, every example").iloc[0]
    assert apart <= 0.5 and change["low"] < 0 < change["high"]
    sampled, whole = (
        study.training(job.run).counts["tokens"] for job in study.grid("lambda_search").experiments["entropy_share"]
    )
    assert f"more than {math.ceil(100 * apart) / 100} nats" in PAGE and f"{sampled / whole:.0%} of the tokens" in PAGE
    assert "{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**change) in PAGE


def test_the_page_counts_the_runs_that_the_records_have():
    def runs(preset, notebook, wanted=lambda run: True):
        return len({job.run for job in Study(preset).grid(notebook).jobs if wanted(job.run)})

    counts = {
        "published": runs("published", "spacing"),
        "published/spacing": runs("published/spacing", "spacing"),
        "published/spacing_base": runs("published/spacing_base", "spacing"),
        "published/minilm": runs("published/minilm", "index"),
        "published/natural": runs("published/natural", "index", lambda run: run.condition != "none"),
        "published/taught_writer": len(list((ROOT / "book" / "studies" / "taught_writer").rglob("*squad_train*"))),
    }
    assert {preset: int(count) for count, preset in re.findall(r"\| (\d+) \| `(\S+)` \|", PAGE)} == counts


def test_the_runs_at_full_size_are_those_that_the_page_says():
    stored = Study("published")
    records = [stored.training(job.run) for job in stored.in_order(stored.grid().jobs)]
    assert len(records) == 14 and "with the cue: 14 runs" in PAGE
    for record in records:
        made = record.provenance
        assert "H100" in made.hardware and made.precision == "fp16" and made.commit.endswith("+changes")
        assert (record.inputs["seed"], record.inputs["epochs"], record.data.used) == (0, 2, 87599)


def test_the_pages_command_gives_the_stored_runs_of_roberta_with_each_spacing():
    command = PAGE.partition("reproduce spacing --preset base")[2]
    notebook, parameters = Notebook.named("spacing"), dict(re.findall(r"-p (\w+) (\S+)", command))
    grid = notebook.grid(
        notebook.with_settings(dict(re.findall(r"--set (\w+)=(\S+)", command)), parameters) | {"preset": "base"}
    )
    made = [(job.run.model, job.run.settings(grid.study.config)) for job in grid.jobs]
    assert [(model, own.spacing, own.train_size, own.entropy_share, own.precision) for model, own in made] == [
        ("FacebookAI/roberta-base", spacing, size, 1, "fp32")
        for size in (600, 4000)
        for spacing in ("natural", "tokenized")
    ]
    stored = Study("published/spacing_base")
    stored.complete_all(done := stored.grid("spacing"))
    assert done.jobs == grid.jobs and stored.store.names_read == records_in(stored.store.folder)
