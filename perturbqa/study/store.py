"""Records on disk: written whole or not at all, read whole or not at all."""

import gzip
import json
import zlib
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from pydantic_core import from_json

from perturbqa.errors import PerturbQAError, first_line, refusing
from perturbqa.files import by_its_name, remove_partials, write_bytes
from perturbqa.presets import MANIFEST
from perturbqa.progress import say
from perturbqa.study.processes import from_main
from perturbqa.study.records import FORMAT, Manifest, Record

R = TypeVar("R", bound=Record)

SUFFIX = ".json.gz"


class Store:
    """The records under one folder, by name. It notes in `names_read` each that it has read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names_read: set[str] = set()
        self._known_damaged: set[str] = set()

    def has(self, name: str) -> bool:
        """Return whether there is a file of this name, without reading it."""
        return (self.folder / name).is_file()

    def read(self, name: str, kind: type[R]) -> R | None:
        """Return a record, or None if it is missing or damaged. The user is told of a damaged one."""
        record = from_main(lambda: self._read(name, kind))
        if record is not None:
            self.names_read.add(name)
        return record

    def write(self, name: str, record: Record) -> None:
        """Store a record, in place of any of that name."""
        path = self.folder / name

        def save() -> None:
            remove_partials(path)
            write_bytes(path, gzip.compress(record.model_dump_json().encode(), mtime=0), by_its_name)

        from_main(save)

    def _read(self, name: str, kind: type[R]) -> R | None:
        path = self.folder / name
        try:
            state = path.stat()
            file_state = (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
            return cast(R, _parse(path, file_state, cast(Hashable, kind)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
            if name not in self._known_damaged:
                say(f"{path} is damaged and will not be used: {first_line(error)}")
                self._known_damaged.add(name)
            return None
        except OSError as error:
            raise PerturbQAError(f"Cannot read {path}: {error.strerror}") from error


@lru_cache(maxsize=512)  # a page asks for each record several times
def _parse(path: Path, file_state: Hashable, kind: type[Record]) -> Record:
    """`file_state` is only for the cache, so that a file which was replaced is parsed again."""
    # gzip's checksum catches a flipped bit. This parser is the faster, and records then share their questions' ids.
    content = from_json(gzip.decompress(path.read_bytes()))
    _refuse_newer(path, content)
    return kind.model_validate(content)


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of a folder of records."""
    path = folder / MANIFEST
    with refusing(path, OSError, advice="`perturbqa reproduce` writes it"), refusing(f"{path} is damaged", ValueError):
        content = json.loads(path.read_bytes())
        _refuse_newer(path, content)
        return Manifest.model_validate(content)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write the manifest of a folder of records. Only an earlier manifest is replaced."""
    remove_partials(folder / MANIFEST)
    write_bytes(folder / MANIFEST, (manifest.model_dump_json(indent=1) + "\n").encode(), _is_manifest)


def _is_manifest(path: Path) -> bool:
    return b'"identities"' in path.read_bytes()  # not by parsing, so that a damaged one can be replaced


def _refuse_newer(path: Path, content: object) -> None:
    """A newer record is not damaged, so it must not be overwritten."""
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise PerturbQAError(f"{path} has format {version}, from a newer perturbqa; upgrade to read it")
