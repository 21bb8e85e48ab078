import pytest
from support import example, sample

from perturbqa import perturb

NATURAL = 'The well-known U.S. firm (est. 1950) said: "No!" It paid 1,250.5, or 3%.'


def test_respace_puts_one_space_around_each_mark_and_changes_no_word():
    result = perturb(example(NATURAL, question="Who, then?"), "respace")
    assert result.context == 'The well-known U.S. firm ( est . 1950 ) said : " No ! " It paid 1,250.5 , or 3% .'
    assert result.question == "Who , then ?"
    assert perturb(result.example, "respace").changed is False


def test_despace_undoes_respace():
    assert perturb(example(NATURAL), "respace+despace").context == NATURAL
    assert all(perturb(item, "respace+despace").context == item.context for item in sample("dev"))


@pytest.mark.parametrize(
    ("tokenized", "natural"),
    [
        ("<P> The Serbo - Croat war , at 9 : 30 . </P>", "<P> The Serbo-Croat war, at 9:30. </P>"),
        ("The town 's mayor does n't say `` no '' here", "The town's mayor doesn't say ``no'' here"),
        ("the players ' union ( big ) and ' a b ' c", "the players' union (big) and 'a b' c"),
    ],
)
def test_despace_by_hand(tokenized, natural):
    assert perturb(example(tokenized), "despace").context == natural


@pytest.mark.parametrize(
    ("context", "answer", "name"),
    [
        ("It is AC/DC, a band. They tour.", "AC/DC, a band", "respace"),
        ("It is AC/DC, a band. They tour.", "AC/DC, a band", "shuf_sent+respace"),
        ("A long - running show .", "long - running", "despace"),
    ],
)
def test_a_right_answer_is_scored_with_its_original_spaces(context, answer, name):
    result = perturb(example(context, answer), name)
    (span,) = result.example.spans
    assert result.context[slice(*span)] != answer
    assert result.answer_text(span) == answer


def test_tokenized_spacing_respaces_after_the_perturbation_but_not_the_clean_view():
    item = example("Cats, too, sleep. Dogs bark!")
    assert perturb(item, "shuf_sent", spacing="tokenized").context == "Dogs bark ! Cats , too , sleep ."
    assert perturb(item, "clean", spacing="tokenized").context == item.context
