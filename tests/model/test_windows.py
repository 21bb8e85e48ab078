import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REAL_DATA, example, needs_real_data, sample
from tiny_models import tokenizer_for
from transformers import AutoTokenizer

from perturbqa import PerturbQAError, load_config, locate, read
from perturbqa.data.example import trim
from perturbqa.model import windows as windows_module
from perturbqa.model.windows import Windower

SMALL = load_config("paper", max_length=48, overlap=8, max_question_length=12)
LONG = " ".join(e.context for e in sample("train")[:6])


@pytest.fixture(scope="module", params=["bert", "roberta"])
def tokenizer(request):
    return tokenizer_for(request.param)


@pytest.fixture(scope="module")
def cut(tokenizer):
    windower = Windower(tokenizer, SMALL)
    return lambda context, question="Who?": windower([(question, context)])[0]


def labelled_texts(windows, item):
    labels = [(window, window.positions(item.spans[0])) for window in windows]
    return [item.context[slice(*window.characters(*label))] for window, label in labels if label]


def context_ids(window):
    return window.input_ids[window.context_start : window.context_start + len(window.offsets)]


@given(length=st.integers(0, len(LONG)))
def test_every_context_token_lands_in_a_window(cut, tokenizer, length):
    windows = cut(LONG[:length])
    joined = context_ids(windows[0]) + [token for w in windows[1:] for token in context_ids(w)[SMALL.overlap :]]
    assert joined == tokenizer(LONG[:length], add_special_tokens=False)["input_ids"]
    assert all(len(window.input_ids) == SMALL.max_length for window in windows[:-1])
    assert len(windows[-1].input_ids) <= SMALL.max_length


@pytest.mark.parametrize("question", ["Who rang the bell?", ""])
def test_a_window_is_the_tokenizers_own_pair_even_without_a_question(cut, tokenizer, question):
    (window,) = cut("The bell rang.", question)
    expected = tokenizer([question], ["The bell rang."], return_token_type_ids=True)
    assert window.input_ids == expected["input_ids"][0]
    assert window.type_ids == expected["token_type_ids"][0]
    assert window.context_start == expected.sequence_ids(0).index(1)


def test_gold_labels_decode_to_gold_text(tokenizer):
    windower = Windower(tokenizer, load_config("paper"))
    for item in sample("train") + sample("tokenized"):
        assert labelled_texts(windower([(item.question, item.context)])[0], item) == [item.answers[0]]


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("Ferries leave at noon", "Ferries"),
        ("Ferries leave at noon", "noon"),
        ("   \n Ferries  leave \t at noon  ", "leave"),
        ("We met at the cafe\u0301 by the river", "cafe\u0301"),
        ("We met E\u0301mile there", "E\u0301mile"),
        ("a\u200b b\u200b\u200b the river \u200bbank", "river"),
        ("She sent 🦜🦜 then 🎉 to Ana", "🎉"),
        ("She sent 🦜🦜 then 🎉 to Ana", "Ana"),
        ("\x00\ufffd\x07 the river", "river"),
        ("Title [SEP] </s> <pad> the river", "river"),
    ],
)
def test_offsets_stay_right_at_both_ends(cut, context, answer):
    assert set(labelled_texts(cut(context), example(context, answer))) == {answer}


def test_a_prefix_space_skips_no_letter():
    from tokenizers.processors import RobertaProcessing

    tokenizer = tokenizer_for("roberta")
    tokenizer.backend_tokenizer.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0), True, True)
    tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True
    item = example("The river rose.", "The river")
    assert labelled_texts(Windower(tokenizer, SMALL)([("Who?", item.context)])[0], item) == ["The river"]


def test_literal_special_tokens_stay_text(cut, tokenizer):
    (window,) = cut("a [SEP] </s> <pad> b", "[SEP]")
    specials = [token for token in window.input_ids if token in tokenizer.all_special_ids]
    assert len(specials) == tokenizer.num_special_tokens_to_add(pair=True)


def test_a_window_is_positive_only_with_the_whole_answer(cut):
    first, second = cut(LONG)[:2]
    across = (int(first.offsets[-2, 0]), int(second.offsets[SMALL.overlap + 1, 1]))
    assert first.positions(across) is None
    assert second.characters(*second.positions(across)) == across
    on_edge = (int(first.offsets[-2, 0]), int(first.offsets[-1, 1]))
    assert first.positions(on_edge)[1] == len(first.input_ids) - 2


def test_questions_are_stripped_and_capped(cut, tokenizer):
    assert cut("A bell.", " " * 25_000 + "Who?")[0].input_ids == cut("A bell.", "Who?")[0].input_ids
    (window,) = cut("A bell.", LONG)
    assert len(window.input_ids) - len(window.offsets) == 12 + tokenizer.num_special_tokens_to_add(pair=True)


def test_too_little_room_for_the_overlap_is_an_error_with_the_numbers(tokenizer):
    with pytest.raises(PerturbQAError, match=r"max_length=48.*12 question tokens.*overlap=34"):
        Windower(tokenizer, load_config("paper", max_length=48, overlap=34, max_question_length=12))
    with pytest.raises(PerturbQAError, match=r"max_length=128.*overlap=128"):
        load_config("paper", max_length=128)


@needs_real_data
@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_real_tokenizers_label_real_answers(name):
    windower = Windower(AutoTokenizer.from_pretrained(name), load_config("paper"))
    examples = read(locate("squad_dev", REAL_DATA)).examples[::10] + read(locate("hotpotqa", REAL_DATA)).examples[::10]
    exact = 0
    for item, windows in zip(examples, windower([(e.question, e.context) for e in examples]), strict=True):
        gold, texts = item.context[slice(*item.spans[0])], labelled_texts(windows, item)
        assert texts and all(gold in text for text in texts)
        exact += texts[0] == gold
    assert exact / len(examples) > 0.97  # the rest begin or end inside a token


@given(st.text(" \t\u3000\x1c\xa0ab\U0001f600", max_size=8))
def test_offsets_are_trimmed_as_one_span_at_a_time_is(text):
    spans = [(start, end) for end in range(len(text) + 1) for start in range(end + 1)]
    assert windows_module._trimmed(text, spans).tolist() == [list(trim(text, span)) for span in spans]


def test_remembered_contexts_are_bounded_and_give_the_same_windows(load_reader, monkeypatch):
    monkeypatch.setattr(windows_module, "_REMEMBERED_CHARACTERS", 2000)
    windower, pairs = load_reader().windows, [(e.question, e.context) for e in sample("dev")[:30]]
    first, again = ([windower([pair])[0][0].input_ids for pair in pairs] for _ in range(2))
    assert first == again == [cut[0].input_ids for cut in load_reader().windows(pairs)]
    assert sum(map(len, windower._remembered)) <= 2000 + max(len(context) for _, context in pairs)
