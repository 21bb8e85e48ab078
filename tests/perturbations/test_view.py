import random
import subprocess
import sys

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
