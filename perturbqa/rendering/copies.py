"""Copies of notebooks in a build folder. The next build replaces one, unless someone has written in it."""

import uuid
from pathlib import Path

import nbformat

from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import by_its_name, digest, write_bytes
from perturbqa.progress import say

_STAMP = "perturbqa_cells"  # in a copy's metadata: a digest of its cells as we wrote them


def write_copy(notebook: nbformat.NotebookNode, target: Path) -> None:
    """Write a notebook over our earlier copy of it. Any other file of that name is kept under another name."""
    notebook.metadata[_STAMP] = _cells_digest(notebook)
    if target.exists():
        old = _read(target)
        old_digest = _cells_digest(old)
        is_unedited = old_digest == old.metadata.get(_STAMP)
        has_same_cells = old_digest == notebook.metadata[_STAMP]
        if not (is_unedited or has_same_cells):
            kept = target.rename(f"{target}.{uuid.uuid4().hex[:8]}.kept")
            say(f"{target} may hold your changes, and is kept as {kept.name}")
    write_bytes(target, nbformat.writes(notebook).encode(), by_its_name)


def require_unedited(target: Path) -> None:
    """Refuse to go on if a copy has been edited since we wrote it."""
    if not target.exists():
        return
    copy = _read(target)
    stamp = copy.metadata.get(_STAMP)  # a copy from an earlier release has none, so an edit of it goes unnoticed
    if stamp is not None and stamp != _cells_digest(copy):
        raise PerturbQAError(f"{target} has been edited, and would be replaced; move it out of there, or delete it")


def _read(path: Path) -> nbformat.NotebookNode:
    with refusing(f"{path} is in the way, and is not a notebook", OSError, ValueError, advice="move or delete it"):
        return nbformat.read(path, as_version=4)


def _cells_digest(notebook: nbformat.NotebookNode) -> str:
    """Digest the cells' text alone: Jupyter changes outputs and metadata when it merely opens or runs a notebook."""
    return digest([cell.source for cell in notebook.cells if cell.source.strip()])
