"""The packed way, on stand-ins for the GPU's kernel and graphs. `test_gpu.py` tries the real ones."""

import copy
import gc
import weakref
from functools import cache
from types import SimpleNamespace

import pytest
import simulated_gpu
import torch
from baseline import Baseline
from support import sample
from tiny_models import WINDOWS, gradient, mixed_examples, relative_error, same_weights
from torch._dynamo.testing import CompileCounterWithBackend

from perturbqa import PerturbQAError, register, register_penalty, train
from perturbqa.model import hardware, packed
from perturbqa.model.curves import Tally
from perturbqa.model.hardware import Hardware
from perturbqa.model.training import Trainer
from perturbqa.runs.by_name import trainer_for

LAMBDAS = {"del_func": 1.0, "del_que": 5.0, "shuf_word": 0.5, "shuf_sent": 0.1}
RUN = {"batch_size": 2, "epochs": 1, "learning_rate": 1e-3, "precision": "bf16"}
EXAMPLES = sample("train")[:10]
PACKED = "Steps run packed"


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    simulated_gpu.simulate_gpu(monkeypatch)


@pytest.fixture
def unrounded(monkeypatch):
    """Readers in "bf16" take the packed way but compute in fp32, so that comparisons can be tight."""
    monkeypatch.setattr(Hardware, "autocast", lambda *_, **__: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr(simulated_gpu, "DTYPES", [torch.float32])


def in_micro_batches(monkeypatch, work):
    with monkeypatch.context() as patch:
        patch.setattr(Hardware, "has_flash_attention", False)
        return work()


def sharpness(start_logits, end_logits, mask):
    """Boolean indexing and `item` could not be recorded in a graph."""
    return start_logits.square().mean(dim=1) / mask[mask].sum().item() * mask.sum() + end_logits.mean(dim=1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("roberta", {}),
        ("xlm-roberta", {"token_budget": 900}),
        ("bert", {"entropy_share": 0.25}),
        ("bert", {"pad_stand_ins": None, "entropy_over": "context"}),
        ("roberta", {"trainable_layers": 1, "penalty": "sharpness"}),
    ],
)
def test_the_loss_and_gradient_are_those_of_micro_batches(load_reader, unrounded, kind, settings):
    register_penalty(sharpness)
    plain, ours = (load_reader(kind, precision=name, **settings, **WINDOWS) for name in ("fp32", "bf16"))
    expected, expected_counts = trainer_for(plain, LAMBDAS, 3).backward(mixed_examples(), 1, 0)
    trainer = trainer_for(ours, LAMBDAS, 3)
    trainer.backward(mixed_examples()[::-1], 1, 0)  # mostly the same graphs, and a gradient that must be forgotten
    values, counts = trainer.backward(mixed_examples(), 1, 0)
    assert trainer.engine.is_packed
    assert values == pytest.approx(expected, abs=1e-4) and counts == expected_counts
    assert relative_error(gradient(ours.model), gradient(plain.model)) < 1e-5


def test_the_gradient_is_that_of_full_padding(load_reader, unrounded):
    reader = load_reader(precision="bf16")
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    expected = reference.backward(EXAMPLES[:3], LAMBDAS, 0, 0)
    trainer = trainer_for(reader, LAMBDAS, 0)
    assert trainer.backward(EXAMPLES[:3], 0, 0)[0]["loss"] == pytest.approx(expected, abs=1e-4)
    assert trainer.engine.is_packed and relative_error(gradient(reader.model), gradient(reference.model)) < 1e-4


def test_a_whole_run_ends_where_micro_batches_end(load_reader, unrounded, capsys):
    plain, ours = load_reader(**RUN | {"precision": "fp32"}), load_reader(**RUN)
    expected = train(plain, EXAMPLES, {"del_que": 1.0})
    history = train(ours, EXAMPLES, {"del_que": 1.0})
    assert [line for line in capsys.readouterr().err.splitlines() if line.startswith("Steps run")] == [
        "Steps run in micro-batches: packing needs bf16 or fp16",
        "Steps run packed: in one pass, compiled, and replayed as CUDA graphs",
    ]
    assert history.counts == expected.counts
    for name, curve in expected.curves.items():
        assert history.curves[name] == pytest.approx(curve, abs=1e-4)
    for one, other in zip(ours.model.parameters(), plain.model.parameters(), strict=True):
        assert (one - other).abs().mean() < 1e-4 or one.dim() == 1  # Adam magnifies the noise in a bias with no effect
    assert ours.model.config._attn_implementation == plain.model.config._attn_implementation


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_resumed_run_ends_with_the_same_weights(load_reader, tmp_path, capsys, precision):
    """The resumed run records its graphs at other steps, which must not move the dropout masks."""
    settings = RUN | {"precision": precision, "checkpoint_steps": 3, "dropout": True}
    whole, resumed = load_reader("bert", **settings), load_reader("bert", **settings)
    whole.hardware.workers = 2
    curves = train(whole, EXAMPLES, {"del_que": 1.0}, 0, tmp_path).curves
    assert train(resumed, EXAMPLES, {"del_que": 1.0}, 0, tmp_path).curves == curves
    said = capsys.readouterr().err
    assert said.count(PACKED) == 2 and "micro-batches" not in said and "Resuming after step 3\n" in said
    assert same_weights(whole, resumed) and not same_weights(whole, load_reader("bert"))


