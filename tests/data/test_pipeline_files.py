"""Files of retrieval pipelines and of other kinds of QA: which column is the gold, lists of passages, yes and no."""

from pathlib import Path

import pandas as pd
import pytest

from perturbqa import Example, PerturbQAError, read, score

CASES = Path(__file__).parent / "cases"
ASKED = {"question": "When does it leave?", "context": "The ferry leaves at noon and is back at dusk."}
SAVE = {
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "json by column": lambda frame, path: frame.to_json(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(params=[*SAVE, "frame"])
def read_rows(request, tmp_path):
    """Reads rows that were saved in one of the formats."""

    def read_saved(*rows):
        frame = pd.DataFrame(rows)
        if request.param == "frame":
            return read(frame)
        SAVE[request.param](frame, tmp_path / "mine")
        return read(tmp_path / "mine")

    return read_saved


@pytest.mark.parametrize(
    ("name", "context", "answers", "options"),
    [
        ("rag_ground_truth.csv", ASKED["context"], ("at noon",), ()),
        ("rag_contexts.jsonl", "The ferry leaves at noon.\n\nThe mill burned.", ("noon",), ()),
        (
            "rag_list_in_cell.csv",
            "The ferry is old. It leaves at noon.\n\nThe mill is on the river. It burned.",
            ("noon",),
            (),
        ),
        ("hotpot.json", "Ferry\nThe ferry is old. It leaves at noon.", ("noon",), ()),
        ("agieval_null_answer.jsonl", "The ferry leaves at noon.", ("at noon",), ("at dawn", "at noon")),
        ("boolq.jsonl", "The ferry carries the wool.", ("True", "yes"), ()),
        ("dream_choice.jsonl", "The ferry leaves at noon.", ("at noon",), ("at dawn", "at noon")),
    ],
)
def test_each_file_is_read_right_and_under_a_new_key(name, context, answers, options):
    reading = read(CASES / name)
    (example,) = reading.examples
    assert (example.context, example.answers, example.options) == (context, answers, options)
    assert [example.context[slice(*span)] for span in example.spans] in ([], list(answers))
    assert reading.revision


@pytest.mark.parametrize(
    "gold",
    [
        "ground_truth",
        "Gold Answer",
        "correct_answer",
        "expected_output",
        "ground_truth_answers",
        "Expected Response",
        "ideal",
    ],
)
def test_a_column_that_says_it_is_the_gold_wins_over_a_systems_reply(read_rows, gold):
    replied = ASKED | {"answer": "at dusk", "start": 37}
    reading = read_rows(replied | {gold: "at noon"}, replied | {gold: None})
    assert reading.examples == [Example("row1", *ASKED.values(), ("at noon",), ((17, 24),))]
    assert reading.remarks == [f"the gold is read from {gold!r}, and 'answer' is taken for a system's reply"]
    assert reading.skipped == ["row2"] and not reading.repaired and reading.revision


@pytest.mark.parametrize("gold", ["correct_answer", "ground_truth", "correct_option"])
def test_so_does_it_among_options(read_rows, gold):
    row = ASKED | {"options": ["at dusk", "at noon"], "answer": "A", "label": "travel", gold: "B"}
    assert read_rows(row).examples[0].answers == ("at noon",)


@pytest.mark.parametrize("other", [{"reference": "at noon"}, {"reference": "Timetable, p. 4"}, {"gold": True}])
def test_a_column_that_may_be_the_gold_or_not_is_asked_about(read_rows, other):
    with pytest.raises(PerturbQAError, match=f"'answer' and '{next(iter(other))}' differ, and either could be"):
        read_rows(ASKED | {"answer": "at dusk"} | other)


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ({"answer": "at noon"}, {"ground_truth": "at noon"}),
        ({"answer": "at noon"}, {"ground_truth": None}),
        ({"answer": "at noon"}, {"reference": "https://example.org/ferry"}),
        ({"answer": "at noon", "answer_start": 17}, {"reference": "Timetable"}),
        ({"answers": ["at noon", "noon"]}, {"gold_answer": "noon"}),
        ({"answers": {"text": ["at noon"], "answer_start": [17]}}, {"ground_truth": "midday"}),
        ({"answer": "midday"}, {"choice": "B"}),
        ({"answer": "at noon"}, {"input": "Answer briefly.", "contexts": ["Another text."]}),
    ],
)
def test_other_columns_leave_an_ordinary_file_and_its_key_as_they_were(read_rows, plain, other):
    reading = read_rows(ASKED | plain | other)
    assert reading == read_rows(ASKED | plain) and reading.revision == ""


@pytest.mark.parametrize(
    "empty", [{"answers": []}, {"answer": None}, {"id": None}, {"context": ""}, {"question": None}, {"options": []}]
)
def test_an_empty_column_loses_to_a_filled_one(read_rows, empty):
    filled = {"qid": "q", "query": "Who?", "passage": "A cat.", "A": "cat", "B": "dog", "answer_text": "cat"}
    assert read_rows(empty | filled).examples == [Example("q", "Who?", "A cat.", ("cat",), (), ("cat", "dog"))]


