"""Copies of the release's notebooks still run."""

import json
import zipfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from write_stored import SETTINGS

with zipfile.ZipFile(Path(__file__).with_name("stored.zip")) as archive:
    NAMES = sorted(Path(name).stem for name in archive.namelist() if name.endswith(".ipynb"))

pytestmark = [pytest.mark.parametrize("name", NAMES), pytest.mark.filterwarnings("ignore:FigureCanvasAgg")]


def run(name, **parameters):
    """The notebook's code, with parameters injected as papermill does. Returns the study that it opened."""
    matplotlib.use("agg")
    cells = json.loads(Path("notebooks", f"{name}.ipynb").read_bytes())["cells"]
    first, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    injected = "# Parameters\n" + "".join(f"{key} = {value!r}\n" for key, value in parameters.items())
    namespace = {"In": [first, injected]}
    for code in (first, injected, *rest):
        exec(code, namespace)
        plt.close("all")
    return namespace.get("study")


def test_on_a_stored_study(expected, name):
    assert len(NAMES) == 15
    study = run(name, preset="demo", out="study", plugins="mine.py", settings=SETTINGS)
    assert not Path("study/checkpoints").exists(), "it trained again"
    assert name == "audit" or "backwards" in study.config.conditions


@pytest.mark.slow
def test_on_the_published_study(expected, name):
    study = run(name)
    assert name == "audit" or study.config.models == ("deepset/tinyroberta-squad2",)
    assert not Path("out").exists()
