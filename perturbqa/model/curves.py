"""What a step reports: its point on each curve."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from perturbqa.config import Config
from perturbqa.model.batching import send
from perturbqa.model.losses import objective

Values = dict[str, float | None]
"""By curve. None where the step had no window for a term."""


class Tally:
    """What one step measures. It stays on the device until `values` is asked for.

    `drawn` is each term's number of windows over all processes, and `expected` its mean over the draws of
    `entropy_share`.
    """

    def __init__(self, drawn: list[int], expected: list[float], counts: Counter[str], device: torch.device) -> None:
        self.counts = counts
        self.term_sizes = send(torch.tensor([size or 1.0 for size in expected]), device)
        self.means = torch.zeros(len(drawn), 2, device=device)
        self.gradient_norm = torch.zeros(())
        self._drawn = drawn
        self._divisors = send(torch.tensor(drawn).clamp(min=1)[:, None], device)

    def clear(self) -> None:
        """Forget the batches so far."""
        self.means.zero_()

    def add(self, terms: Tensor, measures: Tensor) -> None:
        """Add a batch. `terms` numbers each window's term, and `measures` holds its part in Eq. 5 and its entropy."""
        self.means += torch.zeros_like(self.means).index_add(0, terms, measures) / self._divisors

    def values(self, lambdas: Mapping[str, float], config: Config) -> Values:
        """The step's point on each curve."""
        means = [mean if windows else None for mean, windows in zip(self.means.tolist(), self._drawn, strict=True)]
        return step_values(means, lambdas, config)


def step_values(means: Sequence[Sequence[float] | None], lambdas: Mapping[str, float], config: Config) -> Values:
    """`means` holds, for each term, its mean in Eq. 5 and its mean entropy. They differ under a user's penalty."""
    values: Values = {"cross_entropy": means[0][0] if means[0] else None}
    for name, mean in zip(lambdas, means[1:], strict=True):
        values[f"entropy/{name}"] = mean[1] if mean else None
        if config.users_penalty:
            values[f"penalty/{name}"] = -mean[0] if mean else None
    terms = torch.tensor([mean[0] if mean else 0.0 for mean in means])
    return values | {"loss": objective(terms, terms.new_tensor(list(lambdas.values()))).item()}
