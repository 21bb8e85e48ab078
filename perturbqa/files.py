"""Every write and deletion of a file goes through here, under one rule.

We delete or replace only what we wrote, for the same purpose. So no folder is ever deleted or swapped whole, and a
writer that may replace a file has to say how it knows its own. No crash leaves a file half written.
"""

import filecmp
import glob
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from perturbqa.errors import PerturbQAError, refusing
from perturbqa.progress import say

IsOurs = Callable[[Path], bool]


def by_its_name(path: Path) -> bool:
    """For a name that only we give, such as one that holds a digest, or a file that the user asked us to replace."""
    return True


def write_bytes(path: Path, content: bytes, is_ours: IsOurs | None = None) -> None:
    """A file with other content at `path` is refused, unless `is_ours` knows it."""
    if path.exists() and not path.is_file():  # a device or a pipe must be written to, not replaced
        path.write_bytes(content)
        return
    with replacing(path, is_ours) as temporary:
        temporary.write_bytes(content)


def append_line(path: Path, line: str) -> None:
    """The line break comes first, so that a line which a crash cut short spoils no other."""
    with _temporary_for(path), path.open("a", encoding="utf-8") as file:  # for its folder and its errors
        file.write(f"\n{line}")


@contextmanager
def replacing(path: Path, is_ours: IsOurs | None = None) -> Iterator[Path]:
    """Yield a temporary name for a file, which takes the name `path` once it is whole and on disk.

    If `path` is a link it stays one, and what it points to is replaced.
    """
    with _temporary_for(path) as temporary:
        yield temporary
        if _would_be_lost(path, temporary) and not (is_ours and is_ours(path)):
            raise PerturbQAError(f"{path} exists and would be lost; move it away, or choose another name")
        _move(temporary, path)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose files then join those of `folder`.

    They may have taken hours to make, so a file that is in their way is renamed, where `replacing` would refuse.
    """
    with _temporary_for(folder) as temporary:
        temporary.mkdir()
        yield temporary
        folder.mkdir(exist_ok=True)
        for file in sorted(temporary.iterdir()):
            if _would_be_lost(target := folder / file.name, file):
                say(f"{target} is kept as {target.rename(f'{target}.{uuid.uuid4().hex[:8]}.kept').name}")
            _move(file, target)


def remove(file: Path) -> None:
    """Empty the file first, since Drive's bin counts against the quota. No link is followed."""
    if file.is_file() and not file.is_symlink() and file.stat().st_nlink == 1:
        os.truncate(file, 0)
    file.unlink(missing_ok=True)


def remove_matching(folder: Path, ours: re.Pattern[str]) -> None:
    """Delete the files of `folder` whose names are `ours`, and the folder too if that empties it."""
    for file in folder.glob("*"):
        if ours.fullmatch(file.name):
            remove(file)
    with suppress(OSError):
        folder.rmdir()


def remove_partials(path: Path) -> None:
    """Delete what killed writers of `path` left behind. No other writer of it may be at work."""
    target = Path(os.path.realpath(path))
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        _remove_temporary(leftover)


@contextmanager
def _temporary_for(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with refusing(f"Cannot write {path}", OSError, SafetensorError):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
    finally:
        with suppress(OSError):  # the error above says more than a failed clean-up would
            _remove_temporary(temporary)


def _remove_temporary(path: Path) -> None:
    if not path.is_dir():
        return remove(path)
    for file in filter(Path.is_file, path.iterdir()):
        remove(file)
    return shutil.rmtree(path)


def _would_be_lost(old: Path, new: Path) -> bool:
    return old.is_file() and old.stat().st_size > 0 and not filecmp.cmp(old, new, shallow=False)


def _move(file: Path, path: Path) -> None:
    with file.open("r+b") as handle:
        os.fsync(handle.fileno())
    file.replace(os.path.realpath(path))


def file_sha256(path: Path) -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def digest(value: object) -> str:
    """A short, stable name for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
