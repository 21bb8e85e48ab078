"""Audits of models that write or choose their answer, and of Python functions."""

import gzip
import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
from browser import browser, page  # noqa: F401
from support import ROOT, cli, example, sample, with_options, write, write_choices, write_csv

import perturbqa
from perturbqa import PerturbQAError, Study, Test
from perturbqa.auditing.report import summary, write_page
from perturbqa.model.replies import Reply, reply_row
from perturbqa.perturbations.perturbed import Perturbed

VIEWS = ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
EXAMPLES = sample("dev")[:12:2]
GOLD = {own.question: own.answers[0] for own in EXAMPLES}
MARKUP = "<img src=x onerror=alert(1)> {{7*7}} </s>"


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
    assert "<ol" in (tmp_path / "out/audit/audit-2.html").read_text("utf-8")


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
    monkeypatch.setattr("perturbqa.study.plan._TIMING_SECONDS", 0.01)
    options = ["written_answers", "--preset", "writers", "-p", "writers", tiny_writer("gpt2")]
    options += ["-p", "choice_data", "choices.json", "--set", "dev_data=spans.csv"]
    *runs, _, summary = cli("plan", *options).stdout.splitlines()
    assert len(runs) == 2 and "0 of 2 runs are done. The rest takes about" in summary  # a prompt has several lines
    assert "tiny-gpt2: revision" in cli("fetch", *options).stdout


def test_questions_with_options_that_were_trained_on_are_counted():
    audit = perturbqa.audit(lambda *_: "A", "choices.json", train_data="choices.json")
    assert "The training data holds 6 of the questions" in audit.warnings[-1]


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


def reader(question, context):
    """Right and sure if the question is whole, silent without one, and else wrong and unsure."""
    return (GOLD[question], 0.9) if question in GOLD else ("zzz", 0.2) if question else None


def test_a_function_with_a_confidence():
    found = perturbqa.audit(reader, "spans.csv").as_json()
    measures = ("f1", "sure", "repeats", "abstains", "entropy")
    assert [found["shuf_sent"][name] for name in measures] == [100, 100, 100, 0, None]
    assert [found["shuf_word"][name] for name in measures] == [0, 0, 0, 0, None]
    assert found["del_que"]["abstains"] == 100 and found["shuf_word"]["confidence"] == pytest.approx(0.2)


def test_a_function_without_one_is_never_called_sure(tmp_path):
    audit = perturbqa.audit(lambda question, context: question and GOLD.get(question, "zzz"), "spans.csv")
    found, text = audit.as_json(), " ".join(summary(audit).split())
    assert found["clean"]["sure"] is found["clean"]["confidence"] is None and found["shuf_sent"]["repeats"] == 100
    assert "(del_que): still answers 0 of 6, against 6 when clean; abstains on 6 of 6" in text
    assert "(del_func): still answers 6 of 6, against 6 when clean; 0 with the same answer" in text
    shown = re.sub("(?s)<style>.*?</style>|<[^>]*>", " ", write_page(audit, tmp_path).read_text("utf-8"))
    assert re.findall(r"\bsure\w*|confidence", shown) == ["sure", "confidence"]  # the title, and that it has none


@pytest.mark.parametrize("first", [lambda q, c, options: options[0], lambda q, c, options: "A", lambda q, c, o: (0, 1)])
def test_rotation_shows_up_a_function_that_always_takes_the_first_option(first):
    found = perturbqa.audit(first, "choices.json").as_json()
    assert found["clean"]["accuracy"] == found["options-only"]["accuracy"] == pytest.approx(found["clean"]["chance"])
    assert (found["del_que"]["repeats"], found["rotate-options"]["repeats"]) == (100, 0)


def test_an_answer_that_names_no_option_is_wrong_and_reported():
    audit = perturbqa.audit(lambda question, context, options: "maybe", "choices.json")
    assert audit.as_json()["clean"]["accuracy"] == 0 and "42 of 42 answers name no option" in audit.warnings[0]


def flaky(calls, failure, prompt="first"):
    def hosted(question, context, options):
        if len(calls) == 9 and failure:
            raise failure.pop()
        calls.append((question, context, prompt))
        return reader(question, context)

    return hosted


