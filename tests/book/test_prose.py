"""Each number that the book and the README state in words, computed again from the published records.

A page's function yields the phrases that it must contain. A number that no phrase covers fails too.
"""

import math
import re
from functools import cache

import nbformat
import pandas as pd
import pytest
from support import ROOT

from perturbqa import Study, load_config, results
from perturbqa.results.paper import paper_table
from perturbqa.study.search import ENTROPY_MARGIN

pytestmark = pytest.mark.slow

THREE = ["del_func", "del_que", "shuf_word"]
NO_RESULTS = [
    r"```.*?```|`.*?`|\$\$.*?\$\$|\]\(.*?\)",  # code, equations and addresses
    r"(Tables?|Equation|sections?) [\d.]+((,| and) [\d.]+)*|F1|SQuAD 2\.0|95% intervals?",
    r"from 0 to 100|out of 100|(Near|is|includes|scores) 0\b(?!\.\d)|(?<=[:.] )\d\. (?=[A-Z])",
]
PAGES = {}


def page(path):
    return lambda phrases: PAGES.setdefault(path, phrases)


def prose_of(path):
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".ipynb"):
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown")
    if path == "README.md":  # its other numbers are about installing and speed
        text = " ".join(re.findall(r"(?s)\A.*?(?=```)|## Findings.*?## |- Our runs.*?\n- ", text))
    if path == "book/differences.md":  # the rest states settings
        text = text.partition("## Perturbations")[0]
    return " ".join(re.sub(r"(?m)^>|&nbsp;", " ", text).replace("−", "-").split())


@cache
def study():
    return Study("published")


@cache
def frame(experiment, extra=False):
    return study().frame(experiment, extra=extra)


@cache
def means(experiment, column):
    return frame(experiment).pivot_table(column, "condition", "test")


@cache
def claims():
    return results.claims(study()).set_index(["claim", "case"]).sort_index()


@cache
def learnt(experiment="cross_perturbation"):
    return results.learnt(frame(experiment).query("data == 'squad_dev'")).set_index(["condition", "view"])["value"]


def gain(query, measure="f1", rows=None):
    rows = frame("headline") if rows is None else rows
    return results.changes(rows.query(query), measure, by=["model"]).iloc[0]


def told(found):
    return f"{found['value']:+.1f} [{found['low']:+.1f}, {found['high']:+.1f}]"


def mix(foreign_share=0.5):
    rows = frame("headline").query("part == 'questions'").eval("foreign = test != 'clean'")
    size = rows.groupby(["condition", "seed", "test"])["id"].transform("size")
    return rows.assign(share=rows["foreign"].map({True: foreign_share / 5, False: 1 - foreign_share}) / size)


def mean_risks():
    """Without the library's statistics."""

    def area(rows):
        rows = rows.sort_values("confidence", ascending=False)
        levels = rows.assign(wrong=rows["share"] * (rows["em"] == 0)).groupby("confidence", sort=False)
        sums = levels[["share", "wrong"]].sum()
        return 100 * (sums["share"] * sums["wrong"].cumsum() / sums["share"].cumsum()).sum()

    risks = mix().groupby(["condition", "seed"]).apply(area).groupby("condition").mean()
    return f"from {risks['none']:.1f}% to {risks['all']:.1f}%"


def steps():
    return len(study().training(study().run("all")).curves["loss"])


def papers(number, model="roberta-base"):
    return paper_table(number, model).loc["none"]


def fall_on_nq():
    nq = paper_table(5, "roberta-base")["nq"]
    return f"from {nq['none']} to {nq['shuf_sent']}"


def learns_three():
    for claim in ("seen", "all"):
        assert claims().loc[claim, "verdict"].to_dict() == dict.fromkeys(THREE, "holds") | {
            "shuf_sent": "does not hold"
        }
    return "to doubt missing words, a missing question and shuffled words, but not shuffled sentences"


WITHOUT_SEARCHQA = "test in ['HotpotQA', 'NQ', 'NewsQA', 'TriviaQA']"


