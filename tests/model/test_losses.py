import math

import pytest
import torch

from perturbqa.model.losses import cross_entropy, entropy, objective


def test_a_uniform_output_has_the_papers_entropy():
    assert entropy(torch.zeros(1, 2, 384), torch.ones(1, 384)).item() == pytest.approx(11.90, abs=0.005)


def test_one_stand_in_gives_the_same_ceiling():
    weights = torch.tensor([[1.0] * 100 + [284.0]])
    assert entropy(torch.zeros(1, 2, 101), weights).item() == pytest.approx(2 * math.log(384), abs=1e-5)


def test_by_hand():
    logits, weights = torch.tensor([[[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]]).log(), torch.ones(1, 3)
    start, end = 1.5 * math.log(2), -(0.2 * math.log(0.1) + 0.8 * math.log(0.8))
    assert entropy(logits, weights).item() == pytest.approx(start + end)
    assert cross_entropy(logits, weights, torch.tensor([[0, 2]])).item() == pytest.approx(-math.log(0.5 * 0.8))
    assert objective(torch.tensor([2.0, 3.0, 5.0]), torch.tensor([1.0, 0.1])).item() == pytest.approx(2 - 3 - 0.5)


def test_a_weight_is_a_repeated_column():
    logits = torch.randn(1, 2, 3, generator=torch.Generator().manual_seed(0))
    repeated = torch.distributions.Categorical(logits=logits[..., [0, 1, 2, 2, 2]]).entropy().sum()
    assert entropy(logits, torch.tensor([[1.0, 1.0, 3.0]])).item() == pytest.approx(repeated.item())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_infinite_and_extreme_logits_give_finite_values_and_gradients(dtype):
    logits = torch.tensor(
        [[[1.0, 1.0, -math.inf, 7.0], [60000.0, -60000.0, 0.0, 7.0]]], dtype=dtype, requires_grad=True
    )
    value = entropy(logits, torch.tensor([[1.0, 1.0, 1.0, 0.0]]))
    value.backward()
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(math.log(2))
    assert logits.grad.isfinite().all()
