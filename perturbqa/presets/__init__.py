"""Where settings come from: a preset or a published folder, then a YAML file, then keywords."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from perturbqa.config import BY_NAME, Config, require_settings, validated
from perturbqa.errors import PerturbQAError, first_line, refusing, suggestion
from perturbqa.penalties import PENALTIES
from perturbqa.perturbations.registry import PERTURBATIONS, is_natural, registered
from perturbqa.plugins import load_for_study
from perturbqa.setting_types import Names, as_kind, split_pairs
from perturbqa.upgrades import stored_settings

PUBLISHED = "published"
MANIFEST = "manifest.json"
PRESET_FOLDER = Path(__file__).parent
TRAINING_PRESETS = tuple(sorted(path.stem for path in PRESET_FOLDER.glob("*.yaml")))


def load_config(preset: str | Path = "demo", file: str | Path | None = None, **overrides: Any) -> Config:
    """A preset's settings, overridden by a YAML file and then by keywords. `BY_NAME` settings merge name by name."""
    require_settings(overrides)
    layers = [_preset_settings(preset), settings_in(file), overrides]
    settings: dict[str, Any] = {}
    for layer in layers:
        if "perturbations" in layer:
            settings.pop("terms_of_all", None)
        settings |= {key: value for key, value in layer.items() if key.partition(".")[0] not in BY_NAME}
    plugins = _names("plugins", settings)
    is_stored = preset not in TRAINING_PRESETS
    for plugin in plugins:
        if not (is_stored and plugin in layers[0]["plugins"]) or Path(plugin).expanduser().is_file():
            load_for_study(plugin)
    if is_stored:  # its records are found without the user's functions
        PERTURBATIONS.add_placeholders({*layers[0]["perturbations"], *layers[0]["lambdas"]} - registered().keys())
        PENALTIES.add_placeholders([layers[0].get("penalty", "entropy")])
    if "perturbations" in settings:
        listed = [name for name in _names("perturbations", settings) if not is_natural(name, plugins)]
        settings.setdefault("terms_of_all", listed)
    config = validated(**settings)
    lambdas: dict[str, Any] = {}
    for layer in layers:
        lambdas = {name: value for name, value in lambdas.items() if name not in _names("search", layer)}
        lambdas |= _entries("lambdas", layer, every=[*config.perturbations, *config.terms_of_all])
    parameters = {name: value for layer in layers for name, value in _entries("parameters", layer).items()}
    return config.changed(lambdas=lambdas, parameters=parameters)


def settings_in(file: str | Path | None) -> dict[str, Any]:
    settings = _read_yaml(Path(file).expanduser()) if file else {}
    require_settings(settings, place=f"{file}: ")
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """`KEY=VALUE` pairs from the command line. Values stay text until their setting gives them a type."""
    pairs = [assignment.partition("=") for assignment in assignments]
    for key, equals, _ in pairs:
        if not equals:
            raise PerturbQAError(f"--set takes KEY=VALUE, not {key!r}")
    require_settings(key.strip() for key, _, _ in pairs)
    return {key.strip(): value.strip() for key, _, value in pairs}


def as_settings(given: Any) -> dict[str, Any]:
    """A notebook's parameter `settings`, which `papermill -p` passes as text."""
    what = "Parameter 'settings'"
    return _parse(given, what) if isinstance(given, str) else as_kind(what, given or {}, dict[str, Any])


def _parse(content: str | bytes, place: str) -> dict[str, Any]:
    try:
        settings = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PerturbQAError(f"{place}{line}: not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise PerturbQAError(f"{place}: not UTF-8 or UTF-16 text ({first_line(error)})") from error
    if not isinstance(settings, dict | None):
        raise PerturbQAError(f"{place}: expected lines of `setting: value`")
    document = yaml.compose(content, _Loader)
    names = [key for key, _ in document.value] if settings and document else []
    for index, name in enumerate(names):
        if name.value in (earlier.value for earlier in names[:index]):  # YAML would keep the last in silence
            raise PerturbQAError(f"{place}, line {name.start_mark.line + 1}: {name.value!r} is set twice")
    return settings or {}


def sources_folder() -> Path:
    """Where the book's sources and notebooks are: inside an installed package, or beside a checked-out one."""
    package = PRESET_FOLDER.parent
    return package / "_sources" if (package / "_sources").is_dir() else package.parent


def published_folder(preset: str | Path = PUBLISHED) -> Path:
    """The records that a preset only reads: `published`, `published/NAME`, or any folder that `publish` wrote."""
    book = sources_folder() / "book"
    others = {f"{PUBLISHED}/{path.parent.name}": path.parent for path in sorted(book.glob(f"studies/*/{MANIFEST}"))}
    named, folder = {PUBLISHED: book / "results"} | others, Path(str(preset)).expanduser()
    if preset in named:
        return named[str(preset)]
    if not folder.is_dir():
        known = [*named, *TRAINING_PRESETS]
        raise PerturbQAError(f"Unknown name {str(preset)!r} in 'preset'; {suggestion(str(preset), known)}")
    if not (folder / MANIFEST).is_file():
        raise PerturbQAError(f"The preset {preset} is a folder without a {MANIFEST}; `perturbqa publish` makes one")
    return folder.resolve()


class _Loader(yaml.SafeLoader):
    """YAML takes `no` and `on` for flags, but they are also Norwegian and a function word. A setting's type decides."""


_Loader.add_constructor("tag:yaml.org,2002:bool", lambda _, node: node.value)


def _names(setting: str, layer: Mapping[str, Any]) -> tuple[str, ...]:
    return as_kind(f"Setting {setting!r}", layer.get(setting, ()), Names)


def _entries(setting: str, layer: Mapping[str, Any], every: Iterable[str] = ()) -> dict[str, Any]:
    """One value that is no mapping stands for `every` name."""
    given = split_pairs(layer.get(setting, {}))
    if every and not isinstance(given, Mapping):
        given = dict.fromkeys(every, given)
    entries = {key.partition(".")[2]: value for key, value in layer.items() if key.startswith(f"{setting}.")}
    return as_kind(f"Setting {setting!r}", given, dict[str, Any]) | entries


def _preset_settings(preset: str | Path) -> dict[str, Any]:
    if preset in TRAINING_PRESETS:
        return _read_yaml(PRESET_FOLDER / f"{preset}.yaml")
    manifest = published_folder(preset) / MANIFEST
    with refusing(f"{manifest} is missing or damaged", OSError, ValueError, KeyError):
        content = json.loads(manifest.read_bytes())
        return stored_settings(content, _read_yaml(PRESET_FOLDER / f"{content['preset']}.yaml").get("revisions", {}))


def _read_yaml(path: Path) -> dict[str, Any]:
    with refusing(path, OSError):
        return _parse(path.read_bytes(), str(path))
