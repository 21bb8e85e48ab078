"""A file's text, whatever it was encoded in."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import chardet

from perturbqa.data import limits
from perturbqa.data.content import BLOCK_BYTES, blocks, open_content
from perturbqa.errors import PerturbQAError

_JUDGED_BYTES = 32 * BLOCK_BYTES  # the rest of a larger file has to be in the same encoding
_NOT_ASCII = re.compile(rb"[\x80-\xff][\w\x80-\xff]{0,20}")  # with the rest of its word


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    remark: str = ""  # set if the encoding is a guess

    @classmethod
    def of(cls, path: Path) -> "TextFile":
        """Find the file's encoding. A file that is not text is refused."""
        if int(chardet.__version__.split(".")[0]) < 7:  # Colab imports its own before ours is installed
            raise PerturbQAError(
                f"chardet {chardet.__version__} is still loaded; restart Python (on Colab, the session)"
            )
        # Going through every block refuses a file that is too large before anything is parsed.
        start = b"".join(block for number, block in enumerate(blocks(path)) if number * BLOCK_BYTES < _JUDGED_BYTES)
        # Supersets read curly quotes too. Plain text such as "C+AGE-" could pass for UTF-7.
        encoding = chardet.detect(
            start, max_bytes=_JUDGED_BYTES, prefer_superset=True, compat_names=False, exclude_encodings=["utf-7"]
        )["encoding"]
        if not encoding:
            raise PerturbQAError(f"{path}: this is not text, JSON or Parquet, nor a workbook")
        if encoding.startswith("utf"):
            return cls(path, encoding)
        if not (accent := _NOT_ASCII.search(start)):  # ASCII is UTF-8
            return cls(path, "utf-8")
        return cls(path, encoding, _remark_on_guess(encoding, start, accent))

    def lines(self) -> Iterator[str]:
        """Yield the lines, with their ends. Too long a line is refused before it is read whole."""
        with self.open() as text:
            for number, line in enumerate(iter(lambda: text.readline(limits.ROW_CHARACTERS + 1), ""), start=1):
                place = f"{self.path}, line {number}"
                limits.require(len(line), limits.ROW_CHARACTERS, place, "characters in one line")
                yield line.removeprefix("\ufeff")  # files that were joined keep their byte-order marks

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Open the file as text, with its line ends left as they are."""
        with open_content(self.path) as content:
            try:
                yield io.TextIOWrapper(content, self.encoding, newline="")
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(self.encoding, errors="replace")[-30:]
                raise PerturbQAError(
                    f"{self.path}: damaged or cut-off {self.encoding.upper()} text after {before!r}; save it as UTF-8"
                ) from error


def _remark_on_guess(encoding: str, content: bytes, accent: re.Match[bytes]) -> str:
    """Name the encoding, and the first word by which the user can check it."""
    start_of_word = re.split(rb"\W", content[max(accent.start() - 20, 0) : accent.start()])[-1]
    word = (start_of_word + accent[0]).decode(encoding, "ignore")
    line = content.count(b"\n", 0, accent.start()) + 1
    return f"not UTF-8, so read as {encoding}; if {word!r} on line {line} looks wrong, save the file as UTF-8"
