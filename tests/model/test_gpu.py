"""What only a GPU can show. `make test-gpu` runs these."""

import copy

import pytest
import torch
from baseline import Baseline
from support import sample
from tiny_models import gradient

from perturbqa import predict, train
from perturbqa.model.training import Trainer

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a GPU; run `make test-gpu` where there is one"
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
    values, _ = Trainer(reader, LAMBDAS, seed=3).backward(examples, epoch=1, number=0)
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
        Trainer(reader, LAMBDAS, 0).backward(sample("train"), 0, 0)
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
