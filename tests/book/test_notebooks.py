import ast
import json
import re
import sys
import zipfile
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import nbformat
import pytest
from support import ROOT, finish, start

from perturbqa import PerturbQAError
from perturbqa.config import Config
from perturbqa.notebook import flush_drive, open_study, read_study, study_options

NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
NOTEBOOKS.pop("tutorial", None)  # it has no study, and keeps its outputs
with zipfile.ZipFile(ROOT / "tests" / "released" / "stored.zip") as archive:
    names = [name for name in NOTEBOOKS if f"notebooks/{name}.ipynb" in archive.namelist()]
    RELEASED = {name: nbformat.reads(archive.read(f"notebooks/{name}.ipynb").decode(), 4) for name in names}
every_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS.values(), ids=NOTEBOOKS)


def code_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def defaults(notebook):
    """Fails unless the cell is plain assignments, which is all that papermill and Colab's forms understand."""
    assignments = ast.parse(code_of(notebook)[0].source).body
    return {node.targets[0].id: ast.literal_eval(node.value) for node in assignments}


def own_parameters(notebook):
    declared = re.findall(r"\bown ?= ?\[(.*?)\]", "".join(cell.source for cell in notebook.cells))
    return re.findall(r'"(\w+)"', "".join(declared))


def namespace_of(notebook, **parameters):
    """As papermill does: a second cell after the notebook's own."""
    injected = "# Parameters\n" + "\n".join(f"{name} = {value!r}" for name, value in parameters.items())
    return defaults(notebook) | parameters | {"In": ["", code_of(notebook)[0].source, injected]}


def open_with(**parameters):
    return open_study(namespace_of(NOTEBOOKS["adversarial"], **parameters), own=["metric"])


@every_notebook
def test_a_notebook_is_clean_parameterized_and_reads_published_records_by_default(notebook):
    assert "parameters" in code_of(notebook)[0].metadata.tags
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert defaults(notebook)["preset"].partition("/")[0] == "published" and len(defaults(notebook)) <= 8


@every_notebook
def test_all_notebooks_share_their_install_cell(notebook):
    assert code_of(notebook)[1].source == code_of(NOTEBOOKS["adversarial"])[1].source
    assert "%pip install" in code_of(notebook)[1].source and not re.search("-U|--upgrade", code_of(notebook)[1].source)


@every_notebook
def test_a_notebooks_own_parameters_are_declared_and_shadow_no_setting(notebook):
    shared = {"preset", "settings", "drive_folder"}
    assert defaults(notebook).keys() - shared - Config.model_fields.keys() == set(own_parameters(notebook))
    assert not any("perturbqa.analysis" in cell.source for cell in notebook.cells)


@pytest.mark.parametrize("name", RELEASED)
def test_every_parameter_of_the_release_is_still_accepted_and_has_its_effect(name):
    assert len(RELEASED) == 15
    released, notebook = defaults(RELEASED[name]), NOTEBOOKS[name]
    settings = {key: f"given {key}" for key in released if key in Config.model_fields}
    paths = {"out": "o", "data_dir": "d", "config": "c"}
    options = study_options(namespace_of(notebook, **released | settings | paths), own_parameters(notebook))
    assert len(settings) == 19 and {key: str(value) for key, value in options.items()} == settings | paths
    assert all(defaults(notebook)[key] == released[key] for key in released.keys() & set(own_parameters(notebook)))


@pytest.mark.parametrize(
    ("parameters", "preset"),
    [
        ({"metric": "em"}, "published/minilm"),
        ({"conditions": "none,all", "seeds": "0"}, "published/minilm"),
        ({"models": "deepset/tinyroberta-squad2"}, "published"),
        ({"train_size": 800}, "published"),
        ({"settings": {"ood_size": 100}}, "published"),
    ],
)
def test_a_call_that_counts_on_the_first_studys_records_still_gets_them_and_is_told(parameters, preset, monkeypatch):
    said = []
    monkeypatch.setattr("perturbqa.notebook.display", said.append)
    study = open_with(**parameters)
    assert study.preset == preset and len(study.frame("cross_perturbation"))
    assert ["reads published." in note.markup for note in said] == [True] * (preset == "published")


