"""Equations 1 to 5 of the paper.

`logits` has the shape (windows, 2, positions): start logits, then end logits. `weights` has the shape
(windows, positions) and says how many positions each column stands for; a weight of 0 leaves it out.
"""

import torch
from torch import Tensor

from perturbqa.errors import PerturbQAError


def log_probabilities(logits: Tensor, weights: Tensor) -> Tensor:
    """A log-softmax in fp32, in which each column counts `weights` times."""
    if logits.ndim != 3 or logits.shape[1] != 2 or weights.shape not in (logits.shape[::2], (1, logits.shape[2])):
        raise PerturbQAError(
            f"Logits should have the shape (windows, 2, positions) and weights (windows, positions), "
            f"not {tuple(logits.shape)} and {tuple(weights.shape)}"
        )
    logits = logits.float().masked_fill(weights[:, None] == 0, -torch.inf)
    weighted = logits + weights[:, None].log()
    return logits - weighted.logsumexp(dim=-1, keepdim=True)


def cross_entropy(logits: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    """Eq. 1 for each window: -log p(start) - log p(end)."""
    log_p = log_probabilities(logits, weights)
    return -log_p.gather(-1, labels[..., None]).sum(dim=(1, 2))


def entropy(logits: Tensor, weights: Tensor) -> Tensor:
    """Eq. 2 and 4 for each window: H(start) + H(end), in nats."""
    log_p = log_probabilities(logits, weights)
    # 0 log 0 is 0. Cleaning the product afterwards would leave NaN in the gradient.
    finite_log_p = log_p.masked_fill(log_p.isneginf(), 0.0)
    return -(weights[:, None] * log_p.exp() * finite_log_p).sum(dim=(1, 2))


def objective(means: Tensor, lambdas: Tensor) -> Tensor:
    """Eq. 3 and 5. `means` holds the mean cross-entropy, then each perturbation's mean entropy.

    A step adds this up over its batches, each of which has a share of every mean. So it must stay linear in `means`.
    """
    return means[0] - (lambdas * means[1:]).sum()


def entropy_loss(start_logits: Tensor, end_logits: Tensor, mask: Tensor | None = None) -> Tensor:
    """Minus the mean entropy of a batch, for a loop of your own: `cross_entropy + lambda * entropy_loss(...)`.

    Each argument has the shape (windows, positions), and `mask` is 1 where a position counts. The paper's entropy
    counts padding too: pad to 384 positions, and give no mask.
    """
    if mask is None:
        mask = torch.ones_like(start_logits)
    shapes = [tuple(tensor.shape) for tensor in (start_logits, end_logits, mask)]
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or 0 in shapes[0]:
        raise PerturbQAError(f"start_logits, end_logits and mask need one shape, (windows, positions), not {shapes}")
    is_binary = ((mask == 0) | (mask == 1)).all()
    if not is_binary or not mask.any(dim=1).all():
        raise PerturbQAError("The mask should hold only 0 and 1, and at least one 1 for each window")
    return -entropy(torch.stack([start_logits, end_logits], dim=1), mask.float()).mean()
