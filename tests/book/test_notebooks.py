import ast
import json
import re

import nbformat
import pytest
from support import ROOT, finish, start

from perturbqa import PerturbQAError
from perturbqa.config import Config
from perturbqa.notebook import open_study

NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
every_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS.values(), ids=NOTEBOOKS)


def defaults(notebook):
    """Fails unless the cell is plain assignments, which is all that papermill and Colab's forms understand."""
    return {node.targets[0].id: ast.literal_eval(node.value) for node in ast.parse(notebook.cells[0].source).body}


def open_with(**parameters):
    """As papermill does: a second cell after the notebook's own."""
    notebook = NOTEBOOKS["adversarial"]
    injected = "# Parameters\n" + "\n".join(f"{name} = {value!r}" for name, value in parameters.items())
    return open_study(defaults(notebook) | parameters | {"In": ["", notebook.cells[0].source, injected]})


@every_notebook
def test_a_notebook_is_clean_parameterized_and_reads_published_records_by_default(notebook):
    assert "parameters" in notebook.cells[0].metadata.tags
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert defaults(notebook)["preset"] == "published"
    assert notebook.cells[0].source.count("# @param") == len(defaults(notebook))


@every_notebook
def test_all_notebooks_share_their_overrides_and_install_cell(notebook):
    reference = NOTEBOOKS["adversarial"]
    assert defaults(reference).items() <= defaults(notebook).items()
    assert notebook.cells[2].source == reference.cells[2].source
    assert not re.search(r'"(-U|--upgrade)"', notebook.cells[2].source)


@every_notebook
def test_a_notebooks_own_parameters_are_declared_and_shadow_no_setting(notebook):
    own = defaults(notebook).keys() - defaults(NOTEBOOKS["adversarial"]).keys()
    declared = re.search(r"own ?= ?(\[.*?\])", "".join(cell.source for cell in notebook.cells), re.DOTALL)
    assert own == set(ast.literal_eval(declared[1]) if declared else [])
    assert not own & Config.model_fields.keys()


def test_text_from_dash_p_is_never_iterated():
    config = open_with(preset="demo", conditions="none", seeds="[1, 2]", overlap=9, settings='{"epochs": 3}').config
    assert (config.conditions, config.seeds, config.overlap, config.epochs) == (("none",), (1, 2), 9, 3)
    with pytest.raises(PerturbQAError, match="'seeds' cannot be 'one'"):
        open_with(preset="demo", seeds="one")


def test_drive_outside_colab_is_an_error():
    with pytest.raises(PerturbQAError, match="only on Colab"):
        open_with(preset="demo", drive_folder="mine")


def run_papermill(name, folder, **parameters):
    options = [part for key, value in parameters.items() for part in ("-p", key, value)]
    return start(
        ROOT / "notebooks" / f"{name}.ipynb", "result.ipynb", *options, launcher=["-m", "papermill"], cwd=folder
    )


def test_a_misspelt_parameter_stops_papermill_before_any_work(tmp_path):
    process = run_papermill("training", tmp_path, preset="demo", lamdas=5)
    assert "Unknown parameter 'lamdas'; did you mean 'lambdas'?" in process.communicate()[1]
    assert process.returncode != 0 and not (tmp_path / "out").exists()


def test_a_lone_notebook_trains_what_it_needs_and_keeps_no_progress_bar(tmp_path, tiny_settings):
    own = {"preset": "demo", "condition": "del_que", "epochs": 3, "train_size": 128}  # long enough for a bar
    finish(run_papermill("training", tmp_path, **tiny_settings | own))
    assert len(list(tmp_path.glob("out/demo/checkpoints/*/del_que-seed0-*"))) == 1
    outputs = json.dumps([cell.get("outputs") for cell in nbformat.read(tmp_path / "result.ipynb", 4).cells])
    assert "96 steps of 4" in outputs and "image/svg+xml" in outputs
    assert "step/s" not in outputs and "\\r" not in outputs
