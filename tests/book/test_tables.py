"""The notebook `tables`: the paper's tables for our models, and for a reader's."""

import statistics

import pandas as pd
import pytest

from perturbqa import Study
from perturbqa.display.tables import styled


def test_a_readers_model_gets_each_table_as_latex_and_csv_and_the_figure(run_notebook, tiny_settings, tmp_path):
    given = tiny_settings | {"seeds": "0,1", "conditions": "none,del_que", "search": []}
    page = run_notebook("tables", preset="demo", **given)
    (folder,) = (tmp_path / "out" / "demo" / "tables").iterdir()
    names = {f"table{number}.{kind}" for number in (3, 4, 5, 6) for kind in ("tex", "csv")}
    assert {path.name for path in folder.iterdir()} == names | {"figure.pdf"}
    assert folder.name in page["shown"] and b"/FontFile2" in (folder / "figure.pdf").read_bytes()

    rows = Study("demo", **given).frame("cross_perturbation").query("condition == 'del_que' and view == 'del_que'")
    by_seed = [rows[rows["seed"] == seed]["entropy"].mean() for seed in (0, 1)]
    cell = f"{statistics.mean(by_seed):.2f} ± {statistics.stdev(by_seed):.2f}"
    table = pd.read_csv(folder / "table3.csv", index_col=[0, 1])
    assert table.loc[("tiny-roberta", "del_que"), "del_que"] == cell
    assert table.loc[("paper's BERT", "none"), "del_que"] == "7.03 ± 1.10"
    assert set(table.index.get_level_values("condition")) == {"none", "del_que"}
    assert cell.replace("±", r"$\pm$") in (folder / "table3.tex").read_text("utf-8")


def test_the_tables_of_other_runs_go_to_another_folder(run_notebook, tiny_settings, tmp_path):
    for seed in (0, 1):
        run_notebook("tables", preset="demo", conditions="none", seeds=seed, **tiny_settings)
    assert len(list((tmp_path / "out" / "demo" / "tables").iterdir())) == 2


@pytest.mark.slow
def test_our_cell_stands_above_the_papers_and_nothing_is_saved_unasked(run_notebook, tmp_path):
    table = run_notebook("tables")["side_by_side"](4).data
    assert table.loc[("bert-base-uncased", "none"), "clean"] == "87.9\n88.0 ± 0.03"
    assert table.loc[("paper's people", "none"), "shuf_word"] == "10.8"
    assert table.shape == (13, 5) and not list(tmp_path.iterdir())


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    styled(pd.DataFrame({"@x": [-1.0]}, index=["=1+1"]), "").save(tmp_path / "table")
    assert (tmp_path / "table.csv").read_text("utf-8-sig").splitlines() == [",'@x", "'=1+1,-1.0"]
