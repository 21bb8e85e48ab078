"""A preset can name any folder that `publish` wrote."""

import shutil

import pandas as pd
import pytest
from support import all_rows, cli

from perturbqa import PerturbQAError, Study
from perturbqa.results.runs import distributions

SMALL = {"conditions": "none,del_que", "search": "[]", "parameters.spacing_data": "[]"}


@pytest.fixture(scope="module")
def made(tiny_settings, tmp_path_factory):
    """A study that trained, and the checkout to which it was published as `mine`."""
    checkout = tmp_path_factory.mktemp("checkout")
    study = Study(out=checkout / "out", **tiny_settings | SMALL)
    study.complete_all()
    assert cli("publish", study.out, "--to", checkout / "book/studies/mine").exit_code == 0
    return study, checkout


def test_a_folder_gives_the_rows_of_the_study_that_was_published_to_it(made, tmp_path, monkeypatch):
    study, checkout = made
    shutil.copytree(checkout / "book/studies/mine", tmp_path / "a colleague's")
    monkeypatch.chdir(tmp_path)
    copy = Study("a colleague's")
    monkeypatch.chdir(checkout)
    pd.testing.assert_frame_equal(all_rows(copy), all_rows(study))
    assert Study(copy.preset).config == copy.config  # as a notebook opens it, from another folder
    assert not copy.out.resolve().is_relative_to(copy.store.folder)


def test_a_checkouts_studies_have_names(made, monkeypatch):
    study, checkout = made
    monkeypatch.setattr("perturbqa.presets.sources_folder", lambda: checkout)
    pd.testing.assert_frame_equal(all_rows(Study("published/mine")), all_rows(study))
    with pytest.raises(PerturbQAError, match=r"Unknown name 'published/mime'.*published/mine"):
        Study("published/mime")


def test_a_published_folder_never_trains(made):
    folder = made[1] / "book/studies/mine"
    with pytest.raises(PerturbQAError, match="mine' preset only reads stored records"):
        all_rows(Study(folder, seeds="7"))


def test_a_folder_named_like_a_preset_does_not_replace_it(made, tmp_path, monkeypatch):
    for name in ("demo", "published"):
        shutil.copytree(made[1] / "book/studies/mine", tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert Study("demo").manifest is None
    assert Study("published").manifest.preset == "full"
    assert Study("./demo").manifest.preset == "demo"


def test_a_folder_that_was_never_published_is_refused(made):
    result = cli("plan", "--preset", made[0].out)
    assert result.exit_code == 1
    assert f"{made[0].out} is a folder without a manifest.json" in result.stderr


def test_one_seed_of_a_published_study_keeps_the_lambdas_that_its_first_seed_chose():
    whole = Study("published/minilm", conditions="none,shuf_sent")
    assert whole.config.search and whole.config.seeds[0] == 0
    rows = whole.frame("other_domains").query("seed == 1").reset_index(drop=True)
    one = Study("published/minilm", conditions="none,shuf_sent", seeds=1)
    pd.testing.assert_frame_equal(one.frame("other_domains").query("seed == 1").reset_index(drop=True), rows)
    assert {job.run.seed for job in one.in_order([one.job("shuf_sent")])[:-1]} == {0}


def test_one_perturbation_of_a_published_study_has_its_distributions():
    study = Study("published/minilm", perturbations="del_que", conditions="none")
    assert {shown.view for shown in distributions(study, study.run("none"))} == {"clean", "del_que"}


def test_a_published_study_opens_after_its_preset_has_gone(made, tmp_path):
    study, checkout = made
    manifest = shutil.copytree(checkout / "book/studies/mine", tmp_path / "old") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"preset": "demo"', '"preset": "retired"'))
    old = Study(tmp_path / "old")
    assert old.manifest.preset == "retired"
    pd.testing.assert_frame_equal(all_rows(old), all_rows(study))
