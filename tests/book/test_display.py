import re
import shutil
import subprocess
from itertools import pairwise

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from support import example, qa, squad, write

from perturbqa import PerturbQAError, Study, load_config, results
from perturbqa.data.sources import SOURCES
from perturbqa.display.figures import plot_intervals, use_book_style
from perturbqa.display.origin import about
from perturbqa.display.passages import before_and_after, shaded, show_views
from perturbqa.display.tables import interval_table
from perturbqa.display.verdicts import verdict_table

HOSTILE = "<script>x</script> $a$"


@pytest.fixture(autouse=True)
def _own_style():
    with plt.rc_context():
        use_book_style()
        yield
    plt.close("all")


def one_interval(low, high, name="all"):
    return pd.DataFrame({"condition": [name], "test": name, "value": 0.0, "low": low, "high": high})


@pytest.mark.parametrize(("low", "high"), [(-15.3, 5.0), (-0.1, 0.24), (-40.0, 4.0), (-0.016, 0.002)])
def test_the_numbers_under_an_interval_plot_stand_apart(low, high):
    axes = plot_intervals(one_interval(low, high), "condition", "test", "F1")
    axes.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert len(boxes) >= 3
    assert min(right.x0 - left.x1 for left, right in pairwise(boxes)) > boxes[0].height / 2


def test_each_bar_lies_in_its_own_band():
    found = pd.concat([one_interval(-1, 2, "a"), one_interval(-3, 4, "b")]).assign(test="t")
    axes = plot_intervals(found, "condition", "test", "F1")
    assert [bar.tolist() for bar in axes.collections[0].get_segments()] == [[[-1, 0], [2, 0]], [[-3, 1], [4, 1]]]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]


def test_a_table_shows_no_interval_where_there_is_none():
    found = pd.concat([one_interval(-0.04, 1.26, "a"), one_interval(float("nan"), float("nan"), "b")]).assign(test="t")
    assert list(interval_table(found, "condition", "test", "").data["t"]) == ["+0.0\n[+0.0,\xa0+1.3]", "+0.0"]


def test_users_text_stays_text():
    passage = show_views(load_config(), example("<script>x</script> & <i>y</i>.", "<i>y", "<u>Who?")).markup
    assert "<mark>&lt;i&gt;y</mark>" in passage and "<i>" not in passage and "<u>" not in passage
    words = pd.DataFrame({"id": ["q"], "start": 1.0, "end": 0.0} | dict.fromkeys(["view", "question", "word"], HOSTILE))
    claims = pd.DataFrame({"model": [HOSTILE], "claim": "ood", "verdict": "holds"})
    table = interval_table(one_interval(0, 1, HOSTILE), "condition", "test", HOSTILE).to_html()
    for markup in (passage, table, shaded({HOSTILE: words}).markup, verdict_table(claims).markup):
        assert "&lt;script&gt;" in markup and "<script" not in markup


def test_a_claim_with_several_cases_counts_those_that_hold():
    cells = re.findall(r'<td class="\w+">(.*?)</td>', verdict_table(results.paper_claims(["ood", "seen"])).markup)
    assert cells == ["holds", "holds", "holds for 3 of 4", "holds"]


def test_the_worked_example_opens_on_shuffled_words_and_the_question_that_is_answered(first_study):
    study = first_study
    markup = before_and_after(study, [study.job(name, distributions=True) for name in ("untrained", "all")]).markup
    assert re.search(r"checked><label[^>]*>(.*?)<", markup)[1] == "Words shuffled" and markup.count("<label") == 5
    before = results.words(study, study.run("untrained"))
    shares = before.groupby("id")["start"].sum()
    questions = before.query("view == 'clean'").groupby("id")["question"].first().str.replace("'", "&#x27;")
    assert questions[shares.idxmax()] in markup and questions[shares.idxmin()] not in markup


def test_a_page_says_what_made_it_and_which_file_is_not_official(tmp_path, tiny_settings):
    write(tmp_path / SOURCES["nq"].file_name, squad(qa()))
    study = Study(out=tmp_path / "out", data_dir=tmp_path, **tiny_settings, conditions="none", ood_data="nq")
    box = about(study, study.grid("other_domains").jobs).markup
    assert all(fact in box for fact in ("demo", "tiny-roberta", "2 steps of 4", "NQ 1.", "not evidence"))
    assert (
        re.search("Not the official file.*: NQ", box)
        and "official" not in about(study, study.grid("cross_perturbation").jobs).markup
    )


def test_a_table_leaves_as_latex_that_compiles(tmp_path):
    names = ["del_func", "[λ] 50% & #1 {~^\\}", "*<b>$"]
    found = pd.concat(one_interval(-1, 2, name) for name in names).assign(model="my_model", size=0.001)
    latex = interval_table(found, ["model", "size", "condition"], "test", "% of F1_x").to_latex()
    assert r"my\_model & 0.001 & del\_func & +0.0 {[}-1.0,~+2.0] & -- & -- \\" in latex
    assert r"\caption{\% of F1\_x}" in latex and "tdpre" not in latex and latex.isascii()
    if not shutil.which("pdflatex"):
        pytest.skip("compiling needs pdflatex")
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_a_table_hides_no_result_behind_another():
    with pytest.raises(PerturbQAError, match="Two results have the same condition, test"):
        interval_table(pd.concat([one_interval(0, 1), one_interval(2, 3)]), "condition", "test", "")
