"""Which option a reply chooses, and the score that follows."""

import json
from pathlib import Path

import pytest
from support import cli, write

from perturbqa import Example, score
from perturbqa.data.choices import chosen_option

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    "reply",
    [
        *("slow", " Slow.", "**slow**", "B", "b", "(B)", "[B]", "B.", "**B**", "B. slow", "**B.** slow", "(B)slow"),
        *("B) It is slow", "B - slow", "Answer: B", "**Answer:** B", "The answer is (B).", "Option B", "Answer: slow"),
        *("B (slow)", "B\n\nIt takes an hour.", "Answer: B\nIt takes an hour.", "It is not fast.\n**Answer:**\nslow"),
        *("A. fast\nB. slow\nAnswer: B", "A. That is wrong. So the answer is B.", "B. The answer is in the passage."),
    ],
)
def test_a_reply_names_an_option_by_its_text_or_letter(reply):
    assert chosen_option(reply, ["fast", "slow"]) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "C",
        "1",
        "A snail",
        "A or B",
        "A. slow",
        "slowly",
        "Answer:",
        "a.m.",
        "A (slow)",
        "A. slow\nIt takes an hour.",
    ],
)
def test_other_replies_name_none(reply):
    assert chosen_option(reply, ["fast", "slow"]) is None


@pytest.mark.parametrize(
    ("options", "reply", "index"),
    [
        (["5", "-5"], "-5", 1),
        (["C", "C++", "C#"], "C#", 2),
        (["us", "US"], "US", 1),
        (["B", "A"], "A", 1),
        (["False", "True"], "Yes.", 1),
        (["It sank.", "It left."], "it left", 1),
        (["Zoe", "Zo\u00eb"], "Zoe\u0308", 1),
        (["Answer: B", "No reply"], "Answer: B", 0),
        (["the call", "answer the call"], "answer the call", 1),
    ],
)
def test_an_options_text_comes_first_and_its_signs_count(options, reply, index):
    assert chosen_option(reply, options) == index


@pytest.mark.parametrize(("predictions", "expected"), [("score_right_letter", 100), ("score_wrong_option", 0)])
def test_the_command_scores_the_choice(predictions, expected):
    result = cli("score", CASES / "score.jsonl", CASES / f"{predictions}.json", "--json")
    assert json.loads(result.stdout) == {"exact_match": expected, "f1": expected, "n": 1, "missing": 0}
    assert "neither an option's" not in result.stderr


def test_a_prediction_that_names_no_option_is_counted(tmp_path):
    result = cli("score", CASES / "score.jsonl", write(tmp_path / "p", {"a": "cold"}))
    assert "1 predictions are neither an option's text nor its letter" in result.stderr


def test_a_wrong_option_earns_nothing_for_the_words_that_it_shares():
    question = Example("a", "When?", "Text.", ("at noon",), options=("at dawn", "at noon"))
    assert score([question], {"a": "at dawn"}).f1 == 0


@pytest.mark.parametrize("predictions", [{"a": "A", "b": "B"}, {"a": "B", "b": "noon"}], ids=["labels", "texts"])
def test_the_other_predictions_show_whether_a_letter_is_a_label_or_an_option(predictions):
    questions = [
        Example("a", "Which vitamin?", "Text.", ("B",), options=("B", "A")),
        Example("b", "When?", "Text.", ("noon",), options=("dawn", "noon")),
    ]
    assert score(questions, predictions).exact_match == 100
