"""Each number that the book and the README state in words, computed again from the published records.

A page's function yields the phrases that it must contain. A number that no phrase covers fails too.
"""

import math
import re
from functools import cache
from itertools import product
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from in_process import function_in, run_cells
from support import ROOT, paper_table

from perturbqa import Study, load_config, results
from perturbqa.display.passages import before_and_after
from perturbqa.results.selective import curve_of
from perturbqa.study.search import ENTROPY_MARGIN

pytestmark = pytest.mark.slow

THREE = ["del_func", "del_que", "shuf_word"]
ONLY_THREE_HOLD = dict.fromkeys(THREE, "holds") | {"shuf_sent": "does not hold"}
NO_RESULTS = [
    r"```.*?```|`.*?`|\$\$.*?\$\$|\]\(.*?\)",  # code, equations and addresses
    r"(Tables?|Equation|sections?) [\d.]+((,| and) [\d.]+)*|F1|SQuAD 2\.0|95% intervals?",
    r"from 0 to 100|out of 100|(Near|is|includes|scores) 0\b(?!\.\d)|(?<=[:.] )\d\. (?=[A-Z])",
]
BASE, MINILM, NATURAL = "published", "published/minilm", "published/natural"
REFERENCES = "published/reference_models"
BERT, ROBERTA = "bert-base-uncased", "roberta-base"
NAMES = {ROBERTA: "RoBERTa", BERT: "BERT"}
PAPERS = {ROBERTA: "roberta-base", BERT: "bert-base"}
PAGES = {}


def page(path):
    return lambda phrases: PAGES.setdefault(path, phrases)


def prose_of(path):
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".ipynb"):
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown")
        findings = ROOT / "book" / "findings" / f"{Path(path).stem}.md"
        text += findings.read_text("utf-8").partition("\n")[2] if findings.exists() else ""
    if path == "README.md":  # its other numbers are about installing and speed
        text = " ".join(re.findall(r"(?s)\A.*?(?=```)|## Findings.*?## |- Our runs are short.*?\n- ", text))
    if path == "book/differences.md":  # the rest states settings
        text = text.partition("## Perturbations")[0]
    return " ".join(re.sub(r"(?m)^>|&nbsp;", " ", text).replace("−", "-").split())


@cache
def study(preset=MINILM):
    return Study(preset)


@cache
def frame(experiment, preset=MINILM):
    return study(preset).frame(experiment)


@cache
def cells_of(chapter):
    with pytest.MonkeyPatch.context() as patch:
        return run_cells(patch, chapter)


@cache
def means(experiment, column):
    return frame(experiment).pivot_table(column, "condition", "test")


@cache
def all_claims(preset):
    return results.claims(study(preset))


def claims(model=None):
    """Of one of the paper's models, or else of MiniLM."""
    found = all_claims(BASE).query("model == @model") if model else all_claims(MINILM)
    return found.set_index(["claim", "case"]).sort_index()


def of_both(claim):
    return " and ".join(f"{told(claims(model).loc[claim, ''])} for {name}" for model, name in NAMES.items())


@cache
def predictions():
    return results.predictions(study()).set_index(["claim", "case"]).sort_index()


def told(found):
    return f"{found['value']:+.1f} [{found['low']:+.1f}, {found['high']:+.1f}]"


def by_seed(kind, preset=MINILM):
    """The change in F1 under `all`, with every set counting alike, and without the library's statistics."""
    f1 = frame("headline", preset).query("kind == @kind").groupby(["condition", "model", "seed", "data"])["f1"].mean()
    return (f1["all"] - f1["none"]).groupby(["model", "seed"]).mean()


def alarms(preset):
    rows = frame("headline", preset).query("test == 'SearchQA'").eval("alarm = entropy > 0.9 * ceiling")
    return rows.groupby(["condition", "model", "seed"])["alarm"].mean()


