"""Each number that the book and the README state in words, computed again from the published records.

A page's function yields the phrases that it must contain. A number that no phrase covers fails too.
"""

import math
import re
from functools import cache
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from in_process import run_cells
from support import ROOT, paper_table

from perturbqa import Study, load_config, results
from perturbqa.config import TRAINING_SETTINGS
from perturbqa.display.html import with_interval
from perturbqa.intervals import Interval
from perturbqa.study.search import ENTROPY_MARGIN

pytestmark = pytest.mark.slow

THREE = ["del_func", "del_que", "shuf_word"]
NO_RESULTS = [
    r"```.*?```|`.*?`|\$\$.*?\$\$|\]\(.*?\)",  # code, equations and addresses
    r"(Tables?|Equation|sections?) [\d.]+((,| and| to) [\d.]+)*|F1|SQuAD 2\.0|95% intervals?",
    r"from 0 to 100|out of 100|(Near|is|includes|scores) 0\b(?!\.\d)|\*\*\d\. (?=[A-Z])|(?<=[:.] )\d\. (?=[A-Z])",
]
FULL, MINILM, NATURAL = "published", "published/minilm", "published/natural"
REFERENCES = "published/reference_models"
BERT, ROBERTA = "bert-base-uncased", "roberta-base"
NAMES = {BERT: "BERT", ROBERTA: "RoBERTa"}
PAPERS = {BERT: "bert-base", ROBERTA: "roberta-base"}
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
        text = " ".join(re.findall(r"(?s)\A.*?(?=```)|## Findings.*?## |## Limits\n\n- .*?\n- ", text))
    if path == "book/differences.md":  # the rest states settings
        text = text.partition("## Perturbations")[0]
    if path == "book/protocol.md":  # the rest states plans
        text = re.search(r"(?s)### How the predictions came out.*?(?=## )", text)[0]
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
def all_claims(preset):
    return results.claims(study(preset))


def claims(model=None):
    """Of one of the paper's models, or else of MiniLM."""
    found = all_claims(FULL).query("model == @model") if model else all_claims(MINILM)
    return found.set_index(["claim", "case"]).sort_index()


def of_both(claim):
    return " and ".join(f"{told(claims(model).loc[claim, ''])} for {name}" for model, name in NAMES.items())


@cache
def predictions():
    return results.predictions(study()).set_index(["claim", "case"]).sort_index()


def told(found, spec="+.1f"):
    """As the tables spell it."""
    return with_interval(Interval(found["value"], found["low"], found["high"]), spec).replace("\xa0", " ")


def by_seed(kind, preset=MINILM):
    """The change in F1 under `all`, with every set counting alike, and without the library's statistics."""
    f1 = frame("headline", preset).query("kind == @kind").groupby(["condition", "model", "seed", "data"])["f1"].mean()
    return (f1["all"] - f1["none"]).groupby(["model", "seed"]).mean()


def alarms(preset):
    rows = frame("headline", preset).query("test == 'SearchQA'").eval("alarm = entropy > 0.9 * ceiling")
    return rows.groupby(["condition", "model", "seed"])["alarm"].mean()


def mean_risks(preset):
    """On an even mix, and without the library's statistics."""

    def area(rows):
        share = np.where(rows["kind"] == "foreign", 0.1, 0.5) / rows.groupby("test")["id"].transform("size")
        rows = rows.assign(share=share, wrong=share * (rows["em"] == 0)).sort_values("confidence", ascending=False)
        sums = rows.groupby("confidence", sort=False)[["share", "wrong"]].sum()
        return 100 * (sums["share"] * sums["wrong"].cumsum() / sums["share"].cumsum()).sum()

    rows = pd.concat([frame("other_domains", preset), frame("cross_perturbation", preset).query("view == 'clean'")])
    runs = rows.query("condition in ['none', 'all']").groupby(["condition", "model"])
    return pd.Series({run: area(its_rows) for run, its_rows in runs})


