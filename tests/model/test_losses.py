import math

import pytest
import torch

from perturbqa import PerturbQAError, entropy_loss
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


def test_entropy_loss_by_hand():
    start = torch.tensor([[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]]).log()
    end = torch.tensor([[0.1, 0.1, 0.8], [0.1, 0.3, 0.6]]).log()
    first = 1.5 * math.log(2) - (0.2 * math.log(0.1) + 0.8 * math.log(0.8))
    second = math.log(2) - (0.25 * math.log(0.25) + 0.75 * math.log(0.75))  # without its last position
    for mask in (torch.tensor([[1, 1, 1], [1, 1, 0]]), torch.tensor([[True, True, True], [True, True, False]])):
        assert entropy_loss(start, end, mask).item() == pytest.approx(-(first + second) / 2)


def test_entropy_loss_has_the_gradient_of_torchs_entropy_and_none_where_it_is_masked():
    logits = torch.randn(2, 3, 7, generator=torch.Generator().manual_seed(0), requires_grad=True)
    (ours,) = torch.autograd.grad(entropy_loss(*logits, (torch.arange(7) < 5).expand(3, 7)), logits)
    reference = -torch.distributions.Categorical(logits=logits[..., :5]).entropy().sum(dim=0).mean()
    torch.testing.assert_close(ours, torch.autograd.grad(reference, logits)[0])


def test_entropy_loss_reaches_the_papers_ceiling_only_over_384_positions():
    flat = torch.zeros(4, 384)
    assert entropy_loss(flat, flat).item() == pytest.approx(-11.90, abs=0.005)
    assert entropy_loss(flat, flat, (torch.arange(384) < 55).expand(4, 384)).item() == pytest.approx(-8.01, abs=0.005)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 5), (2, 6), (2, 5)],
        [(2, 5), (2, 5), (5,)],
        [(2, 5), (2, 5), (2, 1)],
        [(5,), (5,), (5,)],
        [(2, 5, 1), (2, 5, 1), (2, 5, 1)],
        [(0, 5), (0, 5), (0, 5)],
    ],
)
def test_entropy_loss_refuses_wrong_shapes(shapes):
    with pytest.raises(PerturbQAError, match=r"need one shape, \(windows, positions\)"):
        entropy_loss(*map(torch.ones, shapes))


@pytest.mark.parametrize("mask", [[[1, 1], [0, 0]], [[0, -10000], [0, 0]], [[101, 7], [101, 0]]])
def test_entropy_loss_refuses_an_empty_window_an_additive_mask_and_token_ids(mask):
    with pytest.raises(PerturbQAError, match="only 0 and 1"):
        entropy_loss(torch.zeros(2, 2), torch.zeros(2, 2), torch.tensor(mask))


@pytest.mark.parametrize(("logits", "weights"), [((3, 5), (3, 5)), ((3, 5, 2), (3, 5)), ((3, 2, 5), (3, 1))])
def test_the_equations_refuse_wrong_shapes(logits, weights):
    with pytest.raises(PerturbQAError, match=r"\(windows, 2, positions\)"):
        entropy(torch.zeros(logits), torch.ones(weights))
