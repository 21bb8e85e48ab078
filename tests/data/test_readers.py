import gzip
import json

import pytest
from support import REAL_DATA, needs_real_data, qa, squad, write

from perturbqa import Example, PerturbQAError, read
from perturbqa.data.example import subsample
from perturbqa.data.readers import read_predictions

CAT = Example("q", "Who sat?", "The cat sat on the mat.", ("cat",), ((4, 7),))
MRQA = {
    "context": "The cat\u2028sat. A Cat ran.",
    "qas": [
        {
            "qid": 7,
            "id": "story#1",
            "question": "Who?",
            "answers": ["feline", "cat"],
            "detected_answers": [{"text": "cat", "char_spans": [[4, 6], [4, 6], [15, 17]]}],
        }
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("indent", [None, 2])
def test_squad_reads_the_same_however_it_was_saved(tmp_path, encoding, pack, indent):
    text = "\r\n" + json.dumps(squad(qa()), indent=indent).replace("\n", "\r\n") + "\r\n\r\n"
    (tmp_path / "any.name").write_bytes(pack(text.encode(encoding)))
    assert read(tmp_path / "any.name").examples == [CAT]


@pytest.mark.parametrize("header", ['{"header": {"split": "dev"}}\n', ""])
def test_mrqa_trains_on_inclusive_spans_and_scores_against_answers(tmp_path, header):
    (tmp_path / "f").write_text(f"{header}\n{json.dumps(MRQA, ensure_ascii=False)}\n", encoding="utf-8")
    assert read(tmp_path / "f").examples == [
        Example("7", "Who?", MRQA["context"], ("feline", "cat"), ((4, 7), (15, 18)))
    ]


def test_a_slipped_mrqa_span_moves_to_its_text(tmp_path):
    reading = read(write(tmp_path / "f", MRQA | {"context": " The cat sat."}))
    assert (reading.examples[0].spans, len(reading.repaired)) == (((5, 8),), 3)


def test_ids_are_text_in_data_and_predictions_and_one_question_may_have_two(tmp_path):
    assert [e.id for e in read(write(tmp_path / "f", squad(qa(1), qa("01")))).examples] == ["1", "01"]
    assert read_predictions(write(tmp_path / "p", {1: 1950})) == {"1": "1950"}


@pytest.mark.parametrize(
    ("context", "given", "expected"),
    [
        ("cat, a cat", 6, 7),
        ("cat, a cat", 1, 0),
        ("cat, a cat", -1, 0),
        ("cat, a cat", 99, 7),
        ("🦜🦜 cat cat", 4, 3),
        ("a\r\nb\r\ncat", 4, 6),
    ],
)
def test_a_wrong_offset_moves_to_the_nearest_match_and_is_counted(tmp_path, context, given, expected):
    reading = read(write(tmp_path / "f", squad(qa(start=given), context=context)))
    assert (reading.examples[0].spans, reading.repaired) == (((expected, expected + 3),), ["q"])
    assert reading.examples[0].context == context


def test_unanswerable_and_unlocated_questions_are_reported(tmp_path):
    questions = [qa(), qa("empty") | {"answers": []}, qa("absent", "dog"), qa("gone", start=-1), qa("typed", start="4")]
    reading = read(write(tmp_path / "f", squad(*questions)))
    assert (reading.skipped, reading.unlocated, reading.repaired) == (["empty"], ["absent", "gone"], [])
    assert [(e.answers, e.spans) for e in reading.examples[1:3]] == [(("dog",), ()), (("cat",), ())]
    assert "skipped: 1 (first: empty)" in reading.notes()[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (squad(qa(), qa(question="?")), r"qas\[1\]: id 'q' is already used at data\[0\].paragraphs\[0\].qas\[0\]"),
        ({"title": 1, "body": "x"}, r"found the keys \['title', 'body'\]; expected SQuAD \(keys 'data'"),
        ({"data": [{"context": "x"}]}, r"data\[0\]: no 'question' among \['context'\]; expected question"),
        (squad({"question": "Who?", "reply": "cat"}), r"qas\[0\]: no 'answer' among \['question', 'reply'"),
        (squad("Who?"), r"qas\[0\]: expected an object with a question; found 'Who\?'"),
        (squad(qa(start=1.5)), r"answers\[0\]: an answer's offset should be a whole number; found 1.5"),
        (squad(qa(question=["Who?"])), "question: expected text; found a list"),
        (squad(qa(question=None)), "no question with an answer; rows without a question"),
        (squad(qa(), context="\ud83e cat"), "half of a UTF-16 surrogate pair"),
        (squad(), "no question with an answer"),
        (b"", "the file is empty"),
        (b'{\n"data": [,]}', "line 2, column 10: not valid JSON"),
        (json.dumps(MRQA).encode() + b'\n{"context', "line 2, column 2: not valid JSON"),
        ('{"data":\n"é é"}'.encode("utf-16")[:-1], "damaged or cut-off UTF-16 text"),
        (b'{"data": [], "data": [1]}', "two different values for the key 'data'"),
        (b'{"data": ' + b"9" * 5000 + b"}", "too many digits"),
        (gzip.compress(json.dumps(squad(qa())).encode())[:-9], "cut-off gzip"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_place_and_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(PerturbQAError, match=f"bad.json.*{message}"):
        read(tmp_path / "bad.json")


def test_subsamples_nest_ignore_order_and_keep_groups_whole():
    examples = [Example(f"g{group}{variant}", "", "") for group in range(20) for variant in ("", "-a", "-b")]
    assert subsample(examples, 9)[:4] == subsample(examples[::-1], 4) != examples[:4]
    assert not set(subsample(examples, 30)) & set(subsample(examples, 30, from_end=True))
    groups = subsample(examples, 5, by_group=True)
    assert (len(groups), len({e.id.split("-")[0] for e in groups})) == (15, 5)


@pytest.mark.slow
@needs_real_data
def test_real_files():
    covid = read(REAL_DATA / "other" / "200423_covidQA.json.gz")
    assert (len(covid.examples), len(covid.repaired)) == (1380, 234)
    trivia = read(REAL_DATA / "mrqa" / "TriviaQA-web.jsonl.gz")
    assert (len(trivia.examples), len(trivia.unlocated)) == (900, 57)
