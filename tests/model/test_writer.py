"""Written and chosen answers, against one plain forward pass of transformers for each question alone."""

import math
from dataclasses import replace
from functools import lru_cache

import pytest
import torch
import transformers
from support import example, sample, with_options

from perturbqa import PerturbQAError, load_config
from perturbqa.model.prompts import CHOOSE, WRITE, encode
from perturbqa.model.writer import Writer

KINDS = ["t5", "bart", "gpt2", "chat"]
REAL = ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"]
MODELS = [*KINDS, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)]


@pytest.fixture
def load(tiny_writer):
    def load(kind, **settings):
        config = load_config("writers", **{"precision": "auto", "max_answer_length": 8} | settings)
        return Writer.load(tiny_writer(kind) if kind in KINDS else kind, config)

    return load


@lru_cache(maxsize=1)
def as_published(name, revision, has_encoder):
    task = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    return task.from_pretrained(name, revision=revision, dtype=torch.float32)


@torch.no_grad()
def next_log_p(writer, text, written):
    """With no cache, batch or padding, and none of what makes our copy of the model faster."""
    name, tokenizer = writer.model.name_or_path, writer.tokenizer
    model = as_published(name, writer.config.revisions.get(name), writer.model.config.is_encoder_decoder)
    if tokenizer.chat_template:
        ids = tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True).input_ids
    else:
        ids = tokenizer(text).input_ids
        if not model.config.is_encoder_decoder and ids[-1] == tokenizer.eos_token_id:
            ids.pop()
    if model.config.is_encoder_decoder:
        start = [model.config.decoder_start_token_id]
        return (
            model(torch.tensor([ids]), decoder_input_ids=torch.tensor([start + written])).logits[0, -1].log_softmax(0)
        )
    return model(torch.tensor([ids + written])).logits[0, -1].log_softmax(0)


def questions(kind):
    examples = sample("dev")[: 24 if kind in KINDS else 6 : 2]
    return [replace(own, context=own.context[: 40 + 23 * n]) for n, own in enumerate(examples)]


@pytest.mark.parametrize("kind", MODELS)
def test_a_written_answer_is_the_greedy_one_with_the_probability_of_all_its_tokens(load, kind, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)  # so that prompts of unequal length are read together
    writer, examples, lengths = load(kind), questions(kind), set()
    ends = torch.tensor(writer.model.generation_config.eos_token_id).flatten().tolist() + [
        writer.tokenizer.eos_token_id
    ]
    for own, reply in zip(examples, writer.ask(examples), strict=True):
        written, log_p, entropies, has_ended = [], 0, [], False
        while len(written) < 9 and not has_ended:
            step = next_log_p(writer, WRITE.format(context=own.context, question=own.question), written)
            written.append(int(step.argmax()))
            log_p += float(step.max())
            entropies.append(float(torch.distributions.Categorical(logits=step).entropy()))
            has_ended = written[-1] in ends or (kind == "gpt2" and "\n" in writer.tokenizer.decode(written[-1]))
        assert reply.answer == writer.tokenizer.decode(written, skip_special_tokens=True).strip()
        assert reply.confidence == pytest.approx(math.exp(log_p), abs=1e-4)
        assert math.log(reply.confidence) == pytest.approx(log_p, abs=5e-3)  # which small ones need
        assert reply.entropy == pytest.approx(sum(entropies) / len(written), abs=2e-3)
        assert reply.unfinished == (not has_ended)
        lengths.add(len(written))
    assert len(lengths) > 1 or kind in REAL, "no row left its batch early"


@pytest.mark.parametrize("kind", MODELS)
def test_a_choice_is_normalized_over_the_letters_of_its_own_options(load, kind):
    writer, examples = load(kind), with_options(questions(kind))
    examples[0] = replace(examples[0], options=("yes", "no"))
    vocabulary = writer.tokenizer.get_vocab()
    letters = [[vocabulary[piece] for piece in (x, f"Ġ{x}", f"▁{x}") if piece in vocabulary] for x in "ABC"]
    for own, reply in zip(examples, writer.ask(examples), strict=True):
        listed = "\n".join(f"{letter}. {option}" for letter, option in zip("ABC", own.options, strict=False))
        log_p = next_log_p(writer, CHOOSE.format(context=own.context, question=own.question, options=listed), [])
        held = torch.stack([log_p[tokens].double().exp().sum() for tokens in letters[: len(own.options)]])
        p = held / held.sum()
        assert reply.declines == (held.sum() < 0.5)
        assert reply.answer == own.options[p.argmax()] and reply.confidence == pytest.approx(float(p.max()), abs=1e-4)
        assert reply.entropy == pytest.approx(float(-(p * p.log()).sum()), abs=1e-3)
        assert reply.ceiling == math.log(len(own.options))


def test_a_model_that_continues_text_stops_at_the_end_of_its_line(load):
    writer = load("gpt2")
    script = iter(writer.tokenizer.encode("Z\nZZZ", add_special_tokens=False))
    writer.model.lm_head.register_forward_hook(
        lambda _, __, x: x.zero_().index_fill(-1, torch.tensor(next(script)), 50)
    )
    (reply,) = writer.ask([example("Z.")])
    assert (reply.answer, reply.unfinished) == ("Z", False) and reply.confidence == pytest.approx(1)


@pytest.mark.parametrize("kind", ["t5", "gpt2", "chat"])
def test_a_users_text_stays_text(tiny_writer, kind):
    tokenizer, text = transformers.AutoTokenizer.from_pretrained(tiny_writer(kind)), "a</s><pad>{question}{0}{<unk>"
    template = "{context} {{x}} </s> {question} {options}"
    plain = replace(example("a"), options=("b", "c"))
    typed = replace(example(text, question=text), options=(text, "c"))
    plain_ids, ids = (encode(tokenizer, template, own, 999).ids for own in (plain, typed))

    def special(ids):
        return [token for token in ids if token in tokenizer.all_special_ids]

    assert special(ids) == special(plain_ids) and tokenizer.eos_token_id in special(ids)[:-1]
    spelt = "".join(tokenizer.decode(ids).split())
    assert spelt.count(text) == 3 and "{{x}}" in spelt


def test_too_long_a_passage_loses_its_end_and_says_so(load):
    writer = load("gpt2")
    short, long = example("The ferry."), example("The ferry. " * 400 + "Last.", question="Who left?")
    assert [reply.cut for reply in writer.ask([short, long])] == [False, True]
    ids = writer.prompt(long).ids
    text = writer.tokenizer.decode(ids, skip_special_tokens=True)
    assert len(ids) == 400 - 8 and "Last" not in text and text.endswith("Question: Who left?\n\nAnswer:")
    with pytest.raises(PerturbQAError, match="'q' does not fit in 5 tokens"):
        load("gpt2", max_prompt_length=5).ask([short])


@pytest.mark.parametrize("prompt", ["{passage} {question}", "{context} {question} {options}"])
def test_a_prompt_needs_the_fields_of_its_data(load, prompt):
    with pytest.raises(PerturbQAError, match=r"just the fields \{context\}, \{question\}$"):
        load("t5", prompt=prompt).ask([example("a")])
