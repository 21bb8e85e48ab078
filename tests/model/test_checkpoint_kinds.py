"""A checkpoint that plain transformers runs either runs here, or is refused in one true line."""

import io
import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from support import sample
from tiny_models import SIZES, tokenizer_for

from perturbqa import PerturbQAError, Reader, load_config, predict, train

CONFIG = load_config("paper", precision="fp32", epochs=1, batch_size=2, max_length=128, overlap=16)


def save(folder, model, tokenizer=None):
    model.save_pretrained(folder)
    (tokenizer or tokenizer_for("bert")).save_pretrained(folder)
    return folder


def bert_config(kind=transformers.BertConfig, **own):
    return kind(vocab_size=len(tokenizer_for("bert")), **SIZES, **own)


def trains_and_answers(folder):
    reader, examples = Reader.load(folder, CONFIG, new_head_seed=0), sample("train")[:4]
    history = train(reader, examples, {"del_que": 1.0})
    reader.save(folder / "trained")
    again = predict(Reader.load(folder / "trained", CONFIG), examples)
    spans = [prediction.span for prediction in predict(reader, examples)]
    return history.steps == 2 and all(start < end for start, end in spans) and spans == [p.span for p in again]


def sentencepiece_file():
    model = io.BytesIO()
    special = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "user_defined_symbols": ["[MASK]"]}
    special |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    sentences = (example.context for example in sample("train"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=model, vocab_size=400, minloglevel=2, **special
    )
    return model.getvalue()


@pytest.mark.parametrize("labels", [1, 3])
def test_a_ranker_or_a_classifier_gets_a_new_head(tmp_path, labels):
    save(tmp_path, transformers.BertForSequenceClassification(bert_config(num_labels=labels)))
    assert trains_and_answers(tmp_path)
    with pytest.raises(PerturbQAError, match="no trained QA head"):
        Reader.load(tmp_path, CONFIG)


def test_a_tokenizer_that_is_only_a_sentencepiece_file(tmp_path):
    config = transformers.DebertaV2Config(vocab_size=400, **SIZES)
    transformers.DebertaV2ForQuestionAnswering(config).save_pretrained(tmp_path)
    (tmp_path / "spm.model").write_bytes(sentencepiece_file())
    assert trains_and_answers(tmp_path)


def test_a_config_that_asks_for_tuples(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model("bert"), tmp_path / "tuples")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"return_dict": False}))
    assert trains_and_answers(folder)


def test_xlnet_which_has_no_limit_on_positions(tmp_path):
    letters = sorted({letter for example in sample("train") for letter in example.context + example.question} - {" "})
    pieces = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "▁", *letters]
    tokenizer = transformers.XLNetTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    config = transformers.XLNetConfig(vocab_size=len(tokenizer), d_model=16, n_layer=1, n_head=2, d_inner=16)
    assert trains_and_answers(save(tmp_path, transformers.XLNetForQuestionAnsweringSimple(config), tokenizer))


def test_splinter_is_named(tmp_path):
    save(tmp_path, transformers.SplinterForQuestionAnswering(bert_config(transformers.SplinterConfig)))
    with pytest.raises(PerturbQAError, match="a SplinterForQuestionAnswering: its QA head is not one linear layer"):
        Reader.load(tmp_path, CONFIG)


def test_a_model_that_needs_more_than_text_is_named(tmp_path):
    save(
        tmp_path,
        transformers.LayoutLMv3ForQuestionAnswering(bert_config(transformers.LayoutLMv3Config, visual_embed=False)),
    )
    with pytest.raises(PerturbQAError, match="a LayoutLMv3ForQuestionAnswering: on a question and a passage alone"):
        Reader.load(tmp_path, CONFIG)


def test_added_tokens_without_embeddings_give_both_sizes(tmp_path):
    tokenizer, model = tokenizer_for("bert"), transformers.BertForQuestionAnswering(bert_config())
    size = len(tokenizer)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[TITLE]"]})  # harmless: no text is read as one
    assert trains_and_answers(save(tmp_path, model, tokenizer))
    tokenizer.add_tokens(["covid"])
    with pytest.raises(PerturbQAError, match=f"has {size + 2} tokens, but the model has embeddings for {size};"):
        Reader.load(save(tmp_path, model, tokenizer), CONFIG)


def test_two_segments_for_a_model_with_one(tmp_path):
    save(tmp_path, transformers.BertForQuestionAnswering(bert_config(type_vocab_size=1)))
    with pytest.raises(PerturbQAError, match="marks 2 segments, but the model has type_vocab_size=1"):
        Reader.load(tmp_path, CONFIG)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_saved_in_half_precision(tmp_path, dtype):
    assert trains_and_answers(save(tmp_path, transformers.BertForQuestionAnswering(bert_config()).to(dtype)))
