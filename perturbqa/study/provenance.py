"""Which code, libraries and machine made a record."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from perturbqa.study.records import Provenance

_LIBRARIES = ("perturbqa", "torch", "transformers", "tokenizers", "accelerate", "sentencex", "numpy")
_PACKAGE = Path(__file__).parents[1]


def provenance(hardware: str, precision: str, seconds: float) -> Provenance:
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
    """The commit of a checkout, with `+changes` if the package differs from it, or of an install from git."""
    if (_PACKAGE.parent / ".git").exists():
        commit = git(_PACKAGE, "rev-parse", "HEAD")
        return commit and commit + ("+changes" if git(_PACKAGE, "status", "--porcelain", ".") else "")
    origin = metadata.distribution("perturbqa").read_text("direct_url.json")
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")


def git(folder: Path, *arguments: str) -> str | None:
    """What a git command prints, or None where there is no git, no repository or no answer."""
    try:
        result = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip() or None
