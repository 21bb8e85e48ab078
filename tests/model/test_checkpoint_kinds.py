"""A checkpoint that plain transformers runs either runs here, or is refused in one true line."""

import io
import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import sample
from tiny_models import SIZES, tokenizer_for

from perturbqa import MaskedModel, PerturbQAError, Reader, load_config, predict, train
from perturbqa.revisions import revision_of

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


def modernbert(task, labels=2):
    ids = {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    torch.manual_seed(1)
    model = getattr(transformers, f"ModernBertFor{task}")
    return model(bert_config(transformers.ModernBertConfig, num_labels=labels, **ids))


@pytest.mark.parametrize(
    ("task", "labels"),
    [("SequenceClassification", 1), ("SequenceClassification", 2), ("TokenClassification", 2), ("MultipleChoice", 2)],
)
def test_a_head_that_has_the_qa_heads_name_is_not_taken_for_it(tmp_path, task, labels):
    theirs = modernbert(task, labels)
    save(tmp_path, theirs)
    with pytest.raises(PerturbQAError, match=f"a ModernBertFor{task}, has no trained QA head"):
        Reader.load(tmp_path, CONFIG)
    first, again, other = (Reader.load(tmp_path, CONFIG, new_head_seed=seed).model for seed in (0, 0, 1))
    assert first.classifier.weight.equal(again.classifier.weight)
    assert not any(first.classifier.weight.equal(model.classifier.weight) for model in (other, theirs))
    assert all(map(torch.equal, first.model.parameters(), theirs.model.parameters()))
    assert trains_and_answers(tmp_path)


def test_an_encoder_of_another_shape_than_its_config_gets_no_new_weights(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model("bert"), tmp_path / "edited")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 1024}))
    with pytest.raises(PerturbQAError, match="lacks weights of its encoder, such as bert.embeddings.position_emb"):
        Reader.load(folder, CONFIG, new_head_seed=0)


def test_a_modernbert_reader_keeps_its_head(tmp_path):
    theirs = modernbert("QuestionAnswering")
    assert Reader.load(save(tmp_path, theirs), CONFIG).model.classifier.weight.equal(theirs.classifier.weight)


def test_a_qa_head_under_its_own_name_is_one_whatever_the_config_says(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model("bert"), tmp_path / "converted")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["BertModel"]}))
    head = load_file(folder / "model.safetensors")["qa_outputs.weight"]
    assert Reader.load(folder, CONFIG).model.qa_outputs.weight.equal(head)


@pytest.mark.parametrize("with_base", [True, False])
@pytest.mark.parametrize(
    "use", [revision_of, lambda name: Reader.load(name, CONFIG, new_head_seed=0), lambda name: MaskedModel(name).load()]
)
def test_an_adapter_is_to_be_merged_first(tmp_path, tiny_model, with_base, use):
    if with_base:
        shutil.copytree(tiny_model("bert"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(PerturbQAError, match=r"holds an adapter such as LoRA \(adapter_config.json\); merge it"):
        use(str(tmp_path))


def test_so_is_one_among_the_models_own_weights(tmp_path, tiny_model):
    path = shutil.copytree(tiny_model("bert"), tmp_path / "unmerged") / "model.safetensors"
    save_file(load_file(path) | {"bert.encoder.layer.0.attention.self.query.lora_A": torch.ones(2, 32)}, path)
    with pytest.raises(PerturbQAError, match=r"query.lora_A\); merge it"):
        Reader.load(path.parent, CONFIG)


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
