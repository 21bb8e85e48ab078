from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REAL_DATA, example, needs_real_data, sample

from perturbqa import Example, locate, perturb, read
from perturbqa.perturbations.text import sentence_spans, sentences, tokens

NAMES = ["del_func", "del_que", "shuf_word", "shuf_sent", "respace", "despace", "shuf_sent+respace"]
PARTS = ["the", "Cat", "sat", "U.S.", "24–10", "don't", "e\u0301", "🦜", "\u200b", "5%", *".?!,\"()-'"]
SPACES = [" ", " ", "", "\n\n", "\u00a0", "\x1c"]


@st.composite
def examples(draw):
    text = st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(SPACES)).map("".join), max_size=25).map("".join)
    before, answer, after = draw(text), draw(text).strip()[:12].strip() or "Cat", draw(text)
    span = (len(before), len(before) + len(answer))
    return Example("q", draw(text), before + answer + after, (answer,), (span,))


def words(text):
    return [text[slice(*span)] for span in tokens(text)]


def visible(text):
    return Counter("".join(text.split()))


def test_words_and_marks():
    text = "In the U.S., they don't pay $1,250.5 (or 3%) for well-known R&D—24–10; see e.g. A.Smith."
    assert " ".join(words(text)) == (
        "In the U.S. , they don't pay $1,250.5 ( or 3% ) for well-known R&D — 24–10 ; see e.g. A . Smith ."
    )


def test_a_final_mark_takes_its_closing_quotes_and_none_is_added():
    text = 'She said "go!" He left (quickly). No mark (here)'
    assert [s.final_mark and text[slice(*s.final_mark)] for s in sentences(text)][-2:] == [".", None]
    assert [text[slice(*s.final_mark)] for s in sentences(text[:14])] == ['!"']


def test_sentences_split_only_at_white_space_and_never_inside_an_answer():
    item = example("It rained.Then it cleared. We saw Oklahoma! The show was long.", "Oklahoma! The show")
    found = [item.context[slice(*span)] for span in sentence_spans(item.context, item.spans)]
    assert found == ["It rained.Then it cleared.", "We saw Oklahoma! The show was long."]


def test_del_func_by_hand():
    item = example('The US left in May, but it may return. May we "ask"? No mark', "in May", "How many left, and when?")
    result = perturb(item, "del_func")
    assert (result.question, result.context) == ("many left?", "US left May return. ask? mark")
    assert result.example.spans == ()  # it spares no answer
    assert result.example.answers == ("in May",)


@needs_real_data
def test_del_func_gives_the_papers_table_1():
    item = read(locate("squad_dev", REAL_DATA)).examples[0]
    result = perturb(item, "del_func")
    sentence = item.context[slice(*sentence_spans(item.context)[1])]
    table_1 = [word.strip("()") for word in sentence.split() if word not in ("The", "the", "to", "their")]
    assert f". {' '.join(table_1)} " in result.context
    assert "24–10" in table_1
    assert result.question.split() == [word for word in item.question.split() if word not in ("Which", "the", "at")]


def test_del_que_empties_the_question_only():
    result = perturb(example("A cat. A dog.", "dog"), "del_que")
    assert (result.question, result.context, result.example.spans) == ("", "A cat. A dog.", ((9, 12),))


@pytest.mark.parametrize("seed", range(10))
def test_a_shuffle_never_returns_the_original_order(seed):
    item = example("Cats sleep. Dogs bark!", question="Who sleeps?")
    result = perturb(item, "shuf_word", seed)
    assert (result.question, result.context) == ("sleeps Who?", "sleep Cats. bark Dogs!")
    assert perturb(item, "shuf_sent", seed).context == "Dogs bark! Cats sleep."
    assert perturb(example("no no yes"), "shuf_word", seed).context != "no no yes"


def test_what_cannot_be_changed_is_returned_as_it_is():
    for name, text in [("shuf_sent", " One sentence. "), ("shuf_sent", "Go.  Go."), ("shuf_word", "ha  ha!")]:
        assert not perturb(example(text), name).changed


def test_kept_answers_widen_to_words_merge_and_take_the_final_mark():
    item = Example("q", "Who?", "Ana met Big Tom Lee.", ("ig Tom", "Tom Lee."), ((9, 15), (12, 20)))
    seen = {perturb(item, "shuf_word", seed).context for seed in range(60)}
    unit = "Big Tom Lee."
    assert seen == {f"met Ana {unit}", f"Ana {unit} met", f"met {unit} Ana", f"{unit} Ana met", f"{unit} met Ana"}
    assert any("Big Tom" not in perturb(item, "shuf_word", seed, keep_answer=False).context for seed in range(10))


def test_shuffles_follow_from_seed_and_id():
    item = sample("dev")[0]
    assert perturb(item, "shuf_word", 1).context == perturb(item, "shuf_word", 1).context
    assert perturb(item, "shuf_word", 1).context != perturb(item, "shuf_word", 2).context


@pytest.mark.parametrize("name", NAMES)
@given(item=examples(), seed=st.integers(0, 9))
def test_the_map_leads_every_new_character_back_to_an_equal_old_one(name, item, seed):
    result = perturb(item, name, seed)
    pairs = [(old, new) for old, new in enumerate(result.char_map) if new >= 0]
    assert all(item.context[old] == result.context[new] for old, new in pairs)
    targets = [new for _, new in pairs]
    assert len(set(targets)) == len(targets)
    assert set(targets) >= {index for index, character in enumerate(result.context) if not character.isspace()}
    if name != "del_func":
        assert visible(result.context) == visible(item.context)


@pytest.mark.parametrize("name", ["shuf_word", "shuf_sent"])
@given(item=examples(), seed=st.integers(0, 9))
def test_shuffles_carry_the_gold_span(name, item, seed):
    result = perturb(item, name, seed).example
    assert ["".join(result.context[slice(*span)].split()) for span in result.spans] == [
        "".join(item.answers[0].split())
    ]


@needs_real_data
def test_real_answers_survive_verbatim_and_few_contexts_are_one_sentence():
    dev = read(locate("squad_dev", REAL_DATA)).examples
    for name in ("shuf_word", "shuf_sent"):
        for item in dev[::7]:
            moved = perturb(item, name).example
            assert [moved.context[a:b] for a, b in moved.spans] == [item.context[a:b] for a, b in item.spans]
    assert 0.02 < sum(not perturb(item, "shuf_sent").changed for item in dev) / len(dev) < 0.03


def test_keeping_the_first_answer_frees_the_others():
    context = "One red fox met two grey owls near the old mill today."
    both = Example("q", "Who?", context, ("red fox", "grey owls"), ((4, 11), (20, 29)))
    shuffles = [perturb(both, "shuf_word", seed, keep_answer="first").context for seed in range(20)]
    assert all("red fox" in text for text in shuffles)
    assert not all("grey owls" in text for text in shuffles)
    assert all("grey owls" in perturb(both, "shuf_word", seed).context for seed in range(20))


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
