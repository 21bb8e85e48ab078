"""The commands on a notebook of the user's: its magics, its imports, its executed copy and its publication."""

import json
import os
import sys
from pathlib import Path

import nbformat
import pytest
from support import cli

from perturbqa import PerturbQAError
from perturbqa.rendering.copies import write_copy
from perturbqa.study.grid import Notebook
from perturbqa.study.store import read_manifest


@pytest.fixture
def notebook(tmp_path, monkeypatch, tiny_settings):
    """Writes a sweep of lambda, with one cell `above` its grid and one `below`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.delitem(sys.modules, "sweep_helper", raising=False)
    settings = tiny_settings | {"search": []}

    def write(name="sweep.ipynb", above="", below="", condition="del_que"):
        cells = [
            (["parameters"], f'preset = "demo"\nweights = [0.1]\nsettings = {settings!r}'),
            ([], above),
            ([], "from perturbqa import Study, Test\nstudy = Study(preset, **settings)"),
            (["grid"], f'jobs = [study.job("{condition}", 0, [Test("sample_dev")], lambdas=w) for w in weights]'),
            ([], below),
        ]
        made = [nbformat.v4.new_code_cell(source, metadata={"tags": tags}) for tags, source in cells]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        Path(name).parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernel}), name)
        return Path(name)

    return write


def weights_in(path):
    return [job.run.terms[0][1] for job in Notebook(path).grid({}).jobs]


@pytest.mark.parametrize(
    "above",
    [
        "%%time\nweights = [5]",
        "%%capture shown --no-stderr\nweights = [5]",
        "%%capture\n%%time\n!false\nweights = [5]",
        "%%prun -q\nweights = [5]",
        "%time weights = [5]",
        "weights = %time [2 + 3]",
        "%env SWEEP_WEIGHT=5\nimport os\nweights = [float(os.environ['SWEEP_WEIGHT'])]",
        "%run five.py",
        "%matplotlib inline\n%pip install nothing\nweights = [5]",
    ],
)
def test_code_under_a_magic_counts(notebook, above):
    Path("five.py").write_text("weights = [5]")
    assert weights_in(notebook(above=above)) == [5]


def test_a_file_that_a_cell_writes_is_not_left_stale(notebook):
    Path("mine.py").write_text("old")
    weights_in(notebook(above="%%writefile mine.py\nnew"))
    assert Path("mine.py").read_text() == "new\n"


@pytest.mark.parametrize("above", ["%cd elsewhere", "%store -r weights", "weights = !cat weights.txt", "%run a.ipynb"])
def test_a_magic_that_may_change_the_jobs_and_needs_a_kernel_is_refused(notebook, above):
    with pytest.raises(PerturbQAError, match=r"sweep.ipynb, cell 2: `.*` may change the notebook's jobs"):
        weights_in(notebook(above=above))


@pytest.mark.parametrize("folder", [".", "mine"])
def test_a_notebook_imports_a_file_beside_it_or_in_the_current_folder(notebook, folder):
    path = notebook("mine/sweep.ipynb", above="from sweep_helper import weights")
    Path(folder, "sweep_helper.py").write_text("weights = [5]")
    assert weights_in(path) == [5]


def test_the_kernel_imports_it_too_and_under_read_only_no_later_cell_trains(notebook):
    path = notebook("mine/sweep.ipynb", "from sweep_helper import weights", "study.training(study.run('none'))")
    Path("mine/sweep_helper.py").write_text("weights = []")
    refused = cli("reproduce", path, "--read-only")
    assert "sweep.ipynb, cell " in refused.stderr and "nothing is trained here" in refused.stderr
    assert not list(Path("out").rglob("training.json.gz"))


def test_notes_in_the_executed_copy_are_never_replaced(notebook):
    path = notebook(above="weights = []", below="1 / 0")
    assert "ZeroDivisionError" in cli("reproduce", path).stderr
    assert cli("reproduce", notebook(above="weights = []")).exit_code == 0  # over the copy of the failure
    copy = Path("out/demo/_build/sweep.ipynb")
    noted = nbformat.read(copy, 4)
    noted.cells.append(nbformat.v4.new_markdown_cell("My notes"))
    nbformat.write(noted, copy)
    refused = cli("reproduce", notebook())
    assert refused.exit_code == 1 and "has been edited" in refused.stderr and "Training" not in refused.stderr
    assert "My notes" in copy.read_text() and not list(copy.parent.glob("*.kept"))


def test_a_copy_from_an_earlier_release_is_kept_if_it_differs(notebook):
    write_copy(nbformat.read(notebook(), 4), notebook("same.ipynb"))
    write_copy(nbformat.read(notebook(), 4), notebook("noted.ipynb", below="# My notes"))
    (kept,) = Path().glob("*.kept")
    assert "My notes" in kept.read_text() and "My notes" not in Path("noted.ipynb").read_text()


def test_only_an_edit_of_the_same_notebook_may_drop_published_records(notebook):
    def publish(path, **parameters):
        grid = Notebook(path).grid(parameters)
        grid.study.complete_all(grid)
        return cli("publish", "out/demo", "--to", "public")

    def published():
        assert all(Path("public", name).is_file() for name in read_manifest(Path("public")).records)
        return list(json.loads(Path("public/manifest.json").read_text())["lambdas"].values())

    assert publish(notebook()).exit_code == 0
    others = [publish(notebook(name, condition="del_func")) for name in ("other.ipynb", "elsewhere/sweep.ipynb")]
    for refused in [*others, publish(notebook(), weights=[1])]:
        assert refused.exit_code == 1 and "holds another study" in refused.stderr
    assert published() == [{"del_que": 0.1}]
    assert publish(notebook(condition="del_func")).exit_code == 0 and published() == [{"del_func": 0.1}]
    assert publish(notebook(condition="del_func"), weights=[0.1, 1]).exit_code == 0 and len(published()) == 2