def test_steps_have_dropout_and_each_has_its_own_masks(load_reader):
    trainer = trainer_for(load_reader(**RUN, dropout=True), {}, 0)
    losses = [trainer.step(trainer.prepare(EXAMPLES[:2], 0, number), 0.0).means[0, 0] for number in (0, 1, 0)]
    assert trainer.engine.is_packed and losses[0] == losses[2] != losses[1]


def test_values_are_read_every_so_often_and_before_each_checkpoint(load_reader, tmp_path, monkeypatch):
    events, step, values = [], Trainer.step, Tally.values
    monkeypatch.setattr(Trainer, "step", lambda *arguments: events.append("s") or step(*arguments))
    monkeypatch.setattr(Tally, "values", lambda *arguments: events.append("r") or values(*arguments))
    monkeypatch.setattr("perturbqa.model.journal._UNREAD_PACKED_STEPS", 3)
    history = train(load_reader(**RUN | {"batch_size": 1}, checkpoint_steps=5), EXAMPLES[:7], {}, 0, tmp_path)
    assert "".join(events) == "sssrrr" + "ssrr" + "ssrr" and history.steps == 7


def test_a_loss_that_is_not_finite_names_its_step_and_spoils_nothing(load_reader, tmp_path, monkeypatch):
    backward = hardware.Accelerator.backward
    calls = []

    def spoilt(self, loss):
        calls.append(None)
        backward(self, loss * torch.nan if len(calls) == 3 else loss)

    monkeypatch.setattr(hardware.Accelerator, "backward", spoilt)
    reader = load_reader(**RUN, checkpoint_steps=2)
    with pytest.raises(PerturbQAError, match="not finite at step 3 "):
        train(reader, EXAMPLES, {}, 0, tmp_path)
    assert len(calls) == 4 and [path.stem for path in tmp_path.glob("*.safetensors")] == ["step-00000002"]
    assert all(parameter.isfinite().all() for parameter in reader.model.parameters())


def test_a_users_perturbation_is_packed_too(load_reader, capsys):
    @register
    def second_half(example, rng):
        return example.context[len(example.context) // 2 :]

    history = train(load_reader(**RUN), EXAMPLES[:2], {"second_half": 1.0})
    assert PACKED in capsys.readouterr().err and history.curves["entropy/second_half"][0] > 0


@pytest.mark.parametrize(("room", "ends_packed"), [(2500, True), (0, False)])
def test_short_of_memory_it_takes_smaller_passes_and_then_micro_batches(
    load_reader, unrounded, monkeypatch, capsys, room, ends_packed
):
    roomy, tight = load_reader(), load_reader(precision="bf16")
    trainer_for(roomy, LAMBDAS, 0).backward(EXAMPLES, 0, 0)
    trainer, run_layer = trainer_for(tight, LAMBDAS, 0), packed.run_layer
    trainer.backward(EXAMPLES[:1], 0, 0)

    def limited(layer, hidden, *rest):
        if hidden.shape[1] > room:
            raise torch.OutOfMemoryError
        return run_layer(layer, hidden, *rest)

    monkeypatch.setattr(packed, "run_layer", limited)
    trainer.backward(EXAMPLES, 0, 0)
    said = capsys.readouterr().err
    assert trainer.engine.is_packed == ends_packed and "Out of memory; continuing with at most" in said
    assert ("micro-batches: the GPU has too little free memory" in said) != ends_packed
    assert relative_error(gradient(tight.model), gradient(roomy.model)) < (1e-5 if ends_packed else 0.05)


def no_compiler(layer, *rest):
    raise RuntimeError("Failed to find C compiler.\nPlease specify one")


def reads_a_value(layer, hidden, *rest, run_layer=packed.run_layer):
    return run_layer(layer, hidden, *rest) * (hidden.sum().item() * 0 + 1)


def sees_the_stand_ins(layer, hidden, query_bounds, _, longest, run_layer=packed.run_layer):
    return run_layer(layer, hidden, query_bounds, query_bounds, longest)


def has_a_wrong_gradient(layer, hidden, *rest, run_layer=packed.run_layer):
    return run_layer(layer, hidden.detach() + 0.5 * (hidden - hidden.detach()), *rest)


def fails_with_dropout(layer, *rest, run_layer=packed.run_layer):
    return (no_compiler if layer.training else run_layer)(layer, *rest)


def runs_out(*_):
    raise torch.OutOfMemoryError


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (no_compiler, "compiling or recording failed with RuntimeError: Failed to find C compiler.\n"),
        (fails_with_dropout, "compiling failed with RuntimeError"),
        (reads_a_value, "compiling or recording failed with RuntimeError: CUDA error: operation not permitted"),
        (sees_the_stand_ins, "the packed logits are off by"),
        (has_a_wrong_gradient, "the packed gradients are off by"),
        (runs_out, "the GPU has too little free memory"),
    ],
)
def test_a_failure_is_said_and_the_run_is_exactly_the_plain_one(load_reader, monkeypatch, capsys, layer, reason):
    plain, ours = (load_reader("bert", **RUN, dropout=True) for _ in range(2))
    monkeypatch.setattr(packed, "run_layer", layer)
    train(ours, EXAMPLES[:4], {"del_que": 1.0})
    said = capsys.readouterr().err
    assert f"Steps run in micro-batches: {reason}" in said and PACKED not in said
    in_micro_batches(monkeypatch, lambda: train(plain, EXAMPLES[:4], {"del_que": 1.0}))
    assert same_weights(ours, plain)


