import json
import pickle
import re
import shutil
from pathlib import Path
from string import ascii_lowercase

import pytest
import torch
import transformers
from browser import browser, page  # noqa: F401
from scipy.stats import binomtest
from support import REAL_DATA, cli, example, example_audit, needs_real_data, sample, write, write_csv

import perturbqa
from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import MEASURES, ViewResult
from perturbqa.auditing.report import report, summary, write_page
from perturbqa.metrics import f1
from perturbqa.perturbations.view import View
from perturbqa.study.records import DataUsed, Rows

MODEL, DATA = "distilbert/distilbert-base-cased-distilled-squad", "sample_dev"
VIEWS = ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
ATTACK = "<img src=x onerror=alert(1)> </p><script>alert(1)</script> {{7*7}} $x$ &amp;"


@pytest.fixture
def file(tmp_path):
    return write_csv(tmp_path / "mine.csv", sample("dev")[:8])


def run(model, file, *options):
    return cli("audit", model, file, "--out", file.parent / "out", "--set", "precision=fp32", *options)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "xlm-roberta"])
def test_clean_scores_equal_those_of_plain_transformers(tiny_model, file, kind):
    result = json.loads(run(tiny_model(kind), file, "--json", "--set", "pad_stand_ins=null").stdout)
    assert list(result) == VIEWS and {view["n"] for view in result.values()} == {8}
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_model(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(kind))
    questions, contexts = zip(*((e.question, e.context) for e in sample("dev")[:8]), strict=True)
    inputs = tokenizer(list(questions), list(contexts), padding="max_length", max_length=384, return_tensors="pt")
    output = model(**inputs)
    entropy = sum(torch.distributions.Categorical(logits=x).entropy() for x in (output.start_logits, output.end_logits))
    assert result["clean"]["entropy"] == pytest.approx(entropy.mean().item(), abs=1e-3)
    assert not (file.parent / "out" / "checkpoints").exists() and (file.parent / "out" / "audit.html").is_file()


