"""What a notebook imports: its parameters as a study, and the few displays that pandas and seaborn lack."""

import ast
import importlib
import os
import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml
from IPython.display import display

from perturbqa.config import MAIN_STUDY, PUBLISHED, Config, require_settings
from perturbqa.display.figures import PER_MODEL, plot_intervals, use_book_style
from perturbqa.display.html import paragraph
from perturbqa.display.origin import about, training_preset
from perturbqa.display.tables import interval_table, styled
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.study.jobs import all_jobs
from perturbqa.study.study import Study

__all__ = [
    "PER_MODEL",
    "about",
    "flush_drive",
    "interval_table",
    "open_study",
    "plot_intervals",
    "read_study",
    "stop_unless",
    "styled",
    "with_perturbation",
]

_GPU_PRESETS = ("colab", "paper", "t4")
_SHARED = ("preset", "config", "settings", "data_dir", "out", "drive_folder", "install_from")
_PARAMETER_CELLS = ("# @title Parameters", "# Parameters")  # ours, and the one that papermill adds


def open_study(namespace: Mapping[str, Any], own: Sequence[str] = ()) -> Study:
    """The study that a notebook's parameters describe. Pass `globals()`, and the names of its `own` parameters.

    Any setting can be a parameter; `None` keeps the preset's value. A name that is neither is an error.
    """
    return _study(namespace, study_options(namespace, own))


def read_study(namespace: Mapping[str, Any], own: Sequence[str] = ()) -> Study:
    """As `open_study`, for a chapter: on Colab with no GPU, a record that a GPU should have made is not made here."""
    ran_elsewhere = bool(namespace.get("drive_folder")) or namespace["preset"] in _GPU_PRESETS
    is_on_colab = bool(find_spec("google") and find_spec("google.colab"))
    options = study_options(namespace, own)
    if ran_elsewhere and is_on_colab and not shutil.which("nvidia-smi"):  # asking torch would take seconds
        options["read_only"] = True
    return _study(namespace, options)


def with_perturbation(study: Study, named: str, weight: float) -> Study:
    """The study's recipe and tests, with one condition: the perturbation `NAME` or `FILE.py:NAME` under this lambda."""
    plugin, _, name = str(named).rpartition(":")
    preset, settings = training_preset(study)
    plugins = list(dict.fromkeys(filter(None, [*study.config.plugins, plugin])))
    settings |= {"plugins": plugins, "perturbations": [name], "conditions": [name], "lambdas": {name: weight}}
    return Study(preset, out=study.out, data_dir=study.data_dir, read_only=study.read_only, **settings)


def stop_unless(is_there: object, reason: str) -> None:
    """End a notebook early and without an error, where the study lacks the experiment that the rest shows."""
    if not is_there:
        display(paragraph(reason, "Nothing more to show."))
        # papermill takes an error of this name for a clean exit. The real one would make IPython print advice.
        raise type("SystemExit", (Exception,), {"_render_traceback_": lambda _: [""]})()


def flush_drive(namespace: Mapping[str, Any]) -> None:
    """Wait until Drive has every file, as it uploads late. That unmounts it, until a study is opened again."""
    if namespace.get("drive_folder"):
        importlib.import_module("google.colab.drive").flush_and_unmount()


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


def _study(namespace: Mapping[str, Any], options: Mapping[str, Any]) -> Study:
    """Notebooks once defaulted to `published`, so a papermill call with no preset may count on its records."""
    preset, passed = namespace["preset"], _assigned(_latest_cells(namespace["In"]).get(_PARAMETER_CELLS[1], ""))
    if preset == MAIN_STUDY and passed and "preset" not in passed and not _is_complete(preset, options):
        display(paragraph(f"{preset} has no records for these settings, so this page reads {PUBLISHED}."))
        preset = PUBLISHED
    return Study(preset, **options)


def _is_complete(preset: str, options: Mapping[str, Any]) -> bool:
    try:
        study = Study(preset, **options)
        return not study.overrides() or all(map(study.is_done, all_jobs(study.config)))
    except PerturbQAError:  # a model or a data set that the manifest does not know
        return False


def _parameter_names(history: Sequence[str]) -> list[str]:
    """What the latest parameter cells assign. papermill itself only warns about a name that it does not know."""
    latest = _latest_cells(history)
    if not latest:
        raise PerturbQAError(
            f"Run the notebook's first cell, which begins with {_PARAMETER_CELLS[0]!r}, before this one"
        )
    return [name for cell in latest.values() for name in _assigned(cell)]


def _latest_cells(history: Sequence[str]) -> dict[str, str]:
    return {title: cell for cell in history for title in _PARAMETER_CELLS if cell.startswith(title)}


def _assigned(cell: str) -> list[str]:
    assignments = [node for node in ast.parse(cell).body if isinstance(node, ast.Assign)]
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
