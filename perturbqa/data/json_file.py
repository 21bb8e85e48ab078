"""The JSON values in a file: one document or one per line, gzipped or not, in any Unicode encoding."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from perturbqa.errors import PerturbQAError, first_line


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed if its content is gzip, whatever its name says."""
    try:
        with path.open("rb") as raw:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PerturbQAError(f"{path}: damaged or cut-off gzip file ({first_line(error)})") from error
    except OSError as error:
        raise PerturbQAError(f"{path}: {error.strerror}") from error


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number. JSON Lines are streamed, so a large file is never held whole."""
    with open_content(path) as content:
        encoding = json.detect_encoding(content.read(4))
        content.seek(0)
        text = io.TextIOWrapper(content, encoding=encoding)
        try:
            yield from _parse(text, path)
        except UnicodeDecodeError as error:
            raise PerturbQAError(
                f"{path}: byte 0x{error.object[error.start]:02x} after {error.object[: error.start][-20:]!r} "
                f"is not {encoding.upper()} text; save the file as UTF-8"
            ) from error


def _parse(text: IO[str], path: Path) -> Iterator[tuple[int, Any]]:
    first = True
    for number, line in enumerate(text, start=1):
        if not line.strip():
            continue
        try:
            value = _loads(line, path, number)
        except PerturbQAError:
            if not first:
                raise
            value = _loads(line + text.read(), path, number)  # one document over many lines
        first = False
        yield number, value
    if first:
        raise PerturbQAError(f"{path}: the file is empty")


def _loads(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise PerturbQAError(f"{path}, {place}: not valid JSON ({error.msg})") from error
    except RecursionError as error:
        raise PerturbQAError(f"{path}, line {line}: JSON is nested too deeply") from error
