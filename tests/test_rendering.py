"""The book's extension, on a book of a few pages that are already executed."""

import subprocess
import sys

import nbformat
import pytest
import yaml
from browser import browser, page  # noqa: F401
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

pytestmark = pytest.mark.slow

MENU = """format: jb-book
root: guide
chapters:
  - file: notebooks/tables
    title: "Tables 3 to 6: ours and the paper's"
  - file: notebooks/human_evaluation
    title: "Table 4: people"
  - file: notebooks/cross_perturbation
    title: "Tables 3, 4: seen and unseen damage"
"""


def cell(source, tag="", printed="", logged=""):
    streams = {"stderr": logged, "stdout": printed}
    outputs = [new_output("stream", name=name, text=text) for name, text in streams.items() if text]
    return new_code_cell(source, outputs=outputs, metadata={"tags": [tag] if tag else []})


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    chapter = [
        cell("preset = 1", "parameters"),
        cell("import this", "hide-input"),
        new_markdown_cell("Between"),
        cell("jobs = []", "grid"),
        cell("rows = load()", "hide-input", logged="Loading"),
        cell("show()", printed="Early output", logged="Showing"),
        cell("answer()", "opening", "The answer"),
        cell("draw()"),
    ]
    (folder / "notebooks").mkdir()
    for name, title, cells in [
        ("tables", "B", chapter),
        ("human_evaluation", "A", []),
        ("cross_perturbation", "C", chapter),
    ]:
        notebook = new_notebook(cells=[new_markdown_cell(f"# {title}"), *cells])
        notebook.metadata.language_info = {"name": "python"}
        nbformat.write(notebook, folder / "notebooks" / f"{name}.ipynb")
    (folder / "guide.md").write_text("# Human evaluation\n\nA guide to human evaluation, as in Table 4.")
    (folder / "_toc.yml").write_text(MENU)
    sphinx = {"extra_extensions": ["perturbqa.rendering.extension"]}
    execute = {"execute_notebooks": "off", "stderr_output": "remove"}
    (folder / "_config.yml").write_text(yaml.safe_dump({"execute": execute, "sphinx": sphinx}))
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", folder, "-W"]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder / "_build" / "html"


def test_a_chapter_opens_with_its_answer_and_then_one_folded_block(html, page):  # noqa: F811
    page.goto((html / "notebooks" / "tables.html").as_uri())
    text = page.inner_text("article")
    places = [
        text.index(part) for part in ("The answer", "Parameters, and the runs", "Between", "Early output", "draw")
    ]
    assert places == sorted(places) and page.locator("article details").count() == 1 and "jobs" not in text
    page.click("article summary")
    assert all(code in page.inner_text("article details") for code in ("preset = 1", "import this", "jobs = []"))


def test_a_cell_that_only_logs_is_folded_with_the_rest(html):
    chapter = BeautifulSoup((html / "notebooks" / "tables.html").read_text(encoding="utf-8"), "html.parser")
    (folded,) = chapter.select("article details")
    assert "rows = load()" in folded.text
    assert "show()" not in folded.text


@pytest.mark.parametrize(
    ("query", "chapters"),
    [
        ("human evaluation", ["human_evaluation"]),
        ("Table 4", ["cross_perturbation", "tables", "human_evaluation"]),
        ("table 5", ["tables"]),
    ],
)
def test_the_search_finds_the_chapters_with_our_numbers_first(html, browser, query, chapters):  # noqa: F811
    search = browser.new_page(offline=True)  # `page` would fail on the excerpts, which a file cannot fetch
    search.goto(f"{(html / 'search.html').as_uri()}?q={query}")
    for place, chapter in enumerate(chapters):
        assert search.locator("ul.search li > a").nth(place).get_attribute("href").startswith(f"notebooks/{chapter}.")
