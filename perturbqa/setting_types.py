"""The types of settings, which also take their values as a command line or a notebook passes them."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from perturbqa.data.frames import frame_kind
from perturbqa.data.sources import locate
from perturbqa.errors import PerturbQAError

_QUOTED = re.compile(r'"(?:[^"\\]|\\["\\])*"')  # may hold a comma
_ITEM = re.compile(rf"\s*{_QUOTED.pattern}|\s*'[^']*'(?=\s*(?:,|$))|[^,]+")


def as_kind(what: str, value: Any, kind: Any) -> Any:
    """The value as an instance of `kind`, such as `float` or `list[str]`."""
    if get_origin(kind) is list:
        kind = Annotated[list[Name] if kind == list[str] else kind, Listed]
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise refusal(what, error) from None


def refusal(what: str, error: ValidationError) -> PerturbQAError:
    problem = error.errors()[0]
    return PerturbQAError(f"{what} cannot be {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}")


def split_list(value: Any) -> Any:
    """Command lines pass lists as text, such as `a,b` or `[a, b]`. Text is never iterated letter by letter."""
    if isinstance(value, str) and not os.path.exists(value):  # noqa: PTH110 (Path.exists raises on a long text)
        text = re.sub(r"^\[(.*)\]$|^\((.*)\)$", r"\1\2", value.strip(), flags=re.DOTALL)
        parts = (part.strip() for part in _ITEM.findall(text))
        return [json.loads(part) if _QUOTED.fullmatch(part) else part.strip("'\"") for part in parts if part]
    return [value] if isinstance(value, str | int | float | Path) or frame_kind(value) else value


def split_pairs(value: Any) -> Any:
    """Command lines pass mappings as text, such as `{a: 1, b: 5}` or `a=1,b=5`. Anything else is left as it is."""
    if not isinstance(value, str):
        return value
    pairs = [re.split("[:=]", part, maxsplit=1) for part in value.strip().strip("{}").split(",") if part.strip()]
    if any(len(pair) != 2 for pair in pairs):
        return value
    return {name.strip(" '\""): text.strip(" '\"") for name, text in pairs}


def _as_text(value: Any) -> Any:
    """A frame is saved to a file, so that records can name it and notebooks can be given it."""
    if frame_kind(value):
        return str(locate(value))
    return str(value) if isinstance(value, Path) else value


def _as_optional(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() in ("null", "none", "all", "") else _no_flag(value)


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read it as 0 or 1
        raise ValueError("Input should be a number")
    return value


Listed, Paired, Number = BeforeValidator(split_list), BeforeValidator(split_pairs), BeforeValidator(_no_flag)
Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Names = Annotated[tuple[Name, ...], Listed]
Count = Annotated[int, Number, Field(gt=0)]
Natural = Annotated[int, Number, Field(ge=0)]
Positive = Annotated[float, Number, Field(gt=0)]
Limit = Annotated[Count | None, BeforeValidator(_as_optional)]
