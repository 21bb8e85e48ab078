import ast
import json
import re
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import nbclient
import nbformat
import papermill
import pytest
from support import ROOT, finish, start

from perturbqa import PerturbQAError
from perturbqa.notebook import open_study

NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}
TUTORIAL = NOTEBOOKS.pop("tutorial")  # it has no study, and keeps its outputs
FINDINGS = {path.stem: path.read_text("utf-8") for path in sorted((ROOT / "book" / "findings").glob("*.md"))}


def code_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_clean_and_papermill_knows_each_of_its_parameters(name):
    notebook = NOTEBOOKS[name]
    setup, parameters, *_ = code_of(notebook)
    assert setup.source == code_of(TUTORIAL)[0].source and not re.search("-U|--upgrade", setup.source)
    # Plain assignments are all that papermill and Colab's forms understand.
    defaults = {node.targets[0].id: ast.literal_eval(node.value) for node in ast.parse(parameters.source).body}
    assert list(papermill.inspect_notebook(ROOT / "notebooks" / f"{name}.ipynb")) == list(defaults)
    assert {"settings", "config", "data_dir", "out"} < defaults.keys()
    assert defaults["preset"].startswith("published") and notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.slow
@pytest.mark.parametrize("name", FINDINGS)
def test_over_the_published_runs_a_chapter_shows_all_its_findings(run_notebook, name):
    """If the runs have changed, check the findings, and then give them the new stamp."""
    sections = re.findall(r"(?m)^## (\w+)$", FINDINGS[name])
    cells = [cell.source for cell in code_of(NOTEBOOKS[name])]
    last = next(index for index, source in enumerate(cells) if "= Findings(" in source)
    page = run_notebook(name, edit=lambda source: source if source in cells[: last + 1] else "")
    assert page["findings"].stamp in FINDINGS[name].partition("\n")[0]
    asked = re.findall(r'findings(?:\("|\.)(\w+)', "".join(cells))
    assert set(asked) - {"stamp"} == set(sections) and all(map(page["findings"], sections))


@pytest.mark.parametrize(
    "change",
    [
        {"conditions": "none,all"},
        {"metric": "em"},
        {"preset": "published/minilm"},
        {"edit": lambda source: source.replace("recipe.models", "recipe.models[:1]")},
    ],
    ids=["fewer runs", "another measure", "another study", "an edited grid"],
)
def test_over_anything_else_it_opens_with_its_own_result(run_notebook, change):
    page = run_notebook("adversarial", **change)
    assert not page["said"] and re.search("<caption>(.*?)<", page["shown"])[1].startswith("This run: ")


def test_a_study_is_never_swapped_for_another():
    with pytest.raises(PerturbQAError, match="'published/minilm' preset only reads"):
        open_study("published/minilm", {"train_size": 800}).frame("adversarial")


def test_the_untrained_model_ends_the_training_chapter_without_an_error(run_notebook):
    assert "it has no curves" in run_notebook("training", condition="untrained")["shown"]


def test_text_from_dash_p_is_never_iterated():
    study = open_study("demo", '{"epochs": 3, language: no}', conditions="none", seeds="[1, 2]")
    config = study.config
    assert (config.conditions, config.seeds, config.epochs, config.language) == (("none",), (1, 2), 3, "no")
    assert study.parameter("weights", "0.1,1", list[float]) == [0.1, 1]
    with pytest.raises(PerturbQAError, match="'seeds' cannot be 'one'"):
        open_study("demo", seeds="one")
    with pytest.raises(PerturbQAError, match="Parameter 'weights' cannot be 'one'"):
        study.parameter("weights", "one", list[float])