@page("README.md")
def readme():
    before, after = (
        results.words(study(), study().run(name)).query("view == 'shuf_word'") for name in ("untrained", "all")
    )
    before, after = (rows[rows["question"].str.contains("Quill's")] for rows in (before, after))
    words = " ".join(before["word"][:19]).replace("industrial landscapes", "**industrial landscapes**")
    assert before["word"][before["start"].idxmax()] == "industrial" and after[["start", "end"]].max().max() < 0.01
    yield from (f"*{before['question'].iloc[0]}* {words}", f"{before['start'].max():.0%} sure", "no word gets even 1%")
    yield from (learns_three(), f"F1 hardly moves: {told(claims().loc['clean', ''])}", mean_risks())
    yield f"changes by {told(claims().loc['ood', ''])}, or by {told(gain(WITHOUT_SEARCHQA))} without SearchQA"
    yield from (f"Our runs are {steps()} steps", "Aizawa (2022)", "Python 3.11")


@page("notebooks/index.ipynb")
def first_page():
    verdicts = claims()["verdict"]
    assert [verdicts[name, ""] for name in ("ood", "clean", "adversarial")] == ["holds", "holds", "inconclusive"]
    yield from (learns_three(), f"loses {-claims().loc[('ood', ''), 'value']:.1f} points", f"{steps()} more steps")


