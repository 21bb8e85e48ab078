"""People publish records and pages, so those know a local file or model by its name alone."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any


def without_folder(name: str) -> str:
    """Return the last part of a local path. A hub's name, such as `google/flan-t5-small`, stays whole."""
    is_local = os.path.isabs(name) or name.startswith(("~", ".")) or os.path.exists(name)  # noqa: PTH110, PTH117
    return Path(name).name if is_local and Path(name).name else name


def public_names(names: Iterable[str]) -> dict[str, str]:
    """Map each local path among the names to its name without a folder. Namesakes are numbered, as in `2/test.csv`."""
    short_names = {name: without_folder(name) for name in names}
    taken = {name for name, short in short_names.items() if short == name}
    renamed = {}
    for name, short in short_names.items():
        if short == name:
            continue
        candidates = chain([short], (f"{number}/{short}" for number in count(2)))
        renamed[name] = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(renamed[name])
    return renamed


def texts_in(value: object) -> list[str]:
    """Return every key and single value inside a JSON value, as text."""
    if isinstance(value, Mapping):
        return texts_in([*value, *value.values()])
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [str(value)]


def public(value: object, names: Mapping[str, str] | None = None) -> Any:
    """Return a JSON value, such as settings, with each local path replaced by its public name.

    `names` come from `public_names`, and are by default those of the value's texts.
    """
    if names is None:
        names = public_names(texts_in(value))
    if isinstance(value, Mapping):
        return {public(key, names): public(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [public(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
