"""Equations 1 to 5 of the paper.

`logits` has the shape (windows, 2, positions): start logits, then end logits. `weights` has the shape
(windows, positions) and says how many positions each column stands for; a weight of 0 leaves it out.
"""

import torch
from torch import Tensor


def log_probabilities(logits: Tensor, weights: Tensor) -> Tensor:
    """A log-softmax in fp32, in which each column counts `weights` times."""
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
    """Eq. 3 and 5. `means` holds the cross-entropy, then each perturbation's entropy."""
    return means[0] - (lambdas * means[1:]).sum()