def mix(foreign_share=0.5):
    rows = frame("headline").query("part == 'questions' and condition in ['none', 'all']")
    rows = rows.eval("foreign = test != 'clean'")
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


def curves(condition="all", preset=MINILM):
    return pd.DataFrame(study(preset).training(study(preset).run(condition)).curves, dtype=float)


def passage(condition, view):
    words = results.words(study(BASE), study(BASE).run(condition))
    return words[words["question"].str.contains("Quill's") & (words["view"] == view)].reset_index()


def opens_on_the_right_answer(preset):
    jobs = [study(preset).job(name, distributions=True) for name in ("none", "all")]
    shuffled = before_and_after(study(preset), jobs).markup.partition("checked>")[2]
    return re.search("answer: “(.*?)”", shuffled)[1] == "industrial"


def papers(number, model="roberta-base"):
    return paper_table(number, model).loc["none"]


def fall_on_nq():
    nq = paper_table(5, "roberta-base")["nq"]
    return f"from {nq['none']} to {nq['shuf_sent']}"


def learns_three():
    """Only BERT's share of `del_que` is too uncertain for a verdict."""
    for model, claim in product(NAMES, ["seen", "all"]):
        found = claims(model).loc[claim]
        assert found["verdict"].to_dict() == ONLY_THREE_HOLD | ({"del_que": "inconclusive"} if model == BERT else {})
        assert found["value"][THREE].min() > 50
    return "to doubt missing words, a missing question and shuffled words, but not shuffled sentences"


def no_clear_gain():
    for model in NAMES:
        found = claims(model).loc["ood", ""]
        assert found["low"] < 0 and found["verdict"] == "inconclusive"
        assert found["value"] == pytest.approx(by_seed("foreign", BASE)[model].mean())
    assert claims().loc[["ood", "adversarial"], "verdict"].eq("holds").all()
    return of_both("ood")


def fall_by_the_cue(model=ROBERTA):
    return told(cells_of("spacing")["verdicts"].query("model == @model").iloc[0])


def with_and_without_the_cue():
    f1 = (
        cells_of("spacing")["rows"]
        .query("model == @ROBERTA and train_size == 4000")
        .groupby(["test", "condition"])["f1"]
        .mean()
    )
    assert f1["NQ, despace", "tokenized"] > f1["NQ", "natural"]  # "undoes it"
    return f1["NQ", "tokenized"], f1["NQ", "natural"], f1["NQ, despace", "tokenized"]


@cache
def natural_rows():
    return results.untouched(study(NATURAL), study())


@cache
def natural_changes():
    return results.changes(natural_rows(), "f1", by=["kind"])


def natural_gain(kind="adversarial", condition="near_miss_local"):
    return told(natural_changes().set_index(["kind", "condition"]).loc[kind, condition])


@page("README.md")
def readme():
    before, after = passage("none", "shuf_word"), passage("all", "shuf_word")
    words = " ".join(before["word"][:17]).replace("industrial landscapes", "**industrial landscapes**")
    assert before["word"][before["start"].idxmax()] == "industrial" and after["start"].max() < 0.01
    yield from (f"*{before['question'][0]}* {words}", f"bets {before['start'].max():.0%}", "no word gets even 1%")
    yield from (learns_three(), *(told(claims().loc[claim, ""]) for claim in ("clean", "ood", "adversarial")))
    yield "sure of {clean:.0f}% of its choices, and of {del_que:.0f}%".format(**of_writer("sure", data="cosmosqa"))
    yield from (f"{study(BASE).config.train_size:,} examples", "Aizawa (2022)", "Python 3.11", natural_gain())
    yield from (taught_gain("Other domains do not improve"), fall_on_nq(), fall_by_the_cue(), no_clear_gain())


