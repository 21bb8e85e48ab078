"""Audits of Python functions."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from browser import browser, page  # noqa: F401
from support import ROOT, sample, with_options, write, write_choices, write_csv

import perturbqa
from perturbqa import PerturbQAError
from perturbqa.auditing.report import report, summary, write_page
from perturbqa.files import digest

VIEWS = ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
EXAMPLES = sample("dev")[:12:2]
GOLD = {own.question: own.answers[0] for own in EXAMPLES}
MARKUP = "<img src=x onerror=alert(1)> {{7*7}} </s>"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "spans.csv", EXAMPLES)
    write_choices(tmp_path / "choices.json", with_options(EXAMPLES))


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


def flaky(calls, failure):
    def hosted(question, context, options):
        if len(calls) == 9 and failure:
            raise failure.pop()
        calls.append((question, context))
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
    resumed = perturbqa.audit(hosted, "spans.csv", resume=True)
    assert all("9 answers of the function hosted were reused" in x for x in (summary(resumed), report(resumed).markup))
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
    same_or_not = flaky(calls := [], [])
    with pytest.raises(PerturbQAError, match="hosted broke off.*holds its 9 answers. Give resume=True"):
        perturbqa.audit(same_or_not, "spans.csv")
    perturbqa.audit(same_or_not, "spans.csv", resume=resume)
    assert len(calls) == asked
    perturbqa.audit(same_or_not, "spans.csv")  # nothing is unfinished now
    assert len(calls) == asked + 30


@pytest.mark.parametrize("shared", [0, 1])
def test_no_answer_is_paid_for_twice_when_the_second_of_two_data_sets_breaks_off(tmp_path, shared):
    files = ["spans.csv", write_csv(tmp_path / "more.csv", EXAMPLES[:shared] + sample("ood")[:8:4])]
    calls, limit = [], 33

    def hosted(question, context):
        if len(calls) == limit:
            raise TimeoutError
        calls.append((question, context))
        return "a"

    def audit_both(**options):
        return [perturbqa.audit(hosted, file, **options) for file in files]

    with pytest.raises(PerturbQAError, match="its 3 answers are kept"):
        audit_both()
    limit = None
    with pytest.raises(PerturbQAError, match="Give resume=True"):
        audit_both()
    assert [audit.reused for audit in audit_both(resume=True)] == [30, 3] and len(calls) == 40 + 5 * shared


def test_the_unfinished_answers_of_the_last_release_are_taken_up(tmp_path):
    first = with_options(EXAMPLES)[0]
    key = digest([first.question, first.context, list(first.options)])
    (tmp_path / "out/audit/answers").mkdir(parents=True)
    write(tmp_path / "out/audit/answers/lambda-1.jsonl", {key: ["**A**", None], "unfinished": "0123456789ab"})
    with pytest.raises(PerturbQAError, match="holds its 1 answers"):
        perturbqa.audit(lambda *_: None, "choices.json")
    audit = perturbqa.audit(lambda *_: None, "choices.json", resume=True)
    assert audit.reused == 1 and audit.as_json()["clean"]["accuracy"] == pytest.approx(100 / 6)


def test_two_audits_at_once_each_get_their_own_answers(monkeypatch):
    has_begun, is_waiting = Event(), Event()
    monkeypatch.setattr("perturbqa.study.locks.say", lambda _: is_waiting.set())
    monkeypatch.setattr("perturbqa.study.locks._POLL_SECONDS", 0.01)

    def ask(is_right, question, context):
        if not is_right and not question:  # by now it has answered the clean questions
            has_begun.set()
            assert is_waiting.wait(20)
        return GOLD.get(question, "zzz") if is_right else "zzz"

    with ThreadPoolExecutor() as pool:
        wrong = pool.submit(perturbqa.audit, partial(ask, False), "spans.csv")
        assert has_begun.wait(60)
        right = perturbqa.audit(partial(ask, True), "spans.csv")
    assert [audit.as_json()["clean"]["f1"] for audit in (wrong.result(), right)] == [0, 100]


def test_a_call_that_got_no_answer_does_not_hide_the_earlier_ones():
    perturbqa.audit(lambda *_: "a", "spans.csv")
    with pytest.raises(PerturbQAError, match="ZeroDivisionError: division by zero$"):
        perturbqa.audit(lambda *_: 1 / 0, "spans.csv")
    assert "30 answers in an earlier call" in perturbqa.audit(lambda *_: 1 / 0, "spans.csv", resume=True).facts[0]


def test_a_baseline_that_fails_costs_none_of_the_models_answers():
    model, baseline = flaky(calls := [], []), partial(flaky([], [OSError()]))
    with pytest.raises(PerturbQAError):
        perturbqa.audit(model, "spans.csv", baseline=baseline)
    assert perturbqa.audit(model, "spans.csv", baseline=baseline, resume=True).as_json()["clean"]["f1_change"] == 0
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
    code, _ = re.findall(r"(?s)```python\n(.*?)```", guide)
    assert len(code.strip().splitlines()) <= 10
    check = "import sys; assert 'torch' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code + check], capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?s)```text\n(.*?)```", guide)[1] in printed


def test_questions_with_options_that_were_trained_on_are_counted():
    audit = perturbqa.audit(lambda *_: "A", "choices.json", train_data="choices.json")
    assert "The training data holds 6 of the questions" in audit.warnings[-1]


def test_the_guides_retrieval_example_audits_the_step_that_reads():
    guide = (ROOT / "book" / "guide" / "any_model.md").read_text("utf-8")
    _, code = re.findall(r"(?s)```python\n(.*?)```", guide)
    passages = {one.question: one.context for one in EXAMPLES}
    given = {"perturbqa": perturbqa, "questions": list(GOLD), "answers": list(GOLD.values())}
    given |= {"retrieve": lambda question: [passages[question], "So it is."], "read": lambda _, context: context}
    exec(code, given)
    clean = given["audit"].views["clean"].cases
    assert {case.after.text for case in clean} == {f"{text}\n\nSo it is." for text in passages.values()}
    assert not given["audit"].warnings


def audit_one(function, **row):
    row = {"question": "What is it?", "context": "The ferry is in the bay. It is slow."} | row
    return perturbqa.audit(function, write(Path("one.json"), [row]), perturbations="del_que", gold_as="text")


@pytest.mark.parametrize(
    "reply", ["B. slow", "**B**", "Answer: B", "The answer is (B).", "<think>A? No.</think>\n\nB", "Hm.</think>slow"]
)
def test_an_option_is_known_however_the_reply_names_it(reply):
    assert audit_one(lambda *_: reply, options=["fast", "slow"], answer="slow").as_json()["clean"]["accuracy"] == 100


@pytest.mark.parametrize("options", [["True", "False"], ["no", "yes"]])
@pytest.mark.parametrize("truth", [True, np.True_])
def test_a_truth_value_is_no_index(options, truth):
    right = "True" if "True" in options else "yes"
    found = audit_one(lambda *_: truth, options=options, answer=right).as_json()
    assert found["clean"]["accuracy"] == found["rotate-options"]["accuracy"] == 100


@pytest.mark.parametrize(
    ("reply", "options", "message"),
    [
        (True, ["fast", "slow"], "not among the options"),
        ("A", ["B", "A"], "text of one option and the letter of another"),
        ("Answer: A", ["B", "A"], "text of one option and the letter of another"),
    ],
)
def test_a_reply_that_could_be_misread_is_refused(reply, options, message):
    with pytest.raises(PerturbQAError, match=message):
        audit_one(lambda *_: reply, options=options, answer=options[0])


@pytest.mark.parametrize(("reply", "options"), [(1, ["B", "A"]), ("B. A", ["B", "A"]), ("a", ["an", "a"])])
def test_an_option_that_is_a_letter_can_be_named(reply, options):
    assert audit_one(lambda *_: reply, options=options, answer=options[1]).as_json()["clean"]["accuracy"] == 100


def test_reasoning_is_not_scored():
    done = audit_one(lambda *_: "<think>It is not unanswerable.</think>slow", answer="slow").as_json()["clean"]
    assert (done["f1"], done["abstains"]) == (100, 0)
    broken_off = audit_one(lambda *_: "<think>It is slow", answer="slow")
    assert broken_off.as_json()["clean"]["f1"] == 0 and "ended inside their reasoning" in broken_off.warnings[0]


@pytest.mark.parametrize(
    ("last", "is_left_out"),
    [
        *((text, True) for text in ["Both A and B", "(a) or (b)", "Only B", "All of the above", "None of the above."]),
        *((text, False) for text in ["A cat and a dog", "Above the bay", "Vitamin C"]),
    ],
)
def test_options_that_refer_to_each_other_are_not_rotated(tmp_path, last, is_left_out):
    row = {"question": "What is it?", "context": "It is slow."}
    rows = [row | {"options": ["slow", "old", third], "answer": "slow"} for third in (last, "red")]
    audit = perturbqa.audit(lambda *_: 0, write(tmp_path / "x.json", rows), perturbations="del_que")
    found = audit.as_json()["rotate-options"]
    assert (found["changed"], found["accuracy"]) == (2 - is_left_out, 0)
    assert ("leaves out 1 of 2 questions" in " ".join(summary(audit).split())) == is_left_out


@pytest.mark.parametrize(
    "function",
    [
        lambda context, question: (question, context),
        lambda passage, question: (question, passage),
        lambda context, query, temperature=0: (query, context),
        lambda *, context, question: (question, context),
        lambda options, context, question: (question, context),
        lambda q, c: (q, c),
    ],
)
def test_arguments_go_by_name_where_the_names_are_ours(function):
    calls = []

    @wraps(function)
    def spy(*arguments, **named):
        calls.append(function(*arguments, **named))

    audit_one(spy, answer="slow")
    assert calls[0] == ("What is it?", "The ferry is in the bay. It is slow.")


@pytest.mark.parametrize(
    ("function", "warns"),
    [(reader, True), (lambda question, context: context[:30], False), (lambda question, context: None, False)],
)
def test_a_function_that_ignores_its_passage_gets_a_warning(function, warns):
    assert ("No change of the passage" in summary(perturbqa.audit(function, "spans.csv"))) == warns


def test_with_two_options_the_headline_gives_confidence():
    audit = audit_one(lambda question, *_: ("slow", 0.9 if question else 0.55), options=["fast", "slow"], answer="slow")
    for shown in (summary(audit), report(audit).markup):
        assert "confidence 0.55, against 0.90 when clean" in shown and "still sure on" not in shown


def test_the_confidence_in_abstaining_is_in_no_mean():
    def declines_once(question, context):
        return ("Unanswerable", 0.99) if question in ("", EXAMPLES[0].question) else ("a cat", 0.6)

    audit = perturbqa.audit(declines_once, "spans.csv", baseline=lambda *_: ("a dog", 0.5), perturbations="del_que")
    found = audit.as_json()
    assert (found["clean"]["confidence"], found["clean"]["confidence_change"]) == pytest.approx((0.6, 0.1))
    assert found["del_que"]["confidence"] is None
    assert "no answer, on 1 of 6 clean questions and 6 of 6 destroyed ones" in " ".join(summary(audit).split())


def test_a_baseline_has_its_own_scores_too():
    audit = perturbqa.audit(reader, "spans.csv", baseline=lambda *_: ("zzz", 0.37))
    assert audit.as_json()["clean"]["confidence_baseline"] == pytest.approx(0.37)
    assert all("0.37 [" in shown for shown in (summary(audit), report(audit).markup))


@pytest.mark.parametrize(("reply", "near"), [("Holm", "Holm lies north"), ("zzz", "It is slow")])
def test_a_long_passage_is_shown_around_the_answer_or_else_the_right_one(reply, near):
    filler = "Waves come. " * 100
    audit = audit_one(lambda *_: reply, context=f"{filler}It is slow. {filler}Holm lies north. {filler}", answer="slow")
    passages = re.findall(r'<p class="passage" dir="auto">(… .*?)</p>', report(audit).markup)
    assert len(passages) == 2 and all(near in text and len(text) < 750 for text in passages)
