"""Where settings come from: a preset or a published folder, then a YAML file, then keywords."""

import json
from collections.abc import Iterable, Mapping, Sequence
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

Layer = Mapping[str, Any]
"""The settings from one place, as YAML or the user gave them. Their types have not been checked."""

# Given one of these settings, `load_config` derives the others, unless they are given too.
_DERIVED_FROM = {
    "perturbations": ("terms_of_all", "conditions"),
    "search": ("lambdas", "search_size"),
    "search_rule": ("search_size",),
}


def load_config(preset: str | Path = "demo", file: str | Path | None = None, **overrides: object) -> Config:
    """Return a preset's settings, overridden by a YAML file and then by keywords.

    `lambdas` and `parameters` merge name by name. Any other setting is replaced whole.
    """
    require_settings(overrides)
    of_preset = _preset_settings(preset)
    layers: list[Layer] = [of_preset, settings_in(file), overrides]
    settings = _merged_whole(layers)

    plugins = _names("plugins", settings)
    if preset in TRAINING_PRESETS:
        for plugin in plugins:
            load_for_study(plugin)
    else:
        _load_plugins_at_hand(plugins, of_preset)
    if "perturbations" in settings and "terms_of_all" not in settings:
        settings["terms_of_all"] = [name for name in _names("perturbations", settings) if not is_natural(name, plugins)]

    config = validated(**settings)
    parameters: dict[str, object] = {}
    for layer in layers:
        parameters |= _entries("parameters", layer)
    return config.changed(lambdas=_merged_lambdas(layers, config), parameters=parameters)


def overrides_of(config: Config, preset: str | Path) -> dict[str, Any]:
    """Return the keywords with which `load_config` turns a preset into these settings."""
    of_preset = load_config(preset).model_dump(mode="json")
    wanted = config.model_dump(mode="json")
    overrides = {}
    for changed in (name for name in Config.model_fields if wanted[name] != of_preset[name]):
        for name in (changed, *_DERIVED_FROM.get(changed, ())):
            overrides[name] = wanted[name]
    return overrides


def settings_in(file: str | Path | None) -> dict[str, Any]:
    """Return the settings of a YAML file, or none if no file is named."""
    settings = _read_yaml(Path(file).expanduser()) if file else {}
    require_settings(settings, place=f"{file}: ")
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Parse `KEY=VALUE` pairs from the command line. Values stay text until their setting gives them a type."""
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise PerturbQAError(f"--set takes KEY=VALUE, not {assignment!r}")
        settings[name.strip()] = value.strip()
    require_settings(settings)
    return settings


def as_settings(given: object) -> dict[str, Any]:
    """Return a notebook's parameter `settings` as a mapping. `papermill -p` passes it as text."""
    place = "Parameter 'settings'"
    if isinstance(given, str):
        return _parse_yaml(given, place)
    return as_kind(place, given or {}, dict[str, Any])


def sources_folder() -> Path:
    """Return where the book's sources and notebooks are: inside an installed package, or beside a checked-out one."""
    package = PRESET_FOLDER.parent
    return package / "_sources" if (package / "_sources").is_dir() else package.parent


def published_folder(preset: str | Path = PUBLISHED) -> Path:
    """Return the records that a preset only reads: `published`, `published/NAME`, or a folder that `publish` wrote."""
    book = sources_folder() / "book"
    by_name = {PUBLISHED: book / "results"}
    for manifest in sorted(book.glob(f"studies/*/{MANIFEST}")):
        by_name[f"{PUBLISHED}/{manifest.parent.name}"] = manifest.parent
    if preset in by_name:
        return by_name[str(preset)]
    folder = Path(str(preset)).expanduser()
    if not folder.is_dir():
        known = [*by_name, *TRAINING_PRESETS]
        raise PerturbQAError(f"Unknown name {str(preset)!r} in 'preset'; {suggestion(str(preset), known)}")
    if not (folder / MANIFEST).is_file():
        raise PerturbQAError(f"The preset {preset} is a folder without a {MANIFEST}; `perturbqa publish` makes one")
    return folder.resolve()


