"""Colab buttons. A notebook cannot know where it was opened from, so the book ships copies that do."""

import os
import re
from pathlib import Path

import nbformat

from perturbqa.config import sources_folder
from perturbqa.study.provenance import git

PAGES_BRANCH = "gh-pages"  # where the workflow puts the built book, and so where Colab finds the copies
FOLDER = "colab"

_REMOTE = re.compile(r"(?:^|[/@])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_UNSET = 'install_from = ""'


def repository_url(checkout: Path) -> str | None:
    """The project's address on GitHub, from GITHUB_REPOSITORY or the checkout's remote. It is never guessed."""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        return f"https://github.com/{name}"
    if not (checkout / ".git").exists():  # an installed package may lie inside someone else's repository
        return None
    match = _REMOTE.search(git(checkout, "remote", "get-url", "origin") or "")
    return f"https://github.com/{match[1]}" if match else None


def write_colab_notebooks(folder: Path, install_from: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in (sources_folder() / "notebooks").glob("*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        notebook.cells[0].source = notebook.cells[0].source.replace(_UNSET, f"install_from = {install_from!r}")
        nbformat.write(notebook, folder / path.name)
