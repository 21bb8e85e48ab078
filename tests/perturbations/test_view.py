import random
import subprocess
import sys
from collections import namedtuple
from dataclasses import replace

import pytest
from support import example

from perturbqa import PerturbQAError, perturb, register
from perturbqa.perturbations.view import View

ITEM = example("One cat. Two dogs.", "dogs", "Who barks?")


def test_a_users_function_may_return_text_alone():
    @register
    def prefix(example, rng):
        return "Well. " + example.context

    @register
    def shout(example, rng):
        return example.question.upper(), example.context

    assert perturb(ITEM, "prefix").example.spans == ((19, 23),)
    assert (perturb(ITEM, "shout").question, perturb(ITEM, "shout").example.spans) == ("WHO BARKS?", ITEM.spans)


@pytest.mark.parametrize(
    "value",
    [
        ["One passage.", "Another."],
        ["One passage."],
        ("Who?", "One.", "Two."),
        ("Who?", None),
        {"question": "Who?", "context": "One."},
        namedtuple("Swapped", "context question")("One.", "Who?"),
        replace(ITEM, context=["One."]),
        b"One.",
    ],
)
def test_any_other_return_value_is_refused_with_those_that_are_allowed(value):
    @register
    def odd(example, rng):
        return value

    with pytest.raises(PerturbQAError, match=r"'odd' returned \w+ for question 'q'; .* a tuple \(question, context\)"):
        perturb(ITEM, "odd")


def test_a_result_made_from_another_example_is_still_scored_as_this_one():
    @register
    def borrowed(item, rng):
        return perturb(example("Some dogs. A bird.", "bird", id="other"), "shuf_sent")

    result = perturb(ITEM, "borrowed").example
    assert (result.id, result.answers, result.context[slice(*result.spans[0])]) == ("q", ("dogs",), "dogs")


def test_a_function_with_randomness_of_its_own_is_refused():
    own = random.Random(0)

    @register
    def own_random(example, rng):
        return f"{example.context} {own.random()}"

    with pytest.raises(PerturbQAError, match="'own_random' is not repeatable"):
        perturb(ITEM, "own_random")


def test_without_a_map_an_ambiguous_span_is_not_followed():
    @register
    def twice(example, rng):
        return example.context * 2

    assert perturb(ITEM, "twice").example.spans == ()


def test_the_fingerprint_follows_behaviour_not_source():
    def fingerprint(function):
        function.__name__ = "mine"
        register(function)
        return View("mine").fingerprint()

    reversed_once = fingerprint(lambda example, rng: example.context[::-1])
    assert reversed_once == fingerprint(lambda example, rng: "".join(reversed(example.context)))
    assert reversed_once != fingerprint(lambda example, rng: example.context[::-2])
    with pytest.raises(PerturbQAError, match="not repeatable"):
        fingerprint(lambda example, rng: str(random.random()))
    with pytest.raises(PerturbQAError, match="returned NoneType"):
        fingerprint(lambda example, rng: None)
    with pytest.raises(PerturbQAError, match="'mine' failed on question 'probe1': ZeroDivisionError"):
        fingerprint(lambda example, rng: 1 / 0)


def test_settings_change_only_the_fingerprints_of_views_that_they_affect():
    assert View("shuf_word").fingerprint() != View("shuf_word", keep_answer=False).fingerprint()
    assert View("del_func").fingerprint() == View("del_func", keep_answer=False).fingerprint()
    assert View("shuf_sent").fingerprint() != View("shuf_sent", spacing="tokenized").fingerprint()


def test_spacing_alone_does_not_count_as_a_change():
    perturbed, changed = View("shuf_sent", spacing="tokenized").show(example("One sentence."))
    assert (perturbed.context, changed) == ("One sentence .", False)


def test_each_epoch_sees_new_shuffles():
    item = example("a b c d e f g h i j")
    assert len({View("shuf_word")(item, 0, epoch).context for epoch in range(5)}) == 5


def test_names_are_checked():
    with pytest.raises(PerturbQAError, match="did you mean 'shuf_word'"):
        View("shuf_words")
    with pytest.raises(PerturbQAError, match="a name of its own"):
        register(lambda example, rng: "")


def test_perturbing_and_scoring_do_not_import_torch():
    code = "import sys, perturbqa, perturbqa.cli; print('torch' in sys.modules, 'pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False False\n"
