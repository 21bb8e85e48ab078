import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support import sample

from perturbqa import PerturbQAError, Study, locate, results, score
from perturbqa.data.sources import SOURCES
from perturbqa.display.origin import about
from perturbqa.results.runs import distributions
from perturbqa.study import store


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_settings, tiny_model):
    """Two models, of which `none` and `all` get more questions than `del_que`."""
    models = [tiny_model("roberta"), tiny_model("bert")]
    own = {"models": models, "conditions": "none,del_que,all", "seeds": "0,1", "search": [], "adversarial_data": []}
    sizes = {"parameters.headline": "none,all", "ood_size": 3, "ood_data": "sample_ood", "train_size": 4}
    lambdas = {"lambdas": {"del_que": 0.25}}
    return Study(out=tmp_path_factory.mktemp("study"), **tiny_settings | own | sizes | lambdas)


def test_the_obvious_pivot_gives_the_published_table_5(first_study):
    f1 = first_study.frame("other_domains").pivot_table("f1", "condition", "test")
    assert round(f1.loc["del_func", "NQ"] - f1.loc["none", "NQ"], 1) == -1.5
    extra = first_study.frame("other_domains", extra=True).pivot_table("f1", "condition", "test")
    assert round(extra.loc["del_func", "NQ"] - extra.loc["none", "NQ"], 1) == 2.3  # which compares other questions


@pytest.mark.slow
def test_every_condition_of_an_experiment_has_the_same_questions_once(first_study):
    rows = first_study.frame()
    assert {"headline", "adversarial_variants", "lambda_search", "kept_answer", "spacing"} < set(rows["experiment"])
    assert not rows.duplicated(["experiment", "model", "condition", "lambda", "seed", "test", "id"]).any()
    asked = rows.groupby(["experiment", "model", "test", "condition"])["unit"].agg(frozenset)
    assert (asked.groupby(["experiment", "model", "test"]).nunique() == 1).all()
    assert set(rows.query("part == 'held_out'")["experiment"]) == {"lambda_search"}
    assert all(pd.api.types.is_float_dtype(rows[name]) for name in ("f1", "em", "entropy", "effect", "lambda"))
    used = rows.query("experiment == 'other_domains'").groupby("condition")["lambda"].first().dropna()
    assert used.to_dict() == {"none": 0, "del_func": 5, "del_que": 0.1, "shuf_word": 5, "shuf_sent": 0.1}


def test_extra_questions_come_only_when_asked_for(study):
    def sizes(*arguments, **options):
        rows = study.frame(*arguments, **options).query("model == 'tiny-roberta'")
        return rows.groupby("condition")["id"].nunique().to_dict()

    assert sizes("other_domains") == {"none": 3, "del_que": 3, "all": 3}
    assert sizes("other_domains", extra=True) == {"none": 6, "del_que": 3, "all": 6}
    assert sizes("headline") == {"none": 12, "all": 12}
    assert "sample_ood 3 or 6" in about(study, study.grid("other_domains").jobs).markup
    assert "each test: sample_dev 6." in about(study, study.grid("cross_perturbation").jobs).markup


def test_rows_carry_the_lambdas_that_were_used(study):
    used = study.frame("other_domains").groupby("condition")[["lambda", "lambda_del_que", "lambda_del_func"]].first()
    assert list(used.loc["del_que"]) == [0.25, 0.25, 0] and list(used.loc["none"]) == [0, 0, 0]
    assert list(used.loc["all"].fillna(-1)) == [-1, 0.25, 5]


def test_the_text_is_what_was_asked_and_what_was_scored(study):
    rows, examples = study.frame("cross_perturbation", text=True), {e.id: e for e in sample("dev")}
    for row in rows.itertuples():
        example = examples[row.id]
        assert row.gold == example.answers[0] and row.prediction in row.context
        assert row.f1 == pytest.approx(score([example], {row.id: row.prediction}).f1, abs=0.01)
        assert (row.question == example.question) == (row.view in ("clean", "shuf_sent"))
    assert rows["f1"].max() > 0 and "question" not in study.frame("cross_perturbation")


def test_the_text_must_come_from_the_file_of_the_records(tmp_path):
    shutil.copy(locate("sample_dev"), tmp_path / SOURCES["nq"].file_name)
    with pytest.raises(PerturbQAError, match="is not the file that these records were made from"):
        Study("published", data_dir=tmp_path, ood_data="nq").frame("other_domains", text=True)


def test_an_unknown_experiment_gets_a_suggestion_and_an_empty_one_no_rows(study):
    with pytest.raises(PerturbQAError, match="did you mean 'other_domains'"):
        study.frame("other_domain")
    assert study.frame("adversarial").empty and "f1" in study.frame("adversarial")


def test_a_study_gets_no_verdict_on_what_it_did_not_run(study):
    claims = results.claims(study)
    untested = claims.query("verdict == 'not tested'").groupby("model")["claim"].agg(set)
    assert list(untested) == [{"humans", "unseen", "adversarial", "encoder"}] * 2
    assert set(claims.query("claim == 'all'")["verdict"]) == {"does not hold"}
    by_run = study.frame("headline").query("test == 'sample_ood'").groupby(["condition", "model"])["f1"].mean()
    gains = claims.query("claim == 'ood'").set_index("model")["value"]
    assert gains.to_dict() == pytest.approx((by_run["all"] - by_run["none"]).to_dict())
    seeds = results.changes(study.frame("other_domains"), "f1").set_index(["model", "condition"])["seeds"]
    assert seeds["tiny-bert"].to_dict() == {"del_que": 2, "all": 2}


def test_adversarial_rows_equal_the_score_command(tmp_path, tiny_settings):
    study = Study(out=tmp_path, **tiny_settings | {"conditions": "untrained", "eval_size": None})
    every, examples = study.frame("adversarial_variants", text=True), sample("adversarial")
    answers = dict(zip(every["id"], every["prediction"], strict=True))
    worst, plain = score(examples, answers, adversarial=True).f1, score(examples, answers).f1
    assert worst != plain
    assert (study.frame("adversarial")["f1"].mean(), every["f1"].mean()) == pytest.approx((worst, plain), abs=1e-3)


def test_a_frame_reads_each_record_once(study, monkeypatch):
    study.frame("other_domains")
    store._parse.cache_clear()
    opened, read_bytes = Counter(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.update([path]) or read_bytes(path))
    study.frame("other_domains")
    assert [count for path, count in opened.items() if path.suffix == ".gz"] == [1] * 24


@pytest.mark.parametrize(
    "change", [{"ood_size": 2}, {"entropy_share": 0.5}, {"max_answer_length": 5}, {"keep_answer": False}, {"epochs": 2}]
)
def test_only_a_study_that_is_alike_lends_its_conditions(study, tiny_settings, capsys, change):
    def opened(condition, **own):
        return Study(out=study.out, **tiny_settings, conditions=condition, search=[], adversarial_data=[], **own)

    assert set(results.untouched(opened("none"), opened("del_que"))["condition"]) == {"none", "del_que"}
    assert set(results.untouched(opened("none"), opened("del_que", **change))["condition"]) == {"none"}
    assert "lends no rows" in capsys.readouterr().err


def test_a_word_gets_the_probability_of_its_tokens():
    study = Study("published")
    run = study.run("none")
    words = results.words(study, run).groupby(["id", "view"])
    for shown in distributions(study, run):
        own = words.get_group((shown.id, shown.view))
        assert own["start"].sum() == pytest.approx(sum(shown.start))
        if max(shown.start) > 0.5:
            assert shown.tokens[shown.start.index(max(shown.start))].strip() in own["word"][own["start"].idxmax()]
