"""Audits of models that write or choose their answer."""

import gzip
import json
import re
import shutil
from dataclasses import replace

import pytest
import transformers
from support import cli, example, sample, with_options, write_choices, write_csv
from tiny_models import script_writers

import perturbqa
from perturbqa import PerturbQAError, Study, Test
from perturbqa.auditing.report import summary
from perturbqa.files import digest
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.revisions import revision_of
from perturbqa.writing.replies import Reply, reply_row

VIEWS = ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
EXAMPLES = sample("dev")[:12:2]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "spans.csv", EXAMPLES)
    write_choices(tmp_path / "choices.json", with_options(EXAMPLES))


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_the_command_audits_written_and_chosen_answers(tiny_writer, tmp_path, kind):
    written, chosen = (cli("audit", tiny_writer(kind), name, "--json") for name in ("spans.csv", "choices.json"))
    assert "Evaluating" not in cli("audit", tiny_writer(kind), "spans.csv").stderr
    assert "Evaluating" in cli("audit", tiny_writer(kind), "spans.csv", "--set", "prompt={question} {context}").stderr
    assert "where chance is 33%" in " ".join(chosen.stderr.split())
    written, chosen = json.loads(written.stdout), json.loads(chosen.stdout)
    assert list(written) == VIEWS and list(chosen) == [*VIEWS, "rotate-options", "options-only"]
    assert written["clean"]["accuracy"] is chosen["clean"]["f1"] is None
    assert 0 < chosen["del_que"]["entropy"] <= 1.0987 and chosen["del_que"]["confidence"] >= 1 / 3
    assert "made no choice" in (tmp_path / "out/audit/audit-2.html").read_text("utf-8")  # its weights are random


def test_an_input_that_is_cut_is_counted_and_named(tiny_writer, tmp_path):
    long = replace(EXAMPLES[0], id="long", context=EXAMPLES[0].context * 30)
    audit = perturbqa.audit(tiny_writer("gpt2"), write_csv(tmp_path / "long.csv", [long, EXAMPLES[1]]))
    assert (
        "5 of 10 inputs were longer than the model takes, so their passages lost their ends (first: long)."
        in audit.warnings
    )


def test_what_cannot_work_is_refused_with_what_can(tiny_model, tiny_writer):
    train = ("train", "--preset", "demo", "--condition", "none", "--set")
    for arguments, message in [
        (("audit", tiny_model("bert"), "choices.json"), "choices.json has options.*model that writes"),
        ((*train, f"models={tiny_writer('t5')}"), "tiny-t5 writes its answers.*`perturbqa audit`"),
        ((*train, f"models={tiny_writer('gpt2')}"), "tiny-gpt2 writes its answers"),
        ((*train, f"models={tiny_model('bert')}", "--set", "train_data=choices.json"), "choices.json has options"),
    ]:
        result = cli(*arguments)
        assert result.exit_code == 1 and re.search(f"^Error: .*{message}", result.stderr.splitlines()[-1])


def test_plan_and_fetch_take_a_model_that_writes(tiny_writer, monkeypatch):
    monkeypatch.setattr("perturbqa.study.timing._TIMING_SECONDS", 0.01)
    options = ["written_answers", "--preset", "writers", "-p", "writers", tiny_writer("gpt2")]
    options += ["-p", "choice_data", "choices.json", "--set", "dev_data=spans.csv"]
    *runs, _, summary = cli("plan", *options).stdout.splitlines()
    assert len(runs) == 2 and "0 of 2 runs are done. The rest takes about" in summary  # a prompt has several lines
    assert "tiny-gpt2: revision" in cli("fetch", *options).stdout


def test_a_span_model_can_be_the_baseline_in_all_but_entropy(tiny_model, tiny_writer):
    found = perturbqa.audit(tiny_writer("t5"), "spans.csv", baseline=tiny_model("bert")).as_json()["clean"]
    assert found["f1_change"] is not None and found["entropy_change"] is None


def test_published_records_hold_no_written_answer(tiny_writer, tmp_path):
    study = Study(
        "writers",
        **{"parameters.writers": str(tiny_writer("chat")), "parameters.choice_data": []},
        dev_data="spans.csv",
        search_size=0,
    )
    study.complete_all(study.grid("written_answers"))
    job = study.job("untrained", tests=[Test("spans.csv")], model=tiny_writer("chat"))
    assert any(study.rows([job], text=True)["prediction"])
    assert cli("publish", study.out, "--to", "public").exit_code == 0
    stored = [json.loads(gzip.decompress(path.read_bytes())) for path in tmp_path.glob("public/*/*/*.gz")]
    assert {answer for record in stored for answer in record["rows"]["answer"]} == {""}
    assert Study("public").frame("written_answers").equals(study.frame("written_answers"))


