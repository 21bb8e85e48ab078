"""Perturbations by name: the paper's, our two controls, and those that users register."""

import re
import runpy
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import TypeVar

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.perturbations.paper import del_func, del_que, shuf_sent, shuf_word
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.spacing import despace, respace

Perturbation = Callable[[Example, Random], Perturbed | Example | str | tuple[str, str]]
P = TypeVar("P", bound=Perturbation)

PAPER: dict[str, Perturbation] = {
    "del_func": del_func,
    "del_que": del_que,
    "shuf_word": shuf_word,
    "shuf_sent": shuf_sent,
}
CONTROLS: dict[str, Perturbation] = {"respace": respace, "despace": despace}
USERS: dict[str, Perturbation] = {}

_RESERVED = {*PAPER, *CONTROLS, "clean", "none", "all", "untrained"}


def register(function: P) -> P:
    """Add `function(example, rng)` as a perturbation under its own name. Use it as a decorator.

    The function returns the new context, a `(question, context)` pair, an `Example` or a `Perturbed`.
    It must take all its randomness from `rng`, a `random.Random`.
    """
    name = getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z]\w*", name) or name in _RESERVED:
        raise PerturbQAError(f"Cannot register a perturbation as {name!r}: define a function with a name of its own")
    USERS[name] = function
    return function


def registered() -> dict[str, Perturbation]:
    return PAPER | USERS | CONTROLS


def load_plugin(path: str) -> None:
    """Run a user's Python file, which registers perturbations."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise PerturbQAError(f"{path}: no such plugin file")
    try:
        runpy.run_path(str(file))
    except Exception as error:
        raise PerturbQAError(f"{path}: {type(error).__name__}: {first_line(error)}") from error
