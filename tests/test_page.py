"""What papermill saves of a notebook, and the single HTML file that `perturbqa page` makes of that."""

from pathlib import Path

import nbformat
import pytest
from browser import browser, page  # noqa: F401
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from support import cli, finish, start

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20"><rect width="9" height="9"/></svg>'


def executed(source, *outputs, tags=()):
    return new_code_cell(source, execution_count=1, outputs=list(outputs), metadata={"tags": list(tags)})


def shown(kind, content):
    return new_output("display_data", {kind: content})


def error(name, value):
    return new_output("error", ename=name, evalue=value, traceback=[])


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(*cells, **metadata):
        nbformat.write(new_notebook(cells=list(cells), metadata=metadata), "mine.ipynb")
        return "mine.ipynb"

    return save


def test_the_page_opens_with_the_answer_folds_its_code_and_needs_no_network(save, page, tmp_path):  # noqa: F811
    path = save(
        new_markdown_cell("# A <question>?\n\nIt rests on $H = -\\sum p \\log p$, and [a rule](../book/claims.md)."),
        executed("install()", tags=["remove-cell"]),
        executed("out = '/secret/place/out'", tags=["injected-parameters"]),
        executed("work()", new_output("stream", name="stderr", text="Training")),
        executed("hidden()", shown("text/markdown", "**The answer.**"), tags=["opening", "remove-input"]),
        executed("draw()", shown("image/svg+xml", SVG), shown("text/html", "<p>From $5 to $6</p>")),
        executed("write()", new_output("stream", text=f"Wrote /secret/place/out/a.tex and {tmp_path}/b.csv")),
        papermill={"parameters": {"out": "/secret/place/out"}},
    )
    assert cli("page", path).stdout == "The page is at mine.html\n"
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((tmp_path / "mine.html").as_uri())
    page.wait_for_selector("mjx-container svg")
    text, markup = page.inner_text("body"), Path("mine.html").read_text("utf-8")
    assert text.index("The answer.") < text.index("It rests on") and page.title() == "A <question>?"
    assert "From $5 to $6" in text and "Wrote out/a.tex and b.csv" in text and "draw()" not in text
    assert page.locator("details").count() == 3 and page.evaluate("document.images[0].naturalWidth") == 30
    assert not [part for part in ("/secret", str(tmp_path), "Training", "claims.md") if part in markup]
    assert all(url.startswith(("file:", "data:")) for url in requested)
    page.get_by_text("Code").nth(1).click()
    assert "draw()" in page.inner_text("body")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (new_code_cell("1"), "mine.ipynb, cell 2, was not executed"),
        (executed("1 / 0", error("ZeroDivisionError", "oh")), "failed in cell 2, so it has no result to show: Zero"),
    ],
)
def test_a_notebook_that_did_not_run_to_its_end_is_refused(save, cell, message):
    refused = cli("page", save(executed("0"), cell))
    assert refused.exit_code == 1 and message in refused.stderr and not Path("mine.html").exists()


def test_a_chapter_that_ends_early_is_shown_to_that_place(save):
    stop = executed("stop()", shown("text/html", "Nothing more to show."), error("SystemExit", ""))
    assert cli("page", save(stop, new_markdown_cell("Unreached"), new_code_cell("1"))).exit_code == 0
    markup = Path("mine.html").read_text("utf-8")
    assert "Nothing more to show." in markup and "Unreached" not in markup and "MathJax" not in markup


def test_only_an_earlier_page_is_replaced(save):
    for source in ("first", "second"):
        assert cli("page", save(executed(source))).exit_code == 0
    assert "second" in Path("mine.html").read_text("utf-8")
    Path("notes.html").write_text("precious")
    for name in ("notes.html", "mine.ipynb"):
        before = Path(name).read_bytes()
        assert "would be lost" in cli("page", "mine.ipynb", "--to", name).stderr and Path(name).read_bytes() == before
    assert "notes.html is not a Jupyter notebook" in cli("page", "notes.html", "--to", "other.html").stderr


@pytest.mark.parametrize("is_captured", [True, False])
def test_under_papermill_a_log_reaches_the_terminal_and_not_the_saved_notebook(save, monkeypatch, is_captured):
    if is_captured:  # ipykernel captures the files of standard output, unless it runs under pytest
        monkeypatch.delenv("PYTEST_CURRENT_TEST")
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path = save(new_code_cell("from perturbqa.progress import say\nsay('Train' + 'ing')"), kernelspec=kernel)
    _, errors = finish(start(path, "result.ipynb", launcher=["-m", "papermill"]))
    assert errors.count("Training") == 1 and "Training" not in Path("result.ipynb").read_text("utf-8")
