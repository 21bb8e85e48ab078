"""Run notebooks in this interpreter, whatever other `python3` kernels the machine has."""

import json
import os
import sys
from pathlib import Path


def use_own_kernel(folder: Path) -> None:
    """Write a `python3` kernelspec into `folder`, and put it first on Jupyter's path."""
    kernel = folder / "kernels" / "python3"
    kernel.mkdir(parents=True, exist_ok=True)
    # The kernel logs its own orderly shutdown as an error. A failing cell is reported by whoever runs it.
    argv = [sys.executable, "-m", "ipykernel_launcher", "--log-level=CRITICAL", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Python 3", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("JUPYTER_PATH")]))
