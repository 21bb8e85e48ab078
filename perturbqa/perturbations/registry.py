"""Perturbations by name: the paper's, our natural ones and controls, and those that users register."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, partial
from random import Random
from typing import Any

from perturbqa.data.example import Example
from perturbqa.perturbations.natural import add_distractor, del_answer, mlm_question, near_miss, near_miss_local
from perturbqa.perturbations.options import options_only, rotate_options
from perturbqa.perturbations.paper import del_func, del_que, shuf_sent, shuf_word
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.spacing import despace, respace
from perturbqa.plugins import Registry

Perturbation = Callable[..., Perturbed | Example | str | tuple[str, str]]
BuiltIn = Callable[..., Perturbed]


def intact(example: Example, rng: Random) -> Perturbed:
    """Change nothing. This is the control for every entropy term: the same term, on the input as it is."""
    return Perturbed.unchanged(example)


def _by_name(*functions: BuiltIn) -> dict[str, BuiltIn]:
    return {function.__name__: function for function in functions}


INTACT = "intact"
# No function can have a hyphen in its name, so reserving these takes no name from a user.
DISTRACTOR = "add-distractor"
ROTATED = "rotate-options"
OPTIONS_ONLY = "options-only"

PAPER = _by_name(del_func, del_que, shuf_word, shuf_sent)
NATURAL = _by_name(near_miss, near_miss_local, mlm_question, del_answer)
CONTROLS = _by_name(respace, despace)
OPTION_CONTROLS: dict[str, BuiltIn] = {ROTATED: rotate_options, OPTIONS_ONLY: options_only}

_REPLACEABLE = NATURAL | {INTACT: intact}  # a user's function of the same name takes the place of one of these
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
    """Every perturbation that can be named, ours and users'. The paper's come first."""
    return {**PAPER, **_REPLACEABLE, **PERTURBATIONS.known(plugins), **_RESERVED}


def built_in(name: str, plugins: Iterable[str] = ()) -> BuiltIn | None:
    """Return our perturbation of this name. None if we have none, or if a study with these plugins replaces it."""
    if name in _REPLACEABLE and name not in PERTURBATIONS.of_study(plugins):
        return _REPLACEABLE[name]
    return _RESERVED.get(name)


@cache
def extra_parameters(function: BuiltIn) -> tuple[str, ...]:
    """The function's parameters after `example` and `rng`. A view passes its attributes of the same names."""
    return tuple(inspect.signature(function).parameters)[2:]


def is_natural(name: str, plugins: Iterable[str] = ()) -> bool:
    """Whether the name stands for one of our natural perturbations, in a study with these plugins."""
    return name in NATURAL and name not in PERTURBATIONS.of_study(plugins)


def natural_names() -> list[str]:
    """The names of our natural perturbations that no user's function has, for a table that knows of no study."""
    return [name for name in NATURAL if name not in PERTURBATIONS.known()]
