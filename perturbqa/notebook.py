"""What a notebook imports: its parameters as a study, and the few displays that pandas and seaborn lack."""

import importlib
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from IPython import get_ipython
from IPython.display import display

from perturbqa.config import require_settings
from perturbqa.data.example import group_of
from perturbqa.data.sources import title_of
from perturbqa.display.figures import PER_MODEL, plot_intervals, use_book_style
from perturbqa.display.findings import Findings
from perturbqa.display.html import bullets, code, folded, paragraph
from perturbqa.display.origin import about, training_preset
from perturbqa.display.passages import before_and_after, shaded, show_views, views_at_hand
from perturbqa.display.summary import OwnResult as own_result
from perturbqa.display.tables import interval_table, styled, two_line_table
from perturbqa.display.verdicts import STATEMENTS, verdict_table
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import f1
from perturbqa.perturbations.registry import is_natural
from perturbqa.perturbations.view import View
from perturbqa.presets import as_settings, load_config, settings_in
from perturbqa.privacy import public, without_folder
from perturbqa.progress import is_watched_notebook
from perturbqa.study.grid import assigned, require_parameters
from perturbqa.study.search import search_jobs, short_size
from perturbqa.study.study import Study

# Users' copies of the chapters import these, so each is on the API page and stays.
__all__ = [
    "PER_MODEL",
    "STATEMENTS",
    "Findings",
    "View",
    "about",
    "before_and_after",
    "bullets",
    "code",
    "f1",
    "flush_drive",
    "folded",
    "group_of",
    "interval_table",
    "is_natural",
    "open_study",
    "own_result",
    "paragraph",
    "plot_intervals",
    "public",
    "refuse_unknown_parameters",
    "search_jobs",
    "shaded",
    "short_size",
    "show_views",
    "stop_unless",
    "styled",
    "title_of",
    "training_preset",
    "two_line_table",
    "use_book_style",
    "verdict_table",
    "views_at_hand",
    "without_folder",
]

_GPU_PRESETS = ("colab", "full", "paper", "t4")
_PAPERMILLS_OWN = ("PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")
_mount_points: set[Path] = set()  # where this kernel has mounted Drive


def open_study(
    preset: str | Path | Study,
    settings: Any = None,
    config: str | Path = "",
    data_dir: str | Path = "",
    out: str | Path = "",
    drive_folder: str = "",
    *,
    read_only: bool | None = None,
    **named: Any,
) -> Study:
    """The study that a notebook's parameters describe. Any setting can be `named`; None keeps the preset's value.

    On Colab with no GPU, what a GPU should have made is by default only read.
    """
    given = as_settings(settings)
    require_settings([*given, *named])
    given |= {name: value for name, value in named.items() if value is not None}
    if isinstance(preset, Study):  # it is asking the notebook for its jobs
        _require_same(preset, settings_in(config) | given)
        return preset
    if drive_folder and out:
        raise PerturbQAError("Set either 'out' or 'drive_folder', not both")
    if read_only is None:
        is_on_colab = bool(find_spec("google") and find_spec("google.colab"))
        has_gpu = shutil.which("nvidia-smi")  # asking torch would take seconds
        read_only = bool(drive_folder or preset in _GPU_PRESETS) and is_on_colab and not has_gpu
    use_book_style()
    out = _mount_drive(str(drive_folder)) / str(preset) if drive_folder else out
    places = {name: str(path) for name, path in {"config": config, "data_dir": data_dir, "out": out}.items() if path}
    return Study(preset, read_only=read_only, **places | given)


def refuse_unknown_parameters() -> None:
    """Call it just before the parameters cell. papermill only warns of a misspelt name; this stops the cell it adds."""
    shell, cells = get_ipython(), list[str]()

    def check(lines: list[str]) -> list[str]:
        if len(cells) < 2 and "".join(lines) not in cells:  # IPython shows us each cell twice
            cells.append("".join(lines))
        if cells[1:] == ["".join(lines)] and cells[1].startswith("# Parameters\n"):
            require_parameters([name for name in assigned(cells[1]) if name not in _PAPERMILLS_OWN], assigned(cells[0]))
        return lines

    if shell and is_watched_notebook() is False:
        shell.input_transformers_post.append(check)


def stop_unless(is_there: object, reason: str) -> None:
    """End a notebook early and without an error, where the study lacks the experiment that the rest shows."""
    if not is_there:
        display(paragraph(reason, "Nothing more to show."))
        # papermill takes an error of this name for a clean exit. The real one would make IPython print advice.
        raise type("SystemExit", (Exception,), {"_render_traceback_": lambda _: [""]})()


def flush_drive() -> None:
    """Wait until Drive has every file, as it uploads late."""
    drive = importlib.import_module("google.colab.drive")
    drive.flush_and_unmount()
    # Colab cannot flush without unmounting. Left so, a later cell would find no records and train them all again.
    for mount_point in _mount_points:
        drive.mount(str(mount_point))


def _require_same(study: Study, settings: dict[str, Any]) -> None:
    """Or the study would give the rows of other runs than the notebook makes."""
    wanted = load_config(study.preset, **study.overrides() | settings) if settings else study.config
    ours, theirs = (public(config.model_dump(mode="json")) for config in (study.config, wanted))
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise PerturbQAError(f"The notebook sets {differing[0]!r} otherwise than the study; open the study with it too")


def _mount_drive(folder: str) -> Path:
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
