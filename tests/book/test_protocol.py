"""The figures on the main study's protocol page, held to its records."""

import math
import re

import pytest
from support import ROOT, records_in

from perturbqa import PerturbQAError, Study, load_config, results
from perturbqa.study.grid import Notebook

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


def test_the_page_of_the_unfinished_study_says_what_its_records_do():
    stored, planned = Study("published/base"), Study("base").grid("own_models").jobs
    stored.complete_all(done := stored.grid("own_models"))
    assert stored.store.names_read == records_in(stored.store.folder)
    assert done.jobs == planned[: len(done.jobs)] and f"| `base` | {len(done.jobs)} of {len(planned)}:" in BASE_PAGE
    assert f"unfinished: it has {len(done.jobs)} of its {len(planned)} runs" in stored.manifest.label
    first, *rest = (stored.training(job.run).provenance.precision for job in done.jobs)
    assert f"was made in {first}, and the rest of `base` in {' or '.join(set(rest))}." in BASE_PAGE
    for model, f1 in stored.rows(done.jobs).query("kind == 'held_out'").groupby("model")["f1"].mean().items():
        assert f1 >= 55 and f"with {f1:.1f} F1" in BASE_PAGE, model


@pytest.mark.parametrize("number", [-1, 12])
def test_a_run_that_base_lacks_is_refused(number):
    with pytest.raises(PerturbQAError, match=f"'runs' has {number}, but the 12 runs are numbered from 0"):
        Study("base").grid("own_models", runs=number)


def test_the_pages_command_gives_the_protocols_two_runs_of_roberta_with_each_spacing():
    parameters = dict(re.findall(r"-p (\w+) (\S+)", BASE_PAGE.partition("reproduce spacing_fall --preset base")[2]))
    grid = Notebook.named("spacing_fall").grid({"preset": "base"} | parameters)
    made = [(job.run.model, job.run.settings(grid.study.config)) for job in grid.jobs]
    assert [(model, own.spacing, own.train_size, own.entropy_share, own.precision) for model, own in made] == [
        ("FacebookAI/roberta-base", spacing, 4000, 1, "fp32") for spacing in ("tokenized", "natural")
    ]