def test_a_named_preset_is_never_swapped():
    with pytest.raises(PerturbQAError, match="'published/minilm' preset only reads"):
        open_with(preset="published/minilm", train_size=800).frame("adversarial")


def test_a_released_call_for_the_untrained_model_still_ends_without_an_error(run_notebook):
    assert "it has no curves" in run_notebook("training", condition="untrained")["shown"]


def test_text_from_dash_p_is_never_iterated():
    config = open_with(preset="demo", conditions="none", seeds="[1, 2]", overlap=9, settings='{"epochs": 3}').config
    assert (config.conditions, config.seeds, config.overlap, config.epochs) == (("none",), (1, 2), 9, 3)
    with pytest.raises(PerturbQAError, match="'seeds' cannot be 'one'"):
        open_with(preset="demo", seeds="one")


def test_drive_outside_colab_is_an_error():
    with pytest.raises(PerturbQAError, match="only on Colab"):
        open_with(preset="demo", drive_folder="mine")


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A stand-in for Colab with no GPU. The value lists what its Drive was asked to do."""
    calls = []
    drive = SimpleNamespace(mount=lambda _: calls.append("mount"), flush_and_unmount=lambda: calls.append("flush"))
    for name in ("google", "google.colab"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__spec__=ModuleSpec(name, None)))
    monkeypatch.setitem(sys.modules, "google.colab.drive", drive)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PERTURBQA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return calls


def test_on_colab_with_no_gpu_a_chapter_names_a_missing_run_and_trains_nothing(colab, tmp_path, tiny_settings):
    namespace = namespace_of(NOTEBOOKS["provenance"], preset="demo", drive_folder="mine", **tiny_settings)
    with pytest.raises(PerturbQAError, match="lacks the records of tiny-roberta, none, seed 0.*run_study"):
        read_study(namespace).frame("other_domains")
    assert not list(tmp_path.rglob("checkpoints"))
    assert not read_study(namespace | {"drive_folder": ""}).read_only  # the demo is meant for a CPU
    (tmp_path / "nvidia-smi").touch(0o755)
    assert not read_study(namespace).read_only


def test_run_study_asks_for_a_gpu_and_ends_by_flushing_drive(colab):
    notebook = NOTEBOOKS["run_study"]
    assert notebook.metadata.accelerator == "GPU" and code_of(notebook)[-1].source == "flush_drive(globals())"
    flush_drive(namespace_of(notebook))
    assert colab == []
    flush_drive(namespace_of(notebook, drive_folder="mine"))
    assert colab == ["flush"]


def run_papermill(name, folder, **parameters):
    options = [part for key, value in parameters.items() for part in ("-p", key, value)]
    return start(
        ROOT / "notebooks" / f"{name}.ipynb", "result.ipynb", *options, launcher=["-m", "papermill"], cwd=folder
    )


def test_a_misspelt_parameter_stops_papermill_before_any_work(tmp_path):
    process = run_papermill("training", tmp_path, preset="demo", lamdas=5)
    assert "Unknown parameter 'lamdas'; did you mean 'lambdas'?" in process.communicate()[1]
    assert process.returncode != 0 and not (tmp_path / "out").exists()


def test_a_chapter_that_the_study_has_nothing_for_ends_early_with_no_error(tmp_path):
    finish(run_papermill("adversarial", tmp_path, adversarial_data="[]"))
    outputs = json.dumps([cell.get("outputs") for cell in nbformat.read(tmp_path / "result.ipynb", 4).cells])
    assert "This study has no adversarial_data." in outputs and "<table" not in outputs


def test_a_lone_notebook_trains_what_it_needs_and_keeps_no_progress_bar(tmp_path, tiny_settings):
    own = {"preset": "demo", "condition": "del_que", "epochs": 3, "train_size": 128}  # long enough for a bar
    finish(run_papermill("training", tmp_path, **tiny_settings | own))
    assert len(list(tmp_path.glob("out/demo/checkpoints/*/del_que-seed0-*"))) == 1
    outputs = json.dumps([cell.get("outputs") for cell in nbformat.read(tmp_path / "result.ipynb", 4).cells])
    assert "96 steps of 4" in outputs and "image/svg+xml" in outputs
    assert "step/s" not in outputs and "\\r" not in outputs
