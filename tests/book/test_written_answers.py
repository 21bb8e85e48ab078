"""The chapter that sets models which write beside models which mark a span."""

import pytest

from perturbqa import PerturbQAError


def up_to_the_comparison(source):
    """Leaves out the later cells, which would take seconds."""
    return "" if "(invited," in source or "chosen.query" in source else source


def test_span_models_stand_in_the_figure_and_the_table_on_the_same_questions(run_notebook):
    page = run_notebook("written_answers", edit=up_to_the_comparison)
    asked = page["both"].groupby(["model", "view"])["id"].agg(frozenset)
    assert len(asked) == 6 * 5 and asked.nunique() == 1
    for model in ("distilbert-base-cased-distilled-squad", "roberta-base-squad2", "flan-t5-base"):
        assert model in page["drawn"] and f">{model}</th>" in page["shown"]


def test_a_study_with_nothing_to_compare_is_an_error(run_notebook):
    with pytest.raises(PerturbQAError, match="published/minilm has no reference model on these questions"):
        run_notebook("written_answers", beside="published/minilm")