def test_drive_outside_colab_is_an_error():
    with pytest.raises(PerturbQAError, match="only on Colab"):
        open_study("demo", drive_folder="mine")


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A stand-in for Colab with no GPU. The value lists what its Drive was asked to do."""
    calls = []
    drive = SimpleNamespace(mount=lambda _: calls.append("mount"), flush_and_unmount=lambda: calls.append("flush"))
    for name in ("google", "google.colab"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__spec__=ModuleSpec(name, None)))
    monkeypatch.setitem(sys.modules, "google.colab.drive", drive)
    monkeypatch.setattr("perturbqa.notebook._mount_points", set())  # those of earlier tests
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PERTURBQA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return calls


def test_on_colab_with_no_gpu_a_chapter_names_a_missing_run_and_trains_nothing(colab, tmp_path, tiny_settings):
    with pytest.raises(PerturbQAError, match="lacks the records of tiny-roberta, none, seed 0.*run_study"):
        open_study("demo", tiny_settings, drive_folder="mine").frame("other_domains")
    assert not list(tmp_path.rglob("checkpoints"))
    assert not open_study("demo").read_only  # the demo is meant for a CPU
    (tmp_path / "nvidia-smi").touch(0o755)
    assert not open_study("demo", drive_folder="mine").read_only


def test_run_study_asks_for_a_gpu_spares_drive_and_ends_by_flushing_it(colab, run_notebook, tiny_settings, tmp_path):
    own = {
        "preset": "demo",
        "conditions": "none,shuf_sent",
        "search": [],
        "parameters.keep_weights": False,
        "drive_folder": "mine",
    }
    run_notebook(
        "run_study", lambda source: source.replace("study, grid)", "study, grid, False)"), **tiny_settings | own
    )
    assert NOTEBOOKS["run_study"].metadata.accelerator == "GPU" and colab == ["mount", "flush", "mount"]
    assert list(tmp_path.rglob("manifest.json")) and not list(tmp_path.rglob("*.safetensors"))


def run_papermill(name, folder, *flags, **parameters):
    options = [part for key, value in parameters.items() for part in ("-p", key, value)]
    notebook = ROOT / "notebooks" / f"{name}.ipynb"
    return start(notebook, "result.ipynb", *flags, *options, launcher=["-m", "papermill"], cwd=folder)


def test_a_misspelt_parameter_stops_papermill_before_any_work(tmp_path):
    process = run_papermill("training", tmp_path, lamdas=5)
    assert "Unknown parameter 'lamdas'; did you mean 'lambdas'?" in process.communicate()[1]
    assert process.returncode != 0 and not nbformat.read(tmp_path / "result.ipynb", 4).cells[-3].get("outputs")


def test_a_chapter_that_the_study_has_nothing_for_ends_early_with_no_error(tmp_path):
    finish(run_papermill("adversarial", tmp_path, "--inject-paths", adversarial_data="[]"))
    outputs = json.dumps([cell.get("outputs") for cell in nbformat.read(tmp_path / "result.ipynb", 4).cells])
    assert "This study has no adversarial_data." in outputs and "<table" not in outputs


def test_a_lone_notebook_trains_what_it_needs_and_keeps_no_progress_bar_and_none_of_our_findings(
    tmp_path, tiny_settings
):
    settings = json.dumps(
        tiny_settings | {"epochs": 3, "train_size": 128, "conditions": "del_que"}
    )  # long enough for a bar
    errors = finish(run_papermill("training", tmp_path, preset="demo", out="mine", settings=settings))[1]
    assert len(list(tmp_path.glob("mine/checkpoints/*/del_que-seed0-*"))) == 1 and "unknown" not in errors.lower()
    executed = (tmp_path / "result.ipynb").read_text("utf-8")
    assert "96 steps of 4" in executed and "image/svg+xml" in executed and "This run: means" in executed
    assert not re.search(r"step/s|\\r|What we found|MiniLM study", executed)


@pytest.mark.slow
def test_a_second_run_all_takes_no_variable_for_a_parameter(tmp_path):
    cells = code_of(NOTEBOOKS["perturbations"])
    between, last = map(nbformat.v4.new_code_cell, ["epochs = config = 99", "assert study.config.epochs == 2"])
    once, again = ([nbformat.v4.new_code_cell(cell.source) for cell in cells] for _ in range(2))
    twice = nbformat.v4.new_notebook(cells=[*once, between, *again, last])
    nbclient.execute(twice, cwd=tmp_path, kernel_name="python3")
    assert last.execution_count == len(twice.cells)


@pytest.mark.slow
def test_two_studies_of_one_model_stay_apart_on_the_first_page(run_notebook):
    own = {"preset": "published/minilm", "seeds": "0", "more_seeds": "[]", "conditions": "none,all"}
    page = run_notebook("index", **own, beside="published/minilm")
    seeds = page["found"].query("model.str.startswith('our')").groupby("model", sort=False)["seeds"].first()
    assert seeds.to_dict() == {"our ms-marco-MiniLM-L6-v2": 1, "our ms-marco-MiniLM-L6-v2 (minilm)": 12}
    assert page["claims"]["model"].nunique() == 2 and not page["said"]
