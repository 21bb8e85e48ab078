"""Keep what one run of a study prepared for the next, on disk, so that memory does not grow with the tests."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Generator, Hashable
from contextlib import closing
from typing import IO, NamedTuple, TypeVar

from perturbqa.errors import first_line
from perturbqa.progress import say

Part = TypeVar("Part")

_MOST_BYTES = 2**31


class _Place(NamedTuple):
    start: int
    length: int


class Spool:
    """A temporary file of pickled parts, by key. It has no name, so nothing else writes what is unpickled from it."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0
        self._is_full = False
        self._places: dict[Hashable, list[_Place]] = {}

    def parts(self, key: Hashable, make: Callable[[], Generator[Part, None, None]]) -> Generator[Part, None, None]:
        """Yield what `make` yields. It is called only if its parts are not all kept under this key."""
        if self._file and key in self._places:
            for start, length in self._places[key]:
                self._file.seek(start)
                yield pickle.loads(self._file.read(length))
            return
        places = []
        with closing(make()) as parts:
            for part in parts:
                if not self._is_full:
                    places.append(self._append(pickle.dumps(part, pickle.HIGHEST_PROTOCOL)))
                yield part
        if not self._is_full:
            self._places[key] = places

    def _append(self, data: bytes) -> _Place:
        place = _Place(self._size, len(data))
        self._size += len(data)
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as the spool)
                weakref.finalize(self, self._file.close)
            self._file.seek(place.start)
            if self._size > _MOST_BYTES or self._file.write(data) != len(data):
                self._stop_keeping("the temporary file that keeps them is full")
        except OSError as error:
            self._stop_keeping(first_line(error))
        return place

    def _stop_keeping(self, reason: str) -> None:
        self._is_full = True
        say(f"Further tests are perturbed and tokenized anew for each run: {reason}")
