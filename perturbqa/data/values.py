"""Single values of a data file, turned into text, offsets and lists, or refused with their place.

A `place` is how an error names a value, such as "dev.json, line 3, question".
"""

import math
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from perturbqa.data import limits
from perturbqa.data.json_values import DecimalText
from perturbqa.errors import PerturbQAError

# How spreadsheets, pandas and databases write an empty cell in a column of numbers.
_NO_NUMBER = re.compile(r"[-–—]?|#?n/?a|<na>|nan|null|none|#(value|div/0|ref)!|\\n", re.IGNORECASE)
_WITH_THOUSANDS_MARKS = re.compile(r"([1-9]\d{0,2}(?:[,.'’\s]\d{3})+)(?:[.,]0{1,2})?")
_LONGEST_NUMBER = 19  # characters
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@lru_cache(maxsize=256)
def plain_name(name: Hashable) -> str:
    """Return a column's name without case, spaces or punctuation: "Answer Start" gives "answerstart"."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


@lru_cache(maxsize=64)
def by_plain_name(names: tuple[Hashable, ...]) -> dict[str, Hashable]:
    """Map each plain name to the first of `names` that has it."""
    return {plain_name(name): name for name in reversed(names)}


def is_missing(value: object) -> bool:
    """Say whether the value is None or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: object) -> bool:
    """Say whether the value is missing, or is text of nothing but white space."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


def has(parent: object, key: str) -> bool:
    """Say whether `parent` is an object with this key, in any case and punctuation."""
    return isinstance(parent, dict) and (key in parent or plain_name(key) in by_plain_name(tuple(parent)))


def get(parent: object, key: str) -> Any:
    """Return the value of a key, in any case and punctuation. Return None if `parent` is no object with that key."""
    if not isinstance(parent, dict) or not has(parent, key):
        return None
    if key in parent:
        return parent[key]
    return parent[by_plain_name(tuple(parent))[plain_name(key)]]


def required(parent: object, key: str, place: str) -> object:
    """Return the value of a key, or refuse an object that lacks it."""
    if not has(parent, key):
        raise PerturbQAError(f"{place}: expected an object with the key {key!r}; found {describe(parent)}")
    return get(parent, key)


def as_list(value: object) -> list[Any]:
    """Return the value as a list. Some tools write a list of one as its item, and an empty list as null."""
    if isinstance(value, list):
        return value
    return [] if is_missing(value) else [value]


def as_text(value: object, place: str) -> str:
    """Return a text or a number as text, and refuse anything else."""
    if isinstance(value, int | float) and not is_missing(value):  # ids and years are often saved as numbers
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not isinstance(value, str):
        raise PerturbQAError(f"{place}: expected text; found {describe(value)}")
    limits.require(len(value), limits.TEXT_CHARACTERS, place, "characters in one text")
    if not value.isascii() and (surrogate := _SURROGATE.search(value)):
        raise PerturbQAError(f"{place}: character {surrogate.start()} is half of a UTF-16 surrogate pair")
    return str(value)


def as_id(value: object, place: str) -> str:
    """Return an id as text. pandas writes 7 as 7.0 in a column with gaps, so that ending is dropped."""
    return as_text(value.removesuffix(".0") if isinstance(value, DecimalText) else value, place)


def offsets(value: object, place: str) -> list[int]:
    """Return the whole numbers that a value could mean: none if it is blank, and both 1000 and 1 for "1.000"."""
    if is_missing(value):
        return []
    if type(value) is int:  # and not a bool
        return [value]
    text = str(value).strip().lstrip("'").replace("−", "-")
    if _NO_NUMBER.fullmatch(text):
        return []
    meanings = []
    # In a JSON number, which is a DecimalText, the point is surely a decimal one.
    if type(value) is str and len(text) <= _LONGEST_NUMBER and (grouped := _WITH_THOUSANDS_MARKS.fullmatch(text)):
        meanings.append(int(re.sub(r"\D", "", grouped[1])))
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        if number.is_integer():
            meanings.append(int(number))
    if not meanings:
        raise PerturbQAError(f"{place}: an answer's offset should be a whole number; found {describe(value)}")
    return meanings


def describe(value: object) -> str:
    """Describe a value in a few words, for an error that says what was found."""
    if isinstance(value, Mapping):
        return f"the keys {[str(key)[:40] for key in list(value)[:10]]}"
    if isinstance(value, list):
        return f"a list whose first item has {describe(value[0])}" if value and isinstance(value[0], dict) else "a list"
    if is_missing(value):
        return "null"
    return value[:40] if isinstance(value, DecimalText) else repr(value)[:40]


def printable(text: str) -> str:
    """Make the start of a user's text safe for a terminal, which would obey its control characters."""
    return text[:80] if text.isprintable() else repr(text[:80])