def test_an_empty_column_that_nothing_can_replace_is_reported_as_before(read_rows):
    with pytest.raises(PerturbQAError, match="rows without a context, skipped: 1"):
        read_rows({"question": "Who?", "context": None, "text": "cat"})


@pytest.mark.parametrize(
    "passages",
    [
        ["Ferry\nIt's old. It leaves at noon.", 'Mill\nIt is "new".'],
        [{"title": "Ferry", "text": "It's old. It leaves at noon."}, {"title": "Mill", "text": 'It is "new".'}],
        [["Ferry\nIt's old.", "It leaves at noon."], ['Mill\nIt is "new".']],
        {"title": ["Ferry", "Mill"], "sentences": [["It's old.", " It leaves at noon."], ['It is "new".']]},
        {"title": ["Ferry", "Mill"], "content": [["It's old.", "It leaves at noon."], ['It is "new".']]},
    ],
)
def test_a_list_of_passages_is_joined(read_rows, passages, tmp_path):
    context = 'Ferry\nIt\'s old. It leaves at noon.\n\nMill\nIt is "new".'
    expected = [Example("row1", "When?", context, ("noon",), ((29, 33),))]
    row = {"user_input": "When?", "retrieved_contexts": passages, "response": "dusk", "reference": "noon"}
    assert read_rows(row).examples == expected
    # As `datasets` writes a CSV file, with numpy's spelling of lists.
    pd.DataFrame([row]).to_parquet(tmp_path / "rows")
    assert read_rows(*pd.read_parquet(tmp_path / "rows").to_dict("records")).examples == expected


@pytest.mark.parametrize("name", ["paragraphs", "retrieved_context"])
def test_passages_may_have_musiques_name_or_a_singular_one(read_rows, name):
    passages = [{"title": "Ferry", "paragraph_text": "At noon."}, {"title": "Mill", "paragraph_text": "It burned."}]
    reading = read_rows({"question": "When?", name: passages, "answer": "noon"})
    assert reading.examples == [Example("row1", "When?", "Ferry\nAt noon.\n\nMill\nIt burned.", ("noon",), ((9, 13),))]


def test_long_passages_are_joined_and_a_row_with_none_is_skipped(read_rows):
    passages = ["It's a long way. " * 10_000, "It leaves at noon."]
    reading = read_rows(*({"question": "When?", "context": given, "answer": "noon"} for given in (passages, [])))
    assert [example.context for example in reading.examples] == ["\n\n".join(passages)]
    assert reading.skipped == ["row2"]


@pytest.mark.parametrize(
    "row",
    [
        {"context": '["noon", "dusk"]', "answer_start": 2},
        {"context": "[1] It leaves at noon. [2]"},
        {"context": '{"title": "Ferry", "text": "noon"}'},
    ],
)
def test_a_text_that_only_looks_like_a_list_stays(read_rows, row):
    reading = read_rows({"question": "When?", "answer": "noon"} | row)
    assert (reading.examples[0].context, reading.revision) == (row["context"], "")


def test_a_damaged_list_is_reported(read_rows):
    reading = read_rows({"question": "When?", "context": "['It's noon.', 'It burned.']", "answer": "noon"})
    assert "look like a list of passages but cannot be read as one" in reading.notes()[0]


@pytest.mark.parametrize("golds", [(True, False), ("TRUE", "FALSE"), ("yes", "no")])
def test_yes_and_no_match_true_and_false(read_rows, golds):
    examples = read_rows(*(ASKED | {"answer": gold} for gold in golds)).examples
    for yes, no in [("Yes.", "no"), ("true", "False")]:
        assert score(examples, {"row1": yes, "row2": no}).exact_match == 100
        assert score(examples, {"row1": no, "row2": yes}).f1 == 0


def test_a_yes_among_spans_is_scored_as_hotpotqa_does_and_a_span_stays_one(read_rows):
    assert read_rows(ASKED | {"answer": "yes"}, ASKED | {"answer": "noon"}).revision == ""
    assert read_rows({"question": "Is it?", "context": "It is true.", "answer": "true"}).revision == ""


def test_a_true_gold_names_the_option_yes(read_rows):
    assert read_rows(ASKED | {"options": ["No", "Yes"], "answer": True}).examples[0].answers == ("Yes",)


def test_belebeles_gold_counts_from_1_even_where_the_file_does_not_show_it(read_rows):
    options = {f"mc_answer{number}": text for number, text in enumerate("4321", start=1)}
    row = {"question_number": 1, "flores_passage": "It has 3 decks.", "question": "How many?", **options}
    (example,) = read_rows(row | {"correct_answer_num": "2"}).examples
    assert (example.options, example.answers) == (tuple("4321"), ("3",))


def test_a_row_of_a_frame_that_holds_nothing_we_read_gets_no_number():
    frame = pd.DataFrame([{"label": "heading"}, ASKED | {"answer": "noon"}])
    assert [example.id for example in read(frame).examples] == ["row1"]
