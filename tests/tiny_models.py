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
