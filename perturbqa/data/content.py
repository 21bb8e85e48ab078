"""A file's bytes, whatever it was packed in. Its name is never consulted."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from perturbqa.data import limits
from perturbqa.errors import PerturbQAError, first_line

BLOCK = 1 << 20
ZIP = b"PK\x03\x04"


def _unzip(raw: IO[bytes]) -> IO[bytes]:
    """An archive's only file. A workbook is an archive too, and stays whole."""
    archive = zipfile.ZipFile(raw)
    files = [m for m in archive.infolist() if not m.is_dir() and not re.match(r"__MACOSX/|(.*/)?\.", m.filename)]
    if {"[Content_Types].xml", "mimetype", "Index/Document.iwa"} & set(archive.namelist()):
        limits.require_size(sum(member.file_size for member in files), Path(raw.name))
        raw.seek(0)
        return raw
    if len(files) != 1 or files[0].flag_bits & 1:
        raise PerturbQAError(f"{raw.name}: this archive is encrypted or does not hold exactly one file; unpack it")
    return archive.open(files[0])


_PACKINGS: dict[str, tuple[bytes, Any]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
    "zip or workbook": (ZIP, _unzip),
}


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked."""
    if path.is_fifo() or path.is_char_device():
        raise PerturbQAError(f"{path} is a pipe, which can be read only once; save it to a file first")
    packing = ""
    try:
        with path.open("rb") as raw:
            start = raw.peek(8)
            if re.match(rb"\x80[\x02-\x05]", start):
                raise PerturbQAError(f"{path}: this is a pickle, which could run code; save it as Parquet")
            packing = next((name for name, (signature, _) in _PACKINGS.items() if re.match(signature, start)), "")
            yield _PACKINGS[packing][1](raw) if packing else raw
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut-off {packing} file ({first_line(error)})"
        raise PerturbQAError(f"{path}: {cause}") from error


def starts_with(path: Path, *signatures: bytes) -> bool:
    with open_content(path) as content:
        return content.read(max(map(len, signatures))).startswith(signatures)


def blocks(path: Path) -> Iterator[bytes]:
    """All of the content, a little at a time, or an error as soon as it is too much."""
    with open_content(path) as content:
        limits.require(path.stat().st_size, limits.FILE_BYTES, path, "bytes")
        size = 0
        while block := content.read(BLOCK):
            size += len(block)
            limits.require_size(size, path)
            yield block
