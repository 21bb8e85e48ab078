"""A file's bytes, whatever it was packed in. Its name is never consulted."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import regex

from perturbqa.data import limits
from perturbqa.errors import PerturbQAError, first_line

_BLOCK = 1 << 20
_WORKBOOK = "this is a workbook; save the sheet as CSV"


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    if not zipfile.is_zipfile(raw):
        raise PerturbQAError(f"{raw.name}: a damaged archive or workbook; pack it again, or save the sheet as CSV")
    archive = zipfile.ZipFile(raw)
    files = [m for m in archive.infolist() if not m.is_dir() and not regex.match(r"__MACOSX/|(.*/)?\.", m.filename)]
    if {"[Content_Types].xml", "mimetype", "Index/Document.iwa"} & {member.filename for member in files}:
        raise PerturbQAError(f"{raw.name}: {_WORKBOOK}")
    if len(files) != 1 or files[0].flag_bits & 1:
        raise PerturbQAError(f"{raw.name}: this archive is encrypted or does not hold exactly one file; unpack it")
    return archive.open(files[0])


_PACKINGS: dict[bytes, tuple[str, Any]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    **{b"BZh%d1AY" % level: ("bzip2", bz2.open) for level in range(1, 10)},
    b"\xfd7zXZ": ("xz", lzma.open),
    b"PK\x03\x04": ("zip", _only_member),
}
_REFUSED = {
    b"\xd0\xcf\x11\xe0": _WORKBOOK,
    **{
        bytes([0x80, protocol]): "this is a pickle, which could run code; save it as Parquet"
        for protocol in range(2, 6)
    },
}


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked."""
    packing = ""
    try:
        with path.open("rb") as raw:
            start = raw.peek(8)
            for signature, refusal in _REFUSED.items():
                if start.startswith(signature):
                    raise PerturbQAError(f"{path}: {refusal}")
            packing, unpack = next((v for k, v in _PACKINGS.items() if start.startswith(k)), ("", lambda same: same))
            yield unpack(raw)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut-off {packing} file ({first_line(error)})"
        raise PerturbQAError(f"{path}: {cause}") from error


def blocks(path: Path) -> Iterator[bytes]:
    """All of the content, a little at a time, or an error as soon as it is too much."""
    with open_content(path) as content:
        limits.require(path.stat().st_size, limits.FILE_BYTES, path, "bytes")
        size = 0
        while block := content.read(_BLOCK):
            size += len(block)
            limits.require_size(size, path)
            yield block