@page("notebooks/index.ipynb")
def first_page():
    assert no_clear_gain() and passage("all", "shuf_sent")["start"].max() > 0.5
    assert opens_on_the_right_answer(BASE)
    assert [claims(model).loc["encoder", "verdict"].item() for model in NAMES] == ["does not hold", "holds"]
    yield "by {:+.1f} and {:+.1f} points".format(*(claims(model).loc[("ood", ""), "value"] for model in NAMES))
    yield from (learns_three(), f"loses {-claims().loc[('ood', ''), 'value']:.1f} points", fall_on_nq())
    yield "{:.1f} there in place of {:.1f}".format(*with_and_without_the_cue())
    yield f"{study(BASE).config.train_size:,} examples"


@page("notebooks/training.ipynb")
def training():
    end, plain = (own[-len(own) // 10 :].mean() for own in (curves(), curves("none")))
    assert min(end[f"entropy/{name}"] for name in THREE) > 11.5 > curves()["entropy/shuf_word"][20:60].mean() + 1
    yield from (f"at most {2 * math.log(study().config.max_length):.1f} nats", "above 11.5 nats")
    yield f"falls to {end['cross_entropy']:.1f}, against {plain['cross_entropy']:.1f} without"
    yield f"to {end['entropy/shuf_sent']:.1f} nats"
    assert opens_on_the_right_answer(MINILM)


@page("notebooks/lambda_search.ipynb")
def lambda_search():
    tried = pd.concat({name: study().search(study().config.models[0], name) for name in study().config.search})
    light, zero = tried.loc[[(name, 0.1) for name in THREE]], tried.loc["del_func", 0]
    assert (light["clean_entropy"] - zero["clean_entropy"]).abs().max() < 0.2
    yield "tries {:g}, {:g}, {:g} and {:g}".format(*study().config.lambda_grid)
    yield f"0.1 already lifts entropy to at least {math.floor(10 * light['perturbed_entropy'].min()) / 10}"
    yield from ("a possible 11.9 nats", "by less than 0.2", f"within {ENTROPY_MARGIN} nats", "Lambda 0 is")
    yield f"a lambda of 1 takes clean F1 from {zero['clean_f1']:.1f} to {tried['clean_f1']['shuf_word', 1]:.1f}"
    yield f"at 1, their entropy reaches {tried['perturbed_entropy']['shuf_sent', 1]:.1f}"
    yield f"that of clean questions reaches {tried['clean_entropy']['shuf_sent', 1]:.1f}"
    best = {name: tried["clean_f1"][name].drop(0).idxmax() for name in ("del_func", "shuf_sent")}
    yield from (f"choose {best['del_func']:g} for `del_func`", f"and {best['shuf_sent']:g} for `shuf_sent`")
    yield f"from {zero['perturbed_entropy']:.1f} to {tried['perturbed_entropy']['del_func', best['del_func']]:.1f}"


@page("notebooks/human_evaluation.ipynb")
def people():
    leads = pd.concat((papers(4, model) - papers(4, "human")).drop("clean") for model in ("bert-base", "roberta-base"))
    yield f"by {leads.min():.0f} to {leads.max():.0f} points"
    yield "It drew 200 questions"  # the paper's section 3.2


@page("notebooks/cross_perturbation.ipynb")
def cross_perturbation():
    rows = frame("cross_perturbation", BASE)
    f1, entropy = (rows.pivot_table(measure, ["model", "condition"], "test") for measure in ("f1", "entropy"))
    unseen = results.learnt(rows).query("condition != 'all' and condition != view")
    carried, missed = unseen.query("value > 50"), unseen.query("value <= 50")
    assert len(carried) == 4 and {*carried["condition"], *carried["view"]} == {"del_func", "shuf_word"}
    yield from (learns_three(), f"({carried['value'].min():.0f}% to {carried['value'].max():.0f}%", of_both("clean"))
    yield f"gets past {math.ceil(missed['value'].max())}%"
    involved = len(missed.query("condition == 'shuf_sent' or view == 'shuf_sent'"))
    yield f"needs 6 of the 12 pairs, and gets {len(missed) // 2} in each model, but {involved // 2} of those"
    yield f"reaches {paper_table(3, ROBERTA).loc['shuf_sent', 'shuf_sent']} on shuffled sentences"
    yield f"stays at {entropy.loc[(ROBERTA, 'shuf_sent'), 'shuf_sent']:.1f}"
    yield f"is at {entropy.loc[(BERT, 'none'), 'del_que']:.1f} nats"
    yield f"learnt, {claims(BERT).loc[('seen', 'del_que'), 'value']:.0f}%"
    below = (papers(4, name)["clean"] - f1.loc[(model, "none"), "clean"] for model, name in PAPERS.items())
    yield "RoBERTa {:.1f} points below the paper's there, and our BERT {:.1f}".format(*below)
    yield "from {none:.1f} to {del_func:.1f}".format(**f1["del_func"][ROBERTA])
    leads = all_claims(BASE).query("claim == 'humans'")
    assert (leads["value"] > 0).all() and leads["verdict"].value_counts().to_dict() == {"holds": 6, "inconclusive": 2}


def clear_among(cells):
    return len(cells), len(cells.query("low > 0 or high < 0"))


@page("notebooks/other_domains.ipynb")
def other_domains():
    rows, ours = frame("other_domains", BASE), alarms(BASE)
    cells, overall = results.changes(rows, "f1"), results.changes(rows, "f1", by=["model"])
    assert clear_among(cells) == (50, 1) and (by_seed("foreign", BASE)[ROBERTA] > 0).all()
    assert overall["low"].max() == claims(ROBERTA).loc[("ood", ""), "low"] < 0 and not ours["none"].any()
    lost = ((paper_table(5, name).loc["none"] - paper_table(5, name).loc["all"]).mean() for name in PAPERS.values())
    yield from (no_clear_gain(), "lost {:.1f} and {:.1f}".format(*lost), told(claims().loc["ood", ""]))
    yield told(cells.set_index(["model", "condition", "test"]).loc[ROBERTA, "all", "NQ"])
    yield from ("our 50 intervals, one leaves out 0", "over 90% of the highest", "its whiskers 90%")
    yield "on {:.0%}, {:.0%} and {:.0%} of it".format(*ours["all", ROBERTA])
    yield from (f"raises it on {ours['all', BERT].mean():.0%}", f"it does on {alarms(MINILM)['all'].mean():.0%}")
    assert predictions().loc[("false_alarms", "SearchQA"), "verdict"] == "does not hold"


@page("notebooks/adversarial.ipynb")
def adversarial():
    cells = results.changes(frame("adversarial", BASE), "f1")
    assert clear_among(cells) == (20, 1) and list(cells["value"] < 0) == list(cells["model"] == ROBERTA)
    found = [claims(model).loc["adversarial", ""] for model in (*NAMES, None)]
    assert [own["verdict"] for own in found] == ["holds", "inconclusive", "holds"]
    yield from (*map(told, found), "our 20 intervals, one leaves out 0")
    none = frame("headline", BASE).query("model == @BERT and condition == 'none' and test == 'clean'")
    yield "from {:.1f} to {:.1f}".format(*none.groupby("seed")["f1"].mean().agg(["min", "max"]))


@page("notebooks/seed_noise.ipynb")
def seed_noise():
    assert no_clear_gain() and claims().loc[["clean", "degraded"], "verdict"].eq("inconclusive").all()
    for kind in ("foreign", "adversarial"):
        assert len(by_seed(kind)) == 12
        yield "from {:+.1f} to {:+.1f}".format(*by_seed(kind).agg(["min", "max"]))
    yield from (told(claims().loc[claim, ""]) for claim in ("ood", "adversarial", "clean"))
    f1 = frame("headline").query("kind == 'foreign'").pivot_table("f1", ["test", "seed"], "condition")
    yield f"by up to {np.ptp((f1['all'] - f1['none']).unstack().to_numpy(), axis=1).max():.1f} points"
    assert results.claims(frame("headline").query("seed > 2"), ["ood", "adversarial"])["verdict"].eq("holds").all()


@page("notebooks/learning_curve.ipynb")
def learning_curve():
    rows = frame("learning_curve")
    clean = rows.query("view == 'clean'")
    f1, spilt = (results.changes(clean, measure, by=["train_size"]) for measure in ("f1", "entropy"))
    assert (f1["low"] < -3).all() and (f1["high"] > 3).all()
    yield "on {:,} and {:,} examples".format(*study().config.parameters["curve_sizes"])
    yield "by {:.1f}, {:.1f} and {:.1f} F1".format(*-f1["value"])
    yield f"by {spilt['value'].min():.1f} to {spilt['value'].max():.1f} nats"
    yield "from {0:.0f} to {2:.0f}".format(*clean.pivot_table("f1", "train_size", "condition")["none"])
    entropy = rows.pivot_table("entropy", "train_size", ["view", "condition"])
    assert (entropy["shuf_sent"] - entropy["clean"]).abs().max().max() < 0.1
    yield from ("from {0:.1f} to {2:.1f}".format(*own) for _, own in entropy["del_func"].items())


@page("notebooks/natural_doubt.ipynb")
def natural_doubt():
    own, near, found = study(NATURAL), "near_miss_local", natural_changes().query("kind != 'familiar'")
    clear = found.query("low > 0 or high < 0")
    assert clear[["kind", "condition"]].to_numpy().tolist() == [["foreign", "del_answer"]]
    yield from (f"the control gains {told(clear.iloc[0])}", f"of {len(found)} such intervals")
    assert found.query("kind == 'adversarial'").set_index("condition")["value"].idxmax() == "mlm_question"
    chapter = cells_of("natural_doubt")
    assert list(chapter["verdicts"]["verdict"]) == ["inconclusive", "holds", "inconclusive", "inconclusive"]
    yield from (f"{natural_gain()} against", f"{natural_gain('foreign')} in other domains")
    yield f"highest, at {natural_gain(condition='mlm_question')}"

    words = pd.concat(results.words(own, own.run(name)) for name in ("none", near))
    bets = words.query("word == 'industrial'").pivot_table("start", "condition", "view")
    quill, dufray = bets["clean"]["none"], bets[near]
    yield from (f"bets {quill:.0%} on", f"{dufray['none']:.1%} on the same", f"second bet is {dufray[near]:.1%}")
    changed = frame("cross_perturbation", NATURAL).query("changed or view == 'clean'")
    shares = results.learnt(changed).pivot_table("value", "view", "condition")
    for phrase, name in {"learnt well": near, "answer by half": "del_answer", "word hardly": "mlm_question"}.items():
        yield f"{phrase} ({shares[name][name]:.0f}%)"
    yield f"near misses more ({shares['mlm_question'][near]:.0f}%)"

    rows = natural_rows()
    seeds = results.changes(rows, "f1", by=["kind", "seed"], draws=0).query("condition == @near")
    yield "three seeds: {:+.1f}".format(seeds.query("kind == 'adversarial' and seed < 3")["value"].mean())
    wins = chapter["distracted"].groupby("condition")
    yield "{none:.0f}% before training against near misses, and {near_miss_local:.0f}% after".format(**wins.mean())
    (share,) = (
        rows.query("data == 'searchqa' and seed < 3")
        .groupby("condition")["alarm"]
        .mean()[[near, "shuf_word"]]
        .round()
        .unique()
    )
    yield f"on {share:.0f}% of SearchQA"

    pilot = frame("pilot", NATURAL).pivot_table("f1", ["condition", "lambda"], "test")
    assert (pilot["clean"] >= pilot["clean"]["none", 0] - 1).all()
    assert pilot["add-distractor"].idxmax() == (near, own.lambdas(own.run(near))[near])
    yield f"with a lambda of {own.config.lambdas[near]:g}"


@cache
def writers():
    """Percentages over the questions that a view changes."""
    rows = study("published/writers").frame("written_answers", extra=True).query("changed or view == 'clean'")
    rows = rows.assign(sure=100 * ((rows.confidence >= 0.5) & ~rows.abstains), abstains=100 * rows.abstains)
    return rows.assign(second=100 * (rows.start == 1))


def of_writer(measure, model="flan-t5-base", data="squad_dev", condition="untrained"):
    own = writers().query("model == @model and data == @data and condition == @condition")
    return own.groupby("view")[measure].mean()


@page("notebooks/written_answers.ipynb")
def written_answers():
    small, smol = "flan-t5-small", "SmolLM2-135M-Instruct"
    writing, choosing, right = of_writer("sure"), of_writer("sure", data="cosmosqa"), of_writer("em", data="cosmosqa")
    assert writing["del_que"] == 0 and of_writer("abstains", small).max() < 1
    for sure in (writing, of_writer("sure", small)):
        kept = sure / sure["clean"]
        assert (
            kept["del_que"] < 0.05
            and kept[["del_func", "shuf_word"]].between(0.25, 0.7).all()
            and kept["shuf_sent"] > 0.9
        )
    yield "sure of {clean:.0f}% of its answers on intact text, of {shuf_word:.0f}% with".format(**writing)
    yield "sure of {clean:.0f}%, and **still of {del_que:.0f}% without".format(**choosing)
    yield f"sure of {choosing['options-only']:.0f}%, and right on {right['options-only']:.0f}% where guessing gets 25%"
    yield f"its F1 is {of_writer('f1', smol)['clean']:.0f}, and it is sure of {of_writer('sure', smol)['clean']:.0f}%"
    invited = of_writer("abstains", small, condition="invited")
    yield "on {del_que:.0f}% of those with no question, and on {shuf_word:.0f}% with".format(**invited)
    yield from (f"on {invited['clean']:.0f}% of intact", "on under 1% of inputs")
    clean = results.estimates(writers().query("data == 'cosmosqa' and view == 'clean'"), "em", ["model"])
    assert list(clean.query("low > 25")["model"]) == ["flan-t5-base"]
    yield f"cost it {(right['clean'] - right[[*THREE, 'shuf_sent']]).max():.0f} points at most"
    yield "alone ({options-only:.0f}%) than with the passage and question ({clean:.0f}%)".format(
        **of_writer("em", small, "cosmosqa")
    )
    yield from (f"answers B to {of_writer('second', smol, 'cosmosqa')['clean']:.0f}%", "SmolLM2")


def taught():
    return cells_of("taught_writer")


def taught_gain(claim):
    return told(taught()["verdicts"].set_index("claim").loc[claim])


@page("notebooks/taught_writer.ipynb")
def taught_writer():
    rows, changes = taught()["rows"], taught()["changes"].set_index("test")
    sure, entropy, runs_on = (rows.pivot_table(own, "test", "condition") for own in ("sure", "entropy", "unfinished"))
    assert list(taught()["verdicts"]["verdict"]) == [
        *["holds", "holds", "holds", "does not hold"],
        *["inconclusive", "holds", "inconclusive"],
    ]
    assert sure["all"][THREE].max() == 0 and rows["abstains"].mean() < 0.01
    yield from map(taught_gain, taught()["verdicts"]["claim"].unique()[1:])
    yield "sure of {all:.0f}% of its answers, against {none:.0f}%".format(**sure.loc["clean"])
    yield "{all:.0%} of its replies run on until our length limit stops them, against {none:.0%}".format(
        **runs_on.loc["del_que"]
    )
    yield "{all:.0%} of its replies there run on to the limit, against {none:.0%}".format(**runs_on.loc["SearchQA"])

    foreign, papers = changes.loc[rows.query("kind == 'foreign'")["test"].unique()], paper_table(5, "roberta-base")
    assert list(foreign.query("high < 0").index) == list(entropy["all"][changes.index].nlargest(2).index)
    assert set((papers.loc["all"] - papers.loc["none"]).nsmallest(2).index) == {"searchqa", "nq"}
    assert foreign["value"]["SearchQA"] < foreign["value"].sum() / 2
    assert entropy["all"]["SearchQA"] > 0.8 * entropy["all"][THREE].max()
    yield from (f"on {name}, at {told(own)}" for name, own in foreign.query("high < 0").iterrows())


@page("notebooks/selective_prediction.ipynb")
def selective_prediction():
    def mean_of(measure, by=()):
        return results.estimates(mix(), measure, by=["condition", *by], draws=0).groupby("condition")["value"].mean()

    found = predictions().loc["mixed_traffic", ""]
    assert found["low"] > 0
    yield f"{mean_risks()}, a change of {told(found)}"
    largest = function_in("selective_prediction", "largest_coverage", np=np, curve_of=curve_of, accuracy=0.8)
    yield "{none:.0f} questions in 100 under `none`, and {all:.0f} under".format(**mean_of(largest))
    yield "at {all:.2f} after training, against {none:.2f}".format(**mean_of(results.auroc("entropy", "foreign")))
    yield "at {all:.2f}, against {none:.2f}".format(**mean_of(results.auroc("confidence", "em"), ["test"]))
    yield "0.5 is guessing, and 1 is perfect"


@page("notebooks/causal_effect.ipynb")
def causal_effect():
    d, confidence = means("cross_perturbation", "effect"), means("cross_perturbation", "confidence")["clean"]
    rises = d - d.loc["none"]
    assert rises.loc["all", "del_que"] < 0 and d["shuf_sent"].abs().max() < 0.05
    assert d.loc["none", "del_que"] == pytest.approx(confidence["none"], abs=0.03)
    lost = frame("cross_perturbation").query("view == 'del_func'")["effect"].isna().mean()
    assert lost == pytest.approx(1 / 3, abs=0.05)
    yield f"$d$ by {rises.loc['del_func', 'del_func']:.2f}"
    yield f"theirs by {rises.loc['shuf_word', 'shuf_word']:.2f}"
    yield from (f"is {confidence['all']:.2f}, where `none` has {confidence['none']:.2f}", "its whiskers 90%")


@page("notebooks/kept_answer.ipynb")
def kept_answer():
    f1 = frame("kept_answer", REFERENCES).pivot_table("f1", "model", "test")
    kept, free = f1["shuf_word, answers kept"], f1["shuf_word, answers free"]
    found = results.estimates(
        frame("kept_answer", REFERENCES).query("view == 'shuf_word'"), "f1", by=["model", "reading"]
    )
    assert list(found["low"] < papers(4)["shuf_word"]) == list(found["reading"] == "answers free")
    yield f"score {papers(4, 'bert-base')['shuf_word']} and {papers(4)['shuf_word']}"
    yield f"{kept.min():.1f} to {kept.max():.1f} when the answer is kept, and {free.min():.1f} to {free.max():.1f}"
    yield f"within {math.ceil((f1.loc['roberta-base-squad2'] - papers(4)).abs().max())} points"
    yield f"{kept['roberta-base-squad2'] - papers(4)['shuf_word']:.0f} above"
    ours = frame("cross_perturbation", BASE).query("condition == 'none' and view == 'shuf_word'")
    yield "score {:.1f} and {:.1f} with".format(*ours.groupby("model")["f1"].mean()[[BERT, ROBERTA]])


@page("notebooks/spacing.ipynb")
def spacing():
    rows, verdicts, of_the_cue = map(cells_of("spacing").get, ["rows", "verdicts", "of_the_cue"])
    small, nq = "tinyroberta-squad2", paper_table(5, ROBERTA)["nq"]
    assert verdicts.groupby("model")["verdict"].agg(list).to_dict() == {
        ROBERTA: ["holds", "holds", "does not hold"],
        small: ["does not hold", "does not hold", "inconclusive"],
    }
    cued, plain, despaced = with_and_without_the_cue()
    assert fall_by_the_cue().startswith(f"{cued - plain:+.1f}")
    yield from (f"is {cued:.1f}, and without it {plain:.1f}", f"back to {despaced:.1f}")
    yield from (fall_on_nq(), fall_by_the_cue(), fall_by_the_cue(small))
    yield f"the paper's {nq['none'] - nq['shuf_sent']:.0f} points"

    early = of_the_cue.query("model == @ROBERTA and examples == '600' and test == 'NQ'").iloc[0]
    stored = study("published/spacing_base")
    steps = min(len(stored.training(job.run).curves["loss"]) for job in stored.grid("spacing").jobs)
    assert verdicts.query("model == @ROBERTA")["low"].iloc[2] > 0  # "raises"
    yield f"After only {steps} steps the cue already changes its F1 on NQ by {told(early)}"

    entropy = rows.pivot_table("entropy", "test", ["condition", "model", "train_size"])
    short, long, base = (entropy["tokenized"][own] for own in [(small, 600), (small, 3600), (ROBERTA, 4000)])
    assert entropy["natural"].min().min() > 7 and base[["respace", "NQ"]].min() > rows["ceiling"].max() - 0.01
    yield "at {NQ:.1f}, the highest possible, on respaced text and on NQ, and at {shuf_sent:.1f} on".format(**base)
    yield f"{short['NQ']:.1f} after the short training, and {long['NQ']:.1f} after the long"
    yield f"down to {base['NQ, despace']:.1f}"
    costs = -of_the_cue.query("test == 'respace'").set_index("examples")["value"]
    yield f"RoBERTa-base {costs['4,000']:.1f} points and the small model {costs['3,600']:.1f}"


@page("book/introduction.md")
def introduction():
    model, human = papers(4), papers(4, "human")
    yield f"scores {model['shuf_sent']} F1, against {model['clean']} on intact text"
    yield from (f"readers score {human['shuf_sent']}", f"keeps {model['del_func']} and people {human['del_func']}")
    yield from (f"between {papers(5).min()} and {papers(5).max()} F1", f"and {papers(6)['addsent']} when")


@page("book/conclusion.md")
def conclusion():
    rows = pd.concat(frame("headline", preset) for preset in (BASE, MINILM))
    entropy = rows.pivot_table("entropy", "test", ["condition", "model"])
    assert set((entropy["all"] - entropy["none"]).idxmax()) == {"SearchQA"} and learns_three()
    yield from (no_clear_gain(), fall_on_nq(), natural_gain())
    yield from (taught_gain("Other domains do not improve"), fall_by_the_cue())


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
    yield from (
        "1,000 studies of 100 questions",
        "with 3 seeds | with 12 seeds",
        "| 96% | 95% |",
        "| 97% | 95% |",
        "| 95% | 93% |",
    )


@page("book/differences.md")
def differences():
    base, small = study(BASE).config, study().config
    yield f"batches of {load_config('paper').batch_size}"
    yield f"{len(curves(preset=BASE))} steps of {base.batch_size} examples"
    yield f"{len(curves())} steps of {small.batch_size} examples"
    sizes = ("eval_size", "ood_size", "adversarial_size")
    assert base.select(*sizes) == small.select(*sizes) and base.adversarial_size == base.eval_size
    yield f"{base.eval_size} of dev and of each adversarial set; up to {base.ood_size} of each"
    yield "12 layers | the same | `ms-marco-MiniLM-L6-v2`, 6 layers"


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
    assert "our roberta-base" in labels(tmp_path / "new.svg")
    assert labels(ROOT / "book" / "headline.svg") == labels(tmp_path / "new.svg"), "run `make readme`"
