"""What only a GPU can show. `make test-gpu` runs these."""

import copy

import pytest
import torch
from baseline import Baseline
from support import sample
from tiny_models import gradient, relative_error, same_weights

from perturbqa import load_config, predict, train
from perturbqa.model import packed, prediction
from perturbqa.model.hardware import Hardware
from perturbqa.perturbations.view import View
from perturbqa.runs.by_name import trainer_for
from perturbqa.study.evaluation import evaluate

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a GPU; run `make test-gpu` where there is one"
)

packing = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability()[0] < 8, reason="needs compute capability 8"
)

LAMBDAS = {"del_func": 1.0, "del_que": 5.0, "shuf_word": 0.5, "shuf_sent": 0.1}


def on_the_cpu(reader):
    return Baseline(copy.deepcopy(reader.model).cpu(), reader.tokenizer, reader.config)


@pytest.mark.parametrize(("kind", "stand_ins"), [("roberta", 8), ("bert", None), ("distilbert", None)])
def test_loss_and_gradient_equal_the_padded_baselines_on_the_cpu(load_reader, kind, stand_ins):
    reader, examples = load_reader(kind, pad_stand_ins=stand_ins), sample("train")[:8]
    assert reader.model.device.type == "cuda"
    reference = on_the_cpu(reader)
    expected = reference.backward(examples, LAMBDAS, seed=3, epoch=1)
    values, _ = trainer_for(reader, LAMBDAS, seed=3).backward(examples, epoch=1, number=0)
    assert values["loss"] == pytest.approx(expected, abs=1e-4)
    ours, theirs = gradient(reader.model), gradient(reference.model)
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_entropies_equal_the_padded_baselines_on_the_cpu(load_reader):
    reader, examples = load_reader(), sample("dev")[:16]
    expected = [entropy for _, entropy in on_the_cpu(reader).predict(examples)]
    assert [p.output.entropy for p in predict(reader, examples)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_follows_fp32(load_reader, precision):
    settings, examples = {"batch_size": 2, "epochs": 8, "learning_rate": 2e-3}, sample("train")[:2]
    exact = train(load_reader(**settings), examples, {"del_que": 1.0}).curves["loss"]
    mixed = train(load_reader(precision=precision, **settings), examples, {"del_que": 1.0}).curves["loss"]
    assert mixed[0] == pytest.approx(exact[0], abs=0.05)
    assert mixed[-1] < mixed[0] - 1


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_repeated_run_and_a_resumed_one_end_with_the_same_weights(load_reader, tmp_path, precision):
    def weights(folder):
        reader = load_reader(dropout=True, precision=precision, batch_size=8, epochs=1, checkpoint_steps=4)
        train(reader, sample("train")[:48], LAMBDAS, checkpoint_folder=folder)
        return torch.cat([p.detach().flatten() for p in reader.model.parameters()])

    first = weights(tmp_path)
    assert weights(None).equal(first)
    assert weights(tmp_path).equal(first)  # from step 4 of 6
    assert not torch.are_deterministic_algorithms_enabled()


def test_running_out_of_memory_shrinks_the_budget_and_keeps_the_gradient(load_reader):
    def backward(reader):
        trainer_for(reader, LAMBDAS, 0).backward(sample("train"), 0, 0)
        return gradient(reader.model)

    roomy, tight = (load_reader(token_budget=2**18, pad_stand_ins=None) for _ in range(2))
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before, expected = torch.cuda.memory_reserved(), backward(roomy)
    half = (before + torch.cuda.max_memory_reserved()) / 2
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(half / torch.cuda.get_device_properties(0).total_memory)
    try:
        ours = backward(tight)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert tight.hardware.token_budget < roomy.hardware.token_budget
    assert (ours - expected).norm() < 1e-4 * expected.norm()


def test_worker_processes_give_the_rows_of_this_one(load_reader, monkeypatch):
    monkeypatch.setattr(prediction, "_CHUNK_CHARACTERS", 1500)
    reader, examples = load_reader(), sample("dev")[:24]
    forked = evaluate(reader, examples, View("shuf_word"))
    reader.hardware.workers = 0
    assert evaluate(reader, examples, View("shuf_word")) == forked


@packing
@pytest.mark.parametrize("layers", [None, 1])
@pytest.mark.parametrize(("kind", "stand_ins"), [("roberta", 8), ("bert", None)])
def test_the_packed_gradient_is_the_padded_baselines_on_the_cpu(load_reader, kind, stand_ins, layers):
    reader = load_reader(kind, precision="fp16", pad_stand_ins=stand_ins, trainable_layers=layers)
    trainer = trainer_for(reader, LAMBDAS, 0)
    trainer.engine.scaler.load_state_dict(trainer.engine.scaler.state_dict() | {"scale": 256.0})
    reference = on_the_cpu(reader)
    for count in (8, 3, 20, 8):  # a graph must still be right after others have used its memory
        examples = sample("train")[count : 2 * count]
        reference.model.zero_grad()
        expected = reference.backward(examples, LAMBDAS, 0, 0)
        values, _ = trainer.backward(examples, 0, 0)
        assert trainer.engine.is_packed and values["loss"] == pytest.approx(expected, abs=0.05)
        assert relative_error(gradient(reader.model) / 256, gradient(reference.model)) < 0.01


@packing
def test_attentions_backward_pass_uses_the_dropout_mask_of_its_forward_pass():
    """With one-hot values, the output is the dropped attention itself, and so is the gradient in the values."""
    device = Hardware.detect(load_config("paper")).device
    query_bounds = torch.tensor([0, 32, 32, 64, 64], dtype=torch.int32, device=device)
    key_bounds = torch.tensor([0, 30, 32, 62, 64], dtype=torch.int32, device=device)
    one_hot = torch.eye(32, dtype=torch.float16, device=device).repeat(2, 1)[None, None]
    query, value = torch.zeros_like(one_hot), one_hot.clone().requires_grad_()
    bounds = {"query_bounds": query_bounds, "key_bounds": key_bounds, "longest": 32}
    output, _ = packed._attend(None, query, query, value, None, scaling=1.0, dropout=0.5, **bounds)
    output.backward(one_hot.transpose(1, 2))
    forward, backward = output.view(2, 32, 32) > 0, value.grad.view(2, 32, 32).mT > 0
    assert forward.equal(backward) and not forward[0].equal(forward[1])
    assert 0.4 < forward[..., :30].float().mean() < 0.6 and not forward[..., 30:].any()


@packing
def test_with_dropout_the_packed_gradient_is_the_slope_of_the_packed_loss(load_reader):
    """Through the compiled layers and both graphs. A step's seed fixes its masks."""
    reader = load_reader(precision="fp16", dropout=True)
    for module in reader.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.4
    reader.model.train()
    trainer, examples = trainer_for(reader, {}, 0), sample("train")[:8]
    trainer.engine.scaler.load_state_dict(trainer.engine.scaler.state_dict() | {"scale": 256.0})
    loss, other_masks, same_masks = (trainer.backward(examples, 0, number)[0]["loss"] for number in (0, 1, 0))
    assert trainer.engine.is_packed and loss == same_masks != other_masks
    weight = reader.model.roberta.embeddings.word_embeddings.weight  # below every dropout
    slope, direction = weight.grad.norm().item() / 256, weight.grad / weight.grad.norm()
    losses = []
    for move in (0.02, -0.04):
        weight.data += move * direction
        losses.append(trainer.backward(examples, 0, 0)[0]["loss"])
    assert (losses[0] - losses[1]) / 0.04 == pytest.approx(slope, rel=0.05)


@packing
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_packed_run_resumes_exactly_after_compiling_anew(load_reader, tmp_path, capsys, precision):
    settings = {"dropout": True, "precision": precision, "batch_size": 8, "epochs": 1, "checkpoint_steps": 4}
    whole, resumed = load_reader("bert", **settings), load_reader("bert", **settings)
    curves = train(whole, sample("train")[:44], LAMBDAS, 0, tmp_path).curves
    torch.compiler.reset()
    assert train(resumed, sample("train")[:44], LAMBDAS, 0, tmp_path).curves == curves
    said = capsys.readouterr().err
    assert said.count("Steps run packed") == 2 and "micro-batches" not in said and "Resuming after step 4" in said
    assert same_weights(whole, resumed)


@packing
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_packed_step_never_waits_for_the_gpu(load_reader, precision):
    trainer = trainer_for(load_reader(precision=precision, dropout=True), LAMBDAS, 0)
    step = trainer.prepare(sample("train")[:8], 0, 0)
    trainer.step(step, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(step, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.engine.is_packed


@packing
def test_after_a_failed_capture_the_run_goes_on_in_micro_batches(load_reader, monkeypatch, capsys):
    def reading_a_value(layer, hidden, *rest):
        hidden.sum().item()
        return packed.run_layer(layer, hidden, *rest)

    monkeypatch.setattr(packed, "compiled_layer", lambda: reading_a_value)
    history = train(load_reader(precision="bf16", dropout=True, batch_size=4), sample("train")[:4], LAMBDAS)
    assert history.steps == 2 and "micro-batches: compiling or recording failed" in capsys.readouterr().err
