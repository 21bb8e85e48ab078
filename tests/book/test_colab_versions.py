"""Under Colab's versions, every notebook runs with its defaults and warns of nothing. `make test-colab` runs this."""

import os
import re
import subprocess
import sys
from importlib import metadata

import nbformat
import pytest
from packaging.requirements import Requirement
from support import ROOT

from perturbqa.rendering.kernel import use_own_kernel

pytestmark = pytest.mark.skipif(not os.environ.get("PERTURBQA_TEST_COLAB"), reason="needs `make test-colab`")

REPLACED = ("chardet", "requests")  # by the install of perturbqa


def warnings_of(path, folder):
    """Runs a notebook as a user would. Returns what its cells wrote to standard error, and the terminal's warnings."""
    command = [sys.executable, "-m", "papermill", path, "result.ipynb", "--no-progress-bar"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    outputs = [output for cell in nbformat.read(folder / "result.ipynb", 4).cells for output in cell.get("outputs", [])]
    in_cells = [output.text for output in outputs if output.get("name") == "stderr"]
    return in_cells + re.findall(r".*\wWarning\b.*", result.stderr)


@pytest.fixture(autouse=True)
def _this_interpreter_is_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", "")
    use_own_kernel(tmp_path / "jupyter")


def test_installing_perturbqa_left_colabs_versions_in_place():
    lines = (ROOT / "colab-requirements.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    changed = [pin.name for pin in pins if metadata.version(pin.name) not in pin.specifier]
    assert sys.version_info[:2] == (3, 13) and tuple(changed) == REPLACED


def test_a_warning_is_noticed(tmp_path):
    cell = nbformat.v4.new_code_cell("import pandas as pd\n_ = pd.Series([1, None], dtype=object).fillna(0)")
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel}), tmp_path / "old.ipynb")
    assert "FutureWarning" in warnings_of(tmp_path / "old.ipynb", tmp_path)[0]


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_with_its_defaults_and_prints_no_warning(path, tmp_path):
    warnings = warnings_of(path, tmp_path)
    assert not warnings, "\n".join(warnings)
