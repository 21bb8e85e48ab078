"""The public functions on a Dataset, a DataFrame and SQuAD-style rows."""

import hashlib
import json

import datasets
import pandas as pd
import pytest
import torch
from support import as_rows, cli, sample

import perturbqa
from perturbqa import PerturbQAError, Study, Test, locate, perturb, predict, read, register, score, train
from perturbqa.runs.by_name import trainer_for

EXAMPLES = sample("dev")[::4]
ROWS = [row | {"title": "Kept"} for row in as_rows(EXAMPLES)]
FORMS = {"Dataset": datasets.Dataset.from_list, "DataFrame": pd.DataFrame, "list": list}
CAT = {"id": 7, "question": "Who sat?", "context": "The cat sat on the mat by the door."}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def records(data):
    return data.to_dict("records") if isinstance(data, pd.DataFrame) else list(data)


@every_form
@pytest.mark.parametrize("name", ["del_func", "shuf_word", "near_miss"])
def test_a_perturbed_set_has_its_form_and_the_commands_texts_and_offsets(form, name, tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    written = json.loads(cli("perturb", tmp_path / "rows.json", "--with", name, "--seed", 3).stdout)
    expected = [
        {"id": asked["id"], "title": "Kept", "question": asked["question"], "context": paragraph["context"]}
        | {"answers": {key: [answer[key] for answer in asked["answers"]] for key in ("text", "answer_start")}}
        for paragraph in written["data"][0]["paragraphs"]
        for asked in paragraph["qas"]
    ]
    given = form(ROWS)
    result = perturb(given, name, seed=3)
    assert type(result) is type(given) and records(result) == expected != ROWS == records(given)


@pytest.mark.parametrize("batched", [False, True])
def test_a_perturbation_can_be_mapped_over_a_dataset(batched):
    given = datasets.Dataset.from_list(ROWS)
    mapped = given.map(perturb, fn_kwargs={"name": "shuf_sent"}, batched=batched, batch_size=4)
    assert mapped.features == given.features and list(mapped) == list(perturb(given, "shuf_sent"))
    for row in mapped:
        assert row["context"].startswith(row["answers"]["text"][0], row["answers"]["answer_start"][0])


def test_a_perturbation_can_be_applied_to_a_frames_rows():
    frame = pd.DataFrame(ROWS)
    assert records(frame.apply(perturb, axis=1, name="shuf_word")) == perturb(ROWS, "shuf_word")


@pytest.mark.parametrize(
    ("given", "moved"),
    [
        ({"answer": "mat", "answer_start": 19, "answer_end": 22}, {"answer_start": 8, "answer_end": 11}),
        ({"answer": "mat", "answer_start": 18}, {"answer_start": 8}),
        ({"answers.text": ["mat", "the door"], "answers.answer_start": [19, 26]}, {"answers.answer_start": [8, -1]}),
        ({"answers": [{"text": "mat", "start": 19, "end": 22}]}, {"answers": [{"text": "mat", "start": 8, "end": 11}]}),
        ({"answers": "{'text': ['mat'], 'answer_start': [19]}"}, {"answers": {"text": ["mat"], "answer_start": [8]}}),
        ({"answers": {"text": [], "answer_start": []}}, {}),
        ({"answer": "mat"}, {}),
        ({}, {}),
    ],
)
def test_offsets_move_in_whichever_way_a_row_holds_them(given, moved):
    expected = CAT | given | moved | {"context": "cat sat mat door."}
    expected["question"] = perturb(read([CAT | {"answer": "cat"}]).examples[0], "del_func").question
    assert perturb(CAT | given, "del_func") == expected
    assert records(perturb(pd.DataFrame([CAT | given]), "del_func")) == [expected]


def test_an_edited_function_is_never_served_from_the_cache_of_datasets(tmp_path):
    datasets.Dataset.from_list(ROWS).save_to_disk(tmp_path / "rows")
    for text in ("One.", "Two."):

        def mine(example, rng, text=text):
            return text

        register(mine)
        result = perturb(datasets.load_from_disk(tmp_path / "rows"), "mine")
        assert set(result.map(lambda row: {"seen": row["context"]})["seen"]) == {text}


@every_form
def test_rows_are_scored_by_their_ids_whatever_their_type(form, capsys):
    rows = [
        CAT | {"answers": {"text": ["the mat"], "answer_start": [15]}},
        CAT | {"id": 8, "answers": {"text": ["cat sat"], "answer_start": [4]}},
        CAT | {"id": 9, "answers": {"text": [], "answer_start": []}},
    ]
    result = score(form(rows), {7: "mat", "8": "cat"})
    assert (result.exact_match, result.f1, result.n) == (50, pytest.approx(100 * (1 + 2 / 3) / 2), 2)
    assert "without an answer, skipped: 1" in capsys.readouterr().err


def test_training_and_predicting_on_rows_is_that_on_their_examples(load_reader):
    unanswered = [{"question": row["question"], "context": row["context"]} for row in ROWS]
    readers = [load_reader(epochs=1) for _ in range(2)]
    train(readers[0], EXAMPLES, {"del_que": 1.0})
    train(readers[1], datasets.Dataset.from_list(ROWS), {"del_que": 1.0})
    assert all(map(torch.equal, *(reader.model.parameters() for reader in readers)))
    expected = [prediction.span for prediction in predict(readers[0], EXAMPLES)]
    for form in FORMS.values():
        assert [prediction.span for prediction in predict(readers[0], form(unanswered))] == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("dev.json", "not a str; `read` gives"),
        ({"input_ids": [1]}, "no 'question' among"),
        ([CAT, CAT | {"context": None}], "the list, row 2, context: expected text"),
        (datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)), "pass one of them"),
    ],
)
def test_other_data_is_refused_in_one_line(data, message):
    with pytest.raises(PerturbQAError, match=message):
        perturb(data, "del_que")


