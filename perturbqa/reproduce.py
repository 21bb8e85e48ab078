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

_KERNELS_AT_ONCE = min(os.cpu_count() or 1, 4)


def render_book(study: Study) -> Path:
    """Build OUT/_build/html from a copy of the sources in OUT/_build/sources, and return its first page."""
    out = study.out.resolve()
    parameters = {
        "preset": study.preset,
        "out": str(out),
        "data_dir": str(study.data_dir or ""),
        "settings": study.overrides(),
    }

    def execute(copy: Path) -> None:
        say(f"Executing {copy.name}")
        execute_notebook(sources_folder() / "notebooks" / copy.name, copy, parameters, [BUILDING_BOOK])

    with claim(out, "book", "the book"):
        staged = _prepare_build_folder(out) / "sources"
        to_execute = _stage_sources(staged)
        with ThreadPoolExecutor(_KERNELS_AT_ONCE) as kernels:
            list(kernels.map(execute, to_execute))  # `list` raises the first error
        say("Rendering the book")
        _build(staged, out)
    return out / "_build" / "html" / "index.html"


def execute_one(study: Study, notebook: Path, parameters: Mapping[str, object], read_only: bool = False) -> Path:
    """Execute one notebook, and return its copy in OUT/_build. With `read_only`, none of its cells can train."""
    target = _prepare_build_folder(study.out.resolve(), notebook) / notebook.name
    execute_notebook(notebook, target, parameters, [READ_ONLY] if read_only else [])
    return target


def execute_notebook(source: Path, target: Path, parameters: Mapping[str, object], flags: Sequence[str] = ()) -> None:
    """Run a notebook in a kernel that has the environment variables `flags` set, and write the result to `target`."""
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it warns that black is not installed
    kernel_start = (
        f"import os, sys; os.environ.update({dict.fromkeys(flags, '1')!r}); "
        f"sys.path.append({str(source.resolve().parent)!r}); del os, sys"
    )
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, source.name)
        try:
            executed = papermill.execute_notebook(
                source,
                saved,
                dict(parameters),
                kernel_name="python3",
                extra_arguments=["-c", kernel_start],
                progress_bar=False,
                request_save_on_cell_execute=False,
            )
        except papermill.PapermillExecutionError as error:
            write_copy(nbformat.read(saved, as_version=4), target)
            raise PerturbQAError(f"{target}, cell {error.cell_index + 1}: {error.ename}: {error.evalue}") from error
    _remove_parameters_and_log(executed)
    write_copy(executed, target)


def require_own_build_folder(out: Path, notebook: Path | None = None) -> None:
    """Refuse to execute this notebook, or else the book, if that would replace someone's work in OUT/_build."""
    build = out / "_build"
    if any(build.glob("*")) and not (build / "jupyter" / "kernels").is_dir():  # our kernel marks it as ours
        raise PerturbQAError(f"{build} is not ours, and its files would be replaced; give another --out")
    if notebook is None:
        for listed in listed_notebooks():
            require_unedited(build / "sources" / "notebooks" / listed.name)
    elif (build / notebook.name).resolve() == notebook.resolve():
        raise PerturbQAError(f"{notebook} is an executed copy, which would be replaced; name the notebook itself")
    else:
        require_unedited(build / notebook.name)


def _remove_parameters_and_log(notebook: nbformat.NotebookNode) -> None:
    """Remove the parameters and the log, which may name folders of this machine: people pass executed notebooks on."""
    del notebook.metadata["papermill"]
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.tags]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


def _prepare_build_folder(out: Path, notebook: Path | None = None) -> Path:
    require_own_build_folder(out, notebook)
    use_own_kernel(out / "_build" / "jupyter")
    return out / "_build"


def _stage_sources(staged: Path) -> list[Path]:
    """Copy the book's sources, and return the copies of the notebooks to execute. Any other has its outputs already."""
    sources = sources_folder()
    not_pages = shutil.ignore_patterns("results", "studies", "findings")
    shutil.copytree(sources / "book", staged / "book", ignore=not_pages, dirs_exist_ok=True)
    shutil.copyfile(sources / "_toc.yml", staged / "_toc.yml")
    book_config = yaml.safe_load((sources / "_config.yml").read_bytes())
    book_config["execute"]["execute_notebooks"] = "off"  # papermill executes them, with parameters
    (staged / "_config.yml").write_text(yaml.safe_dump(book_config), encoding="utf-8")

    to_execute = []
    for notebook in listed_notebooks():
        copy = staged / "notebooks" / notebook.name
        write_copy(nbformat.read(notebook, as_version=4), copy)
        if not any(copy.match(pattern) for pattern in book_config["execute"]["exclude_patterns"]):
            to_execute.append(copy)
    return to_execute


def _build(staged: Path, out: Path) -> None:
    log = out / "_build" / "build.log"
    jupyter_book = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    command = [*jupyter_book, "build", str(staged), "--path-output", str(out), "--all", "-W", "--keep-going"]
    with log.open("wb") as output:
        process = subprocess.run(command, stdout=output, stderr=subprocess.STDOUT)
    if process.returncode:
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        cause = next((line for line in lines if "WARNING" in line or "ERROR" in line or "Error" in line), lines[-1])
        raise PerturbQAError(f"The book did not build: {cause} (see {log})")
