"""The JSON values in a file: one document, several in a row, or one per line."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from perturbqa.data import limits
from perturbqa.data.text_file import TextFile
from perturbqa.errors import PerturbQAError

_NEXT = re.compile(r"[^\s\ufeff]")  # files that were joined keep their byte-order marks


class Decimal(str):
    """A number with a point, as it was typed: an answer of 3.50 is not 3.5."""


def json_values(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Each value with its line number. JSON Lines are streamed, so a large file is never held whole."""
    count = empty = 0
    with file.open() as text:
        for number, line in enumerate(iter(partial(text.readline, limits.DOCUMENT_CHARACTERS + 1), ""), start=1):
            try:
                values = _values(line, file.path, number)
            except PerturbQAError as error:
                if count or not isinstance(error.__cause__, json.JSONDecodeError):
                    raise
                # It may be one document over many lines.
                values = _values(line + text.read(limits.DOCUMENT_CHARACTERS + 1 - len(line)), file.path, number)
            count, empty = count + len(values), empty + (not values)
            limits.require(empty, limits.ROWS, file.path, "empty lines")
            limits.require(count, limits.ROWS, file.path, "JSON values")
            yield from values
    if not count:
        raise PerturbQAError(f"{file.path}: the file is empty")


def _values(text: str, path: Path, first_line: int) -> list[tuple[int, Any]]:
    place = f"{path}, line {first_line}"
    limits.require(len(text), limits.DOCUMENT_CHARACTERS, place, "characters in one JSON value")
    limits.require(sum(map(text.count, ",[{")), limits.DOCUMENT_PARTS, place, "commas and brackets in one JSON value")
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=partial(_object, place), strict=False)
    text, end, line = text.rstrip(), 0, first_line
    values: list[tuple[int, Any]] = []
    while len(values) <= limits.ROWS and (found := _NEXT.search(text, end)):
        line += text.count("\n", end, found.start())
        try:
            value, end = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            where = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise PerturbQAError(f"{path}, {where}: not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise PerturbQAError(f"{place}: JSON is nested too deeply") from error
        except ValueError as error:
            raise PerturbQAError(f"{place}: a number has too many digits") from error
        values.append((line, value))
        line += text.count("\n", found.start(), end)
    return values


def _object(place: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):  # json would keep the last in silence
        for key, value in pairs:
            if value is not result[key] and value != result[key]:
                raise PerturbQAError(f"{place}: an object has two different values for the key {key!r}")
    return result
