"""The jobs that notebooks declare. To find them, a notebook's code is run from the top to its cell tagged `grid`."""

import ast
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import regex

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, first_line, refusing, suggestion
from perturbqa.ipython_tricks import StandInShell
from perturbqa.presets import as_settings, sources_folder
from perturbqa.study.job import Job, Measurement

if TYPE_CHECKING:
    from perturbqa.study.study import Study


@dataclass(frozen=True)
class Grid:
    """What a notebook, or the whole book, asks of a study.

    `experiments` are the lists that a grid cell calls `NAME_jobs`, or else its `jobs` under the notebook's name.
    """

    study: "Study"
    jobs: list[Job]
    measurements: list[Measurement] = field(default_factory=list)
    experiments: dict[str, list[Job]] = field(default_factory=dict)
    notebook: Path | None = None
    parameters: Mapping[str, object] = field(default_factory=dict)

    def loop_runs_left(self) -> list[str]:
        """Return the names of the runs that a notebook's own loop has yet to train, or to score."""
        of_loop = [measurement for measurement in self.measurements if measurement.trains]
        return list(dict.fromkeys(measurement.name for measurement in of_loop if not self.study.record_of(measurement)))


class _Cell(NamedTuple):
    number: int  # from 1, among all cells
    tags: list[str]
    source: str


class Notebook:
    """The code cells of a notebook's file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with refusing(path, OSError), refusing(f"{path} is not a Jupyter notebook", ValueError, KeyError, TypeError):
            self._cells = [
                _Cell(number, cell["metadata"].get("tags", []), "".join(cell["source"]))
                for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
                if cell["cell_type"] == "code"
            ]

    @classmethod
    def named(cls, name: str | Path) -> "Notebook":
        """Open a notebook by its path, or by the name of one of the book's notebooks or of an experiment in one."""
        if Path(name).suffix == ".ipynb":
            return cls(Path(name).expanduser())
        known: dict[str, Notebook] = {}
        for notebook in book_notebooks():
            known |= dict.fromkeys([notebook.path.stem, *notebook.experiments], notebook)
        if name not in known:
            raise PerturbQAError(f"Unknown experiment {str(name)!r}; {suggestion(str(name), known)}")
        return known[str(name)]

    @property
    def parameters(self) -> list[str]:
        """The names that its parameters cell assigns."""
        return assigned_names(self.source("parameters"))

    @property
    def preset_parameters(self) -> list[str]:
        """The parameters for which a preset may give a value: those that it passes to `study.parameter`."""
        return regex.findall(r"study\.parameter\(\s*[\"'](\w+)", "".join(cell.source for cell in self._cells))

    @property
    def experiments(self) -> list[str]:
        """The names of its experiments."""
        return regex.findall(r"(?m)^(\w+)_jobs = ", self.source("grid")) or [self.path.stem]

    def source(self, tag: str) -> str:
        """Return the code of the cells that have this tag."""
        return "\n".join(cell.source for cell in self._cells if tag in cell.tags)

    def with_settings(self, settings: Mapping[str, object], parameters: Mapping[str, object]) -> dict[str, object]:
        """Return the parameters with these settings added: each as its own parameter, or else inside `settings`."""
        declared = self.parameters
        result = {**parameters, **{name: value for name, value in settings.items() if name in declared}}
        if others := {name: value for name, value in settings.items() if name not in declared}:
            result["settings"] = as_settings(parameters.get("settings") or self._default_of("settings")) | others
        return result

    def grid(self, parameters: Mapping[str, object]) -> Grid:
        """Run the notebook to its grid cell. The `parameters` take effect after its own, as papermill's do."""
        grid_cells = [cell for cell in self._cells if "grid" in cell.tags]
        if not grid_cells:
            raise PerturbQAError(f"{self.path} has no cell tagged `grid`, so it declares no runs")
        require_parameters(parameters, self.parameters, f"{self.path}: ")
        variables = self._run([cell for cell in self._cells if cell.number <= grid_cells[-1].number], parameters)
        jobs = variables.get("jobs")
        if "study" not in variables or not isinstance(jobs, list) or not all(isinstance(job, Job) for job in jobs):
            raise PerturbQAError(f"{self.path}: its grid cell should leave a `study`, and `jobs`, a list of its jobs")
        return Grid(
            study=variables["study"],
            jobs=jobs,
            measurements=variables.get("measurements", []),
            experiments={name: variables.get(f"{name}_jobs", jobs) for name in self.experiments},
            notebook=self.path,
            parameters=parameters,
        )

    def _run(self, cells: Iterable[_Cell], parameters: Mapping[str, object]) -> dict[str, Any]:
        """Run these cells, and return the variables that they leave."""
        if self.path.parent != sources_folder() / "notebooks":
            _allow_imports_beside(self.path)
        shell = StandInShell()
        for cell in cells:
            try:
                with redirect_stdout(sys.stderr):  # a command's own output may be JSON
                    shell.run_cell(cell.source)
            except Exception as error:
                kind = "" if isinstance(error, PerturbQAError) else f"{type(error).__name__}: "
                raise PerturbQAError(f"{self.path.name}, cell {cell.number}: {kind}{first_line(error)}") from error
            if "parameters" in cell.tags or "injected-parameters" in cell.tags:
                shell.variables.update(parameters)
        return shell.variables

    def _default_of(self, parameter: str) -> object:
        for statement in ast.parse(self.source("parameters")).body:
            if parameter in assigned_names(ast.unparse(statement)):
                try:
                    return ast.literal_eval(getattr(statement, "value", statement))
                except ValueError as error:
                    raise PerturbQAError(f"{self.path}: write its parameter {parameter!r} as a plain value") from error
        return None


