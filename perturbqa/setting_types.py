"""The types of a study's settings, which also take their values as a command line or a notebook passes them.

The types of numbers are in `model/recipe.py`.
"""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from perturbqa.data.frames import frame_kind
from perturbqa.data.sources import locate
from perturbqa.data.text_file import TextFile
from perturbqa.errors import PerturbQAError
from perturbqa.model.recipe import refusal
from perturbqa.progress import say

_QUOTED = re.compile(r'"(?:[^"\\]|\\["\\])*"')  # may hold a comma
_LIST_ITEM = re.compile(rf"\s*{_QUOTED.pattern}|\s*'[^']*'(?=\s*(?:,|$))|[^,]+")
_BRACKETED = re.compile(r"^\[(.*)\]$|^\((.*)\)$", re.DOTALL)


def as_kind(what: str, value: object, kind: Any) -> Any:
    """Convert the value to `kind`, such as `float` or `list[str]`. The error for a wrong one begins with `what`."""
    if kind == list[str]:
        kind = list[Name]
    if get_origin(kind) is list:
        kind = Annotated[kind, Listed]
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise refusal(what, error) from None


def split_list(value: object) -> object:
    """Make a list of a single value, or of a command line's text, such as `a,b` or `[a, b]`."""
    # A file's name may hold a comma. `Path.exists` would raise on a long text.
    if isinstance(value, str) and not os.path.exists(value):  # noqa: PTH110
        text = _BRACKETED.sub(r"\1\2", value.strip())
        items = (item.strip() for item in _LIST_ITEM.findall(text))
        return [_unquoted(item) for item in items if item]
    is_single = isinstance(value, str | int | float | Path) or frame_kind(value)
    return [value] if is_single else value


def split_pairs(value: Any) -> Any:
    """Make a mapping of a command line's text, such as `{a: 1, b: 5}` or `a=1,b=5`. Anything else is left as it is."""
    if not isinstance(value, str):
        return value
    items = [item for item in value.strip().strip("{}").split(",") if item.strip()]
    pairs = [re.split("[:=]", item, maxsplit=1) for item in items]
    if any(len(pair) != 2 for pair in pairs):
        return value
    return {name.strip(" '\""): text.strip(" '\"") for name, text in pairs}


def read_word_list(path: str) -> list[str]:
    """Read a file of words that white space, commas or semicolons separate. A `#` begins a comment."""
    if not Path(path).expanduser().is_file():
        raise PerturbQAError(f"{path}: no such file of function words")
    file = TextFile.of(Path(path).expanduser())
    if file.remark:
        say(f"{path}: {file.remark}")
    with file.open() as text:
        without_comments = re.sub(r"#[^\r\n]*", "", text.read())
    words = re.findall(r'[^\s,;"]+', without_comments)
    if not words:
        raise PerturbQAError(f"{path}: the file lists no function words")
    return list(dict.fromkeys(words))


def _unquoted(item: str) -> str:
    if _QUOTED.fullmatch(item):
        return json.loads(item)  # which also undoes its escapes
    return item.strip("'\"")


def _as_name(value: object) -> object:
    """A path becomes text. A frame is saved to a file, so that records can name it and notebooks can be given it."""
    if frame_kind(value):
        return str(locate(value))
    return str(value) if isinstance(value, Path) else value


Listed = BeforeValidator(split_list)
Paired = BeforeValidator(split_pairs)
Name = Annotated[str, BeforeValidator(_as_name), Field(min_length=1)]
Names = Annotated[tuple[Name, ...], Listed]
