"""Single values of a data file, turned into text, offsets and lists, or refused with their place."""

import ast
import json
import math
import re
import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from perturbqa.data import limits
from perturbqa.data.json_values import Decimal
from perturbqa.errors import PerturbQAError

_NO_NUMBER = re.compile(r"[-–—]?|#?n/?a|<na>|nan|null|none|#(value|div/0|ref)!|\\n", re.IGNORECASE)
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:[,.'’\s]\d{3})+)(?:[.,]0{1,2})?")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_NUMPY = re.compile(rf"({_STRING.pattern})|\b(?:array|np\.\w+)(?=\()|,\s*dtype=[^,()]+", re.DOTALL)  # outside strings
_GAP = re.compile(rf"({_STRING.pattern})|(?<=[\])}}])\s+(?=[\[{{]|array\(|list\()|\blist(?=\()", re.DOTALL)
# Python's parser needs hundreds of bytes for each string, and for each character outside the strings.
_SMALL_LITERAL = re.compile(rf"""(?:{_STRING.pattern}|[^'"]){{0,100000}}+""", re.DOTALL)


@lru_cache(maxsize=256)
def plain_name(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


@lru_cache(maxsize=64)
def by_plain_name(names: tuple[Hashable, ...]) -> dict[str, Hashable]:
    return {plain_name(name): name for name in reversed(names)}


def has(parent: Any, key: str) -> bool:
    return isinstance(parent, dict) and (key in parent or plain_name(key) in by_plain_name(tuple(parent)))


def get(parent: Any, key: str) -> Any:
    """A key's value in any letter case, or None."""
    return parent[key if key in parent else by_plain_name(tuple(parent))[plain_name(key)]] if has(parent, key) else None


def required(parent: Any, key: str, place: str) -> Any:
    if not has(parent, key):
        raise PerturbQAError(f"{place}: expected an object with the key {key!r}; found {describe(parent)}")
    return get(parent, key)


def as_list(value: Any) -> list[Any]:
    """Some tools write a list of one as its item, and an empty list as null."""
    return value if isinstance(value, list) else [] if is_missing(value) else [value]


def as_text(value: Any, place: str) -> str:
    if isinstance(value, int | float) and not is_missing(value):  # ids and years are often saved as numbers
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not isinstance(value, str):
        raise PerturbQAError(f"{place}: expected text; found {describe(value)}")
    limits.require(len(value), limits.TEXT_CHARACTERS, place, "characters in one text")
    if not value.isascii() and (half := re.search(r"[\ud800-\udfff]", value)):
        raise PerturbQAError(f"{place}: character {half.start()} is half of a UTF-16 surrogate pair")
    return str(value)


def as_id(value: Any, place: str) -> str:
    """pandas writes 7 as 7.0 in a column with gaps."""
    return as_text(value.removesuffix(".0") if isinstance(value, Decimal) else value, place)


def answers_in_cell(cell: str) -> Any:
    """A list of texts or SQuAD's object, if that is what the cell spells."""
    value = cell.removesuffix(".0") if isinstance(cell, Decimal) else from_literal(cell)
    return value if all(type(item) is str or has(item, "text") for item in as_list(value)) else cell


def offsets(value: Any, place: str) -> list[int]:
    """The whole numbers that a value could mean: none if it is blank, and two for such as "1.000"."""
    if is_missing(value):
        return []
    if type(value) is int:
        return [value]
    text = str(value).strip().lstrip("'").replace("−", "-")
    if _NO_NUMBER.fullmatch(text):
        return []
    grouped = _GROUPED.fullmatch(text) if type(value) is str else None
    meanings = [int(re.sub(r"\D", "", grouped[1]))] if grouped and len(text) < 20 else []
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        meanings += [int(number)] if number.is_integer() else []
    if not meanings:
        raise PerturbQAError(f"{place}: an answer's offset should be a whole number; found {describe(value)}")
    return meanings


def from_literal(cell: str) -> Any:
    """A list or mapping as pandas, `datasets` or JSON write it into one cell, or else the cell. Nothing is run."""
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}") or not _SMALL_LITERAL.fullmatch(text):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=Decimal)
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in what may be plain text
            # numpy writes no commas, and Python would join its strings.
            if text[0] == "[" and not _STRING.sub("", text[1:-1]).strip():
                return [ast.literal_eval(item) for item in _STRING.findall(text)]
            if re.fullmatch(r"\[[-\d\s]+\]", text):
                return text[1:-1].split()
            return ast.literal_eval(_NUMPY.sub(lambda match: match[1] or "", text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


def from_nested_literal(cell: str) -> Any:
    """As `from_literal`, and also numpy's lists of lists or objects, which have no commas between their items."""
    if not cell.lstrip().startswith("[") or not _SMALL_LITERAL.fullmatch(cell):
        return from_literal(cell)
    with_commas = _GAP.sub(lambda match: match[1] or ("," if match[0].isspace() else ""), cell)
    value = from_literal(with_commas)
    return cell if isinstance(value, str) else value


def describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"the keys {[str(key)[:40] for key in list(value)[:10]]}"
    if isinstance(value, list):
        return f"a list whose first item has {describe(value[0])}" if value and isinstance(value[0], dict) else "a list"
    return "null" if is_missing(value) else value[:40] if isinstance(value, Decimal) else repr(value)[:40]
