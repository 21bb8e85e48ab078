"""An executed notebook as one HTML file, to send to someone who has neither the package nor a network."""

import json
import re
from importlib.resources import files
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from perturbqa.display.links import book_address
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import write_bytes
from perturbqa.presets import sources_folder
from perturbqa.rendering.colab import linked_to

_TEMPLATE = Path(__file__).with_name("page.html.j2")
_GENERATOR = b'content="perturbqa page"'  # in the template; it marks a page as ours
# Parameters name the user's folders, and the defaults alone would mislead. The opening says what was run.
_LEFT_OUT = {"remove-cell", "parameters", "injected-parameters"}
_EQUATION = re.compile(r"\$[^$]+\$|\\begin\{")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.:/~])/[^"',\\}]+""")  # within JSON, and not part of a URL


def write_page(path: Path, target: Path) -> None:
    """Write the page of the notebook at `path`. Only an earlier page is replaced."""
    problems = (ValueError, AttributeError, nbformat.ValidationError)
    with refusing(path, OSError), refusing(f"{path} is not a Jupyter notebook", *problems):
        notebook = linked_to(book_address(), path)
    folders = _private_folders(path, notebook)
    cells = [cell for cell in _executed_cells(path, notebook) if not _LEFT_OUT & _tags(cell)]
    for cell in cells:
        _remove_private(cell, folders)
    title, notebook.cells = _answer_first(cells)
    resources = {
        "title": title or path.stem,
        "style": _style_sheet(),
        "mathjax": _mathjax_if_needed(cells),
        "metadata": {"path": str(path.parent)},
    }
    exporter = HTMLExporter(
        template_name="basic", raw_template=_TEMPLATE.read_text("utf-8"), embed_images=True, exclude_anchor_links=True
    )
    html, _ = exporter.from_notebook_node(notebook, resources)
    write_bytes(target, html.encode(), is_ours=_is_our_page)


def _is_our_page(path: Path) -> bool:
    return _GENERATOR in path.read_bytes()[:200]


def _style_sheet() -> str:
    book_style = (sources_folder() / "book" / "_static" / "book.css").read_text(encoding="utf-8")
    return book_style + HtmlFormatter().get_style_defs(".highlight")


def _mathjax_if_needed(cells: list[NotebookNode]) -> str:
    """Return MathJax's script if the cells have an equation, and otherwise nothing, as it is large."""
    if not any(_EQUATION.search(text) for cell in cells for text in _prose(cell)):
        return ""
    script = files("sphinx-mathjax-offline") / "static" / "mathjax" / "tex-svg-full.js"  # it draws without fonts
    return script.read_text(encoding="utf-8")


def _executed_cells(path: Path, notebook: NotebookNode) -> list[NotebookNode]:
    """Return all cells, or those up to the one with which `stop_unless` ended the notebook."""
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type != "code" or not cell.source.strip():
            continue
        errors = [output for output in cell.outputs if output.output_type == "error"]
        if errors and errors[0].ename == "SystemExit" and errors[0].evalue in ("", "0"):
            cell.outputs.remove(errors[0])
            return notebook.cells[:number]
        if errors:
            cause = f"{errors[0].ename}: {errors[0].evalue}".splitlines()[0]
            raise PerturbQAError(f"{path} failed in cell {number}, so it has no result to show: {cause}")
        if cell.execution_count is None:
            raise PerturbQAError(f"{path}, cell {number}, was not executed; run the whole notebook, and save it")
    return notebook.cells


def _answer_first(cells: list[NotebookNode]) -> tuple[str, list[NotebookNode]]:
    """Return the title, and the cells with the one tagged `opening` just below it."""
    openings = [cell for cell in cells if "opening" in _tags(cell)]
    others = [cell for cell in cells if "opening" not in _tags(cell)]
    has_title = others and others[0].cell_type == "markdown" and others[0].source.startswith("# ")
    if not has_title:
        return "", [*openings, *others]
    heading, _, introduction = others[0].source.partition("\n")
    others[0].source = introduction
    return heading.removeprefix("# "), [nbformat.v4.new_markdown_cell(heading), *openings, *others]


def _private_folders(path: Path, notebook: NotebookNode) -> list[str]:
    """Return the folders of this machine that the notebook may name, the longest first."""
    parameters = json.dumps(notebook.metadata.get("papermill", {}).get("parameters", {}), ensure_ascii=False)
    of_parameters = [Path(name).parent for name in _ABSOLUTE_PATH.findall(parameters)]
    folders = {Path.home(), Path.cwd(), path.resolve().parent, *of_parameters}
    return sorted((str(folder) for folder in folders if folder.name), key=len, reverse=True)


def _remove_private(cell: NotebookNode, folders: list[str]) -> None:
    """Drop a cell's log, and leave of each path only what lies below these folders."""

    def relative(text: str) -> str:
        for folder in folders:
            text = re.sub(rf"(?<![\w./<-]){re.escape(folder)}(?:[/\\]|(?![\w.-]))", "", text)
        return text

    cell.source = relative(cell.source)
    if cell.cell_type != "code":
        return
    if "remove-output" in _tags(cell):
        cell.outputs = []
    cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    for output in cell.outputs:
        if "text" in output:
            output.text = relative(output.text)
        for kind in output.get("data", {}):
            if kind.startswith("text/"):
                output.data[kind] = relative(output.data[kind])


def _prose(cell: NotebookNode) -> list[str]:
    if cell.cell_type == "markdown":
        return [cell.source]
    shown = [output.get("data", {}) for output in cell.get("outputs", [])]
    return [data.get(kind, "") for data in shown for kind in ("text/markdown", "text/latex")]


def _tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))
