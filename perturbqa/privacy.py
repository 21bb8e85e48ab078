"""People publish records and pages, so those know a local file or model by its name alone."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def without_folder(name: str) -> str:
    """A hub's name stays whole."""
    is_local = os.path.isabs(name) or name.startswith(("~", ".")) or os.path.exists(name)  # noqa: PTH110, PTH117
    return Path(name).name if is_local and Path(name).name else name


def public_names(names: Iterable[str]) -> dict[str, str]:
    """For those that have a folder. Namesakes are numbered, as in `2/test.csv`."""
    names = list(dict.fromkeys(names))
    taken = {name for name in names if without_folder(name) == name}
    found: dict[str, str] = {}
    for name in (name for name in names if name not in taken):
        tried = (f"{number}/" * (number > 1) + without_folder(name) for number in range(1, len(names) + 1))
        found[name] = next(short for short in tried if short not in taken and short not in found.values())
    return found


def texts_in(value: Any) -> list[str]:
    """Of anything that JSON can hold."""
    if isinstance(value, Mapping):
        return texts_in([*value, *value.values()])
    return [text for part in value for text in texts_in(part)] if isinstance(value, list) else [str(value)]


def public(value: Any, names: Mapping[str, str] | None = None) -> Any:
    """Settings, or any part of them, with these `public_names`. By default those of the value itself."""
    names = public_names(texts_in(value)) if names is None else names
    if isinstance(value, Mapping):
        return {public(key, names): public(part, names) for key, part in value.items()}
    if isinstance(value, list):
        return [public(part, names) for part in value]
    return names.get(value, value)
