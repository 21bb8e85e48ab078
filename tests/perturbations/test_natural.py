from collections import Counter
from random import Random

import pytest
from support import example, sample

from perturbqa import Example, PerturbQAError, perturb
from perturbqa.perturbations.natural import blanks, mlm_question, near_miss, stock_of

MILL = "Ana Ruiz built the mill in 1931. It shut in 1960. Her son sold rope."


def asking(*questions):
    return [Example(f"other{number}", question, "") for number, question in enumerate(questions)]


def test_names_and_numbers_are_stocked_by_shape():
    questions = asking("Did Li Wei's firm join NASA in 1871?", "Where were 1,250 of them in the 19th Oslo race?")
    assert stock_of(questions) == {
        "Aa Aa": ["Li Wei"],
        "A": ["NASA"],
        "0000": ["1871"],
        "0,000": ["1,250"],
        "00th": ["19th"],
        "Aa": ["Oslo"],
    }


def test_near_miss_swaps_what_the_passage_holds_for_what_it_lacks():
    own = example(MILL, "the mill", "What did Ana Ruiz's men build in Oslo in 1931?")
    others = asking("Did Li Wei leave Lima in 1871?", "Did Ana Lopez leave in 1960?")
    for seed in range(10):  # Oslo is not in the passage. Ana and 1960 are
        shown = perturb(own, "near_miss", seed, others=others)
        assert (shown.question, shown.context) == ("What did Li Wei's men build in Oslo in 1871?", MILL)
        assert shown.example.spans == own.spans


def test_one_name_gets_one_replacement_and_two_names_get_two():
    own = example("Eve met Tom.", "Tom", "Did Eve see Tom, and did Tom see Eve?")
    for seed in range(10):
        words = near_miss(own, Random(seed), {"Aa": ["Bo", "Cy"]}).question.replace(",", "").rstrip("?").split()
        assert (words[1], words[3]) == (words[8], words[6]) and {words[1], words[3]} == {"Bo", "Cy"}


@pytest.mark.parametrize(
    "question",
    ["Who built the mill?", "Ana built what?", "What shut in 193?", "What did An build?", "What shut in 1960?", ""],
)
def test_a_question_with_nothing_to_swap_is_left_unchanged(question):
    others = asking("Did Bo leave in 871 or 1931?")
    assert not perturb(example(MILL, "the mill", question), "near_miss", others=others).changed


def test_near_miss_does_not_depend_on_the_order_of_the_file_and_varies_with_the_seed():
    examples = sample("dev")

    def questions(seed, others):
        return [perturb(own, "near_miss", seed, others=others).question for own in examples]

    assert questions(0, examples) == questions(0, examples[::-1]) != questions(1, examples)


@pytest.mark.parametrize(("name", "message"), [("near_miss", "give them as `others`"), ("mlm_question", "give mlm=")])
def test_what_a_perturbation_lacks_is_named(name, message):
    with pytest.raises(PerturbQAError, match=message):
        perturb(example(MILL, "1931"), name)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("the mill", "Did Li Wei shut it in 1960?"), ("shut", "Did Ana Ruiz shut it in 1871?"), ("rope", None)],
)
def test_the_local_near_miss_swaps_only_what_the_answers_sentence_holds(answer, expected):
    own = example(MILL, answer, "Did Ana Ruiz shut it in 1960?")
    shown = perturb(own, "near_miss_local", others=asking("Did Li Wei leave in 1871?"))
    assert (shown.question, shown.context) == (expected or own.question, MILL)


ANSWERED = [
    Example("a", "Where did Li Wei go in 1871?", "", ("Lima",)),
    Example("b", "What burnt?", "", ("rope",)),  # which the passage holds
    Example("c", "And WHAT sank?", "", ("a ferry",)),
    Example("d", "What year was that?", "", ("1700",)),
    Example("e", "What else?", ""),
]


@pytest.mark.parametrize(
    ("question", "added"),
    [
        ("What did Ana Ruiz build?", " A ferry did Li Wei build."),
        ("In 1931, she built what?", " In 1871, she built a ferry."),
        ("In what year did Ana Ruiz build it?", " In 1700 did Li Wei build it."),
        ("What did she build?", ""),
        ("Name the work of Ana Ruiz.", ""),
        ("When did Ana Ruiz build it?", ""),
    ],
)
def test_a_distractor_is_the_near_miss_with_the_answer_of_a_like_question(question, added):
    own = example(MILL, "the mill", question)
    for seed in range(5):
        shown = perturb(own, "add-distractor", seed, others=ANSWERED)
        assert (shown.question, shown.context, shown.example.spans) == (question, MILL + added, own.spans)


class Guessing:
    def __init__(self, *words):
        self.guesses = lambda blanks: [list(words) for _ in blanks]


def test_only_content_words_of_the_answers_sentence_are_blanked():
    own = example(MILL, "1931", "When was the rope mill built?")
    assert sorted(blanks(own, Random(0))) == [("When was the rope ", " built?"), ("When was the rope mill ", "?")]
    assert len(Counter(blanks(own, Random(seed))[0] for seed in range(20))) == 2


@pytest.mark.parametrize(
    ("question", "guesses", "expected"),
    [
        ("How old is the mill?", ["mill", "Rope", "the", "barn", "town"], "How old is the barn?"),
        ("When was Ruiz there?", ["smith"], "When was Smith there?"),
        ("When was it built?", ["builtin", "made"], "When was it made?"),
        ("How old is the mill?", ["rope", "of"], "How old is the mill?"),
        ("How old is the rope?", ["barn"], "How old is the rope?"),
    ],
)
def test_the_likeliest_content_word_that_the_passage_lacks_is_taken(question, guesses, expected):
    shown = mlm_question(example(MILL, "1931", question), Random(0), Guessing(*guesses))
    assert (shown.question, shown.context, shown.changed) == (expected, MILL, expected != question)


@pytest.mark.parametrize(
    ("context", "answers", "left"),
    [
        (MILL, ["1960"], "Ana Ruiz built the mill in 1931. Her son sold rope."),
        (MILL, ["1931", "rope"], "It shut in 1960."),
        (MILL, ["1931. It shut"], "Her son sold rope."),
        ("It had 7 cars. It sank in 1975. All 7 were lost.", ["7"], "It sank in 1975."),
        ("Rope was sold. Rope was made.", ["Rope"], "Rope was sold. Rope was made."),
    ],
)
def test_del_answer_drops_each_sentence_that_holds_an_answer_unless_none_is_left(context, answers, left):
    spans = tuple((context.index(answer), context.index(answer) + len(answer)) for answer in answers)
    shown = perturb(Example("q", "What?", context, tuple(answers), spans), "del_answer")
    assert (shown.question, shown.context, shown.changed) == ("What?", left, left != context)
    assert bool(shown.example.spans) == (left == context)


def test_what_del_answer_leaves_can_be_followed():
    shown = perturb(example(MILL, "1960"), "del_answer")
    assert shown.context[slice(*shown.follow((MILL.index("rope"), len(MILL) - 1)))] == "rope"
