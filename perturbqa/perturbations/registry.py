"""Perturbations by name: the paper's, our natural ones and controls, and those that users register."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from perturbqa.data.example import Example
from perturbqa.perturbations.natural import add_distractor, del_answer, mlm_question, near_miss, near_miss_local
from perturbqa.perturbations.options import rotate_options
from perturbqa.perturbations.paper import del_func, del_que, shuf_sent, shuf_word
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.spacing import despace, respace
from perturbqa.plugins import Registry

Perturbation = Callable[..., Perturbed | Example | str | tuple[str, str]]
BuiltIn = Callable[..., Perturbed]

PAPER: dict[str, BuiltIn] = {own.__name__: own for own in (del_func, del_que, shuf_word, shuf_sent)}
# These names are not reserved: a user's function takes their place.
NATURAL: dict[str, BuiltIn] = {own.__name__: own for own in (near_miss, near_miss_local, mlm_question, del_answer)}
CONTROLS: dict[str, BuiltIn] = {own.__name__: own for own in (respace, despace)}
INTACT = "intact"  # the control for every entropy term: the same term, on the input as it is
_REPLACEABLE = NATURAL | {INTACT: lambda example, _: Perturbed.unchanged(example)}
DISTRACTOR = "add-distractor"  # no function can have this name, so reserving it takes none from a user
ROTATED, OPTIONS_ONLY = "rotate-options", "options-only"
OPTION_CONTROLS: dict[str, BuiltIn] = {
    ROTATED: rotate_options,
    OPTIONS_ONLY: lambda x, _: Perturbed(x, "", ""),
}
_RESERVED = PAPER | CONTROLS | OPTION_CONTROLS | {DISTRACTOR: add_distractor}
PERTURBATIONS = Registry("perturbation", reserved=[*_RESERVED, "clean", "none", "all", "untrained"])


def register(function: Perturbation | None = None, *, version: object = None) -> Callable[..., Any]:
    """Add `function(example, rng)` as a perturbation under its own name. Use it as a decorator.

    The function returns the new context, a `(question, context)` tuple, an `Example` or a `Perturbed`.
    It must take all its randomness from `rng`, a `random.Random`. With a third parameter named `others`, it also
    gets the other examples of the same file. Records made under another `version` are not reused.
    """
    add = partial(PERTURBATIONS.add, version=version)
    return add if function is None else add(function)


def registered(plugins: Iterable[str] = ()) -> dict[str, Perturbation]:
    return {**PAPER, **_REPLACEABLE, **PERTURBATIONS.known(plugins), **_RESERVED}


def built_in(name: str, plugins: Iterable[str] = ()) -> BuiltIn | None:
    if name in _REPLACEABLE and name not in PERTURBATIONS.own(plugins):
        return _REPLACEABLE[name]
    return _RESERVED.get(name)


@cache
def needs(function: BuiltIn) -> tuple[str, ...]:
    """Its parameters after `example` and `rng`. A view passes its own attributes of these names."""
    return tuple(inspect.signature(function).parameters)[2:]


def is_natural(name: str, plugins: Iterable[str] = ()) -> bool:
    """Whether it is one of ours. Another study's plugin does not take the name from this one."""
    return name in NATURAL and name not in PERTURBATIONS.own(plugins)


def natural_names() -> list[str]:
    """For a table that knows only its views' names: those of ours that no user's function has."""
    return [name for name in NATURAL if name not in PERTURBATIONS.known()]
