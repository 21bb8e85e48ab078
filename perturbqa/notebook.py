"""Turn a notebook's parameters into a study."""

import ast
import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from perturbqa.analysis.plots import use_book_style
from perturbqa.config import Config, require_settings
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.study.study import Study

_SHARED = ("preset", "config", "settings", "data_dir", "out", "drive_folder", "install_from")
_PARAMETER_CELLS = ("# @title Parameters", "# Parameters")  # ours, and the one that papermill adds


def open_study(namespace: Mapping[str, Any], own: Sequence[str] = ()) -> Study:
    """The study that a notebook's parameters describe. Pass `globals()`, and the names of its `own` parameters.

    Any setting can be a parameter; `None` keeps the preset's value. A name that is neither is an error.
    """
    return Study(namespace["preset"], **study_options(namespace, own))


def study_options(namespace: Mapping[str, Any], own: Sequence[str]) -> dict[str, Any]:
    """All that `Study` takes besides the preset."""
    known = [*_SHARED, *own, *Config.model_fields]
    names = _parameter_names(namespace.get("In", []))
    for name in names:
        if name not in known:
            raise PerturbQAError(f"Unknown parameter {name!r}; {suggestion(name, known)}")
    settings = _as_mapping(namespace.get("settings"))
    require_settings(settings)
    settings |= {n: namespace[n] for n in names if n in Config.model_fields and namespace.get(n) is not None}
    preset, out = namespace["preset"], _path(namespace, "out")
    if drive_folder := _path(namespace, "drive_folder"):
        if out:
            raise PerturbQAError("Set either 'out' or 'drive_folder', not both")
        out = _mount_drive(drive_folder) / str(preset)
    use_book_style()
    return {"config": _path(namespace, "config"), "out": out, "data_dir": _path(namespace, "data_dir"), **settings}


def _parameter_names(history: Sequence[str]) -> list[str]:
    """What the latest parameter cells assign. papermill itself only warns about a name that it does not know."""
    latest = {title: cell for cell in history for title in _PARAMETER_CELLS if cell.startswith(title)}
    if not latest:
        raise PerturbQAError(
            f"Run the notebook's first cell, which begins with {_PARAMETER_CELLS[0]!r}, before this one"
        )
    assignments = [node for cell in latest.values() for node in ast.parse(cell).body if isinstance(node, ast.Assign)]
    return [ast.unparse(target) for assignment in assignments for target in assignment.targets]


def _as_mapping(settings: Any) -> dict[str, Any]:
    try:
        parsed = yaml.safe_load(settings) if isinstance(settings, str) else settings  # `papermill -p` passes text
    except yaml.YAMLError:
        parsed = settings
    if not isinstance(parsed, Mapping | None):
        raise PerturbQAError(f"Parameter 'settings' should be a mapping, such as {{'overlap': 64}}, not {settings!r}")
    return dict(parsed or {})


def _path(namespace: Mapping[str, Any], name: str) -> Path | None:
    value = namespace.get(name)
    return Path(str(value)).expanduser() if value else None


def _mount_drive(folder: Path) -> Path:
    try:
        drive = importlib.import_module("google.colab.drive")
    except ImportError as error:
        raise PerturbQAError("'drive_folder' works only on Colab; elsewhere set 'out'") from error
    mount_point = Path.cwd() / "drive"
    drive.mount(str(mount_point))
    root = mount_point / "MyDrive" / folder
    # Each notebook opens on a new machine, and needs the data's checksums to find its records.
    os.environ.setdefault("PERTURBQA_CACHE_DIR", str(root / "data"))
    return root
