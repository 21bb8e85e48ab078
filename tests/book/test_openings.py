"""What a chapter opens with when it runs on a reader's own runs."""

import re
from html import unescape

import nbformat
import pandas as pd
import pytest
from support import ROOT

from perturbqa import Study, Test
from perturbqa.display.summary import OwnResult, learnt_nothing
from perturbqa.display.tables import interval_table, styled
from perturbqa.study.grid import Notebook, book_notebooks

FIRST_PARAMETERS = ["preset", "models", "lambdas", "seeds", "train_size", "eval_size"]
TRAINING_CHAPTERS = sorted({notebook.path.stem for notebook in book_notebooks()} - {"written_answers", "audit"})


def text_of(markup):
    return " ".join(unescape(re.sub("(?s)<style.*?</style>|<.*?>", " ", markup)).split())


def two_runs(gain):
    """Twelve questions, each of which `all` answers better by `gain`."""
    rows = [
        {"condition": condition, "unit": f"q{n}", "f1": 5.0 * n + more}
        for condition, more in {"none": 0, "all": gain}.items()
        for n in range(12)
    ]
    labels = {"model": "mine", "seed": 0, "test": "NQ", "data": "nq", "view": "clean", "kind": "foreign"}
    return pd.DataFrame(rows).assign(**labels)


@pytest.mark.parametrize("name", TRAINING_CHAPTERS)
def test_every_chapter_that_trains_begins_with_the_same_parameters_and_uses_them(name):
    notebook = Notebook(ROOT / "notebooks" / f"{name}.ipynb")
    assert notebook.parameters[:6] == FIRST_PARAMETERS
    given = {"models": "my/model", "lambdas": 0.3, "seeds": "4,5", "train_size": 7, "eval_size": 9}
    config = notebook.grid({"preset": "t4", "settings": {"train_data": "sample_train"}} | given).study.config
    assert (config.models, config.seeds, config.train_size, config.eval_size) == (("my/model",), (4, 5), 7, 9)
    assert set(config.lambdas.values()) == {0.3}


def test_the_sentence_gives_the_change_and_the_verdict_names_its_rule():
    words = text_of(OwnResult(two_runs(-40), "f1", claims=["ood"]).in_words().markup)
    assert words.startswith("Your result. From the condition “none” to “all”, the F1 of mine changes by −40.0 [")
    assert "“Doubt does not help in other domains”: holds (mine). It holds if" in words and "below +1" in words
    assert "does not hold (mine)" in text_of(OwnResult(two_runs(40), "f1", claims=["ood"]).in_words().markup)


def test_with_nothing_to_compare_it_gives_the_mean_and_no_verdict():
    words = text_of(OwnResult(two_runs(0).query("condition == 'none'"), "f1", claims=["ood"]).in_words().markup)
    assert "Under the condition “none”, the F1 of mine is 27.5 [" in words and "No verdict." in words


@pytest.mark.parametrize("tests", [[Test("sample_dev")], []], ids=["by its F1", "by its loss"])
def test_a_model_that_learnt_nothing_is_named(tmp_path, tiny_settings, tests):
    study = Study(out=tmp_path, **tiny_settings)
    jobs = study.complete([study.job("none", tests=tests)])
    assert "This run learnt almost nothing" in learnt_nothing(study, jobs).markup


@pytest.mark.parametrize("tests", [[Test("squad_dev")], []], ids=["by its F1", "by its loss"])
def test_a_model_that_learnt_is_not(tests):
    study = Study("published")
    assert learnt_nothing(study, [study.job("all", tests=tests)]).markup == ""


def test_a_chapter_opens_with_the_warning_the_result_the_verdict_and_the_run_and_shows_only_its_conditions(
    run_notebook, tiny_settings
):
    page = run_notebook("other_domains", preset="demo", conditions="none,all", search=[], **tiny_settings)
    text = text_of(page["shown"])
    order = [
        "learnt almost nothing",
        "Your result.",
        "The paper's claim",
        "This run trained tiny-roberta",
        "This run: F1",
    ]
    places = [text.index(part) for part in order]
    assert places == sorted(places) and places[0] < 30
    assert "paper's RoBERTa" in text and "del_que" not in text[places[-1] :] + page["drawn"]


def test_no_code_but_the_parameters_stands_open_above_a_chapters_opening():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        tags = [cell.metadata.get("tags", []) for cell in cells]
        end = next((index for index, its_tags in enumerate(tags) if "opening" in its_tags), -1)
        is_open = [not cell.metadata.get("jupyter", {}).get("source_hidden") for cell in cells[: end + 1]]
        assert is_open == ["parameters" in its_tags for its_tags in tags[: end + 1]], path.name


def test_a_caption_says_why_an_interval_over_two_seeds_is_wide():
    found = pd.DataFrame({"condition": ["all"], "test": "NQ", "value": 0.9, "low": -32.9, "high": 30.6})
    captions = [interval_table(found.assign(seeds=n), "condition", "test", "F1").caption for n in (1, 2, 3)]
    assert ["With two seeds an interval is very wide" in caption for caption in captions] == [False, True, False]


def test_a_notebook_leaves_out_an_empty_table(monkeypatch):
    shown = []
    monkeypatch.setattr("perturbqa.display.tables.display", lambda bundle, raw: shown.append(bundle["text/plain"]))
    styled(pd.DataFrame(), "empty")._ipython_display_()
    styled(pd.DataFrame({"f1": [1.0]}), "filled")._ipython_display_()
    assert shown == ["filled"]