def curves(condition="all", preset=MINILM, model=None):
    run = study(preset).run(condition, model=model)
    return pd.DataFrame(study(preset).training(run).curves, dtype=float)


@cache
def cells(column="f1"):
    """Tables 3 to 6 of our BERT and RoBERTa, by plain means."""
    rows = frame("tables", FULL)
    return rows.assign(name=rows["view"].where(rows["kind"] == "familiar", rows["data"])).pivot_table(
        column, ["model", "condition"], "name"
    )


@cache
def gaps():
    """Each F1 of ours minus the paper's."""
    theirs = {model: pd.concat([paper_table(n, name) for n in (4, 5, 6)], axis=1) for model, name in PAPERS.items()}
    return cells() - pd.concat(theirs, names=["model", "condition"]).reindex_like(cells())


@cache
def shares_learnt():
    return results.learnt(frame("cross_perturbation", FULL)).set_index(["model", "condition", "view"]).sort_index()


def papers(number, model="roberta-base"):
    return paper_table(number, model).loc["none"]


def fall_on_nq():
    nq = paper_table(5, "roberta-base")["nq"]
    return f"from {nq['none']} to {nq['shuf_sent']}"


def learns_three():
    for model in NAMES:
        assert (claims(model).loc["seen", "low"][THREE] > 99).all()
        assert 20 < claims(model).loc[("seen", "shuf_sent"), "value"] < 50  # "in part"
    return "missing words, a missing question and shuffled words"


def costs_under_a_point():
    assert all(claims(model).loc[("clean", ""), "verdict"] == "holds" for model in NAMES)
    return "under a point"


def no_gain():
    for model in NAMES:
        found = claims(model).loc["ood", ""]
        assert found["verdict"] == "holds"
        assert found["value"] == pytest.approx(by_seed("foreign", FULL)[model].mean())
    assert claims().loc[["ood", "adversarial"], "verdict"].eq("holds").all()
    return of_both("ood")


def scores_of_none():
    ours = " and ".join(f"{cells().loc[(model, 'none'), 'clean']:.1f}" for model in NAMES)
    theirs = " and ".join(str(papers(4, name)["clean"]) for name in PAPERS.values())
    return f"score {ours}", f"score {theirs}"


def verdict_on_spaces(claim, model=ROBERTA, of="verdicts"):
    verdicts = cells_of("spacing")[of]
    return verdicts[(verdicts["model"] == model) & verdicts["claim"].str.startswith(claim)].iloc[0]


def fall_by_the_cue():
    return told(verdict_on_spaces("The cue"))


def on_nq():
    """RoBERTa against shuffled sentences: without the cue, with it, and with it but on despaced text."""
    f1 = frame("spacing", FULL).query("data == 'nq'").pivot_table("f1", ["model", "condition"], "view")
    plain, cued = f1.loc[ROBERTA, "shuf_sent"], f1.loc[ROBERTA, "shuf_sent, tokenized"]
    without = f1[~f1.index.get_level_values("condition").str.endswith("tokenized")]["clean"]
    assert len(without) == 12 and 57 < without.min() < 58  # "in none of our runs without them"
    assert fall_by_the_cue().startswith(f"{cued['clean'] - plain['clean']:+.1f}")
    return f"{plain['clean']:.1f}", f"{cued['clean']:.1f}", f"{cued['despace']:.1f}"


def fall_and_undoing():
    plain, cued, despaced = on_nq()
    return fall_on_nq(), f"keeps {plain}", f"falls to {cued}", f"back to {despaced}"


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
    yield from ("Aizawa (2022)", *scores_of_none(), learns_three(), no_gain(), *fall_and_undoing())
    yield from (told(claims().loc[claim, ""]) for claim in ("ood", "adversarial"))
    yield told(claims(BERT).loc["adversarial", ""])
    yield taught_gain("Other domains do not improve")
    yield "sure of {clean:.0f}% of its choices, and of {del_que:.0f}%".format(**of_writer("sure", data="cosmosqa"))