@page("notebooks/training.ipynb")
def training():
    curves = [pd.DataFrame(study().training(study().run("all", seed)).curves, dtype=float) for seed in (0, 1, 2)]
    assert all(own["cross_entropy"][:20].max() > 3 * own["cross_entropy"][-10:].mean() for own in curves)
    loss, end = curves[0]["cross_entropy"], curves[0][-steps() // 10 :].mean()
    assert min(end[f"entropy/{name}"] for name in THREE) > 11.5
    assert results.words(study(), study().run("untrained")).query("view == 'del_que'")["start"].max() < 0.1
    yield f"at most {2 * math.log(study().config.max_length):.1f} nats"
    yield f"from {loss[0]:.1f} to {loss.max():.1f} within {loss.idxmax() + 1} steps"
    yield from (f"back at {end['cross_entropy']:.1f}", f"to {end['entropy/shuf_sent']:.1f} nats")


@page("notebooks/lambda_search.ipynb")
def lambda_search():
    tried = results.searches(study()).set_index(["perturbation", "lambda"])
    light, one, zero = tried.loc[[(name, 0.1) for name in THREE]], tried.loc["shuf_sent", 1], tried.loc["shuf_sent", 0]
    least, most = math.floor(10 * light["perturbed_entropy"].min()), math.ceil(10 * light["clean_entropy"].max())
    yield "tries {:g}, {:g}, {:g} and {:g}".format(*study().config.lambda_grid)
    yield f"0.1 already lifts entropy to at least {least / 10} of a possible 11.9 nats"
    yield f"clean questions stay under {most / 10}"
    yield f"at 1, their entropy reaches {one['perturbed_entropy']:.1f}"
    yield f"that of clean questions reaches {one['clean_entropy']:.1f}"
    yield from (f"from {zero['clean_f1']:.1f} to {one['clean_f1']:.1f}", f"within {ENTROPY_MARGIN} nats", "Lambda 0 is")
    own = tried.loc["del_func"]
    best = own["clean_f1"].drop(0).idxmax()
    yield f"choose {best:g} for `del_func`, which lifts its entropy only to {own['perturbed_entropy'][best]:.1f}"
    yield f"it took {own['chosen'].idxmax():g} where 0.1 would have done"


@page("notebooks/human_evaluation.ipynb")
def people():
    leads = pd.concat((papers(4, model) - papers(4, "human")).drop("clean") for model in ("bert-base", "roberta-base"))
    ours = (means("cross_perturbation", "f1").loc["none"] - papers(4, "human")).drop("clean")
    yield from (f"by {own.min():.0f} to {own.max():.0f} points" for own in (leads, ours))
    yield "It drew 200 questions"  # the paper's section 3.2


@page("notebooks/cross_perturbation.ipynb")
def cross_perturbation():
    f1 = means("cross_perturbation", "f1")["del_func"]
    missed = [pair for pair, share in learnt().drop("all").items() if pair[0] != pair[1] and share <= 50]
    yield from (learns_three(), f"missing words ({learnt()['shuf_word', 'del_func']:.0f}%")
    yield from (f"shuffled words ({learnt()['del_que', 'shuf_word']:.0f}%)", told(claims().loc["clean", ""]))
    yield f"needs 6 of the 12 pairs, and gets {len(missed)}, but {sum('shuf_sent' in pair for pair in missed)} of those"
    yield f"puts {means('cross_perturbation', 'first_position').loc['none', 'del_que']:.0%} of its probability"
    yield f"from {f1['none']:.1f} to {f1['del_func']:.1f}"


@page("notebooks/other_domains.ipynb")
def other_domains():
    searchqa, rising = gain("test == 'SearchQA'"), [gain(f"test == '{name}'") for name in ("HotpotQA", "TriviaQA")]
    assert all(round(own["value"]) == 2 and own["low"] < 0 for own in rising)
    assert (results.changes(frame("other_domains", True), "f1", by=["model"])["low"] < 0).all()
    assert (results.changes(frame("headline").query("test == 'SearchQA'"), "f1", by=["seed"])["value"] < 0).all()
    assert claims().loc["degraded", "verdict"].item() == "inconclusive"
    yield from (told(claims().loc["ood", ""]), f"Without them it is {told(gain(WITHOUT_SEARCHQA))}", "rises by 2")
    yield f"the {searchqa['questions']} questions of SearchQA, where it is {told(searchqa)}"
    yield f"only {study().config.ood_size} questions a domain"
    rows = frame("headline").query("part == 'questions'").eval("alarm = entropy > 0.9 * ceiling")
    alarms = rows.pivot_table("alarm", "condition", "test")
    assert not alarms.loc["none"].any()
    yield "over 90% of the highest"
    yield "{SearchQA:.0%} of SearchQA and {NewsQA:.0%} of NewsQA, against {clean:.0%} of".format(**alarms.loc["all"])
    treated, none = (rows.query(f"condition == '{name}' and test != 'clean'") for name in ("all", "none"))
    pairs = treated.merge(none[["seed", "data", "unit", "f1"]], on=["seed", "data", "unit"]).eval(
        "change = f1_x - f1_y"
    )
    yield told(results.estimates(pairs, results.gap_within_sets("change", "alarm"), by=["model"]).iloc[0])


@page("notebooks/adversarial.ipynb")
def adversarial():
    rows, found = frame("headline").query("part == 'groups'"), claims().loc["adversarial", ""]
    f1 = rows.groupby(["condition", "seed", "data"])["f1"].mean().groupby(["condition", "seed"]).mean()
    cells = results.changes(frame("adversarial", True), "f1")
    assert (cells["low"] < 0).all() and (cells["high"] > 0).all()
    assert (results.changes(rows.query("seed == 0"), "f1")["high"] < 0).all()
    yield from (f"changes by {found['value']:+.1f}", f"interval is {told(found).partition(' ')[2]}")
    yield "at {:+.1f}, {:+.1f} and {:+.1f}".format(*f1["all"] - f1["none"])
    yield f"even on {rows['unit'].nunique()} questions"


@page("notebooks/selective_prediction.ipynb")
def selective_prediction():
    def auroc(signal, label, by=()):
        found = results.estimates(mix(), results.auroc(signal, label), by=["condition", *by], draws=0)
        return found.groupby("condition")["value"].mean().map("{:.2f}".format)

    assert all(gain("seed >= 0", results.mean_risk, mix(share))["high"] > 0 for share in (0, 1))
    yield f"{mean_risks()}, a change of {told(gain('seed >= 0', results.mean_risk, mix()))}"
    coverage = results.changes(mix(), results.coverage_at(0.8), ["model"], draws=0)["value"].item()
    yield f"{coverage:.0f} more questions in 100"
    yield "apart at {all} after training, against {none} without".format(**auroc("entropy", "foreign"))
    (within,) = auroc("confidence", "em", ["test"]).unique()
    yield from (f"{within} either way", f"reaches {auroc('first_position', 'foreign')['none']} with no entropy term")
    yield "0.5 is guessing, and 1 is perfect"


@page("notebooks/causal_effect.ipynb")
def causal_effect():
    d, confidence = means("cross_perturbation", "effect"), means("cross_perturbation", "confidence")["clean"]
    rises = d - d.loc["none"]
    assert rises.loc["all", "del_que"] < 0 and d["shuf_sent"].abs().max() < 0.05
    assert d.loc["none", "del_que"] == pytest.approx(confidence["none"], abs=0.02)
    assert frame("cross_perturbation").query("view == 'del_func'")["effect"].isna().mean() == pytest.approx(
        1 / 3, abs=0.05
    )
    yield from (
        f"$d$ by {rises.loc['del_func', 'del_func']:.2f}",
        f"theirs by {rises.loc['shuf_word', 'shuf_word']:.2f}",
    )
    yield from (f"is {confidence['all']:.2f}, where `none` has {confidence['none']:.2f}", "its whiskers 90%")


@page("notebooks/kept_answer.ipynb")
def kept_answer():
    f1 = frame("kept_answer").pivot_table("f1", "model", "test")
    kept, free = f1["shuf_word, answers kept"], f1["shuf_word, answers free"]
    found = results.estimates(frame("kept_answer").query("view == 'shuf_word'"), "f1", by=["model", "reading"])
    assert list(found["low"] < papers(4)["shuf_word"]) == list(found["reading"] == "answers free")
    yield f"score {papers(4, 'bert-base')['shuf_word']} and {papers(4)['shuf_word']}"
    yield f"{kept.min():.1f} to {kept.max():.1f} when the answer is kept, and {free.min():.1f} to {free.max():.1f}"
    yield f"within {math.ceil((f1.loc['roberta-base-squad2'] - papers(4)).abs().max())} points"
    yield f"{kept['roberta-base-squad2'] - papers(4)['shuf_word']:.0f} above"


@page("notebooks/spacing.ipynb")
def spacing():
    planted = learnt("spacing")["shuf_sent, tokenized"]
    yield f"shuffled sentences ({learnt('spacing')['shuf_sent, natural', 'shuf_sent']:.0f}%"
    yield f"learns them at {planted['respace']:.0f}%, and sentence order at {planted['shuf_sent']:z.0f}%"
    on_nq = gain("test == 'NQ' and condition != 'shuf_sent, natural'", rows=frame("spacing"))
    yield from (fall_on_nq(), f"F1 changes by {told(on_nq)}")


@page("book/introduction.md")
def introduction():
    model, human = papers(4), papers(4, "human")
    yield f"scores {model['shuf_sent']} F1, against {model['clean']} on intact text"
    yield from (f"readers score {human['shuf_sent']}", f"keeps {model['del_func']} and people {human['del_func']}")
    yield from (f"between {papers(5).min()} and {papers(5).max()} F1", f"and {papers(6)['addsent']} when")


@page("book/conclusion.md")
def conclusion():
    searchqa = gain("test == 'SearchQA'")
    yield f"on one it lost {-searchqa['value']:.1f} points"
    yield from (f"for {steps()} steps", fall_on_nq())


@page("book/claims.md")
def rules():
    entropy = paper_table(3, "roberta-base")
    (clean, damaged), (clean_after, after) = (entropy.loc[row, ["clean", "del_func"]] for row in ("none", "shuf_word"))
    gap, wider = (damaged - clean) / (11.9 - clean), (after - clean_after) / (11.9 - clean_after)
    yield f"{clean} on clean questions and {damaged} on perturbed ones"
    yield f"the ceiling is 11.90, so the gap is {gap:.2f}"
    yield f"{clean_after} and {after}, a gap of {wider:.2f}"
    yield f"That is {(wider - gap) / (1 - gap):.0%} of the way from {gap:.2f} to 1"
    # The rules, and the simulation, which tests/results hold.
    yield from ("below +1", "above -1", "over 50%", "at least 6 of the 12 pairs", "2,000 times", "20,000 draws")
    yield from ("1,000 studies of three seeds and 50 questions", "| 98% |", "| 95% |", "such as 100%")


@page("book/differences.md")
def differences():
    ours, paper = study().config, load_config("paper")
    yield f"batches of {paper.batch_size} | {steps()} steps of {ours.batch_size} examples"
    yield f"{ours.eval_size} dev questions; from each other set {ours.ood_size}, and up to {ours.eval_size} for"
    yield "12 layers | `tinyroberta-squad2`, 6 layers"


for name in ("perturbations", "provenance", "audit", "run_study"):
    page(f"notebooks/{name}.ipynb")(tuple)


@pytest.mark.parametrize("path", PAGES)
def test_every_number_in_the_prose_is_that_of_the_records(path):
    prose, phrases = prose_of(path), list(PAGES[path]())
    assert [phrase for phrase in phrases if phrase not in prose] == []
    for phrase in phrases:
        prose = prose.replace(phrase, " ")
    prose = re.sub("|".join(NO_RESULTS), " ", prose)
    assert re.findall(r".{,30}\d.{,30}", prose) == []


def test_the_readmes_figure_is_the_first_pages(run_notebook, tmp_path):
    def labels(path):
        return re.findall(r"<!-- (.*?) -->", path.read_text("utf-8"))

    run_notebook("index", edit=lambda source: "" if "claims" in source else source, figure_file="new.svg")
    assert "our tinyroberta-squad2" in labels(tmp_path / "new.svg")
    assert labels(ROOT / "book" / "headline.svg") == labels(tmp_path / "new.svg"), "run `make readme`"
