from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import example

from perturbqa import perturb
from perturbqa.perturbations.shuffle import shuffle_in_place


@given(st.integers(0, 300), st.integers(0, 2**64))
def test_the_order_and_the_generators_state_are_those_of_random_shuffle(size, seed):
    ours, theirs, our_rng, their_rng = list(range(size)), list(range(size)), Random(seed), Random(seed)
    shuffle_in_place(ours, our_rng)
    their_rng.shuffle(theirs)
    assert (ours, our_rng.getstate()) == (theirs, their_rng.getstate())


@pytest.mark.parametrize(
    "space", ["\u00a0", "\u2009", "\u202f", "\u3000", "\u0085", " \u00a0", "\u00a0 ", "\u00a0\u00a0"]
)
@pytest.mark.parametrize("start", ["Z", "Plan Z", "Plan É", "plan z", "Plan ZZ"])
@pytest.mark.parametrize("name", ["del_func", "shuf_word", "shuf_sent"])
def test_a_wide_space_before_a_full_stop_is_a_space(name, start, space):
    """After a capital, it makes sentencex panic."""
    text = f"{start}{space}. The end"
    wide, plain = (perturb(example(own), name).context for own in (text, text.replace(space, " " * len(space))))
    assert wide.split() == plain.split()
