"""The copies of the notebooks that a built book offers, to download or to open on Colab.

A notebook cannot find out which book it was opened from, so each copy has the addresses of book and code written in.
"""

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
    """Write copies that install from that source, have forms for their parameters, and link to the book's address."""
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
    """Read a notebook, and point its links at the book at this address. With no address, they become plain text."""
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = standing_alone(cell.source, book)
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "text/markdown" in data:
                data["text/markdown"] = standing_alone(data["text/markdown"], book)
    return notebook


def _as_form_field(line: re.Match[str]) -> str:
    """Add to a parameter's line the comments that make Colab show it as a field of a form."""
    assignment, value, comment = line.groups()
    if comment and comment.startswith("@param"):
        return line[0]
    kind = "string" if value.startswith('"') else "raw"
    field = f'{assignment}  # @param {{type:"{kind}"}}'
    return f"{field}\n# @markdown {comment}" if comment else field
