"""Small random models with real tokenizer classes, built on the spot so that the tests download nothing."""

import json
from dataclasses import replace

import torch
import transformers
from support import example, sample
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
WINDOWS = {"max_length": 128, "overlap": 24, "max_question_length": 48}


def tokenizer_for(kind):
    texts = [f"{example.question} {example.context}" for example in sample("train") + sample("dev")]
    if kind == "roberta":
        learner = ByteLevelBPETokenizer()
        learner.train_from_iterator(
            texts, 1500, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"], show_progress=False
        )
        model = json.loads(learner.to_str())["model"]
        return transformers.RobertaTokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])
    if kind == "xlm-roberta":
        words = sorted({f"▁{word}" for text in texts for word in text.split() if word.isalpha() and len(word) < 7})
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *sorted(set("".join(texts)) - {" "}), *words, "<mask>"]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    # WordPiece training breaks ties at random, so its vocabulary is counted here instead.
    splitter = BertWordPieceTokenizer()._tokenizer
    words = [w for t in texts for w, _ in splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(t))]
    letters = sorted(set("".join(words)) | set("[]<>/"))
    common = sorted({word for word in words if len(word) > 1 and (len(word) < 8 or words.count(word) > 1)})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters), *common]
    return transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})


def save_tiny_model(kind, folder, task=transformers.AutoModelForQuestionAnswering):
    tokenizer = tokenizer_for(kind)
    shared = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "initializer_range": 0.1}
    config = {
        "bert": lambda: transformers.BertConfig(**SIZES, **shared),
        "roberta": lambda: transformers.RobertaConfig(
            **SIZES, **shared, max_position_embeddings=514, type_vocab_size=1
        ),
        "xlm-roberta": lambda: transformers.XLMRobertaConfig(
            **SIZES, **shared, max_position_embeddings=514, type_vocab_size=1
        ),
        "distilbert": lambda: transformers.DistilBertConfig(dim=32, n_layers=2, n_heads=2, hidden_dim=64, **shared),
        "mpnet": lambda: transformers.MPNetConfig(**SIZES, **shared),
    }[kind]()
    torch.manual_seed(0)
    task.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def mixed_examples():
    """Short contexts, one of several windows, and one that `shuf_sent` cannot change."""
    examples = sample("train")[:6]
    long = replace(examples[0], id="long", context=" ".join(e.context for e in examples))
    return [*examples, long, example("The ferry leaves at noon.", "noon", id="single")]


def gradient(model):
    return torch.cat([p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None])


def relative_error(ours, reference):
    return ((ours - reference).norm() / reference.norm()).item()


def same_weights(one, other):
    return all(a.equal(b) for a, b in zip(one.model.parameters(), other.model.parameters(), strict=True))


CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}<s>assistant\n"


def save_tiny_writer(kind, folder):
    """`t5`, `bart`, `gpt2`, or `chat`, which is a Llama with a chat template. Their answers vary in length."""
    tokenizer = tokenizer_for("xlm-roberta" if kind == "t5" else "roberta")
    if kind == "t5":
        pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["vocab"][4:-1]
        first = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>", *(f"▁{letter}" for letter in "ABCDE"))]
        pieces = dict(first) | dict(pieces) | dict.fromkeys("<>/:{}", -1.0)
        tokenizer = transformers.T5Tokenizer(vocab=list(pieces.items()), extra_ids=0)
    tokenizer.chat_template = CHAT if kind == "chat" else None
    ends = list(range(100, len(tokenizer), 7))  # many, so that random weights hit one
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "bos_token_id": 0, "eos_token_id": 2}
    small = dict.fromkeys(["encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"], 2)
    config = {
        "t5": lambda: transformers.T5Config(
            d_model=32,
            d_kv=16,
            d_ff=64,
            num_layers=2,
            num_heads=2,
            decoder_start_token_id=0,
            initializer_factor=3.0,
            **ids,
        ),
        "bart": lambda: transformers.BartConfig(
            d_model=32, encoder_ffn_dim=64, decoder_ffn_dim=64, init_std=0.6, **small, **ids
        ),
        "gpt2": lambda: transformers.GPT2Config(
            n_embd=32, n_layer=2, n_head=2, n_positions=400, initializer_range=0.6, **ids
        ),
        "chat": lambda: transformers.LlamaConfig(**SIZES, initializer_range=0.6, **ids),
    }[kind]()
    torch.manual_seed(0)
    task = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    model = task.from_config(config)
    model.generation_config.update(eos_token_id=ends, do_sample=True, repetition_penalty=5.0)  # we ignore the last two
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def script_writers(monkeypatch, follows):
    """Make each causal model that is loaded write by a table: after a token, these logits, or else the end."""
    from perturbqa.writing import writer

    load = writer.load_writing_model

    def load_scripted(name, *rest):
        model, tokenizer = load(name, *rest), transformers.AutoTokenizer.from_pretrained(name)
        model.generation_config.eos_token_id = tokenizer.eos_token_id

        def token(text):
            (only,) = tokenizer.encode(text, add_special_tokens=False)
            return only

        table = torch.zeros(len(tokenizer), model.config.vocab_size)
        table[:, tokenizer.eos_token_id] = 30
        for last, logits in follows.items():
            table[token(last)] = 0
            for text, logit in ({logits: 30} if isinstance(logits, str) else logits).items():
                table[token(last), token(text)] = logit

        def overwrite(_, __, inputs, output):
            output.logits[:, -1] = table[inputs["input_ids"][:, -1]]

        model.register_forward_hook(overwrite, with_kwargs=True)
        return model

    monkeypatch.setattr(writer, "load_writing_model", load_scripted)
