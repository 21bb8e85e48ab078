"""What a notebook imports: its parameters as a study, and the few displays that pandas and seaborn lack."""

import importlib
import os
import shutil
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from IPython.display import display

from perturbqa.config import require_settings
from perturbqa.data.example import group_of
from perturbqa.data.frames import frame_kind
from perturbqa.data.sources import title_of
from perturbqa.display.figures import PER_MODEL, plot_intervals, use_book_style
from perturbqa.display.findings import Findings
from perturbqa.display.html import Html, bullets, code, folded, paragraph, table
from perturbqa.display.origin import about, training_preset, unofficial_note
from perturbqa.display.passages import before_and_after, shaded, show_views, views_at_hand
from perturbqa.display.summary import OwnResult as own_result
from perturbqa.display.tables import interval_table, styled, two_line_table
from perturbqa.display.verdicts import STATEMENTS, verdict_table
from perturbqa.errors import PerturbQAError
from perturbqa.ipython_tricks import before_injected_parameters, end_notebook_quietly
from perturbqa.metrics import f1
from perturbqa.perturbations.registry import is_natural
from perturbqa.perturbations.view import View
from perturbqa.presets import as_settings, load_config, settings_in
from perturbqa.privacy import public, without_folder
from perturbqa.progress import is_watched_notebook, progress_bar
from perturbqa.study.grid import assigned_names, require_parameters
from perturbqa.study.own_loop import OwnLoop
from perturbqa.study.plan import describe_plan, make_plan
from perturbqa.study.rows import common_questions
from perturbqa.study.search import search_jobs, short_size
from perturbqa.study.study import Study

# Users' copies of the chapters import these, so each is on the API page and stays.
__all__ = [
    "PER_MODEL",
    "STATEMENTS",
    "Findings",
    "Html",
    "OwnLoop",
    "View",
    "about",
    "as_settings",
    "before_and_after",
    "bullets",
    "code",
    "common_questions",
    "describe_plan",
    "f1",
    "flush_drive",
    "folded",
    "frame_kind",
    "group_of",
    "interval_table",
    "is_natural",
    "make_plan",
    "open_study",
    "own_result",
    "paragraph",
    "plot_intervals",
    "progress_bar",
    "public",
    "refuse_unknown_parameters",
    "search_jobs",
    "shaded",
    "short_size",
    "show_views",
    "stop_unless",
    "styled",
    "table",
    "title_of",
    "training_preset",
    "two_line_table",
    "unofficial_note",
    "use_book_style",
    "verdict_table",
    "views_at_hand",
    "without_folder",
]

# Without ipywidgets, importing transformers warns of it and names a folder of the user's. Our bars need no widget.
warnings.filterwarnings("ignore", "IProgress not found")

_GPU_PRESETS = ("colab", "full", "paper", "t4")
_ADDED_BY_PAPERMILL = ("PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")
_mount_points: set[Path] = set()  # where this kernel has mounted Drive


def open_study(
    preset: str | Path | Study,
    settings: str | dict[str, Any] | None = None,
    config: str | Path = "",
    data_dir: str | Path = "",
    out: str | Path = "",
    drive_folder: str = "",
    *,
    read_only: bool | None = None,
    **named: object,
) -> Study:
    """Open the study that a notebook's parameters describe. Any setting can be `named`; None keeps the preset's value.

    On Colab with no GPU, a study that needs one is by default read-only: it shows its records and trains nothing.
    """
    overrides = as_settings(settings)
    require_settings([*overrides, *named])
    overrides |= {name: value for name, value in named.items() if value is not None}
    if isinstance(preset, Study):  # that study is asking the notebook for its jobs
        _require_same_settings(preset, settings_in(config) | overrides)
        return preset
    if drive_folder and out:
        raise PerturbQAError("Set either 'out' or 'drive_folder', not both")
    if read_only is None:
        expects_gpu = bool(drive_folder) or preset in _GPU_PRESETS
        read_only = expects_gpu and _is_colab_without_gpu()
    if drive_folder:
        out = _mount_drive(str(drive_folder)) / str(preset)
    use_book_style()
    return Study(
        preset,
        config=str(config) if config else None,  # papermill turns a name such as 2024 into a number
        data_dir=str(data_dir) if data_dir else None,
        out=str(out) if out else None,
        read_only=read_only,
        **overrides,
    )


def refuse_unknown_parameters() -> None:
    """Make a misspelt parameter an error, of which papermill only warns. Call it just before the parameters cell."""

    def check(parameters_cell: str, injected_cell: str) -> None:
        given = [name for name in assigned_names(injected_cell) if name not in _ADDED_BY_PAPERMILL]
        require_parameters(given, assigned_names(parameters_cell))

    if is_watched_notebook() is False:
        before_injected_parameters(check)


def stop_unless(is_there: object, reason: str) -> None:
    """End a notebook early and without an error, where the study lacks the experiment that the rest shows."""
    if not is_there:
        display(paragraph(reason, "Nothing more to show."))
        end_notebook_quietly()


def flush_drive() -> None:
    """Wait until Drive has every file, as it uploads late."""
    drive = importlib.import_module("google.colab.drive")
    drive.flush_and_unmount()
    # Colab cannot flush without unmounting. Left so, a later cell would find no records and train them all again.
    for mount_point in _mount_points:
        drive.mount(str(mount_point))


def _require_same_settings(study: Study, settings: dict[str, Any]) -> None:
    """Refuse a notebook whose settings differ from the study's, which would then give the rows of other runs."""
    if not settings:
        return
    of_study = public(study.config.model_dump(mode="json"))
    notebook_config = load_config(study.preset, **(study.overrides() | settings))
    of_notebook = public(notebook_config.model_dump(mode="json"))
    for name, value in of_study.items():
        if of_notebook[name] != value:
            raise PerturbQAError(f"The notebook sets {name!r} otherwise than the study; open the study with it too")


def _is_colab_without_gpu() -> bool:
    is_colab = find_spec("google") is not None and find_spec("google.colab") is not None
    return is_colab and not shutil.which("nvidia-smi")  # asking torch would take seconds


def _mount_drive(folder: str) -> Path:
    """Mount the user's Drive, and return the path of one of its folders."""
    try:
        drive = importlib.import_module("google.colab.drive")
    except ImportError as error:
        raise PerturbQAError("'drive_folder' works only on Colab; elsewhere set 'out'") from error
    mount_point = Path.cwd() / "drive"
    drive.mount(str(mount_point))
    _mount_points.add(mount_point)
    root = mount_point / "MyDrive" / folder
    # Each notebook opens on a new machine, and needs the data's checksums to find its records.
    os.environ.setdefault("PERTURBQA_CACHE_DIR", str(root / "data"))
    return root
