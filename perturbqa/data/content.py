"""A file's bytes, whatever it was packed in. Its name is never consulted."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from perturbqa.data import limits
from perturbqa.errors import PerturbQAError, first_line

BLOCK_BYTES = 1 << 20
ZIP_SIGNATURE = b"PK\x03\x04"

_PICKLE_SIGNATURE = rb"\x80[\x02-\x05]"
_HIDDEN_MEMBER = re.compile(r"__MACOSX/|(.*/)?\.")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype", "Index/Document.iwa"}  # of Excel, OpenDocument and Numbers
_ENCRYPTED = 1  # a flag of a zip member


def _unzip(raw: IO[bytes]) -> IO[bytes]:
    """Open an archive's only file. A workbook is an archive too, and stays whole."""
    archive = zipfile.ZipFile(raw)
    files = [member for member in archive.infolist() if not (member.is_dir() or _HIDDEN_MEMBER.match(member.filename))]
    if _WORKBOOK_MEMBERS & set(archive.namelist()):
        limits.require_size(sum(member.file_size for member in files), Path(raw.name))
        raw.seek(0)
        return raw
    if len(files) != 1 or files[0].flag_bits & _ENCRYPTED:
        raise PerturbQAError(f"{raw.name}: this archive is encrypted or does not hold exactly one file; unpack it")
    return archive.open(files[0])


class _Packing(NamedTuple):
    signature: bytes  # a pattern for the file's first bytes
    unpack: Callable[[IO[bytes]], Any]  # gives a binary file, of a class that differs for each


_PACKINGS = {
    "gzip": _Packing(rb"\x1f\x8b", gzip.open),
    "bzip2": _Packing(rb"BZh\d1AY", bz2.open),
    "xz": _Packing(rb"\xfd7zXZ", lzma.open),
    "zip or workbook": _Packing(ZIP_SIGNATURE, _unzip),
}


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading its bytes, unpacked if need be."""
    if path.is_fifo() or path.is_char_device():
        raise PerturbQAError(f"{path} is a pipe, which can be read only once; save it to a file first")
    packing = ""
    try:
        with path.open("rb") as raw:
            start = raw.peek(8)
            if re.match(_PICKLE_SIGNATURE, start):
                raise PerturbQAError(f"{path}: this is a pickle, which could run code; save it as Parquet")
            packing = next((name for name in _PACKINGS if re.match(_PACKINGS[name].signature, start)), "")
            yield _PACKINGS[packing].unpack(raw) if packing else raw
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut-off {packing} file ({first_line(error)})"
        raise PerturbQAError(f"{path}: {cause}") from error


def starts_with(path: Path, *signatures: bytes) -> bool:
    """Say whether the unpacked file begins with one of the signatures."""
    with open_content(path) as content:
        return content.read(max(map(len, signatures))).startswith(signatures)


def blocks(path: Path) -> Iterator[bytes]:
    """Yield the unpacked file a block at a time, and refuse it as soon as it is too large."""
    with open_content(path) as content:
        limits.require(path.stat().st_size, limits.FILE_BYTES, path, "bytes")
        size = 0
        while block := content.read(BLOCK_BYTES):
            size += len(block)
            limits.require_size(size, path)
            yield block
