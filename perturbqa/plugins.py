"""Users' own functions, by name. What a plugin file registers belongs to the studies that list that file."""

import re
import runpy
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar

from perturbqa.errors import PerturbQAError, refusing

Function = Callable[..., Any]

_RUNNING: ContextVar[str | None] = ContextVar("plugin", default=None)
_PLUGIN_MODULE = "<run_path>"  # as runpy names it


class Registry:
    """The functions of one kind. `plugins` are always the files that a study lists."""

    every: ClassVar[list["Registry"]] = []

    def __init__(self, kind: str, reserved: Iterable[str]) -> None:
        self._kind, self._reserved = kind, set(reserved)
        self.direct: dict[str, Function] = {}  # registered in a script or a notebook, for all its studies
        self.by_plugin: dict[str, dict[str, Function]] = {}
        self.versions: dict[int, str | None] = {}  # by the function's id
        Registry.every.append(self)

    def add(self, function: Function, version: object = None) -> Function:
        name = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z]\w*", name) or name in self._reserved:
            raise PerturbQAError(
                f"Cannot register a {self._kind} as {name!r}: define a function with a name of its own"
            )
        if plugin := _RUNNING.get():
            self.by_plugin.setdefault(plugin, {})[name] = function
        else:  # the latest definition wins, also over a plugin's until that is loaded again
            for functions in (self.direct, *(own for own in self.by_plugin.values() if name in own)):
                functions[name] = function
        self.versions[id(function)] = None if version is None else str(version)
        return function

    def stand_in(self, names: Iterable[str]) -> None:
        """Make the functions of a published study known by name, where their code is not at hand."""
        for name in set(names) - self._reserved - self.known().keys():
            self.by_plugin.setdefault("", {})[name] = absent

    def own(self, plugins: Iterable[str] = ()) -> dict[str, Function]:
        """What a study uses unasked."""
        return self.direct | self._of(plugins)

    def known(self, plugins: Iterable[str] = ()) -> dict[str, Function]:
        """What can be asked for by name."""
        return self._of(["", *filter(None, self.by_plugin)]) | self.own(plugins)

    def _of(self, plugins: Iterable[str]) -> dict[str, Function]:
        return {name: function for plugin in plugins for name, function in self.by_plugin.get(plugin, {}).items()}


def absent(*_: Any) -> Any:
    raise PerturbQAError("a published study holds no code; name its file in the setting `plugins`")


def load_for_study(path: str) -> None:
    """Run a plugin afresh, and keep what it registers apart."""
    for registry in Registry.every:
        # A module that the plugin imports runs only once, so its functions have to be remembered.
        earlier = registry.by_plugin.pop(path, {})
        registry.by_plugin[path] = {name: f for name, f in earlier.items() if f.__module__ != _PLUGIN_MODULE}
    if not (file := Path(path).expanduser()).is_file():
        raise PerturbQAError(f"{path}: no such plugin file")
    token = _RUNNING.set(path)
    try:
        with refusing(path):
            runpy.run_path(str(file))
    finally:
        _RUNNING.reset(token)
