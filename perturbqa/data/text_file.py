"""A file's text, whatever it was encoded in."""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import charset_normalizer
import regex

from perturbqa.data.content import blocks, open_content
from perturbqa.errors import PerturbQAError

_WESTERN = "cp1252"
_CODE_PAGES = [_WESTERN, "mac_roman", "cp850", "cp1250", "cp1251", "cp1253", "cp1254"]
_CODE_PAGES += ["cp932", "cp949", "gb18030", "big5"]
_GARBLED = regex.compile(
    r"""(?<=\p{Ll})[\p{Lu}--\p{ASCII}] | [\p{Ll}--\p{ASCII}](?=\p{Lu})  # a capital inside a word
    | (?<=\p{L})[^\p{L}\p{M}\p{ASCII}’´–—…·\xa0\xad，。、](?=\p{L}) | (?<=\p{L})[‘‚„†‡]  # a sign inside or after one
    | [\p{Latin}--\p{ASCII}]{4} | [A-Za-z][\p{L}--\p{Latin}--µ] | [\p{L}--\p{Latin}--µ][A-Za-z]  # mixed scripts
    | [\p{Co}\p{Cc}\ufffd\uff61-\uff9f\u2500-\u259f]""",
    regex.VERBOSE | regex.VERSION1,
)


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    remark: str = ""  # set if the encoding is a guess

    @classmethod
    def of(cls, path: Path) -> "TextFile":
        """Go through the whole file once, so that its size and encoding are settled before anything is parsed."""
        if path.is_fifo() or path.is_char_device():
            raise PerturbQAError(f"{path} is a pipe, which can be read only once; save it to a file first")
        with open_content(path) as content:
            encoding = json.detect_encoding(content.read(4))
        decoder, lines = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for block in blocks(path):
                lines += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line = lines + error.object[: error.start].count(b"\n")
            if encoding != "utf-8":
                raise PerturbQAError(f"{path}, line {line}: damaged or cut-off {encoding.upper()} text") from error
            return cls(path, *_code_page(path, line))
        return cls(path, encoding)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Line ends are left as they are."""
        with open_content(self.path) as content:
            try:
                yield io.TextIOWrapper(content, encoding=self.encoding, newline="")
            except UnicodeDecodeError as error:
                raise PerturbQAError(f"{self.path}: neither UTF-8 nor {self.encoding}; save it as UTF-8") from error


def _code_page(path: Path, line: int) -> tuple[str, str]:
    """A file does not say which legacy code page it has, so the guess is reported with a word to check it by."""
    words: list[bytes] = []
    for block in blocks(path):
        if b"\0" in block:
            raise PerturbQAError(f"{path}: this is not text, JSON or Parquet")
        if len(words) < 2000:
            words += [word[:200] for word in block.split() if not word.isascii()][:2000]
    if sum(word.decode(errors="ignore").encode() == word for word in words) * 2 >= len(words):
        raise PerturbQAError(f"{path}, line {line}: this line is not UTF-8, though the rest is; save the file as UTF-8")
    sample = b" ".join(words)
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_CODE_PAGES, threshold=1, preemptive_behaviour=False)
    ranked = [name for match in matches for name in match.could_be_from_charset]
    if not ranked:
        raise PerturbQAError(f"{path}, line {line}: neither UTF-8 nor a common code page; save the file as UTF-8")
    # On a few accents the detector's first choice is often wrong. The Western page is by far the most likely.
    encoding = min(ranked, key=lambda name: (len(_GARBLED.findall(sample.decode(name, "replace"))), name != _WESTERN))
    word = words[0].decode(encoding, errors="replace")[-30:]
    return encoding, f"not UTF-8, so read as {encoding}; if {word!r} on line {line} looks wrong, save the file as UTF-8"
