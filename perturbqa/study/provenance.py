"""Which code, libraries and machine made a record."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from perturbqa.study.records import Provenance

_LIBRARIES = ("perturbqa", "torch", "transformers", "tokenizers", "accelerate", "sentencex", "numpy")
_PACKAGE = Path(__file__).parents[1]


def provenance(hardware: str, precision: str, seconds: float) -> Provenance:
    """Describe the making of a record that is finished just now."""
    return Provenance(
        commit=current_commit(),
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES},
        hardware=hardware,
        precision=precision,
        seconds=round(seconds, 2),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
    )


@cache
def current_commit() -> str | None:
    """Return the commit of a checkout or of an install from git. `+changes` marks a package that differs from it."""
    if not (_PACKAGE.parent / ".git").exists():
        return install_origin().get("vcs_info", {}).get("commit_id")
    commit = git(_PACKAGE, "rev-parse", "HEAD")
    if commit and git(_PACKAGE, "status", "--porcelain", "."):
        return f"{commit}+changes"
    return commit


def install_origin() -> dict[str, Any]:
    """Return pip's note on the address that perturbqa was installed from. It is empty for an install from an index."""
    return json.loads(metadata.distribution("perturbqa").read_text("direct_url.json") or "{}")


def git(folder: Path, *arguments: str) -> str | None:
    """Return what a git command prints, or None where there is no git, no repository or no answer."""
    try:
        result = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip() or None
