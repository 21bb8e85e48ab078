import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from baseline import Baseline
from support import example, sample

from perturbqa import predict
from perturbqa.model import prediction as prediction_module
from perturbqa.model.prediction import best_spans

WINDOWS = {"max_length": 128, "overlap": 24, "max_question_length": 48}


def examples():
    short = sample("dev")[:10]
    long = [replace(e, context=" ".join(other.context for other in short[::2])) for e in short[:3]]
    return [*short, *long, replace(short[0], question="")]


def answers(reader, items):
    return [item.context[slice(*p.span)] for item, p in zip(items, predict(reader, items), strict=True)]


@pytest.mark.parametrize(
    ("kind", "stand_ins", "tolerance"),
    [("roberta", 8, 1e-4), ("bert", None, 1e-4), ("bert", 8, 0.02), ("distilbert", 8, 0.02), ("mpnet", 8, 1e-4)],
)
def test_predictions_and_entropy_equal_the_padded_baseline(load_reader, kind, stand_ins, tolerance):
    reader = load_reader(kind, pad_stand_ins=stand_ins, **WINDOWS)
    if tolerance == 0.02:  # trained position embeddings vary smoothly, and the estimate relies on that
        positions = reader.model.base_model.embeddings.position_embeddings.weight
        positions.data = 0.1 * torch.sin(torch.arange(512.0)[:, None] / torch.linspace(10, 100, 32))
    texts, entropies = zip(*Baseline(reader.model, reader.tokenizer, reader.config).predict(examples()), strict=True)
    assert answers(reader, examples()) == list(texts)
    ours = list(predict(reader, examples()))
    assert [p.output.entropy for p in ours] == pytest.approx(entropies, abs=tolerance)
    assert [p.output.ceiling for p in ours] == pytest.approx([2 * math.log(128)] * len(ours))


@pytest.mark.parametrize("kind", ["roberta", "bert", "distilbert"])
def test_companions_padding_side_and_chunks_change_nothing(load_reader, kind, monkeypatch):
    reader = load_reader(kind, **WINDOWS)
    alone = [next(predict(reader, [item])) for item in examples()]
    reader.tokenizer.padding_side = "left"
    monkeypatch.setattr(prediction_module, "_CHUNK_CHARACTERS", 1500)
    together = list(predict(type(reader)(reader.model, reader.tokenizer, reader.config), examples()))
    assert [p.span for p in together] == [p.span for p in alone]
    assert [p.output.entropy for p in together] == pytest.approx([p.output.entropy for p in alone], abs=1e-4)


def test_confidence_and_first_position_come_from_the_padded_softmax(load_reader):
    reader, item = load_reader(), sample("dev")[0]
    encoded = reader.tokenizer(item.question, item.context, padding="max_length", max_length=384, return_tensors="pt")
    start, end = (logits[0].softmax(0).tolist() for logits in reader.model(**encoded)[:2])
    (result,) = predict(reader, [item])
    first, last = (encoded.char_to_token(0, at, 1) for at in (result.span[0], result.span[1] - 1))
    assert result.confidence == pytest.approx(start[first] * end[last], rel=1e-4)
    assert result.first_position == pytest.approx(start[0] * end[0], rel=1e-4)
    assert result.probability_of(result.span) == pytest.approx(result.confidence)


def test_the_best_span_is_inside_the_context_ordered_and_short_enough():
    usable = np.array([[0, 1, 0, 1, 1, 1, 0]], dtype=bool)
    logits = np.array([[99, 5, 50, 1, 0, 4, 99], [99, 0, 50, 1, 3, 6, 99]], dtype=np.float32)
    assert best_spans(logits[None], usable, 5) == [(1, 5)]
    assert best_spans(logits[None], usable, 4) == [(5, 5)]


@pytest.mark.parametrize("max_length", [1, 2, 3, 7, 30])
def test_best_spans_are_those_of_trying_every_pair_and_ties_go_to_the_earliest(max_length):
    rng = np.random.default_rng(0)
    logits = rng.integers(-3, 3, (200, 2, 12)).astype(np.float32)
    usable = rng.random((200, 12)) < rng.random((200, 1))
    expected = []
    for (starts, ends), allowed in zip(logits, usable, strict=True):
        pairs = [(a, b) for a in np.flatnonzero(allowed) for b in np.flatnonzero(allowed) if 0 <= b - a < max_length]
        expected.append(max(pairs, key=lambda pair: starts[pair[0]] + ends[pair[1]], default=None))  # noqa: B023
    assert best_spans(logits, usable, max_length) == expected and None in expected


def test_white_space_begins_and_ends_no_span(load_reader):
    reader, context = load_reader(), "one  \n  two"
    blank = [i for i in reader.tokenizer(context)["input_ids"] if reader.tokenizer.decode(i).isspace()]
    reader.logits = lambda batch: (
        9.0 * torch.isin(batch.inputs["input_ids"], torch.tensor(blank))[:, None].repeat(1, 2, 1)
    )
    assert blank and answers(reader, [example(context)])[0].isalpha()


@pytest.mark.parametrize("entropy_over", ["padded", "context"])
@pytest.mark.parametrize("context", ["", "  ", "\u200b"])
def test_a_context_without_tokens_gets_an_empty_answer(load_reader, context, entropy_over):
    (result,) = predict(load_reader("bert", entropy_over=entropy_over), [example(context)])
    assert (result.span, result.confidence) == ((0, 0), 0)
    assert math.isfinite(result.output.entropy)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_an_answer_after_a_literal_separator_in_a_late_window_is_found(load_reader, kind):
    reader = load_reader(kind, **WINDOWS)
    context = " ".join(e.context for e in sample("train")[:4]) + " [SEP] </s> It is & only that."
    sought = torch.tensor(reader.tokenizer(" &", add_special_tokens=False)["input_ids"][-1])
    reader.logits = lambda batch: 9.0 * (batch.inputs["input_ids"] == sought)[:, None].repeat(1, 2, 1)
    assert answers(reader, [example(context)]) == ["&"]
