"""Execute notebooks with papermill, and render the book from their outputs."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml

from perturbqa.errors import PerturbQAError
from perturbqa.presets import sources_folder
from perturbqa.progress import BUILDING_BOOK, say
from perturbqa.rendering.copies import require_unedited, write_copy
from perturbqa.rendering.kernel import use_own_kernel
from perturbqa.study.grid import listed_notebooks
from perturbqa.study.locks import claim
from perturbqa.study.study import READ_ONLY, Study

_KERNELS = min(os.cpu_count() or 1, 4)  # at once


def render_book(study: Study) -> Path:
    """Build OUT/_build/html from a copy of the sources in OUT/_build/sources, and return its first page."""
    out = study.out.resolve()
    parameters = {"preset": study.preset, "out": str(out), "data_dir": str(study.data_dir or "")}
    with claim(out, "book", "the book"):
        staged = _build_folder(out) / "sources"
        to_execute, given = _stage_sources(staged), parameters | {"settings": study.overrides()}

        def execute(notebook: Path) -> None:
            say(f"Executing {notebook.name}")
            execute_notebook(sources_folder() / "notebooks" / notebook.name, notebook, given, [BUILDING_BOOK])

        with ThreadPoolExecutor(_KERNELS) as kernels:
            list(kernels.map(execute, to_execute))
        say("Rendering the book")
        _build(staged, out)
    return out / "_build" / "html" / "index.html"


def execute_own(study: Study, notebook: Path, parameters: Mapping[str, Any], read_only: bool = False) -> Path:
    """Execute one notebook, and return its copy in OUT/_build. With `read_only`, none of its cells can train."""
    target = _build_folder(study.out.resolve(), notebook) / notebook.name
    execute_notebook(notebook, target, dict(parameters), [READ_ONLY] if read_only else [])
    return target


def execute_notebook(source: Path, target: Path, parameters: dict[str, Any], flags: Sequence[str] = ()) -> None:
    """Run a notebook in a kernel that has these environment variables set, and write the result to `target`.

    The copy is left without what may hold folders of this machine: its parameters, and its progress messages.
    """
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it warns that black is not installed
    first = (
        f"import os, sys; os.environ.update({dict.fromkeys(flags, '1')!r}); "
        f"sys.path.append({str(source.resolve().parent)!r}); del os, sys"
    )
    options = {"kernel_name": "python3", "progress_bar": False, "request_save_on_cell_execute": False}
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, source.name)
        try:
            executed = papermill.execute_notebook(source, saved, parameters, extra_arguments=["-c", first], **options)
        except papermill.PapermillExecutionError as error:
            write_copy(nbformat.read(saved, as_version=4), target)
            raise PerturbQAError(f"{target}, cell {error.cell_index + 1}: {error.ename}: {error.evalue}") from error
    del executed.metadata["papermill"]
    executed.cells = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.tags]
    for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    write_copy(executed, target)


def require_own_build_folder(out: Path, notebook: Path | None = None) -> None:
    """Refuse to execute this notebook, or else the book, if that would replace someone's work in OUT/_build."""
    build = out / "_build"
    if any(build.glob("*")) and not (build / "jupyter" / "kernels").is_dir():  # our kernel marks it as ours
        raise PerturbQAError(f"{build} is not ours, and its files would be replaced; give another --out")
    if notebook and (build / notebook.name).resolve() == notebook.resolve():
        raise PerturbQAError(f"{notebook} is an executed copy, which would be replaced; name the notebook itself")
    copies = [build / "sources" / "notebooks" / path.name for path in listed_notebooks()]
    for copy in [build / notebook.name] if notebook else copies:
        require_unedited(copy)


def _build_folder(out: Path, notebook: Path | None = None) -> Path:
    require_own_build_folder(out, notebook)
    use_own_kernel(out / "_build" / "jupyter")
    return out / "_build"


def _stage_sources(staged: Path) -> list[Path]:
    """Returns the notebooks that have to be executed. Any other comes with its outputs."""
    sources = sources_folder()
    unread = shutil.ignore_patterns("results", "studies", "findings")
    shutil.copytree(sources / "book", staged / "book", ignore=unread, dirs_exist_ok=True)
    shutil.copyfile(sources / "_toc.yml", staged / "_toc.yml")
    config = yaml.safe_load((sources / "_config.yml").read_bytes())
    config["execute"]["execute_notebooks"] = "off"  # papermill has
    (staged / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    copies = [staged / "notebooks" / path.name for path in listed_notebooks()]
    for copy in copies:
        write_copy(nbformat.read(sources / "notebooks" / copy.name, as_version=4), copy)
    return [path for path in copies if not any(map(path.match, config["execute"]["exclude_patterns"]))]


def _build(staged: Path, out: Path) -> None:
    log = out / "_build" / "build.log"
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(staged)]
    options = ["--path-output", str(out), "--all", "-W", "--keep-going"]
    with log.open("wb") as output:
        failed = subprocess.run([*command, *options], stdout=output, stderr=subprocess.STDOUT).returncode
    if failed:
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        cause = next((line for line in lines if "WARNING" in line or "ERROR" in line or "Error" in line), lines[-1])
        raise PerturbQAError(f"The book did not build: {cause} (see {log})")
