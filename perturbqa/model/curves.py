"""What a step reports: its point on each curve."""

from collections.abc import Mapping, Sequence

import torch

from perturbqa.config import Config
from perturbqa.model.losses import objective

Values = dict[str, float | None]
"""By curve. None where the step had no window for a term."""


def step_values(means: Sequence[Sequence[float] | None], lambdas: Mapping[str, float], config: Config) -> Values:
    """`means` holds, for each term, its mean in Eq. 5 and its mean entropy. They differ under a user's penalty."""
    values: Values = {"cross_entropy": means[0][0] if means[0] else None}
    for name, mean in zip(lambdas, means[1:], strict=True):
        values[f"entropy/{name}"] = mean[1] if mean else None
        if config.users_penalty:
            values[f"penalty/{name}"] = -mean[0] if mean else None
    terms = torch.tensor([mean[0] if mean else 0.0 for mean in means])
    return values | {"loss": objective(terms, terms.new_tensor(list(lambdas.values()))).item()}
