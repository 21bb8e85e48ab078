"""A file's text, whatever it was encoded in."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import chardet

from perturbqa.data import limits
from perturbqa.data.content import BLOCK, blocks, open_content
from perturbqa.errors import PerturbQAError

_JUDGED = 32 * BLOCK  # bytes; the rest of a larger file is streamed, and has to agree
_NOT_ASCII = re.compile(rb"[\x80-\xff][\w\x80-\xff]{0,20}")
# Supersets read curly quotes too. Plain text such as "C+AGE-" could pass for UTF-7.
_OPTIONS: dict[str, Any] = {"prefer_superset": True, "compat_names": False, "exclude_encodings": ["utf-7"]}


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    remark: str = ""  # set if the encoding is a guess

    @classmethod
    def of(cls, path: Path) -> "TextFile":
        if int(chardet.__version__.split(".")[0]) < 7:  # Colab imports its own before ours is installed
            raise PerturbQAError(
                f"chardet {chardet.__version__} is still loaded; restart Python (on Colab, the session)"
            )
        # Going through every block refuses a file that is too large before anything is parsed.
        start = b"".join(block for number, block in enumerate(blocks(path)) if number * BLOCK < _JUDGED)
        encoding = chardet.detect(start, max_bytes=_JUDGED, **_OPTIONS)["encoding"]
        if not encoding:
            raise PerturbQAError(f"{path}: this is not text, JSON or Parquet, nor a workbook")
        if encoding.startswith("utf"):
            return cls(path, encoding)
        if not (accent := _NOT_ASCII.search(start)):  # ASCII is UTF-8
            return cls(path, "utf-8")
        before = re.split(rb"\W", start[max(accent.start() - 20, 0) : accent.start()])[-1]
        word = (before + accent[0]).decode(encoding, "ignore")
        line = start.count(b"\n", 0, accent.start()) + 1
        advice = f"if {word!r} on line {line} looks wrong, save the file as UTF-8"
        return cls(path, encoding, f"not UTF-8, so read as {encoding}; {advice}")

    def lines(self) -> Iterator[str]:
        with self.open() as text:
            for number, line in enumerate(iter(lambda: text.readline(limits.ROW_CHARACTERS + 1), ""), start=1):
                place = f"{self.path}, line {number}"
                limits.require(len(line), limits.ROW_CHARACTERS, place, "characters in one line")
                yield line.removeprefix("\ufeff")  # files that were joined keep their byte-order marks

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Line ends are left as they are."""
        with open_content(self.path) as content:
            try:
                yield io.TextIOWrapper(content, self.encoding, newline="")
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(self.encoding, errors="replace")[-30:]
                raise PerturbQAError(
                    f"{self.path}: damaged or cut-off {self.encoding.upper()} text after {before!r}; save it as UTF-8"
                ) from error