def listed_notebooks() -> list[Path]:
    """Return the book's notebooks in the order of its menu, which fixes the numbers of the runs."""
    menu = (sources_folder() / "_toc.yml").read_text(encoding="utf-8")
    return [sources_folder() / f"{name}.ipynb" for name in regex.findall(r"(?m)notebooks/\w+$", menu)]


def book_notebooks() -> list[Notebook]:
    """Return those of the book's notebooks that declare runs."""
    return [notebook for notebook in map(Notebook, listed_notebooks()) if notebook.source("grid")]


def book_grid(study: "Study") -> Grid:
    """Return what all the book's notebooks ask of this study."""
    notebooks = book_notebooks()
    if not study.manifest:  # a published study may have the parameters of chapters that are gone
        known = dict.fromkeys(name for notebook in notebooks for name in notebook.preset_parameters)
        require_parameters(study.config.parameters, known, "In the setting 'parameters': ")
    grids = [notebook.grid({"preset": study}) for notebook in notebooks]
    measurements = dict.fromkeys(measurement for grid in grids for measurement in grid.measurements)
    return Grid(study, [job for grid in grids for job in grid.jobs], list(measurements))


def assigned_names(source: str) -> list[str]:
    """Return the variables that a parameters cell assigns."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise PerturbQAError(f"A parameters cell holds plain assignments, unlike {line!r}") from error
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def require_parameters(names: Iterable[str], known: Iterable[str], place: str = "") -> None:
    """Refuse the first name that is not `known`. `place` begins the message."""
    for name in names:
        if name not in known:
            is_setting = name in Config.model_fields and "settings" in known
            hint = f"it is a setting, so give settings={{{name!r}: ...}}" if is_setting else suggestion(name, known)
            raise PerturbQAError(f"{place}Unknown parameter {name!r}; {hint}")


def _allow_imports_beside(notebook: Path) -> None:
    """Set the import path as the kernel of `reproduce` has it. It stays, as the notebook's functions run later."""
    current = str(Path.cwd())
    if current not in sys.path:
        packages = [place for place, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(packages, default=0), current)  # IPython's place for it: after the standard library
    beside = str(notebook.resolve().parent)
    if beside not in sys.path:
        sys.path.append(beside)