@page("notebooks/index.ipynb")
def first_page():
    assert no_gain() and 0.4 < shares_learnt().loc[(ROBERTA, "all", "shuf_sent"), "value"] / 100 < 0.6
    assert (gaps().xs("none", level="condition")["shuf_word"] > 10).all() and (gaps()["newsqa"] < 0).all()
    yield from (*scores_of_none(), learns_three(), costs_under_a_point(), *fall_and_undoing())
    yield "by {:+.1f} for BERT and {:+.1f} for".format(*(claims(model).loc[("ood", ""), "value"] for model in NAMES))
    for kind in ("foreign", "adversarial"):
        yield "from {:+.1f} to {:+.1f}".format(*by_seed(kind).agg(["min", "max"]))
    yield from (told(claims(ROBERTA).loc["ood", ""]), told(claims(BERT).loc["adversarial", ""]))
    alone, under_all = (claims(ROBERTA).loc[(claim, "shuf_sent"), "value"] for claim in ("seen", "all"))
    yield from (f"learns {alone:.0f}% of them", f"and {under_all:.0f}% under all four, and the rules turn at 50%")


@page("notebooks/tables.ipynb")
def tables():
    off, entropy = gaps().abs(), cells("entropy")
    yield f"Of the {off.size} cells that hold an F1, {(off <= 5).sum().sum()} lie within 5 points"
    yield f"no cell is more than {off['clean'].max():.1f} off"
    yield f"none is more than {off[['addsent', 'addonesent']].max().max():.1f}"
    far = gaps().stack().loc[lambda gap: gap > 30].index
    assert len(far) == 5 and {cell[:2] for cell in far} == {(ROBERTA, "shuf_sent"), (ROBERTA, "all")}
    assert min(entropy.loc[(model, name), name] for model in NAMES for name in THREE) > 11.89
    yield from ("over 30 points", "reach 11.9", "and 11.9 for one")
    yield "BERT to {:.2f} and RoBERTa to {:.2f}".format(*entropy.xs("shuf_sent", level="condition")["shuf_sent"])
    same = frame("cross_perturbation", FULL).query("condition == 'none'").pivot_table("f1", "model", "view")
    theirs = (papers(4, name)["clean"] - papers(4, name)["shuf_sent"] for name in PAPERS.values())
    yield "models {:.1f} and {:.1f} points".format(*theirs)
    yield "cost ours {:.1f} and {:.1f}".format(*(same["clean"] - same["shuf_sent"]))
    yield f"on {study(FULL).config.eval_size:,} of its questions"
    yield "are {:.1f} and {:.1f} points below".format(*-gaps().xs("none", level="condition")["newsqa"])


