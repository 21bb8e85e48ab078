"""Written and chosen answers, against one plain forward pass of transformers for each question alone."""

import math
import shutil
from dataclasses import replace
from functools import lru_cache

import pytest
import torch
import transformers
from support import example, sample, with_options
from tiny_models import CHAT, SIZES, script_writers

from perturbqa import PerturbQAError, load_config
from perturbqa.writing.loading import load_writing_model
from perturbqa.writing.prompts import CHOOSE, WRITE, encode
from perturbqa.writing.writer import Writer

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
def test_a_written_answer_is_the_greedy_one_with_the_probability_of_all_its_tokens(load, kind):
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


@pytest.mark.parametrize("script", [{":": "Z", "Z": "\n", "\n": "Y"}, {":": "\n", "\n": "Z", "Z": "\n"}])
def test_a_model_that_continues_text_stops_at_the_end_of_its_first_line_of_text(load, monkeypatch, script):
    script_writers(monkeypatch, script)  # and this tokenizer appends its end token, after which comes only the end
    (reply,) = load("gpt2").ask([example("Z.")])
    assert (reply.answer, reply.unfinished) == ("Z", False) and reply.confidence == pytest.approx(1)


@pytest.mark.parametrize("end", ["(", "\n"])
def test_a_letter_counts_with_and_without_its_space(load, monkeypatch, end):
    script_writers(monkeypatch, {end: {"B": 30 + math.log(2), " B": 30, " A": 30}})
    (reply,) = load("gpt2", prompt=CHOOSE + end).ask([replace(example("Z."), options=("dawn", "noon"))])
    assert (reply.answer, reply.declines) == ("noon", False) and reply.confidence == pytest.approx(3 / 4)


@pytest.fixture
def reasoner(tiny_writer, tmp_path):
    """The folder of a model with tokens for reasoning, whose template ends as it is told."""

    def save(ending):
        folder = shutil.copytree(tiny_writer("chat"), tmp_path / "reasoner")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.chat_template = CHAT + ending
        tokenizer.save_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model.generation_config = transformers.GenerationConfig()
        model.save_pretrained(folder)
        return folder

    return save


@pytest.mark.parametrize("ending", ["<think>", ":"])
def test_reasoning_is_no_part_of_an_answer_or_of_its_confidence(load, reasoner, monkeypatch, ending):
    script = {":": "<think>", "<think>": {"A": 30, "C": 30}, "A": "</think>", "C": "</think>", "</think>": "B"}
    script_writers(monkeypatch, script)
    writer = load(reasoner(ending))
    (written,), (chosen,) = writer.ask([example("Z.")]), writer.ask([replace(example("Z."), options=("x", "y"))])
    assert written.answer == "B" and written.confidence == pytest.approx(1)
    assert chosen.declines if ending == ":" else (chosen.answer, chosen.declines) == ("y", False)


def test_a_model_that_does_not_stop_reasoning_is_refused(load, reasoner, monkeypatch):
    script_writers(monkeypatch, {":": "<think>", "<think>": "A", "A": "A"})
    with pytest.raises(PerturbQAError, match="reasons before it answers, and was not done after max_answer_length=8"):
        load(reasoner(":")).ask([example("Z.")])


SEQ2SEQ = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
GEMMA = SIZES | {"num_key_value_heads": 2, "head_dim": 16, "vocab_size": 1500, "initializer_range": 0.3}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 8, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 1}
ARCHITECTURES = {
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.3},
    "falcon_mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.3},
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 2},
    "mpt": {"d_model": 32, "n_layers": 1, "n_heads": 2, "max_seq_len": 96, "initializer_range": 0.3},
    "t5gemma": {"encoder": GEMMA | {"max_position_embeddings": 96}, "decoder": GEMMA},
    "switch_transformers": T5
    | {"num_decoder_layers": 2, "num_experts": 2, "num_sparse_encoder_layers": 1}
    | {"num_sparse_decoder_layers": 1},
    "mbart": SEQ2SEQ | {"init_std": 0.3},
    "plbart": SEQ2SEQ | {"init_std": 0.3, "encoder_attention_heads": 2, "decoder_attention_heads": 2},
    "led": SEQ2SEQ | {"init_std": 0.3, "attention_window": 16, "max_encoder_position_embeddings": 96},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_other_architectures_write_in_company_what_transformers_does_on_one_prompt(load, tiny_writer, tmp_path, kind):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_writer("gpt2"))
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **ARCHITECTURES[kind] | ids)
    task = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model = task.from_config(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    writer = load(tmp_path, max_answer_length=2)
    examples = [example("The ferry. " * count) for count in (1, 30)]
    replies = writer.ask(examples)
    assert [reply.cut for reply in replies] == [False, kind in ("mpt", "led", "t5gemma")]
    for asked, reply in zip(examples, replies, strict=True):
        prompt = torch.tensor([writer.prompt(asked).ids])
        options = {"max_new_tokens": 3, "forced_eos_token_id": None, "output_logits": True}
        output = model.generate(prompt, attention_mask=torch.ones_like(prompt), return_dict_in_generate=True, **options)
        log_p, tokens = torch.cat(output.logits).log_softmax(-1).max(-1)
        assert reply.answer == tokenizer.decode(tokens, skip_special_tokens=True).strip()
        assert math.log(reply.confidence) == pytest.approx(float(log_p.sum()), abs=1e-4)


def test_a_model_that_transformers_cannot_run_is_refused_in_one_line(load):
    writer = load("bart")
    writer.model.register_forward_pre_hook(lambda *_: [][0])
    with pytest.raises(PerturbQAError, match="fails in transformers' generate: list index out of range; audit a func"):
        writer.ask([example("Z.")])


def test_a_model_goes_straight_to_its_gpu_and_too_little_memory_names_precision(tiny_writer, monkeypatch):
    placed = []

    def too_large(*_, device_map, **__):
        placed.append(device_map)
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", too_large)
    with pytest.raises(PerturbQAError, match="does not fit in memory; set precision=bf16"):
        load_writing_model(tiny_writer("gpt2"), None, torch.float32, torch.device("cuda"))
    assert placed == [{"": torch.device("cuda")}]


def test_too_little_memory_halves_the_batch_and_then_names_precision(load):
    writer, examples = load("gpt2"), questions("gpt2")[:3]
    expected, room = writer.ask(examples), 1

    def hold(_, __, inputs):
        if len(inputs["input_ids"]) > room:
            raise torch.OutOfMemoryError

    writer.model.register_forward_pre_hook(hold, with_kwargs=True)
    assert [reply.answer for reply in writer.ask(examples)] == [reply.answer for reply in expected]
    room = 0
    with pytest.raises(PerturbQAError, match="runs out of memory on one prompt .* set precision=bf16"):
        writer.ask(examples)


@pytest.mark.parametrize(("limit", "length"), [(None, 2048), (3000, 3000)])
def test_t5_takes_more_than_its_tokenizer_says(load, limit, length):
    writer = load("t5", max_prompt_length=limit)
    writer.tokenizer.model_max_length = 512
    assert not writer.prompt(example("ship " * 1000)).is_cut
    assert len(writer.prompt(example("ship " * 4000)).ids) == length


def test_runs_of_spaces_are_cut_with_the_rest_of_the_passage(load):
    writer = load("bart", max_prompt_length=100)
    prompt = writer.prompt(example("Ana built it. " + "Item      3 " * 250))
    text = writer.tokenizer.decode(prompt.ids, skip_special_tokens=True)
    assert len(prompt.ids) == 100 and "Ana built it. Item      3 " in text and " " * 7 not in text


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
