"""Execute the notebooks with papermill, then render the book from their outputs."""

import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml

from perturbqa.config import sources_folder
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say
from perturbqa.rendering.kernel import use_own_kernel
from perturbqa.study.locks import claim
from perturbqa.study.study import Study

_KERNELS = min(os.cpu_count() or 1, 4)  # at once


def render_book(study: Study) -> Path:
    """Build OUT/_build/html from a copy of the sources in OUT/_build/sources, and return its first page."""
    out = study.out.resolve()
    staged = out / "_build" / "sources"
    parameters = {
        "preset": study.preset,
        "out": str(out),
        "data_dir": str(study.data_dir or ""),
        "settings": study.overrides(),
    }
    with claim(out, "book", "the book"):
        to_execute = _stage_sources(staged)
        use_own_kernel(out / "_build" / "jupyter")

        def execute(notebook: Path) -> None:
            say(f"Executing {notebook.name}")
            execute_notebook(sources_folder() / "notebooks" / notebook.name, notebook, parameters)

        with ThreadPoolExecutor(_KERNELS) as kernels:
            list(kernels.map(execute, to_execute))
        say("Rendering the book")
        _build(staged, out)
    return out / "_build" / "html" / "index.html"


def execute_notebook(source: Path, target: Path, parameters: dict[str, Any]) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it warns that black is not installed
    try:
        executed = papermill.execute_notebook(
            source, target, parameters, kernel_name="python3", progress_bar=False, request_save_on_cell_execute=False
        )
    except papermill.PapermillExecutionError as error:
        raise PerturbQAError(f"{target}, cell {error.cell_index + 1}: {error.ename}: {error.evalue}") from error
    for cell in executed.cells:
        if "injected-parameters" in cell.metadata.tags:  # local paths; each page states its settings itself
            cell.metadata.tags.append("remove-cell")
    nbformat.write(executed, target)


def _stage_sources(staged: Path) -> list[Path]:
    """Returns the notebooks that have to be executed. Any other comes with its outputs."""
    sources = sources_folder()
    if staged.exists():
        shutil.rmtree(staged)
    shutil.copytree(sources / "notebooks", staged / "notebooks", ignore=shutil.ignore_patterns(".*", "out"))
    shutil.copytree(sources / "book", staged / "book", ignore=shutil.ignore_patterns("results", "studies"))
    shutil.copyfile(sources / "_toc.yml", staged / "_toc.yml")
    config = yaml.safe_load((sources / "_config.yml").read_bytes())
    config["execute"]["execute_notebooks"] = "off"  # papermill has
    (staged / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    kept = config["execute"].get("exclude_patterns", [])
    return [path for path in sorted(staged.glob("notebooks/*.ipynb")) if not any(map(path.match, kept))]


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