@page("notebooks/training.ipynb")
def training():
    def tenths(model, condition="all"):
        steps = curves(condition, FULL, model)
        return steps.groupby(10 * steps.index // len(steps)).mean()

    roberta, bert = map(tenths, study(FULL).config.models)
    for run in (roberta, bert):
        assert run[[f"entropy/{name}" for name in THREE]].min().min() > 11.5
        assert run["entropy/shuf_sent"][6:].is_monotonic_increasing  # "still rising"
        assert run["cross_entropy"][1:].diff()[1:].idxmin() == 5  # "the step halfway"
    assert roberta["entropy/shuf_sent"].idxmin() < 4 and bert["entropy/shuf_sent"].idxmin() >= 5
    yield from (f"ceiling of {2 * math.log(study().config.max_length):.1f}", "above 11.5 nats")
    yield f"to {roberta['entropy/shuf_sent'][9]:.1f} nats in RoBERTa and {bert['entropy/shuf_sent'][9]:.1f} in"
    yield f"ends at {roberta['cross_entropy'][9]:.1f}, against {tenths(None, 'none')['cross_entropy'][9]:.1f} with"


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
    unseen = shares_learnt().reset_index().query("condition != 'all' and condition != view")
    carried = unseen.query("value > 50")
    assert len(carried.query("condition in ['del_func', 'shuf_word'] and view in ['del_func', 'shuf_word']")) == 3
    yield from (learns_three(), costs_under_a_point(), f"of the {len(unseen) // 2} pairs")
    yield "only {} for BERT and {} for RoBERTa".format(*carried.groupby("model").size())
    order = (claims(model).loc[("seen", "shuf_sent"), "value"] for model in NAMES)
    yield "{:.0f}% by BERT and {:.0f}% by RoBERTa".format(*order)
    yield f"reaches {paper_table(3, ROBERTA).loc['shuf_sent', 'shuf_sent']} on them"
    yield from (
        f"same {study(FULL).config.eval_size:,} questions",
        "from {none:.1f} to {del_func:.1f}".format(**cells()["del_func"][ROBERTA]),
    )
    assert all_claims(FULL).query("claim == 'humans'")["verdict"].eq("holds").all()


@page("notebooks/other_domains.ipynb")
def other_domains():
    rows, ours = frame("other_domains", FULL), alarms(FULL)
    changes, overall = results.changes(rows, "f1"), results.changes(rows, "f1", by=["model"])
    assert overall["low"].max() < 0 and (overall.query("model == @ROBERTA")["value"] < 0).all()
    assert not ours["none"].any()
    lost = ((paper_table(5, name).loc["none"] - paper_table(5, name).loc["all"]).mean() for name in PAPERS.values())
    yield from (no_gain(), "lost {:.1f} and {:.1f}".format(*lost), told(claims().loc["ood", ""]))
    changes = changes.set_index(["model", "condition", "test"])
    yield from (f"{told(changes.loc[ROBERTA, 'all', test])} on {test}" for test in ("NQ", "SearchQA"))
    assert list(changes.query("low > 0").index) == [(BERT, "shuf_sent", "SearchQA")]
    best = changes.loc[BERT, "shuf_sent", "SearchQA"]
    yield from (told(best), f"best of {len(changes)} cells, from one seed and {best['questions']:.0f} questions")
    yield from ("over 90% of the highest", "its whiskers 90%")
    yield f"on {ours['all', ROBERTA].mean():.0%} of it, and BERT on {ours['all', BERT].mean():.0%}"
    yield f"it does on {alarms(MINILM)['all'].mean():.0%}"
    assert predictions().loc[("false_alarms", "SearchQA"), "verdict"] == "does not hold"


@page("notebooks/adversarial.ipynb")
def adversarial():
    found = [claims(model).loc["adversarial", ""] for model in (*NAMES, None)]
    assert [claim["verdict"] for claim in found] == ["inconclusive", "inconclusive", "holds"]
    yield from map(told, found)
    sets = ["addsent", "addonesent"]
    bert, off = cells().loc[BERT, sets].mean(axis=1), gaps().loc[BERT, sets].mean(axis=1)
    assert bert.idxmin() == "none" and abs(off["all"]) < 0.5
    yield f"it is {-off['none']:.1f} points under the paper's, while our `all` is within 0.5"
    yield f"of up to {results.paper_rows('adversarial')['f1_sd'].max():.1f}"
    plain = frame("adversarial_variants", FULL).query("condition == 'none'").pivot_table("f1", "model", "data")
    higher = (plain - cells().xs("none", level="condition")[sets]).stack()
    yield f"is {higher.min():.0f} to {higher.max():.0f} points higher"


@page("notebooks/seed_noise.ipynb")
def seed_noise():
    assert no_gain() and claims().loc[["clean", "degraded"], "verdict"].eq("inconclusive").all()
    for kind in ("foreign", "adversarial"):
        assert len(by_seed(kind)) == 12
        yield "from {:+.1f} to {:+.1f}".format(*by_seed(kind).agg(["min", "max"]))
    yield from (told(claims().loc[claim, ""]) for claim in ("ood", "adversarial", "clean"))
    (weight,) = set(study().lambdas(study().run("all")).values())
    assert {2 * weight} == set(study(FULL).lambdas(study(FULL).run("all")).values())
    yield f"lambdas of {weight:g}, half"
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
    natural, near, found = study(NATURAL), "near_miss_local", natural_changes().query("kind != 'familiar'")
    yield from ("in 1820?", "in 1975?")  # an example, and no result
    clear = found.query("low > 0 or high < 0")
    assert clear[["kind", "condition"]].to_numpy().tolist() == [["foreign", "del_answer"]]
    yield from (f"the control gains {told(clear.iloc[0])}", f"of {len(found)} such intervals")
    assert found.query("kind == 'adversarial'").set_index("condition")["value"].idxmax() == "mlm_question"
    chapter = cells_of("natural_doubt")
    assert list(chapter["verdicts"]["verdict"]) == ["inconclusive", "holds", "inconclusive", "inconclusive"]
    yield from (f"{natural_gain()} against", f"{natural_gain('foreign')} in other domains")
    yield f"furthest right, at {natural_gain(condition='mlm_question')}"

    words = pd.concat(results.words(natural, natural.run(name)) for name in ("none", near))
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
    yield "stood at {:+.1f} after".format(seeds.query("kind == 'adversarial' and seed < 3")["value"].mean())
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
    assert pilot["add-distractor"].idxmax() == (near, natural.lambdas(natural.run(near))[near])
    yield f"with a lambda of {natural.config.lambdas[near]:g}"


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
    yield from (f"answers B to {of_writer('second', smol, 'cosmosqa')['clean']:.0f}%", "SmolLM2", "et al., 2019")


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
    assert sure["all"][THREE].max() == 0 and rows["abstains"].mean() < 0.01 and not rows["cut"].any()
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
    chapter, risks = cells_of("selective_prediction"), mean_risks(FULL)
    risk = chapter["risk"].set_index("model")
    assert risk["value"].to_dict() == pytest.approx((risks["all"] - risks["none"]).to_dict())
    yield from (f"{told(risk.loc[BERT])} points for BERT", f"{told(risk.loc[ROBERTA])} for RoBERTa")
    predicted = predictions().loc["mixed_traffic", ""]
    assert predicted["verdict"] == "does not hold" and set(chapter["coverage"]["value"].round()) == {-3}
    yield from (told(predicted), "about 3 fewer questions in 100", "0.5 is guessing, and 1 is perfect")
    domain, right = chapter["table"].values()
    assert all(right[model, "all"] < right[model, "none"] + 0.01 for model in NAMES)
    yield from ("from {none:.2f} to {all:.2f}".format(**domain[model]) for model in NAMES)


@page("notebooks/causal_effect.ipynb")
def causal_effect():
    rows = frame("cross_perturbation", FULL)
    d, confidence = (rows.pivot_table(column, ["model", "condition"], "view") for column in ("effect", "confidence"))
    rises = {}
    for model in NAMES:
        rise = d.loc[model] - d.loc[model, "none"]
        rises[model] = [rise.loc[name, name] for name in ("del_func", "shuf_word", "shuf_sent")]
        assert rise.loc["all", "del_que"] < 0
        assert all(rise.loc["all", name] < rise.loc[name, name] for name in ("del_func", "shuf_word"))
        assert d.loc[(model, "none"), "del_que"] == pytest.approx(confidence.loc[(model, "none"), "clean"], abs=0.01)
    assert rows.query("view == 'del_func'")["effect"].isna().mean() == pytest.approx(1 / 3, abs=0.05)
    yield "by {:.2f} for missing function words, {:.2f} for shuffled words and {:.2f} for".format(*rises[ROBERTA])
    yield "the rises are {:.2f}, {:.2f} and {:.2f}".format(*rises[BERT])
    yield "is then {all:.2f}, where `none` has {none:.2f}".format(**confidence["clean"][ROBERTA])
    yield "its whiskers 90%"


@page("notebooks/kept_answer.ipynb")
def kept_answer():
    f1 = frame("kept_answer", FULL).pivot_table("f1", "model", "test")
    theirs = pd.DataFrame({model: papers(4, name) for model, name in PAPERS.items()}).T
    kept, free = f1["shuf_word, answers kept"], f1["shuf_word, answers free"]
    yield "score {} and {}".format(*theirs["shuf_word"])
    yield from ("score {:.1f} and {:.1f} when".format(*kept), "{:.1f} and {:.1f} when its".format(*free))
    yield f"stays {(free - theirs['shuf_word'])[BERT]:.1f} points"
    yield f"within {math.ceil((f1 - theirs).abs().max().max())} points"
    yield "are {:.0f} and {:.0f} above".format(*(kept - theirs["shuf_word"]))
    public = frame("kept_answer", REFERENCES).pivot_table("f1", "model", "test")
    assert (public["shuf_word, answers kept"] - public["shuf_word, answers free"]).between(9, 14).all()


@page("notebooks/spacing.ipynb")
def spacing():
    chapter, (plain, cued, despaced) = cells_of("spacing"), on_nq()
    assert list(chapter["verdicts"]["verdict"]) == ["holds", "holds"]
    yield from (fall_on_nq(), f"scores {plain} on NQ", f"it scores {cued}", f"back to {despaced}", fall_by_the_cue())
    yield "None of our 12 runs without the cue falls below 57"
    rows = frame("spacing", FULL)
    f1, entropy = (rows.pivot_table(column, ["model", "condition"], "test") for column in ("f1", "entropy"))
    yield f"falls further, to {f1.loc[(ROBERTA, 'all, tokenized'), 'NQ']:.1f}"
    assert rows.groupby("condition")["lambda"].first()[["all", "all, tokenized"]].tolist() == [0.1, 1]
    assert f1.loc[BERT, "respace"].dropna().to_dict() == f1.loc[BERT, "clean"][["all", "none", "shuf_sent"]].to_dict()
    with_cue, without = entropy.loc[ROBERTA, "shuf_sent, tokenized"], entropy.loc[ROBERTA, "shuf_sent"]
    assert (
        with_cue[["respace", "NQ"]].min() > 11.89 and with_cue["clean"] < entropy.loc[(ROBERTA, "none"), "clean"] + 0.05
    )
    yield from (
        "at 11.9, the highest possible",
        f"at {with_cue['shuf_sent']:.1f} on",
        f"order, {without['shuf_sent']:.1f}",
    )
    on_del_func = (
        frame("cued", FULL).query("condition == 'shuf_sent, tokenized' and view == 'del_func'")["entropy"].mean()
    )
    theirs = paper_table(3, ROBERTA).loc["shuf_sent", "del_func"]
    yield f"at {on_del_func:.1f} on `del_func` too, where the paper's is at {theirs}"
    order = verdict_on_spaces("all:", of="on_order")
    assert order["verdict"] == "does not hold"
    yield f"learns {order['value']:.0f}% of it with no cue, where the rule allows 50%"
    assert chapter["seen"].loc["bert-base-uncased"].max() < 3 < 99 < chapter["seen"].loc["roberta-base"].min()

    small, short = "tinyroberta-squad2", chapter["short"]
    assert chapter["short_verdicts"].groupby("model")["verdict"].agg(list).to_dict() == {
        ROBERTA: ["holds", "holds", "does not hold"],
        small: ["does not hold", "does not hold", "inconclusive"],
    }
    yield from (told(verdict_on_spaces("The cue", model, "short_verdicts")) for model in (ROBERTA, small))
    shortest = short.query("model == @ROBERTA and train_size == 600 and test == 'NQ'")
    early = results.changes(shortest, "f1", ["model"], "spacing", "natural").iloc[0]
    stored = study("published/spacing_base")
    steps = min(len(stored.training(job.run).curves["loss"]) for job in stored.grid("spacing").jobs)
    yield f"After only {steps} steps the cue already changes its F1 on NQ by {told(early)}"
    longest = short.query("model == @small and train_size == 3600 and spacing == 'tokenized' and test == 'NQ'")
    yield f"at {longest['entropy'].mean():.1f} nats"


@page("book/protocol.md")
def how_the_predictions_came_out():
    def minus_the_papers(rows, model, view):
        rows = rows[rows["model"] == model]
        return results.estimates(rows.assign(gap=rows["f1"] - papers(4, PAPERS[model])[view]), "gap", ["model"]).iloc[0]

    whole = frame("tables", FULL).query("condition == 'none' and test == 'clean'")
    bert, roberta = (minus_the_papers(whole, model, "clean") for model in NAMES)
    assert bert["questions"] == 10570 and -1 < bert["low"] < bert["high"] < 1 and roberta["low"] < 1 < roberta["high"]
    yield f"{told(bert)}. RoBERTa: {told(roberta)} | holds for BERT, and is **inconclusive** for RoBERTa"
    order = (
        told(verdict_on_spaces(f"{name}:", model, "on_order"), ".0f")
        for name in ("shuf_sent", "all")
        for model in NAMES
    )
    yield "BERT learns {} percent and RoBERTa {}. Under `all`, {} and {} | **does not hold**".format(*order)
    yield f"learns {told(verdict_on_spaces('shuf_sent, tokenized', of='on_order'), '.0f')} percent | holds for RoBERTa"
    for claim in ("The cue", "Despacing"):
        yield f"{told(verdict_on_spaces(claim))} | {verdict_on_spaces(claim)['verdict']} |"
    shuffled = frame("kept_answer", FULL).query("view == 'shuf_word'")
    free, kept = (
        [minus_the_papers(shuffled[shuffled["reading"] == reading], model, "shuf_word") for model in NAMES]
        for reading in ("answers free", "answers kept")
    )
    assert all(max(-near["low"], near["high"]) < far["low"] for near, far in zip(free, kept, strict=True))
    yield "BERT is {} from the paper's and RoBERTa {}. With it kept, {} and {} | holds".format(*map(told, free + kept))


@page("book/introduction.md")
def introduction():
    model, human = papers(4), papers(4, "human")
    yield f"scores {model['shuf_sent']} F1, against {model['clean']} on intact text"
    yield from (f"readers score {human['shuf_sent']}", f"keeps {model['del_func']} and people {human['del_func']}")
    yield from (f"between {papers(5).min()} and {papers(5).max()} F1", f"and {papers(6)['addsent']} when")


@page("book/conclusion.md")
def conclusion():
    rows = pd.concat(frame("headline", preset) for preset in (FULL, MINILM))
    entropy = rows.pivot_table("entropy", "test", ["condition", "model"])
    assert set((entropy["all"] - entropy["none"]).idxmax()) == {"SearchQA"} and on_nq()
    yield from (*scores_of_none(), learns_three(), costs_under_a_point(), no_gain(), fall_on_nq(), fall_by_the_cue())
    yield from (natural_gain(), told(claims(BERT).loc["adversarial", ""]))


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
    full, small, paper = study(FULL).config, study().config, load_config("paper")
    assert full.select(*TRAINING_SETTINGS) | {"precision": "auto"} == paper.select(*TRAINING_SETTINGS)
    yield from (f"batches of {paper.batch_size}", f"{len(curves())} steps of {small.batch_size} examples")
    yield from (f"{full.lambdas['del_que']}, with no search", f"{full.eval_size:,} of it when")
    yield "{del_que}, and {all} under".format(
        **{name: study().lambdas(study().run(name))["del_que"] for name in ("del_que", "all")}
    )
    assert small.adversarial_size == small.eval_size
    yield f"{small.eval_size} of dev and of each adversarial set; up to {small.ood_size} of each"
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

    run_notebook(
        "index",
        edit=lambda source: "" if "verdict_table(" in source or "STATEMENTS[" in source else source,
        figure_file="new.svg",
    )
    assert "our roberta-base" in labels(tmp_path / "new.svg")
    assert labels(ROOT / "book" / "headline.svg") == labels(tmp_path / "new.svg"), "run `make readme`"
