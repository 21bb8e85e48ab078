"""The figures on the main study's protocol page, held to its records."""

import math

import pytest
from support import ROOT

from perturbqa import Study, load_config, results
from perturbqa.results.paper import paper_table

PAGE = " ".join((ROOT / "book" / "protocol.md").read_text("utf-8").split())
BASE_PAGE = " ".join((ROOT / "book" / "protocol_base.md").read_text("utf-8").split())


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


def test_the_page_of_the_unfinished_studies_says_what_their_records_do():
    for name, parameters in {"base": {}, "spacing": {"runs": list(range(10))}}.items():
        notebook, stored = ROOT / "book" / "studies" / f"{name}.ipynb", Study(f"published/{name}")
        done = stored.grid(notebook, **parameters)
        stored.complete_all(done)
        assert len(stored.store.names_read) == len(list(stored.store.folder.rglob("*.gz")))
        planned = len(Study(name).grid(notebook).jobs)
        assert f"| `{name}` | {len(done.jobs)} of {planned}:" in BASE_PAGE
        assert f"unfinished: it has {len(done.jobs)} of its {planned} runs" in stored.manifest.label
    f1 = Study("published/base").frame(ROOT / "book/studies/base.ipynb").groupby(["kind", "test"])["f1"].mean()
    ours, papers = f1["familiar"], paper_table(4, "roberta-base").loc["none"]
    assert f"with {f1['held_out', 'clean']:.1f} F1 on the held-out" in BASE_PAGE
    assert f"scores {ours['clean']:.1f} on clean dev questions, where the paper's has {papers['clean']}" in BASE_PAGE
    assert f"scores {ours['shuf_word']:.1f}, close to the paper's {papers['shuf_word']}" in BASE_PAGE
    assert ((ours - papers).drop("shuf_word") < 0).all()


def test_the_first_long_runs_of_spacing_are_told_as_they_came_out():
    nq = Study("published/spacing").frame(ROOT / "book/studies/spacing.ipynb", runs=[0, 6, 7]).query("data == 'nq'")
    entropy = nq.query("train_size == 3600 and condition == 'tokenized'").groupby("view")["entropy"].mean()
    assert "entropy of {clean:.1f}, and despacing brings that down to {despace:.1f}".format(**entropy) in BASE_PAGE
    for words, query, of, against in [
        ("cue changes it", "train_size == 3600 and view == 'clean'", "condition", "natural"),
        ("despacing", "train_size == 3600 and condition == 'tokenized'", "view", "clean"),
        ("longer training", "condition == 'tokenized' and view == 'clean'", "train_size", 600),
    ]:
        (change,) = results.changes(nq.query(query), "f1", ["model"], of, against).to_dict("records")
        assert words + " by {value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**change) in BASE_PAGE


def test_the_short_runs_of_spacing_are_told_as_they_came_out():
    rows = Study("published/spacing").frame(ROOT / "book/studies/spacing.ipynb", train_sizes=[600])
    change = results.changes(rows.query("data == 'nq' and view == 'clean'"), "f1", ["model"], against="natural").iloc[0]
    assert change["seeds"] == 3 and "on NQ by {value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**change) in BASE_PAGE
