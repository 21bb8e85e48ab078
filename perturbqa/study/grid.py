"""The jobs that notebooks declare. A notebook's code is run from the top down to its cell tagged `grid`."""

import ast
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import regex

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, first_line, refusing, suggestion
from perturbqa.presets import as_settings, sources_folder
from perturbqa.study.job import Job, Measurement
from perturbqa.study.magics import Shell


@dataclass(frozen=True)
class Grid:
    """`experiments` are the lists that a grid cell calls `NAME_jobs`, or else its `jobs` under the notebook's name."""

    jobs: list[Job]
    measurements: list[Measurement] = field(default_factory=list)
    experiments: dict[str, list[Job]] = field(default_factory=dict)
    study: Any = None  # the one that the notebook opened
    notebook: Path | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def own_runs_left(self) -> list[str]:
        """The names of the runs that a notebook's own loop has yet to make, or to score."""
        return [*dict.fromkeys(own.name for own in self.measurements if own.trains and not self.study.record_of(own))]


class Notebook:
    def __init__(self, path: Path) -> None:
        self.path = path
        with refusing(path, OSError), refusing(f"{path} is not a Jupyter notebook", ValueError, KeyError, TypeError):
            cells = enumerate(json.loads(path.read_bytes())["cells"], 1)
            code = [(number, cell) for number, cell in cells if cell["cell_type"] == "code"]
            self._cells = [(number, cell["metadata"].get("tags", []), "".join(cell["source"])) for number, cell in code]

    @classmethod
    def named(cls, name: str | Path) -> "Notebook":
        """A path, or the name of one of the book's notebooks or of an experiment in one."""
        if Path(name).suffix == ".ipynb":
            return cls(Path(name).expanduser())
        known = {own: notebook for notebook in book_notebooks() for own in (notebook.path.stem, *notebook.experiments)}
        if name not in known:
            raise PerturbQAError(f"Unknown experiment {str(name)!r}; {suggestion(str(name), known)}")
        return known[str(name)]

    @property
    def parameters(self) -> list[str]:
        return assigned(self.source("parameters"))

    @property
    def open_parameters(self) -> list[str]:
        """Those that a preset may give."""
        return regex.findall(r"study\.parameter\(\s*[\"'](\w+)", "".join(source for *_, source in self._cells))

    @property
    def experiments(self) -> list[str]:
        return regex.findall(r"(?m)^(\w+)_jobs = ", self.source("grid")) or [self.path.stem]

    def source(self, tag: str) -> str:
        return "\n".join(source for _, tags, source in self._cells if tag in tags)

    def with_settings(self, settings: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Parameters that set these settings too: by their own name if they have one, and else through `settings`."""
        own = {name: value for name, value in settings.items() if name in self.parameters}
        if rest := {name: value for name, value in settings.items() if name not in own}:
            own["settings"] = as_settings(parameters.get("settings") or self._default("settings")) | rest
        return {**parameters, **own}

    def grid(self, parameters: Mapping[str, Any]) -> Grid:
        """The `parameters` take effect after the notebook's own, as papermill's do."""
        ends = [index for index, (_, tags, _) in enumerate(self._cells, 1) if "grid" in tags]
        if not ends:
            raise PerturbQAError(f"{self.path} has no cell tagged `grid`, so it declares no runs")
        require_parameters(parameters, self.parameters, f"{self.path}: ")
        if self.path.parent != sources_folder() / "notebooks":
            _allow_imports_beside(self.path)
        shell = Shell()
        found = shell.variables
        for number, tags, source in self._cells[: ends[-1]]:
            try:
                with redirect_stdout(sys.stderr):
                    shell.run_cell(source)
            except Exception as error:
                kind = "" if isinstance(error, PerturbQAError) else f"{type(error).__name__}: "
                raise PerturbQAError(f"{self.path.name}, cell {number}: {kind}{first_line(error)}") from error
            if {"parameters", "injected-parameters"} & set(tags):
                found |= parameters
        jobs = found.get("jobs")
        if "study" not in found or not isinstance(jobs, list) or not all(isinstance(job, Job) for job in jobs):
            raise PerturbQAError(f"{self.path}: its grid cell should leave a `study`, and `jobs`, a list of its jobs")
        experiments = {name: found.get(f"{name}_jobs", jobs) for name in self.experiments}
        return Grid(jobs, found.get("measurements", []), experiments, found["study"], self.path, parameters)

    def _default(self, name: str) -> Any:
        nodes = (node for node in ast.parse(self.source("parameters")).body if name in assigned(ast.unparse(node)))
        try:
            return next((ast.literal_eval(getattr(node, "value", node)) for node in nodes), None)
        except ValueError as error:
            raise PerturbQAError(f"{self.path}: write its parameter {name!r} as a plain value") from error


def _allow_imports_beside(notebook: Path) -> None:
    """As in the kernel of `reproduce`. The folders stay on the path, since the notebook's functions run later."""
    if (current := str(Path.cwd())) not in sys.path:
        packages = [place for place, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(packages, default=0), current)  # IPython's place for it: after the standard library
    if (beside := str(notebook.resolve().parent)) not in sys.path:
        sys.path.append(beside)


def listed_notebooks() -> list[Path]:
    """In the order of the book's menu, which fixes the numbers of the runs."""
    menu = (sources_folder() / "_toc.yml").read_text(encoding="utf-8")
    return [sources_folder() / f"{name}.ipynb" for name in regex.findall(r"(?m)notebooks/\w+$", menu)]


def book_notebooks() -> list[Notebook]:
    return [notebook for notebook in map(Notebook, listed_notebooks()) if notebook.source("grid")]


def book_grid(study: Any) -> Grid:
    """What all the book's notebooks ask of this study."""
    notebooks = book_notebooks()
    known = dict.fromkeys(name for notebook in notebooks for name in notebook.open_parameters)
    require_parameters(study.config.parameters if not study.manifest else (), known, "In the setting 'parameters': ")
    grids = [notebook.grid({"preset": study}) for notebook in notebooks]
    measurements = dict.fromkeys(own for grid in grids for own in grid.measurements)
    return Grid([job for grid in grids for job in grid.jobs], list(measurements), study=study)


def assigned(source: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError as error:
        raise PerturbQAError(
            f"A parameters cell holds plain assignments, unlike {(error.text or '').strip()!r}"
        ) from error
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def require_parameters(names: Iterable[str], known: Iterable[str], place: str = "") -> None:
    for name in names:
        if name not in known:
            is_setting = name in Config.model_fields and "settings" in known
            hint = f"it is a setting, so give settings={{{name!r}: ...}}" if is_setting else suggestion(name, known)
            raise PerturbQAError(f"{place}Unknown parameter {name!r}; {hint}")
