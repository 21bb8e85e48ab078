"""The notebooks that a book gives away. One cannot know where it was opened from, so the book ships copies that do."""

import re
from pathlib import Path

import nbformat

from perturbqa.display.links import pages_url, repository_url, standing_alone
from perturbqa.presets import sources_folder
from perturbqa.study.provenance import git

PAGES_BRANCH = "gh-pages"  # where the workflow puts the built book, and so where Colab finds the copies
FOLDER = "colab"

_WHEEL = '"perturbqa-*.whl"'  # where the install cell looks unless it is told otherwise
_PARAMETER = re.compile(r"^(\w+ = (.*?))(?:  # (.*))?$", re.MULTILINE)


def add_notebooks(html: Path) -> None:
    """Link the notebooks of a built book's download buttons to that book, and add the copies for Colab."""
    checkout = sources_folder()
    url = repository_url(checkout)
    book = pages_url(url) if url else ""
    for path in html.glob("_sources/notebooks/*.ipynb"):
        nbformat.write(linked_to(book, path), path)
    if url:
        commit = git(checkout, "rev-parse", "HEAD") if (checkout / ".git").exists() else None
        pinned = f"git+{url}@{commit}" if commit else f"git+{url}"  # the same code as this book
        write_colab_notebooks(html / FOLDER / "notebooks", pinned, book)


def write_colab_notebooks(folder: Path, install_from: str, book: str = "") -> None:
    """The copies install from that source, have forms for their parameters, and link to the book at this address."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (sources_folder() / "notebooks").glob("*.ipynb"):
        notebook = linked_to(book, path)
        for cell in notebook.cells:
            if "parameters" in cell.metadata.get("tags", []):
                cell.source = _PARAMETER.sub(_as_form_field, cell.source)
            else:
                cell.source = cell.source.replace(_WHEEL, repr(install_from))
        nbformat.write(notebook, folder / path.name)


def linked_to(book: str, path: Path) -> nbformat.NotebookNode:
    """A notebook that can leave its folder. Its links go to the book at this address; with none, they are just text."""
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = standing_alone(cell.source, book)
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in data:
                data["text/markdown"] = standing_alone(data["text/markdown"], book)
    return notebook


def _as_form_field(line: re.Match[str]) -> str:
    assignment, value, comment = line.groups()
    if comment and comment.startswith("@param"):
        return line[0]
    kind = "string" if value.startswith('"') else "raw"
    field = f'{assignment}  # @param {{type:"{kind}"}}'
    return f"{field}\n# @markdown {comment}" if comment else field