@pytest.mark.parametrize("failure", [TimeoutError("too slow"), KeyboardInterrupt()])
def test_a_function_that_fails_is_not_asked_again_what_it_answered(tmp_path, failure):
    calls = []
    hosted = flaky(calls, [failure])
    with pytest.raises((PerturbQAError, KeyboardInterrupt)) as error:
        perturbqa.audit(hosted, "spans.csv")
    assert error.value is failure or re.search(
        "hosted failed on.*TimeoutError: too slow; its 9 answers are kept", str(error.value)
    )
    with (tmp_path / "out/audit/answers/hosted-1.jsonl").open("a") as file:
        file.write('\n{"cut sho')
    resumed = perturbqa.audit(hosted, "spans.csv")
    assert len(calls) == len(set(calls)) == 30 and "9 answers in an earlier call" in resumed.facts[0]
    assert resumed.as_json() == perturbqa.audit(reader, "spans.csv").as_json()
    perturbqa.audit(hosted, "spans.csv", resume=True)
    assert len(calls) == 30
    perturbqa.audit(hosted, "spans.csv")  # the service may have changed since
    assert len(calls) == 60 and len(list(tmp_path.glob("out/audit/answers/hosted-*"))) == 2


@pytest.mark.parametrize(("resume", "asked"), [(True, 21), (False, 30)])
def test_two_functions_answers_are_mixed_only_if_the_user_says_so(resume, asked):
    with pytest.raises(PerturbQAError):
        perturbqa.audit(flaky([], [OSError()]), "spans.csv")
    edited = flaky(calls := [], [], prompt="second")
    with pytest.raises(PerturbQAError, match="hosted has changed since it gave the 9 answers.*resume=True"):
        perturbqa.audit(edited, "spans.csv")
    perturbqa.audit(edited, "spans.csv", resume=resume)
    assert len(calls) == asked


def test_a_call_that_got_no_answer_does_not_hide_the_earlier_ones():
    perturbqa.audit(lambda *_: "a", "spans.csv")
    with pytest.raises(PerturbQAError, match="its 0 answers"):
        perturbqa.audit(lambda *_: 1 / 0, "spans.csv")
    assert "30 answers in an earlier call" in perturbqa.audit(lambda *_: 1 / 0, "spans.csv", resume=True).facts[0]


def test_a_baseline_that_fails_costs_none_of_the_models_answers():
    model, baseline = flaky(calls := [], []), partial(flaky([], [OSError()]))
    with pytest.raises(PerturbQAError):
        perturbqa.audit(model, "spans.csv", baseline=baseline)
    assert perturbqa.audit(model, "spans.csv", baseline=baseline).as_json()["clean"]["f1_change"] == 0
    assert len(calls) == 30


@pytest.mark.parametrize("result", [("a", 90), ("a", float("nan")), 3.5, ["a", "b", "c"]])
def test_what_is_no_answer_is_refused(result):
    with pytest.raises(PerturbQAError, match="under clean: TypeError: it returned .*confidence from 0 to 1"):
        perturbqa.audit(lambda question, context: result, "spans.csv")


def test_answers_and_options_stay_text_on_the_page(page, tmp_path):  # noqa: F811
    path = write(
        tmp_path / "x.json", [{"question": "Who is it?", "context": "It is. So.", "A": MARKUP, "B": "b", "answer": "A"}]
    )
    for data in ("spans.csv", path):
        page.goto(write_page(perturbqa.audit(lambda *_: MARKUP, data), tmp_path).as_uri())
        assert page.locator("mark").first.inner_text() == MARKUP and not page.locator("img").count()


def test_the_guides_function_runs_without_torch(tmp_path):
    guide = (ROOT / "book" / "guide" / "any_model.md").read_text("utf-8")
    (code,) = re.findall(r"(?s)```python\n(.*?)```", guide)
    assert len(code.strip().splitlines()) <= 10
    check = "import sys; assert 'torch' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code + check], capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?s)```text\n(.*?)```", guide)[1] in printed