def _preset_settings(preset: str | Path) -> dict[str, Any]:
    if preset in TRAINING_PRESETS:
        return _read_yaml(PRESET_FOLDER / f"{preset}.yaml")
    path = published_folder(preset) / MANIFEST
    with refusing(f"{path} is missing or damaged", OSError, ValueError, KeyError):
        manifest = json.loads(path.read_bytes())
        trained_by = _preset_settings(manifest["preset"]) if manifest["preset"] in TRAINING_PRESETS else {}
        return stored_settings(manifest, trained_by.get("revisions", {}))


def _merged_whole(layers: Sequence[Layer]) -> dict[str, Any]:
    """Merge all settings but those that merge by name."""
    settings: dict[str, Any] = {}
    for layer in layers:
        if "perturbations" in layer:  # `all` follows the new list, unless this layer says otherwise
            settings.pop("terms_of_all", None)
        settings |= {name: value for name, value in layer.items() if name.partition(".")[0] not in BY_NAME}
    return settings


def _merged_lambdas(layers: Sequence[Layer], config: Config) -> dict[str, object]:
    lambdas: dict[str, object] = {}
    for layer in layers:
        for name in _names("search", layer):  # to search for a lambda is to drop the one that an earlier layer stated
            lambdas.pop(name, None)
        lambdas |= _entries("lambdas", layer, all_names=[*config.perturbations, *config.terms_of_all])
    return lambdas


def _load_plugins_at_hand(plugins: Iterable[str], published: Layer) -> None:
    """A published study's records are found without the user's functions, so its own plugins may be missing."""
    for plugin in plugins:
        if plugin not in published["plugins"] or Path(plugin).expanduser().is_file():
            load_for_study(plugin)
    PERTURBATIONS.add_placeholders({*published["perturbations"], *published["lambdas"]} - registered().keys())
    PENALTIES.add_placeholders([published.get("penalty", "entropy")])


def _names(setting: str, layer: Layer) -> tuple[str, ...]:
    return as_kind(f"Setting {setting!r}", layer.get(setting, ()), Names)


def _entries(setting: str, layer: Layer, all_names: Sequence[str] = ()) -> dict[str, object]:
    """Return what a layer gives as `setting` and as `setting.NAME`. One plain value stands for `all_names`."""
    whole = split_pairs(layer.get(setting, {}))
    if all_names and not isinstance(whole, Mapping):
        whole = dict.fromkeys(all_names, whole)
    single = {name.partition(".")[2]: value for name, value in layer.items() if name.startswith(f"{setting}.")}
    return as_kind(f"Setting {setting!r}", whole, dict[str, Any]) | single


class _Loader(yaml.SafeLoader):
    """Leaves `no` and `on` as text. YAML takes them for flags, but they are also Norwegian and a function word."""


_Loader.add_constructor("tag:yaml.org,2002:bool", lambda _, node: node.value)


def _read_yaml(path: Path) -> dict[str, Any]:
    with refusing(path, OSError):
        return _parse_yaml(path.read_bytes(), str(path))


def _parse_yaml(content: str | bytes, place: str) -> dict[str, Any]:
    try:
        settings = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PerturbQAError(f"{place}{line}: not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise PerturbQAError(f"{place}: not UTF-8 or UTF-16 text ({first_line(error)})") from error
    if not isinstance(settings, dict | None):
        raise PerturbQAError(f"{place}: expected lines of `setting: value`")
    if settings:
        _refuse_repeated_names(content, place)
    return settings or {}


def _refuse_repeated_names(content: str | bytes, place: str) -> None:
    """YAML would keep the last in silence."""
    document = yaml.compose(content, _Loader)
    seen = []
    for name, _ in document.value if document else []:
        if name.value in seen:
            raise PerturbQAError(f"{place}, line {name.start_mark.line + 1}: {name.value!r} is set twice")
        seen.append(name.value)
