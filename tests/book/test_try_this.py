"""Every change that a chapter calls free runs on the published records, and trains nothing."""

import ast
import re

import nbformat
import pytest
from support import ROOT


def free_suggestions():
    """A bullet that gives one parameter several values, in turn, suggests a run for each."""
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
        for bullet in re.findall(r"(?m)^- .*(?:\n  .*)*", text.partition("## Try this")[2]):
            if not re.search(r"\bfree\b(?! (T4|Colab|Drive))|costs nothing", bullet):
                continue
            given = {}
            for name, value in re.findall(r"`(\w+) = (.*?)`", bullet):
                if name in given:
                    yield path.stem, dict(given)
                given[name] = ast.literal_eval(value)
            yield path.stem, given


SUGGESTIONS = list(free_suggestions())


def test_a_free_suggestion_is_a_change_of_parameters():
    assert len(SUGGESTIONS) > 15 and [name for name, given in SUGGESTIONS if not given] == []


@pytest.mark.slow
@pytest.mark.parametrize(("name", "given"), SUGGESTIONS, ids=str)
def test_it_runs_to_the_end_and_trains_nothing(run_notebook, tmp_path, name, given):
    page = run_notebook(name, **given)
    assert page["study"].manifest and not list(tmp_path.iterdir())
    assert page["shown"] and "Nothing more to show" not in page["shown"] and not page["said"]
