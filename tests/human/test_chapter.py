import re

import nbformat
import pytest
from support import ROOT

from perturbqa import PerturbQAError, load_config
from perturbqa.human.chapter import export_study, paper_scores, score_study
from perturbqa.human.folder import read_kit
from perturbqa.rendering.kernel import use_own_kernel
from perturbqa.reproduce import execute_notebook


def test_the_papers_scores_are_table_4s():
    cells = re.findall(r"<td>(.*?)</td>", paper_scores().markup)
    assert cells[:6] == ["People", "91.2", "28.1", "0.1", "10.8", "53.2"]
    assert cells[6:12] == ["BERT-base", "88.0", "54.2", "10.2", "26.5", "83.9"]


def test_the_notebooks_parameters_export_and_score(folder, scripted, tmp_path):
    config = load_config("demo")
    assert "8 tasks" in export_study(config, "sample_dev", str(tmp_path / "new"), 2, 0).markup
    assert len(read_kit(tmp_path / "new").tasks) == 8
    files = f"{scripted((1, 'a', 'cat'), name='a.csv')}, {scripted((1, 'b', None), name='b.csv')}"
    markup = score_study(config, str(folder), files).markup
    assert "<td>33.3</td>" in markup and "nobody answered" in markup
    with pytest.raises(PerturbQAError, match="needs 'kit_folder'"):
        score_study(config, "", files)


def test_the_notebook_shows_the_widget_and_invents_no_results(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", "")  # so that what use_own_kernel sets is undone
    use_own_kernel(tmp_path / "jupyter")
    parameters = {"preset": "paper", "out": str(tmp_path / "out"), "try_per_perturbation": 1}
    execute_notebook(ROOT / "notebooks" / "human_evaluation.ipynb", tmp_path / "done.ipynb", parameters)
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    shown = "".join(output.get("data", {}).get("text/html", "") for c in cells for output in c.get("outputs", []))
    assert shown.count('"task_id"') == 4 and "no human results of our own" in shown
    assert not (tmp_path / "out").exists()
