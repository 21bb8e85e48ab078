import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import as_rows, example, qa, squad, write, write_csv

from perturbqa import Example, PerturbQAError, read

PIECES = [*",;|\t\"'\\[]{}=. \n", "NA", "007", "null", "é", "e\u0301", "🦜", "\u2028", "\u200b", "cat", "1,5"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
words = texts.map(str.strip).filter(bool)


@st.composite
def questions(draw):
    examples = []
    for number in range(draw(st.integers(1, 3))):
        before, answer, after = draw(texts), draw(words), draw(texts)
        span = (len(before), len(before) + len(answer))
        examples.append(Example(f"0{number}", draw(words) + "?", f"{before}{answer}{after}.", (answer,), (span,)))
    return examples


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "f"


@given(
    questions(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(file, examples, encoding, delimiter, end, quoting):
    reading = read(write_csv(file, examples, encoding, delimiter=delimiter, lineterminator=end, quoting=quoting))
    assert (reading.examples, reading.notes()) == (examples, [])


@given(questions())
def test_all_formats_agree(file, examples):
    nested = [squad(qa(e.id, e.answers[0], e.spans[0][0], e.question), context=e.context)["data"][0] for e in examples]
    frame = pd.DataFrame(as_rows(examples))
    assert read(write(file, {"data": nested})).examples == read(write(file, as_rows(examples))).examples == examples
    for save in (frame.to_parquet, frame.to_csv):
        save(file)
        assert read(file).examples == examples


@given(questions(), st.integers(-3, 3).filter(bool))
def test_a_shifted_offset_lands_on_the_answer_and_is_counted(file, examples, shift):
    first = examples[0]
    start = max(first.spans[0][0] + shift, 0)
    reading = read(write(file, squad(qa("q", first.answers[0], start), context=first.context)))
    if not reading.examples[0].spans:
        assert "inside a word" in "".join(reading.notes()) and reading.unlocated == ["q"]
        return
    (span,) = reading.examples[0].spans
    assert first.context[slice(*span)] == first.answers[0]
    assert abs(span[0] - start) <= abs(shift) or "inside a word" in "".join(reading.notes())
    assert len(reading.repaired) == (span[0] != start)


def reads_or_explains(file):
    try:
        examples = read(file).examples
    except PerturbQAError as error:
        assert str(error).startswith(str(file)) and "\n" not in str(error)
    else:
        assert all(0 <= start < end <= len(e.context) for e in examples for start, end in e.spans)


KEYS = (
    "data paragraphs qas context question answers answer text answer_start id qid detected_answers char_spans columns"
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=12,
)


@given(values, st.sampled_from(["question", "context", "answers", "answer_start", "id", "detected_answers"]))
def test_no_json_value_crashes_the_reader(file, value, key):
    row = {"id": "q", "question": "Who?", "context": "The cat", "answers": ["cat"]} | {key: value}
    for document in (value, row, squad(row), {"data": value}):
        reads_or_explains(write(file, document))


@given(st.integers(0, 2), st.floats(0, 1), st.integers(0, 5), st.binary(max_size=3))
def test_no_damage_crashes_the_reader(file, kind, where, cut, insert):
    examples = [example('The "cat", é.', "cat", id=name) for name in "ab"]
    rows = as_rows(examples)
    content = [write_csv(file, examples).read_bytes(), json.dumps(rows).encode(), pd.DataFrame(rows).to_parquet()][kind]
    at = int(where * len(content))
    file.write_bytes(content[:at] + insert + content[at + cut :])
    reads_or_explains(file)
