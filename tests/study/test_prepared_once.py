"""A study perturbs and tokenizes each test once, for all its runs."""

import tempfile
from collections import Counter

import pytest
from support import sample

from perturbqa import Study, Test, register
from perturbqa.model import prediction
from perturbqa.perturbations.view import View
from perturbqa.study import evaluation, spool
from perturbqa.study.evaluation import evaluate
from perturbqa.study.spool import Spool

EXAMPLES = sample("dev")[:12]


@pytest.fixture
def shown(monkeypatch):
    """How many questions each view has been asked to show."""
    counts, show = Counter(), evaluation._show

    def counting(examples, view):
        counts[view.name] += len(examples)
        return show(examples, view)

    monkeypatch.setattr(evaluation, "_show", counting)
    monkeypatch.setattr(prediction, "_CHUNK_CHARACTERS", 1500)
    return counts


def test_runs_share_a_tests_windows_unless_they_cut_other_ones(tmp_path, tiny_settings, tiny_model, shown):
    study, tests = Study(out=tmp_path, **tiny_settings), [Test("sample_dev", "shuf_word")]
    study.rows([study.job("none", 0, tests), study.job("none", 1, tests)])
    assert shown == {"clean": 6, "shuf_word": 6}
    study.rows([study.job("untrained", 0, tests, max_length=256)])
    study.rows([study.job("untrained", 0, tests, model=str(tiny_model("bert")))])
    study.rows([study.job("untrained", 0, tests, keep_answer=False)])
    assert shown == {"clean": 18, "shuf_word": 24}


def test_an_edited_perturbation_is_shown_anew(tmp_path, tiny_settings):
    def ends(kept):
        @register
        def beginning(example, rng):
            return example.context[:kept]

        test = Test("sample_dev", View("beginning"))
        return study.rows([study.job("untrained", 0, [test])])["end"].max()

    study = Study(out=tmp_path, **tiny_settings)
    assert ends(300) > 5 >= ends(5)


@pytest.mark.parametrize("workers", [0, 2])
def test_rows_are_the_same_from_a_thread_from_workers_and_from_the_spool(load_reader, shown, monkeypatch, workers):
    reader, view, kept = load_reader("bert"), View("shuf_sent"), (Spool(), "test")
    clean = evaluate(reader, EXAMPLES, View("clean"))
    with monkeypatch.context() as patch:
        patch.setattr(View, "runs_ahead", False)
        expected = evaluate(reader, EXAMPLES, view, clean)
    reader.hardware.workers = workers
    assert evaluate(reader, EXAMPLES, view, clean, kept) == expected
    monkeypatch.delattr(evaluation, "_show")
    assert evaluate(reader, EXAMPLES, view, clean, kept) == expected


def letters(made):
    made.append(None)
    yield from "abc"


def test_parts_that_were_cut_short_are_not_kept():
    kept, made = Spool(), []
    next(kept.parts("key", lambda: letters(made)))
    assert ["".join(kept.parts("key", lambda: letters(made))) for _ in range(2)] == ["abc", "abc"] and len(made) == 2


@pytest.mark.parametrize("trouble", ["full", "no folder"])
def test_without_room_each_run_prepares_its_own_and_that_is_said_once(monkeypatch, tmp_path, capsys, trouble):
    if trouble == "full":
        monkeypatch.setattr(spool, "_MOST_BYTES", 20)
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    kept, made = Spool(), []
    assert ["".join(kept.parts("key", lambda: letters(made))) for _ in range(2)] == ["abc", "abc"] and len(made) == 2
    assert capsys.readouterr().err.count("anew for each run") == 1
