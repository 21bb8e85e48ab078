"""The three places where we lean on how IPython and papermill work inside. Each says why no plain way exists."""

import os
import re
import runpy
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import Mock

from perturbqa.errors import PerturbQAError

_MAGICS_THAT_WRAP_CODE = ("time", "prun", "capture")
_MAGICS_THAT_NEED_A_KERNEL = ("cd", "pushd", "store", "reset", "reset_selective", "xdel", "run")


def end_notebook_quietly() -> NoReturn:
    """Skip the rest of a notebook, as if it had ended here.

    Only an exception stops "Run all". papermill takes one named SystemExit for a clean end, but the real one makes
    IPython print advice on how to quit. So this raises another class of that name, whose traceback is empty.
    """

    class SystemExit(Exception):
        def _render_traceback_(self) -> list[str]:
            return [""]

    raise SystemExit


def before_injected_parameters(check: Callable[[str, str], None]) -> None:
    """Have `check` called with the next cell's code and with papermill's parameters, before those take effect.

    papermill only warns of a parameter that the notebook lacks, and a notebook cannot see what it was given. But
    papermill adds a cell after the parameters cell, and IPython passes each cell through its input transformers.
    An error in a transformer stops the cell. IPython shows a transformer each cell twice.
    """
    from IPython import get_ipython  # here, as importing IPython slows each command

    next_cells: list[str] = []

    def transformer(lines: list[str]) -> list[str]:
        cell = "".join(lines)
        if len(next_cells) < 2 and cell not in next_cells:
            next_cells.append(cell)
        is_second_cell = len(next_cells) == 2 and next_cells[1] == cell
        if is_second_cell and cell.startswith("# Parameters\n"):  # papermill starts its cell with this line
            check(next_cells[0], cell)
        return lines

    if shell := get_ipython():
        shell.input_transformers_post.append(transformer)


class StandInShell:
    """Takes the place of `get_ipython()` while a notebook is only asked for its jobs.

    A real shell would take over this process, and would install packages and run commands for a mere `plan`.
    So a magic that can change the jobs is done here, or else refused, and the rest is skipped. Whatever is skipped is
    a `Mock`, since that accepts any call and any attribute that a user's cell may try on it.
    """

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {"__name__": "__main__", "get_ipython": lambda: self, "display": Mock()}

    def __getattr__(self, name: str) -> Mock:
        return Mock()  # such as `system`, which runs `!command`

    def run_cell(self, source: str) -> None:
        """Run a cell's code, with its magics."""
        from IPython.core.inputtransformer2 import TransformerManager  # here, as importing IPython slows each command

        exec(TransformerManager().transform_cell(source), self.variables)

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        """Do what `%%name line` does with the rest of its cell."""
        if name in _MAGICS_THAT_WRAP_CODE:
            self.run_cell(body)
        if name == "capture":
            self.variables |= {word: Mock() for word in line.split() if word.isidentifier()}
        if name in ("writefile", "file"):
            *flags, path = shlex.split(line)
            with Path(path).expanduser().open("a" if flags else "w", encoding="utf-8") as file:
                file.write(body)

    def run_line_magic(self, name: str, line: str) -> object:
        """Do what `%name line` does, and return its value."""
        if name in _MAGICS_THAT_WRAP_CODE:
            return self._evaluate(line)
        if name in ("env", "set_env"):
            _set_environment(name, line)
        elif name == "run" and re.fullmatch(r"\S+\.py", line.strip()):
            defined = runpy.run_path(line.strip(), run_name="__main__")
            self.variables |= {key: value for key, value in defined.items() if not key.startswith("__")}
        elif name in _MAGICS_THAT_NEED_A_KERNEL:
            raise _refusal(f"%{name} {line}")
        return None

    def getoutput(self, command: str) -> None:
        """Refuse `variable = !command`."""
        raise _refusal(f"!{command}")

    def _evaluate(self, line: str) -> object:
        """Run an expression or a statement, and return the value of an expression."""
        try:
            expression = compile(line, "<magic>", "eval")
        except SyntaxError:
            self.run_cell(line)
            return None
        return eval(expression, self.variables)


def _set_environment(magic: str, line: str) -> None:
    if re.search(r"[${]", line):  # IPython would fill in a variable
        raise _refusal(f"%{magic} {line}")
    if assignment := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", line.strip()):
        os.environ[assignment[1]] = assignment[2]


def _refusal(code: str) -> PerturbQAError:
    return PerturbQAError(
        f"`{code.strip()}` may change the notebook's jobs, and only a kernel can run it. "
        "Write it in plain Python, or move it below the cell tagged `grid`"
    )