@pytest.mark.parametrize(
    ("answer", "gold", "abstains"),
    [
        ("Unanswerable.", "cat", True),
        ("Sorry, I don’t know", "cat", True),
        ("", "cat", True),
        ("the piano answered", "cat", False),
        ("No answer", "no answer", False),
    ],
)
def test_what_counts_as_abstaining(answer, gold, abstains):
    shown = Perturbed.unchanged(example(f"A {gold}.", gold))
    assert reply_row(shown, True, Reply(answer, 0.9), perturbqa.load_config())["abstains"] == abstains


def test_a_loaded_model_is_not_taken_for_a_function(tiny_writer):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_writer("gpt2"))
    for arguments in ({"model": model}, {"model": tiny_writer("gpt2"), "baseline": model}):
        with pytest.raises(PerturbQAError, match="not a GPT2LMHeadModel. Save .*, and give that folder"):
            perturbqa.audit(data="spans.csv", **arguments)


def test_letters_that_hold_little_probability_are_no_choice(tiny_writer, monkeypatch):
    script_writers(monkeypatch, {":": {" the": 20, " A": 16}})
    audit = perturbqa.audit(tiny_writer("gpt2"), "choices.json", perturbations="del_que")
    found = audit.as_json()["del_que"]
    assert (found["sure"], found["abstains"]) == (0, 100) and found["confidence"] > 0.99
    assert "under half of the probability on 6 of 6 clean questions" in " ".join(summary(audit).split())


def test_a_model_that_is_never_sure_gets_a_headline_of_means(tiny_writer, monkeypatch):
    script_writers(monkeypatch, {":": dict.fromkeys(["x", "y", "z", "q"], 30)})  # then the end, for certain
    text = summary(perturbqa.audit(tiny_writer("gpt2"), "spans.csv", perturbations="del_que"))
    assert "(del_que): confidence 0.25, against 0.25 when clean; entropy 0.69, against 0.69 when clean" in text
    assert "still sure on" not in text


def test_an_edited_chat_template_is_scored_again(tiny_writer, tiny_model, tmp_path):
    def entropy(out):
        audit = perturbqa.audit("chat", "spans.csv", out=out, perturbations="del_que", max_answer_length=2)
        return audit.views["clean"].rows.entropy

    template = shutil.copytree(tiny_writer("chat"), tmp_path / "chat") / "chat_template.jinja"
    before = entropy("first")
    template.write_text(f"Answer briefly.{template.read_text()}")
    assert before != entropy("first") == entropy("fresh")
    encoder = shutil.copytree(tiny_model("bert"), tmp_path / "bert")  # which no template concerns
    shutil.copy(template, encoder)
    assert revision_of(str(encoder)) == revision_of(str(tiny_model("bert")))


@pytest.mark.parametrize(
    ("kind", "data", "change", "holds"),
    [
        ("t5", "spans.csv", {}, True),
        ("chat", "spans.csv", {}, True),
        ("t5", "choices.json", {}, False),
        ("t5", "spans.csv", {"cut": True}, False),  # at 512 tokens
        ("t5", "long.csv", {"cut": False}, False),  # as with a tokenizer that states no limit
        ("chat", "spans.csv", {"answer": "<think>So"}, False),
        ("gpt2", "spans.csv", {"answer": "a"}, False),  # its prompts ended in the end token
    ],
)
def test_an_early_record_is_kept_just_if_no_mend_changes_it(tiny_writer, tmp_path, kind, data, change, holds):
    write_csv(tmp_path / "long.csv", [replace(EXAMPLES[0], context=EXAMPLES[0].context + " ship" * 2048)])

    def opened():
        study = Study("writers", models=str(tiny_writer(kind)), dev_data=data, search_size=0, max_answer_length=1)
        return study, study.job("untrained", tests=[Test(data)])

    study, job = opened()
    study.complete([job])
    (path,) = study.store.folder.rglob("*.gz")
    record = json.loads(gzip.decompress(path.read_bytes()))
    del record["inputs"]["asking"]
    record["rows"] |= {name: [value] * len(record["rows"]["id"]) for name, value in change.items()}
    early = path.with_name(re.sub(r"\w+(?=\.json)", digest(record["inputs"]), path.name))
    early.write_bytes(gzip.compress(json.dumps(record).encode()))
    path.unlink()

    study, job = opened()
    assert study.is_done(job) == holds
    study.complete([job])
    assert set(study.store.folder.rglob("*.gz")) == ({early} if holds else {early, path})


def test_the_study_that_the_last_release_published_still_opens(from_history):
    folder = from_history("2e84b6f", "book/studies/writers") / "book/studies/writers"
    study = Study(folder)
    study.complete_all(study.grid("written_answers"))
    assert study.store.names_read == set(study.manifest.records) and len(study.manifest.records) == 41
