from collections import Counter

import pandas as pd
import pytest
from in_process import function_in
from support import example, sample
from tiny_models import tokenizer_for

from perturbqa import perturb
from perturbqa.metrics import f1
from perturbqa.perturbations.view import View
from perturbqa.study.evaluation import evaluate


def padded_probability(reader, item, span):
    encoded = reader.tokenizer(
        [item.question], [item.context], padding="max_length", max_length=384, return_tensors="pt"
    )
    start, end = (logits[0].softmax(0) for logits in reader.model(**encoded)[:2])
    return (start[encoded.char_to_token(0, span[0], 1)] * end[encoded.char_to_token(0, span[1] - 1, 1)]).item()


@pytest.mark.parametrize("name", ["del_que", "shuf_sent", "del_func"])
def test_eq_6_against_a_plain_softmax_and_a_search_for_the_text(load_reader, name):
    reader, examples = load_reader("bert", pad_stand_ins=None, max_answer_length=4), sample("dev")[:24]
    clean = evaluate(reader, examples, View("clean"))
    rows = evaluate(reader, examples, View(name), clean)
    compared = 0
    for item, start, end, effect in zip(examples, clean.start, clean.end, rows.effect, strict=True):
        text, shown = item.context[start:end], perturb(item, name)
        if text not in shown.context and " ".join(text.split()) == text and text.replace(" ", "").isalnum():
            assert effect is None
        elif item.context.count(text) == shown.context.count(text) == 1:
            at = shown.context.index(text)
            expected = padded_probability(reader, item, (start, end)) - padded_probability(
                reader, shown, (at, at + len(text))
            )
            assert effect == pytest.approx(expected, abs=1e-8)
            compared += 1
    assert compared >= 3 and set(clean.effect) == {None}


def test_rows_score_the_recorded_span_against_the_original_gold(load_reader):
    examples = sample("dev")[:20]
    rows = evaluate(load_reader(), examples, View("shuf_word"))
    texts = [perturb(e, "shuf_word").context[a:b] for e, a, b in zip(examples, rows.start, rows.end, strict=True)]
    assert rows.id == [e.id for e in examples] and any(rows.f1)
    assert rows.f1 == pytest.approx([f1(text, e.answers) for text, e in zip(texts, examples, strict=True)], abs=1e-5)


@pytest.mark.parametrize(("kind", "sees_it"), [("roberta", True), ("bert", False)])
def test_only_byte_level_bpe_sees_a_space_before_a_mark(kind, sees_it):
    examples = [example("It rained, then it cleared."), example("It rained, then it cleared."), example("No marks")]
    cue = function_in("spacing", "cue", Counter=Counter, pd=pd)(examples, View("respace"), tokenizer_for(kind))
    assert (cue["text_changed"], cue["ids_changed"]) == ([True, False], [sees_it, False])
    assert [count > 0 for count in cue["new_tokens"]] == [sees_it, False]
