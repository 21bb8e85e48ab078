"""Writing that a crash cannot leave half done, and checksums."""

import gzip
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from perturbqa.errors import PerturbQAError, first_line

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which takes the name `path` once it is whole and on disk.

    Until then nothing at `path` is touched. If `path` is a link it stays one, and what it points to is replaced.
    """
    target = Path(os.path.realpath(path))
    temporary = _beside(target, PARTIAL)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        for file in _files_in(temporary):
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        if temporary.is_dir() and target.exists():
            _swap(temporary, target)
        else:
            temporary.replace(target)
    except (OSError, SafetensorError) as error:
        raise PerturbQAError(f"Cannot write {path}: {getattr(error, 'strerror', None) or first_line(error)}") from error
    finally:
        with suppress(OSError):  # the error above says more than a failed clean-up would
            remove(temporary)


def _swap(new: Path, target: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside, and is deleted last."""
    old = target.rename(_beside(target, ".old"))
    try:
        new.replace(target)
    except BaseException:
        old.rename(target)
        raise
    remove(old)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{suffix}")


def write_bytes(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a device or a pipe must be written to, not replaced
        path.write_bytes(content)
        return
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    content = json.dumps(value).encode()
    write_bytes(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def remove(path: Path) -> None:
    """Delete a file or folder, emptying its files first: Drive's bin counts against the quota. No link is followed."""
    for file in _files_in(path):
        if file.stat().st_nlink == 1:
            os.truncate(file, 0)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Delete what killed writers of `path` left behind. The caller holds the lock on `path`."""
    for leftover in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        remove(leftover)


def _files_in(path: Path) -> list[Path]:
    if path.is_symlink():
        return []
    paths = [path, *(Path(root, name) for root, _, names in os.walk(path) for name in names)]
    return [file for file in paths if file.is_file() and not file.is_symlink()]


def file_sha256(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def digest(value: object) -> str:
    """A short, stable name for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