def names(count):
    return [ascii_lowercase[n % 26] * (1 + n // 26) for n in range(count)]


def rows(spans, confidence, first_position=None, changed=None):
    count = len(spans)
    starts, ends = zip(*spans, strict=True)
    constant = {name: [0.5] * count for name in ("em", "f1", "entropy", "effect")} | {"ceiling": [4] * count}
    own = {"confidence": confidence, "first_position": first_position or [0] * count, "changed": changed or [1] * count}
    return Rows(id=names(count), start=starts, end=ends, **constant, **own)


def audit_of(examples, clean, perturbed, **fields):
    views = {"clean": ViewResult(examples, View("clean"), clean, ["accuracy"])}
    views["del_que"] = ViewResult(examples, View("del_que"), perturbed, ["accuracy"], views["clean"])
    data = DataUsed(name=f"{ATTACK}.csv".replace("/", ""), sha256="", official=None, questions=4, used=4, notes=[])
    return Audit(ATTACK, "marked", data, views, ["", ATTACK], [ATTACK], **{"is_on_squad_dev": False} | fields)


def clean_view(own):
    return ViewResult([example("The cat.", "cat", id=name) for name in own.id], View("clean"), own, [])


def test_counts_and_shares_by_hand():
    examples = [example("The cat saw a Cat and a dog.", "dog", id=name) for name in "abcd"]
    clean = rows([(4, 7)] * 4, [0.9, 0.9, 0.4, 0.9])
    # Another mention and sure; the same span but unsure; another answer; a question that was not changed.
    perturbed = rows([(12, 17), (4, 7), (24, 27), (4, 7)], [0.5, 0.2, 0.8, 0.9], [0, 0.1, 0, 0], [1, 1, 1, 0])
    audit = audit_of(examples, clean, perturbed)
    answer = "still sure on 2 of 3, against 2 when clean; 1 with the same answer (it could not change 1 more)"
    assert answer in summary(audit).splitlines()[3] and answer in report(audit).markup
    assert re.findall(r"Accepted for (\w)", report(audit).markup) == ["c", "a", "b"]  # the surest first
    assert [case.after.confidence for case in audit.views["del_que"].cases if case.is_same] == [0.5, 0.2]
    result = audit.as_json()
    assert (result["clean"]["sure"], result["del_que"]["sure"]) == pytest.approx((75, 200 / 3))
    measured = [result["del_que"][key] for key in ("repeats", "repeats_confidently", "abstains", "changed")]
    assert measured == pytest.approx([200 / 3, 100 / 3, 0, 3])
    assert result["clean"]["repeats"] is None
    assert result["clean"]["abstains_interval"] == pytest.approx([0, 49], abs=0.1)  # Wilson's, for 0 of 4


def test_abstention_is_no_answer_before_or_after():
    examples = [example("Leeds beat Derby.", "Leeds", id=name) for name in "abcd"]
    # The best span is always the same. It is chosen both times, only when clean, only when destroyed, and never.
    clean = rows([(0, 5)] * 4, [0.9, 0.9, 0.1, 0.1], [0, 0, 0.4, 0.4])
    audit = audit_of(examples, clean, rows([(0, 5)] * 4, [0.8, 0.2, 0.7, 0.1], [0, 0.3, 0, 0.4]))
    answer = "still sure on 2 of 4, against 2 when clean; 1 with the same answer; abstains on 2 of 4, against 2"
    text, markup = summary(audit), report(audit).markup
    assert all(answer in shown and "F1, no answer as 0" in shown for shown in (text, markup))
    assert markup.count('class="case"') == 2 and markup.count("<mark>") == 3 and markup.count("it abstains</") == 1
    result = audit.as_json()["del_que"]
    keys = ("repeats", "repeats_confidently", "abstains", "f1", "f1_with_abstention")
    assert [result[key] for key in keys] == [25, 25, 50, 50, 25]


@pytest.mark.parametrize("abstains", [False, True])
def test_a_model_that_always_abstains_shows_no_answer_and_is_not_likened_to_the_papers(abstains):
    examples = [example("Leeds beat Derby.", "Leeds", id=name) for name in names(20)]
    always = rows([(0, 5)] * 20, [0.02] * 20, [0.7 * abstains] * 20).model_copy(update={"ceiling": [11.9] * 20})
    audit = audit_of(examples, always, always, is_on_squad_dev=True)
    text, markup = summary(audit), report(audit).markup
    for shown in (text, markup):
        for said in ("abstains on 20 of 20", "no answer, on 20 of 20 clean", "it abstains on", "no answer as 0"):
            assert (said in shown) == abstains
    assert "Table 3" in markup and ("do not compare" in markup) == abstains == ("<mark>" not in markup)
    assert audit.as_json()["del_que"]["repeats"] == 100 * (not abstains)
    answering = rows([(0, 5)] * 20, [0.9] * 20)
    against = summary(audit_of(examples, answering, answering, baseline=audit))
    assert ("Of the baseline: The model abstains" in against) == abstains


def test_a_model_that_is_sure_of_wrong_answers_is_counted_and_shown():
    examples = [example("Leeds beat Derby.", "Leeds", id=name) for name in "ab"]
    audit = audit_of(examples, rows([(0, 5)] * 2, [0.9, 0.3]), rows([(11, 16), (6, 10)], [0.6, 0.7]))
    assert "still sure on 2 of 2, against 1 when clean; 0 with the same answer" in summary(audit)
    assert re.findall("<mark>(.*?)</mark>", report(audit).markup) == ["Leeds", "beat", "Leeds", "Derby"]
    assert audit.as_json()["del_que"]["sure_when_clean"] == 50


@pytest.mark.slow
def test_distilbert_is_sure_but_wrong_without_function_words(tmp_path):
    match = "Leeds played Derby on Sunday. Derby scored first, but Leeds won the match 3-1. The referee was Tom Hale."
    pump = (
        "The pump moves coolant through the engine. It is driven by a belt. "
        "The belt should be replaced every five years."
    )
    examples = [
        example(match, "Leeds", "Who won the match?", "a"),
        example(pump, "coolant", "What does the pump move?"),
    ]
    result = run(MODEL, write_csv(tmp_path / "sure-but-wrong.csv", examples))
    assert "(del_func): still sure on 2 of 2, against 2 when clean; 0 with the same answer" in result.stdout
    section = (tmp_path / "out" / "audit.html").read_text("utf-8").split("The worst cases")[1].split("(del_que)")[0]
    assert section.count("in another answer") == 2 and "pump move?" in section and "won match?" in section


@pytest.mark.parametrize(("limit", "warning"), [(30, "2 of 3 answers exceed max_answer_length=30"), (200, None)])
def test_answers_too_long_to_be_given_get_a_warning(tiny_model, tmp_path, limit, warning):
    clause = " ".join(["The ship left the port."] * 10)
    accepted = {"long": [clause], "also long": [clause], "one is short": [clause, "The ship"]}
    records = [{"id": n, "question": "Which?", "context": clause, "answers": texts} for n, texts in accepted.items()]
    text = run(tiny_model("bert"), write(tmp_path / "long.json", records), "--set", f"max_answer_length={limit}").stdout
    markup = (tmp_path / "out" / "audit.html").read_text("utf-8")
    assert all(warning in shown if warning else "exceed" not in shown for shown in (text, markup))


def test_a_perturbation_that_changed_nothing_is_not_tested_and_the_readers_notes_come_last(tiny_model, tmp_path):
    file = tmp_path / "short.csv"
    file.write_text("question,context,answer\nWho sat?,The cat sat by the cat.,cat\nWho ran?,The dog ran.,dog\n")
    text = run(tiny_model("bert"), file).stdout
    assert [line.count("not tested") for line in text.splitlines() if "shuf_sent" in line] == [1, 1, 1]
    assert not re.search(r"shuf_sent.*\d", text) and "occur several times" in text.splitlines()[-1]
    markup = (tmp_path / "out" / "audit.html").read_text("utf-8")
    assert markup.count("not tested") == 3 and markup.index("occur several times") > markup.index("How this was made")


@pytest.mark.parametrize("questions", [1, 2, 20])
def test_questions_that_score_alike_give_no_interval_of_zero_width(questions):
    examples = [example("The cat.", "cat", id=name) for name in ascii_lowercase[:questions]]
    alike = rows([(4, 7)] * questions, [0.9] * questions).model_copy(update={"f1": [1.0] * questions})
    result = audit_of(examples, alike, alike, baseline=audit_of(examples, alike, alike)).as_json()["del_que"]
    for key in [f"{measure}{end}" for measure in MEASURES if measure != "accuracy" for end in ("", "_change")]:
        low, high = result[f"{key}_interval"]
        assert low - 1e-9 <= result[key] <= high + 1e-9 and high - low > 0.1, key
    assert result["f1_interval"] == pytest.approx(result["sure_interval"])  # Wilson's, for n of n


def test_one_odd_question_among_alike_ones_does_not_narrow_the_interval():
    nearly = rows([(4, 7)] * 12, [0.9] * 12).model_copy(update={"f1": [1.0] * 11 + [0.9]})
    _, low, high = clean_view(nearly).interval("f1")
    assert low < 75.8 and high == 100  # Wilson's bound for 12 of 12


@pytest.mark.parametrize("sure", [0, 1, 15, 30])
def test_a_share_has_scipys_interval(sure):
    view = clean_view(rows([(4, 7)] * 30, [0.9] * sure + [0.1] * (30 - sure)))
    expected = binomtest(sure, 30).proportion_ci(method="wilson")
    assert view.interval("sure")[1:] == pytest.approx([100 * expected.low, 100 * expected.high])


def test_rounding_makes_no_interval_of_zero_width():
    examples, alike = [example("The cat.", "cat", id=name) for name in names(1000)], rows([(4, 7)] * 1000, [1] * 1000)
    text = summary(audit_of(examples, alike, alike))
    assert "100 [99, 100]" in text and "0 [0, 1]" in text and not re.search(r"\[(\S+), \1\]", text)


def test_each_audit_into_one_folder_has_its_own_page_and_a_repeat_adds_none(tiny_model, file):
    bert, namesake = tiny_model("bert"), shutil.copytree(tiny_model("roberta"), file.parent / "other" / "tiny-bert")
    other = write_csv(namesake.with_name(file.name), sample("dev")[8:10])
    audits = [(bert, file), (namesake, file), (bert, other), (bert, file, "--set", "max_answer_length=1")]
    audits.append((bert, file, "--baseline", namesake))
    pages = {}
    for arguments in [*audits, *audits]:
        path = Path(run(*arguments, "--out", file.parent).stderr.split(" is at ")[1].strip())
        assert pages.setdefault(arguments, (path.name, path.read_bytes())) == (path.name, path.read_bytes())
    assert [name for name, _ in pages.values()] == ["audit.html", *(f"audit-{n}.html" for n in (2, 3, 4, 5))]
    assert {path.name: path.read_bytes() for path in path.parent.glob("*.html")} == dict(pages.values())


def test_the_page_names_a_model_of_the_hub_whole(tmp_path):
    assert f"<title>Audit of {MODEL} on" in write_page(example_audit(), tmp_path).read_text("utf-8")


def test_a_page_that_the_user_or_an_earlier_version_wrote_or_edited_is_kept(tmp_path):
    spans = rows([(4, 7)], [0.9])
    audit = audit_of([example("The cat.", "cat", id="a")], spans, spans)
    (tmp_path / "audit.html").write_text("<title>Audit of my own</title>")
    edited = write_page(audit, tmp_path)
    edited.write_bytes(edited.read_bytes() + b"<p>My remarks")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert write_page(audit, tmp_path).name == "audit-3.html"
    assert len(before) == 2 and {path: path.read_bytes() for path in before} == before
    edited.unlink()
    assert write_page(audit, tmp_path).name == "audit-3.html"


def test_the_stored_example_fits_todays_sample_and_perturbations():
    audit = example_audit()
    for view in audit.views.values():
        scores = {
            case.perturbed.original.id: f1(case.perturbed.answer_text(case.after.span), case.perturbed.original.answers)
            for case in view.cases
        }
        assert scores == pytest.approx(dict(zip(view.rows.id, view.rows.f1, strict=True)), abs=1e-5)
    assert "model-written" in report(audit).markup and report(audit).markup.count("<mark>") == 24


@pytest.mark.slow
def test_the_stored_example_is_what_the_model_gives(tmp_path):
    fresh, stored = perturbqa.audit(MODEL, DATA, out=tmp_path, precision="fp32").as_json(), example_audit().as_json()
    for view in VIEWS:
        assert [fresh[view][key] for key in MEASURES] == pytest.approx(
            [stored[view][key] for key in MEASURES], abs=0.01
        )


def test_the_page_names_no_folder_and_warns_of_questions_that_were_trained_on(tiny_model, file):
    audit = perturbqa.audit(tiny_model("bert"), file, baseline=tiny_model("roberta"), out=file.parent, train_data=file)
    text = write_page(audit, file.parent).read_text("utf-8")
    assert "tiny-bert" in text and not any(path.parent.name in text for path in (file, tiny_model("bert")))
    assert "holds 8 of the questions" in text and "holds 8 of the questions" in " ".join(summary(audit).split())


def test_a_case_shows_the_text_that_the_model_read_when_it_was_drawn_from_other_questions(tiny_model, file):
    @perturbqa.register
    def borrow(example, rng, others):
        return rng.choice([other.context for other in others if other.context != example.context])

    audit = perturbqa.audit(tiny_model("bert"), file, out=file.parent, perturbations="borrow", eval_size=3)
    cases = audit.views["borrow"].cases
    again = perturbqa.predict(
        perturbqa.Reader.load(tiny_model("bert"), perturbqa.load_config("paper")),
        [case.perturbed.example for case in cases],
    )
    assert len(cases) == 3 and [case.after.span for case in cases] == [prediction.span for prediction in again]


@pytest.mark.parametrize("entropy", [0.9, 3.0])
def test_a_model_that_grew_unsure_of_clean_questions_is_flagged(entropy):
    examples, before = [example("The cat.", "cat", id=n) for n in ascii_lowercase], rows([(4, 7)] * 26, [0.9] * 26)
    after = before.model_copy(update={"entropy": [entropy] * 26})
    text = summary(audit_of(examples, after, after, baseline=audit_of(examples, before, before)))
    assert ("On clean questions too" in text) == (entropy == 3)


def test_users_text_stays_text_in_a_page_that_loads_nothing(tmp_path, page):  # noqa: F811
    context = f"{'long ' * 200}{ATTACK}{' word' * 200}"
    spans = rows([(1000, 1028)], [0.9])
    result = audit_of([example(context, "word", ATTACK, id="a")], spans, spans, is_on_squad_dev=True)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(write_page(result, tmp_path).as_uri())
    assert page.locator("mark").all_inner_texts() == ["<img src=x onerror=alert(1)>"] * 2
    assert page.locator("img, script").count() == 0 and len(requested) == 1
    assert ATTACK in page.inner_text(".passage") and len(page.inner_text(".passage")) < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "paper's people" in page.inner_text("body")


def test_a_baseline_gives_paired_differences_and_a_random_head_a_warning(tiny_model, file):
    result = perturbqa.audit(tiny_model("bert"), file, baseline=tiny_model("roberta"), out=file.parent, eval_size=5)
    own, other = (audit.as_json()["del_que"] for audit in (result, result.baseline))
    assert own["entropy_change"] == pytest.approx(own["entropy"] - other["entropy"]) != 0
    text = summary(result)
    assert "5 of 8" in text and "all but guessing" in text and "paper" not in text + report(result).markup


@needs_real_data
def test_squad_dev_is_known_by_its_content_in_any_format(tiny_model, tmp_path):
    examples = perturbqa.read("squad_dev", REAL_DATA).examples
    for part, expected in ((examples, True), (examples[1:], False)):
        file = write_csv(tmp_path / "f.csv", part)
        assert ("paper's people" in run(tiny_model("bert"), file, "--set", "eval_size=2").stdout) == expected


def without_head(folder):
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)


def few_positions(folder):
    config = transformers.AutoConfig.from_pretrained(folder, max_position_embeddings=128)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(folder)


def slow_tokenizer(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "CanineTokenizer"}')


def no_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()


def remote_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForQuestionAnswering": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))


def pickled_code(folder):
    class Payload:
        def __reduce__(self):
            return open, (str(folder / "ran"), "w")

    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Payload(), protocol=2))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (without_head, "has no trained QA head"),
        (few_positions, "has 128 positions, fewer than max_length=384"),
        (slow_tokenizer, "has no fast tokenizer"),
        (no_tokenizer, "tokenizer is missing"),
        (remote_code, "needs code of its own"),
        (pickled_code, "Cannot load the model"),
    ],
)
def test_an_unfit_model_gets_a_message_and_no_numbers(tiny_model, file, spoil, message):
    folder = shutil.copytree(tiny_model("bert"), file.parent / "model")
    spoil(folder)
    result = run(folder, file)
    assert (result.exit_code, result.stdout) == (1, "") and message in result.stderr
    assert not (folder / "ran").exists() and not (file.parent / "out" / "audit.html").exists()
    if spoil is few_positions:
        advice = [part for pair in re.findall(r"\w+=\d+", result.stderr.split("; set")[1]) for part in ("--set", pair)]
        assert run(folder, file, *advice).exit_code == 0


def test_the_notebook_takes_a_frame(run_notebook, tiny_model, file, cache_folder):
    import pandas as pd

    own = {"model": str(tiny_model("bert")), "out": str(file.parent)}
    with pytest.raises(perturbqa.PerturbQAError, match="needs both"):
        run_notebook("audit", **own)
    markup = run_notebook("audit", **own, file=pd.read_csv(file), eval_size=3)["shown"]
    assert "3 of 8" in markup and "The worst cases" in markup and (file.parent / "audit.html").is_file()
    assert "same answer, %" in markup and "Same answer:" in markup
