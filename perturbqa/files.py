"""Every write and deletion of a file goes through here, under one rule.

We delete or replace only what we wrote, for the same purpose. So no folder is ever deleted or swapped whole, and code
that may replace a file passes `is_ours`, which tells our file from a user's. No crash leaves a file half written.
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

_TAG_LENGTH = 8


def by_its_name(path: Path) -> bool:
    """An `is_ours` that takes any file at the path for ours.

    Use it for a name that only we give, such as one with a digest, or for a file that the user asked us to replace.
    """
    return True


def write_bytes(path: Path, content: bytes, is_ours: IsOurs | None = None) -> None:
    """Write a whole file. If `path` has other content, that is refused, unless `is_ours` knows the file."""
    if path.exists() and not path.is_file():  # a device or a pipe must be written to, not replaced
        path.write_bytes(content)
        return
    with replacing(path, is_ours) as temporary:
        temporary.write_bytes(content)


def append_line(path: Path, line: str) -> None:
    """Add a line to a file. The line break comes first, so that a line which a crash cut short spoils no other."""
    with _writing(path), path.open("a", encoding="utf-8") as file:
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
            target = folder / file.name
            if _would_be_lost(target, file):
                kept = target.rename(f"{target}.{_random_tag()}.kept")
                say(f"{target} is kept as {kept.name}")
            _move(file, target)


def remove(file: Path) -> None:
    """Delete a file, without following a link. It is emptied first, since Drive's bin counts against the quota."""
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
    any_tag = "[0-9a-f]" * _TAG_LENGTH
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.{any_tag}.partial"):
        _remove_temporary(leftover)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Make the folder for `path`, and name the path in any failure to write it."""
    with refusing(f"Cannot write {path}", OSError, SafetensorError):
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
        yield


@contextmanager
def _temporary_for(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`, and afterwards delete whatever still has it."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{_random_tag()}.partial")
    try:
        with _writing(path):
            yield temporary
    finally:
        with suppress(OSError):  # the error above says more than a failed clean-up would
            _remove_temporary(temporary)


def _random_tag() -> str:
    return uuid.uuid4().hex[:_TAG_LENGTH]


def _remove_temporary(path: Path) -> None:
    if path.is_dir():
        for file in filter(Path.is_file, path.iterdir()):
            remove(file)
        shutil.rmtree(path)
    else:
        remove(path)


def _would_be_lost(old: Path, new: Path) -> bool:
    return old.is_file() and old.stat().st_size > 0 and not filecmp.cmp(old, new, shallow=False)


def _move(file: Path, path: Path) -> None:
    with file.open("r+b") as handle:
        os.fsync(handle.fileno())
    file.replace(os.path.realpath(path))


def file_sha256(path: Path) -> str:
    """The checksum of a file's content."""
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def digest(value: object) -> str:
    """A short, stable name for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
