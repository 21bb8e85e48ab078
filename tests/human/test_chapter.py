import nbformat
import pytest
from support import ROOT

from perturbqa import PerturbQAError
from perturbqa.human.folder import read_kit
from perturbqa.rendering.kernel import use_own_kernel
from perturbqa.reproduce import execute_notebook


def test_the_notebooks_parameters_export_and_score(run_notebook, folder, scripted, tmp_path):
    page = run_notebook("human_evaluation", export_from="sample_dev", kit_folder="new", per_perturbation=2)
    assert "8 tasks" in page["shown"] and len(read_kit(tmp_path / "new").tasks) == 8
    assert page["rows"].query('model == "paper\'s people"')["f1"].tolist() == [91.2, 28.1, 0.1, 10.8, 53.2]
    files = f"{scripted((1, 'a', 'cat'), name='a.csv')}, {scripted((1, 'b', None), name='b.csv')}"
    markup = run_notebook("human_evaluation", kit_folder=str(folder), answer_files=files)["shown"]
    assert "<td>33.3</td>" in markup and "nobody answered" in markup
    with pytest.raises(PerturbQAError, match="need 'kit_folder'"):
        run_notebook("human_evaluation", answer_files=files)


def test_the_notebook_shows_the_widget_and_invents_no_results(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", "")  # so that what use_own_kernel sets is undone
    use_own_kernel(tmp_path / "jupyter")
    parameters = {"preset": "paper", "out": str(tmp_path / "out"), "try_per_perturbation": 1}
    execute_notebook(ROOT / "notebooks" / "human_evaluation.ipynb", tmp_path / "done.ipynb", parameters)
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    shown = "".join(output.get("data", {}).get("text/html", "") for c in cells for output in c.get("outputs", []))
    assert shown.count('"task_id"') == 4 and "The answers to study" not in shown
    assert not (tmp_path / "out").exists()
