"""Users' functions, by name. What a plugin file registers belongs to the studies that list that file."""

import re
import runpy
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from perturbqa.errors import PerturbQAError, refusing

Function = Callable[..., Any]

_RUNNING_PLUGIN: ContextVar[str | None] = ContextVar("plugin", default=None)
_PLUGIN_MODULE = "<run_path>"  # as runpy names it
_PLACEHOLDERS = ""  # placeholders are kept in `by_plugin` under this name, which no file has


class Registry:
    """The users' functions of one kind. In its methods, `plugins` are the files that one study lists."""

    every: ClassVar[list["Registry"]] = []  # one for perturbations, and one for penalties

    def __init__(self, kind: str, reserved: Iterable[str]) -> None:
        self._kind = kind
        self._reserved = set(reserved)
        self.direct: dict[str, Function] = {}  # registered in a script or a notebook, for all its studies
        self.by_plugin: dict[str, dict[str, Function]] = {}
        self._versions: dict[int, str | None] = {}  # by the function's id
        Registry.every.append(self)

    def add(self, function: Function, version: object = None) -> Function:
        """Register a function under its name: for the plugin file that is running, or else for every study."""
        name = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z]\w*", name) or name in self._reserved:
            raise PerturbQAError(
                f"Cannot register a {self._kind} as {name!r}: define a function with a name of its own"
            )
        if plugin := _RUNNING_PLUGIN.get():
            self.by_plugin.setdefault(plugin, {})[name] = function
        else:
            self.direct[name] = function
            # The latest definition wins, also over a plugin's until that file is loaded again.
            for functions in self.by_plugin.values():
                if name in functions:
                    functions[name] = function
        self._versions[id(function)] = None if version is None else str(version)
        return function

    def add_placeholders(self, names: Iterable[str]) -> None:
        """Make the functions of a published study known by name, where their code is not at hand."""
        for name in set(names) - self._reserved - self.known().keys():
            self.by_plugin.setdefault(_PLACEHOLDERS, {})[name] = absent

    def version_of(self, function: Function) -> str | None:
        """The `version` that the function was registered with, if any."""
        return self._versions.get(id(function))

    def of_study(self, plugins: Iterable[str] = ()) -> dict[str, Function]:
        """The functions that a study uses without being asked: those registered directly, and those of its plugins."""
        return self.direct | self._of_plugins(plugins)

    def known(self, plugins: Iterable[str] = ()) -> dict[str, Function]:
        """Every function that can be asked for by name. Where names clash, the study's function wins."""
        loaded = [plugin for plugin in self.by_plugin if plugin != _PLACEHOLDERS]
        return self._of_plugins([_PLACEHOLDERS, *loaded]) | self.of_study(plugins)

    def _of_plugins(self, plugins: Iterable[str]) -> dict[str, Function]:
        return {name: function for plugin in plugins for name, function in self.by_plugin.get(plugin, {}).items()}


def absent(*_: object) -> NoReturn:
    """The placeholder for a function that a published study names, and whose code is not at hand."""
    raise PerturbQAError("a published study holds no code; name its file in the setting `plugins`")


def load_for_study(path: str) -> None:
    """Run a plugin file afresh, and keep what it registers apart from other files' functions."""
    for registry in Registry.every:
        # A module that the plugin imports runs only once, so its functions have to be remembered.
        earlier = registry.by_plugin.pop(path, {})
        registry.by_plugin[path] = {
            name: function for name, function in earlier.items() if function.__module__ != _PLUGIN_MODULE
        }
    file = Path(path).expanduser()
    if not file.is_file():
        raise PerturbQAError(f"{path}: no such plugin file")
    token = _RUNNING_PLUGIN.set(path)
    try:
        with refusing(path):
            runpy.run_path(str(file))
    finally:
        _RUNNING_PLUGIN.reset(token)