def test_a_graph_that_fails_later_in_the_run_gives_way_to_micro_batches(load_reader, monkeypatch, capsys):
    trainer = trainer_for(load_reader(**RUN), {}, 0)
    trainer.step(trainer.prepare(EXAMPLES[:1], 0, 0), 0.0)
    monkeypatch.setattr(packed, "run_layer", reads_a_value)
    values, _ = trainer.backward(EXAMPLES, 0, 1)
    assert "micro-batches: recording a CUDA graph failed" in capsys.readouterr().err
    assert (
        values
        == in_micro_batches(monkeypatch, lambda: trainer_for(load_reader(**RUN), {}, 0).backward(EXAMPLES, 0, 1))[0]
    )


def test_other_architectures_and_several_processes_are_not_packed(load_reader):
    assert packed.obstacle(load_reader("distilbert", **RUN)) == "packing is for BERT and RoBERTa, not distilbert"
    reader = load_reader(**RUN)
    assert packed.obstacle(reader) == ""
    reader.hardware.accelerator = SimpleNamespace(num_processes=2)
    assert packed.obstacle(reader) == "packing is for a single process"


def test_a_packed_run_leaves_no_weights_to_the_garbage_collector(load_reader):
    train(load_reader(**RUN), EXAMPLES[:2], {})  # first imports leave cycles
    gc.disable()
    try:
        reader = load_reader(**RUN)
        references = [weakref.ref(thing) for thing in (reader.model, *reader.model.parameters())]
        train(reader, EXAMPLES[:2], {})
        del reader
        assert not [reference for reference in references if reference() is not None]
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_compiled_call_traces_once_for_every_layer_and_size(load_reader, monkeypatch, unrounded, kind):
    """On the meta device, where torch's own description of the real kernel checks the call and its gradient."""
    reader, counter = load_reader(kind, dropout=True), CompileCounterWithBackend("aot_eager")
    rows = trainer_for(reader, LAMBDAS, 0).prepare(EXAMPLES, 0, 0).rows
    batches = [packed.pack(rows[:count], reader) for count in (1, 7, 20, 50)]
    assert len({batch.inputs["input_ids"].shape for batch in batches}) == 4
    real_compile = torch.compile

    def counted(function, options, **others):
        real_compile(function, options=options, **others)  # which refuses an option that Inductor lacks
        return real_compile(function, backend=counter, **others)

    monkeypatch.setattr(torch, "compile", counted)
    monkeypatch.setattr(packed, "compiled_layer", cache(simulated_gpu.compiled_layer.__wrapped__))
    torch.compiler.reset()
    reader.model.to("meta").train()
    reader.model.qa_outputs._forward_hooks.clear()  # it turns autocast off, which that device lacks
    for batch in batches:
        reader.model.zero_grad()
        logits = packed.packed_logits(reader, batch.to(torch.device("meta")).inputs)
        logits.sum().backward()
        assert logits.shape[1:] == (2, 384) and all(p.grad is not None for p in reader.model.parameters())
    assert counter.frame_count == 1
