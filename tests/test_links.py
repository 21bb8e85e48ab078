"""Text that leaves the book has no dead link and no raw citation."""

import json
import re
from types import SimpleNamespace

import nbformat
import pytest
from support import ROOT

from perturbqa.display import links
from perturbqa.progress import BUILDING_BOOK
from perturbqa.rendering.colab import linked_to

BOOK = "https://owner.github.io/repo/"
TEXT = "See [the rule](../book/claims.md#ood) and [NQ](spacing.ipynb), not [this](https://example.org/a.md)."


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Stands in for an install, with no checkout, from this address."""
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    monkeypatch.setattr(links, "sources_folder", lambda: tmp_path)

    def install(url):
        distribution = SimpleNamespace(read_text=lambda _: json.dumps({"url": url}))
        monkeypatch.setattr(links, "metadata", SimpleNamespace(distribution=lambda _: distribution))

    return install


def test_links_go_to_the_book_of_an_install_from_git_and_else_become_text(installed_from, monkeypatch):
    installed_from("https://github.com/Owner/repo")
    assert links.for_reader(TEXT) == (
        f"See [the rule]({BOOK}book/claims.html#ood) and [NQ]({BOOK}notebooks/spacing.html), "
        "not [this](https://example.org/a.md)."
    )
    installed_from("file:///perturbqa-0.whl")
    assert links.for_reader(TEXT) == "See the rule and NQ, not [this](https://example.org/a.md)."
    monkeypatch.setenv(BUILDING_BOOK, "1")
    assert links.for_reader(TEXT) == TEXT


def test_citations_are_written_out():
    text = "{cite:t}`devlin2019bert` and others {cite:p}`dunn2017searchqa, feng2018pathologies`"
    assert links.standing_alone(text, "") == "Devlin et al. (2019) and others (Dunn et al., 2017; Feng et al., 2018)"


@pytest.mark.parametrize("findings", sorted((ROOT / "book" / "findings").glob("*.md")), ids=lambda path: path.stem)
def test_every_link_in_a_downloaded_chapter_and_its_outputs_leads_to_a_page(findings, tmp_path):
    notebook = nbformat.read(ROOT / "notebooks" / f"{findings.stem}.ipynb", 4)
    shown = nbformat.v4.new_output("display_data", {"text/markdown": findings.read_text("utf-8")})
    notebook.cells.append(nbformat.v4.new_code_cell(outputs=[shown]))
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    *cells, last = linked_to(BOOK, tmp_path / "executed.ipynb").cells
    prose = [cell.source for cell in cells if cell.cell_type == "markdown"]
    text = " ".join([*prose, last.outputs[0].data["text/markdown"]])
    assert not re.search(r"\{[\w:]+\}`|n\.d\.", text)
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert link.startswith("https://")
        assert not link.startswith(BOOK) or list(ROOT.glob(link.removeprefix(BOOK).replace(".html", ".*"))), link
