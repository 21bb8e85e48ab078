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

_START_OF_VALUE = re.compile(r"[^\s\ufeff]")  # files that were joined keep their byte-order marks


class DecimalText(str):
    """A number with a point, kept as it was typed: an answer of 3.50 is not 3.5."""


def json_values(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Yield each value after its line number. JSON Lines are streamed, so a large file is never held whole."""
    value_count = 0
    empty_lines = 0
    most_to_read = limits.DOCUMENT_CHARACTERS + 1  # one more than is allowed, so that too much is noticed
    with file.open() as text:
        for line_number, line in enumerate(iter(partial(text.readline, most_to_read), ""), start=1):
            try:
                values = _parse(line, file.path, line_number)
            except PerturbQAError as error:
                if value_count or not isinstance(error.__cause__, json.JSONDecodeError):
                    raise
                # The first line is no value by itself, so it may begin one document over many lines.
                values = _parse(line + text.read(most_to_read - len(line)), file.path, line_number)
            value_count += len(values)
            if not values:
                empty_lines += 1
            limits.require(empty_lines, limits.ROWS, file.path, "empty lines")
            limits.require(value_count, limits.ROWS, file.path, "JSON values")
            yield from values
    if not value_count:
        raise PerturbQAError(f"{file.path}: the file is empty")


def _parse(text: str, path: Path, first_line: int) -> list[tuple[int, object]]:
    """Every value in the text, after the line on which it begins."""
    place = f"{path}, line {first_line}"
    limits.require(len(text), limits.DOCUMENT_CHARACTERS, place, "characters in one JSON value")
    limits.require(sum(map(text.count, ",[{")), limits.DOCUMENT_PARTS, place, "commas and brackets in one JSON value")
    decoder = json.JSONDecoder(parse_float=DecimalText, object_pairs_hook=partial(_as_object, place), strict=False)
    text = text.rstrip()
    line = first_line
    end = 0
    values: list[tuple[int, object]] = []
    while len(values) <= limits.ROWS and (found := _START_OF_VALUE.search(text, end)):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise PerturbQAError(f"{path}, {position}: not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise PerturbQAError(f"{place}: JSON is nested too deeply") from error
        except ValueError as error:
            raise PerturbQAError(f"{place}: a number has too many digits") from error
        values.append((line, value))
        line += text.count("\n", start, end)
    return values


def _as_object(place: str, pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a key that has two values, of which `json` would keep the last in silence."""
    by_key = dict(pairs)
    if len(by_key) < len(pairs):
        for key, value in pairs:
            if value is not by_key[key] and value != by_key[key]:  # NaN does not equal itself
                raise PerturbQAError(f"{place}: an object has two different values for the key {key!r}")
    return by_key