@every_form
def test_a_frame_is_known_by_the_columns_that_are_read_and_no_other(form, cache_folder):
    row = {"label": 1, "answer": "cat", "text": "Other.", "context": "A cat.", "question": "Who?"}
    stored = b'{"question": "Who?", "context": "A cat.", "answer": "cat"}\n'
    assert locate(form([row])).name.endswith(f"-{hashlib.sha256(stored).hexdigest()[:12]}.jsonl")
    assert read(locate(form([row | {"ground_truth": "A cat"}]))).examples[0].answers == ("A cat",)


def test_an_audit_takes_a_list_of_rows(cache_folder, tmp_path):
    golds = {row["question"]: row["answers"]["text"][0] for row in ROWS}
    result = perturbqa.audit(lambda question, context: golds.get(question), ROWS, out=tmp_path / "out")
    assert result.as_json()["clean"]["f1"] == 100


@pytest.mark.parametrize("spacing", ["natural", "tokenized"])
def test_the_intact_term_is_the_entropy_on_every_clean_window(load_reader, spacing):
    reader = load_reader(spacing=spacing)
    values, counts = trainer_for(reader, {"intact": 0.5}, 0).backward(EXAMPLES, 0, 0)
    entropies = [output.entropy for prediction in predict(reader, EXAMPLES) for output in prediction.outputs]
    assert values["entropy/intact"] == pytest.approx(sum(entropies) / len(entropies), abs=1e-4)
    assert values["loss"] == pytest.approx(values["cross_entropy"] - 0.5 * values["entropy/intact"], abs=1e-4)
    assert counts["unchanged/intact"] == 0


def test_a_job_can_name_the_intact_term_and_no_default_does(tiny_settings, tmp_path):
    study = Study(out=tmp_path, **tiny_settings, search=[])
    rows = study.rows([study.job("intact", 0, [Test(study.config.dev_data)], lambdas=0.3)])
    assert (set(rows["condition"]), set(rows["lambda"])) == ({"intact"}, {0.3})
    assert "intact" not in (*study.config.conditions, *study.config.terms_of_all)


def test_a_users_function_may_still_be_called_intact():
    @register
    def intact(example, rng):
        return "Mine."

    assert perturb(EXAMPLES[0], "intact").context == "Mine."
