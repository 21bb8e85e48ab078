"""What IPython's magics do while a notebook is only asked for its jobs."""

import os
import re
import runpy
import shlex
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from perturbqa.errors import PerturbQAError

_WRAP_CODE = ("time", "prun", "capture")
_CANNOT_BE_FOLLOWED = ("cd", "pushd", "store", "reset", "reset_selective", "xdel")


class Shell:
    """Stands in for `get_ipython()`. What can change the jobs is done, or else refused, and the rest is skipped.

    A real shell would take over this process, and would install packages and run commands for a mere `plan`.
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
        if name in _WRAP_CODE:
            self.run_cell(body)
        if name == "capture":
            self.variables |= {word: Mock() for word in line.split() if word.isidentifier()}
        if name in ("writefile", "file"):
            *flags, path = shlex.split(line)
            with Path(path).expanduser().open("a" if flags else "w", encoding="utf-8") as file:
                file.write(body)

    def run_line_magic(self, name: str, line: str) -> object:
        """Do what `%name line` does, and return its value."""
        if name in _WRAP_CODE:
            try:
                expression = compile(line, f"%{name}", "eval")
            except SyntaxError:
                self.run_cell(line)
            else:
                return eval(expression, self.variables)
        elif name in ("env", "set_env") and (assignment := re.fullmatch(r"(\w+)\s*[= ]\s*([^${]*)", line.strip())):
            os.environ[assignment[1]] = assignment[2]
        elif name == "run" and re.fullmatch(r"\S+\.py", line.strip()):
            defined = runpy.run_path(line.strip(), run_name="__main__")
            self.variables |= {key: value for key, value in defined.items() if not key.startswith("__")}
        elif name in (*_CANNOT_BE_FOLLOWED, "run") or (name in ("env", "set_env") and re.search(r"[${]", line)):
            raise _refusal(f"%{name} {line}")
        return None

    def getoutput(self, command: str) -> None:
        """Refuse `variable = !command`."""
        raise _refusal(f"!{command}")


def _refusal(code: str) -> PerturbQAError:
    return PerturbQAError(
        f"`{code.strip()}` may change the notebook's jobs, and only a kernel can run it. "
        "Write it in plain Python, or move it below the cell tagged `grid`"
    )
