"""A user's copy of a chapter must keep running, and must tell them how to run it."""

import ast
import re

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from support import ROOT

PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
API_PAGE = (ROOT / "book" / "guide" / "api.md").read_text("utf-8")
LISTED = set(re.findall(r"`([\w.]+)[`(]", API_PAGE))


def sources(path, kind):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def names_of_ours(code):
    """Each module and name that the code takes from the package."""
    for node in ast.walk(ast.parse(TransformerManager().transform_cell(code))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("perturbqa"):
            yield node.module
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("perturbqa"))
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("perturbqa", "results"):
            yield node.attr


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_chapter_imports_only_what_the_api_page_lists(path):
    used = {name for code in sources(path, "code") for name in names_of_ours(code)}
    assert "refuse_unknown_parameters" in used and used - LISTED == set()


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_chapter_links_to_the_colab_guide(path):
    assert "](../book/guide/colab.md" in " ".join(sources(path, "markdown"))
