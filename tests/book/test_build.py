"""One real pass of `reproduce` through papermill and Jupyter Book, on tiny models."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import nbformat
import pytest
import yaml
from browser import browser, page  # noqa: F401
from support import ROOT, as_options, cli, finish, sample, start, write_csv

from perturbqa import Study

pytestmark = pytest.mark.slow

PLUGIN = """
import perturbqa

@perturbqa.register
def backwards(example, rng):
    return " ".join(reversed(example.context.split()))
"""
RESULT_PAGES = ["training", "lambda_search", "cross_perturbation", "other_domains", "adversarial"]
RESULT_PAGES += ["causal_effect", "selective_prediction", "spacing", "index", "kept_answer"]
RESULT_PAGES += ["learning_curve", "seed_noise", "tables"]


def broken_kernel(folder):
    """A `python3` kernel of some other environment, first on Jupyter's path."""
    spec = folder / "jupyter" / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "other", "language": "python"}))
    return str(folder / "jupyter")


@pytest.fixture(scope="module")
def html(tmp_path_factory, tiny_settings, tiny_model):
    folder = tmp_path_factory.mktemp("book")
    (folder / "mine.py").write_text(PLUGIN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", broken_kernel(folder))
        patch.setenv("GITHUB_REPOSITORY", "some-owner/some-fork")
        for kind in ("roberta", "bert"):
            shutil.copytree(tiny_model(kind), folder / f"tiny-{kind}")
        model, own = folder / "tiny-roberta", write_csv(folder / "mine, too.csv", sample("ood"))
        extras = {"plugins": folder / "mine.py", "models": model, "ood_data": f'"{own}",sample_tokenized'}
        chapters = {"reference_models": model, "curve_sizes": 2, "tokenizers": f"{model},{folder / 'tiny-bert'}"}
        extras |= {f"parameters.{name}": value for name, value in chapters.items()}
        options = as_options(tiny_settings | extras)
        output, _ = finish(start("reproduce", "--out", "my out", *options, cwd=folder))
    index = folder.resolve() / "my out" / "_build" / "html" / "index.html"
    assert output == f"The book is at {index}\n" and index.is_file()
    return index.parent


def text_of(html, name):
    return (html / f"{name}.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RESULT_PAGES)
def test_a_results_page_says_what_made_it_and_shows_figures_but_no_progress(html, name):
    text = text_of(html, f"notebooks/{name}")
    assert all(part in text for part in ("not evidence", "preset is demo", "tiny-roberta", "This run", ".svg"))
    assert not re.search(r"it/s|step/s|question/s|stderr|my out|Figure size", text)


def test_a_users_perturbation_reaches_the_tables(html):
    for name in ("cross_perturbation", "causal_effect", "selective_prediction", "other_domains", "adversarial"):
        assert ">backwards</th>" in text_of(html, f"notebooks/{name}")


def test_no_output_is_the_published_studys_and_each_page_opens_with_its_own_result(html):
    for name in RESULT_PAGES:
        before_code = text_of(html, f"notebooks/{name}").partition("@title Parameters")[0]
        assert "This run:" in before_code and "What we found" not in text_of(html, f"notebooks/{name}")
    for path in (html.parent / "sources" / "notebooks").glob("*.ipynb"):
        outputs = json.dumps([cell.get("outputs") for cell in nbformat.read(path, 4).cells])
        assert path.stem == "tutorial" or not re.search("MiniLM|tinyroberta|roberta-base-squad2", outputs), path.name


def test_what_people_publish_holds_no_folder_of_their_machine_and_still_opens(html, tmp_path):
    assert cli("publish", html.parents[1], "--to", tmp_path).exit_code == 0
    for file in filter(Path.is_file, [*html.rglob("*"), *tmp_path.rglob("*")]):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not any(str(folder).encode() in content for folder in (html.parents[3], ROOT)), file
    assert "mine, too.csv" in set(Study(tmp_path).frame("other_domains")["test"])


def test_the_first_pages_tabs_and_links_work(html, page):  # noqa: F811
    page.goto((html / "notebooks" / "index.html").as_uri())
    assert "(none)" not in page.inner_text(".tabs")
    page.get_by_text("Question deleted").click()
    assert "Question: (none)" in page.inner_text(".tabs")
    links = page.locator(".claims a:visible").evaluate_all("all => all.map(e => e.getAttribute('href'))")
    assert len(links) == 9 and all((html / "notebooks" / link).is_file() for link in links)


@pytest.mark.parametrize("name", RESULT_PAGES)
def test_a_results_page_is_short_enough_to_read(html, page, name):  # noqa: F811
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto((html / "notebooks" / f"{name}.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < (6500 if name == "tables" else 4500)


def test_the_command_on_the_provenance_page_repeats_a_deleted_run(html, tmp_path):
    entries = re.findall(r"<details class=\"run\">.*?</details>", text_of(html, "notebooks/provenance"))
    entry = unescape(next(entry for entry in entries if "shuf_sent, seed 0" in entry))
    original = html.parents[1] / "records"
    folder = shutil.copytree(original, tmp_path / "records") / re.search("Records: (.*?)<", entry)[1]
    shutil.rmtree(folder)
    threads, _, *arguments = shlex.split(re.search("<code>(.*)</code>", entry)[1])
    assert threads == "OMP_NUM_THREADS=1"
    finish(start(*arguments, "--out", tmp_path, cwd=html.parents[2]))
    assert len(list(tmp_path.glob("checkpoints/*/*"))) == 1 and len(list(folder.iterdir())) > 9
    for file in folder.iterdir():
        old, new = (
            json.loads(gzip.decompress(path.read_bytes()))
            for path in (original / file.relative_to(folder.parents[1]), file)
        )
        assert old | {"provenance": None} == new | {"provenance": None}


def test_each_button_opens_a_copy_that_knows_where_to_install_from(html):
    prefix = "https://colab.research.google.com/github/some-owner/some-fork/blob/gh-pages/"
    for source in (ROOT / "notebooks").glob("*.ipynb"):
        (path,) = set(re.findall(re.escape(prefix) + '([^"]+)', text_of(html, f"notebooks/{source.stem}")))
        assert path.endswith(source.name)
        assert "git+https://github.com/some-owner/some-fork" in (html / path).read_text("utf-8")


def test_a_downloaded_notebook_links_to_the_book(html):
    notebooks = [nbformat.read(path, 4) for path in html.glob("_sources/notebooks/*.ipynb")]
    text = " ".join(cell.source for own in notebooks for cell in own.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^)#]+)", text)
    assert len(links) > 20 and all(link.startswith("https://") for link in links)
    pages = [link.partition("github.io/some-fork/")[2] for link in links if "github.io/some-fork/" in link]
    assert pages and all((html / name).is_file() for name in pages)


@pytest.mark.parametrize(("query", "chapter"), [("Table 5", "other_domains"), ("table 3", "cross_perturbation")])
def test_searching_for_a_table_of_the_paper_finds_its_chapter_first(html, browser, query, chapter):  # noqa: F811
    search = browser.new_page(offline=True)  # `page` would fail on the excerpts, which a file cannot fetch
    search.goto(f"{(html / 'search.html').as_uri()}?q={query}")
    assert search.locator("ul.search li a").first.get_attribute("href").startswith(f"notebooks/{chapter}.html")


def test_equations_and_their_code_render_with_no_network(html, page):  # noqa: F811
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((html / "book" / "method.html").as_uri())
    page.wait_for_selector("mjx-container")
    assert page.locator("div.math mjx-container").count() == page.locator("div.math").count() == 7
    assert page.locator("mjx-merror").count() == 0
    assert "def entropy(" in page.inner_text("article")
    assert all(url.startswith(("file:", "data:")) for url in requested)


def test_on_a_phone_pages_fit_and_the_menu_opens(html, page):  # noqa: F811
    page.set_viewport_size({"width": 390, "height": 800})
    for name in (
        "notebooks/index",
        "notebooks/provenance",
        "book/guide/settings",
        "notebooks/cross_perturbation",
        "notebooks/human_evaluation",
        "notebooks/training",
        "book/differences",
    ):
        page.goto((html / f"{name}.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
    page.get_by_label("Toggle primary sidebar").or_(page.get_by_title("Toggle primary sidebar")).click()
    page.get_by_role("link", name="Related work").click()
    assert page.url.endswith("related_work.html")


# With each table scrolled right: numbers that the edge cuts, and labels that lie over one or out of sight.
FAULTS_OF_TABLES = """boxes => boxes.flatMap(box => {
  box.scrollLeft = box.scrollWidth;
  const view = box.getBoundingClientRect();
  const textOf = cell => {
    const range = new Range();
    range.selectNodeContents(cell);
    return range.getBoundingClientRect();
  };
  const numbers = [...box.querySelectorAll("tbody td")].map(textOf), labels = [...box.querySelectorAll("tbody th")];
  const isCut = text => [view.left, view.right].some(edge => text.left < edge - 1 && text.right > edge + 1);
  const isOver = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  return [
    ...numbers.filter(isCut).map(() => "a number is cut"),
    ...labels.filter(label => textOf(label).left < view.left - 1).map(label => label.innerText + " is gone"),
    ...labels.filter(label => numbers.some(text => isOver(text, label.getBoundingClientRect()))).map(() => "covered"),
  ];
})"""


@pytest.mark.parametrize("name", ["tables", "cross_perturbation", "other_domains", "adversarial"])
def test_on_a_phone_a_scrolled_table_keeps_its_labels_and_whole_numbers(html, page, name):  # noqa: F811
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((html / "notebooks" / f"{name}.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    boxes = page.locator(".output.text_html:has(> table)")
    assert boxes.count() > 1 and boxes.evaluate_all(FAULTS_OF_TABLES) == []


@pytest.mark.parametrize(("name", "width"), [("method", 360), ("method", 390), ("claims", 360)])
def test_on_a_phone_no_equation_is_cut(html, page, name, width):  # noqa: F811
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((html / "book" / f"{name}.html").as_uri())
    page.wait_for_selector("div.math mjx-container")
    for equation in page.locator("div.math").all():
        room = equation.bounding_box()
        signs = equation.locator("mjx-c").evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
        assert min(sign["left"] for sign in signs) >= room["x"] - 1
        assert max(sign["right"] for sign in signs) <= room["x"] + room["width"] + 1


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_outputs_take_the_pages_text_colour(html, page, scheme):  # noqa: F811
    page.emulate_media(color_scheme=scheme)
    page.goto((html / "notebooks" / "adversarial.html").as_uri())
    colours = [page.eval_on_selector(part, "e => getComputedStyle(e).color") for part in (".origin p", "article p")]
    assert colours[0] == colours[1]


def test_a_plain_build_fails_when_a_cell_raises_and_has_no_button_without_an_address(tmp_path):
    """The real `_config.yml` around one small notebook."""
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    assert config["execute"]["timeout"] >= 600
    shutil.copy(ROOT / "_config.yml", tmp_path)
    shutil.copytree(ROOT / "book", tmp_path / "book", ignore=shutil.ignore_patterns("results", "*.md"))
    (tmp_path / "_toc.yml").write_text("root: one")
    environment = os.environ | {"JUPYTER_PATH": broken_kernel(tmp_path), "GITHUB_REPOSITORY": "", "GIT_DIR": "none"}

    def build(code):
        cells = [nbformat.v4.new_markdown_cell("# One"), nbformat.v4.new_code_cell(code)]
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "one.ipynb")
        command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", tmp_path]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert build("import sys; print('Ran in', sys.prefix)").returncode == 0
    text = text_of(tmp_path / "_build" / "html", "one")
    assert f"Ran in {sys.prefix}" in text and "colab.research" not in text and "github.com" not in text
    failed = build("1 / 0")
    assert failed.returncode != 0 and "ZeroDivisionError" in failed.stdout + failed.stderr


def test_nothing_but_numbers_is_glued_across_pages():
    sources = [*(ROOT / "book").rglob("*.md"), *(ROOT / "notebooks").glob("*.ipynb")]
    assert [path.name for path in sources if re.search(r"\{glue(:(?!text)\w+)?\}", path.read_text("utf-8"))] == []
