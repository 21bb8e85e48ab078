"""How the loss departs from the paper's, so that an edit of it reuses no record that it shaped.

The loss is the function `loss` of `model/training.py`, with the equations of `model/losses.py` that it calls. It is
known by its values and gradients on fixed outputs. Tidying it therefore changes no key.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING

from perturbqa.errors import refusing
from perturbqa.files import digest

if TYPE_CHECKING:
    from torch import Tensor

Loss = Callable[..., tuple["Tensor", "Tensor"]]
Entropy = Callable[["Tensor", "Tensor"], "Tensor"]

# What each part gives on the fixed outputs: two sums of its values, and two of its gradient.
PAPERS_LOSS = {
    "without_terms": [17.72727, 17.72727, 0.3621359, 0.6937909],
    "with_terms": [-12.05563, 12.05563, 0.901785, 2.083836],
    "entropy": [144.061, 38.21759, 0.8153665, -4.44702],
}
# A digest of texts of the two files that give those. It only saves importing torch: any other text is run.
PAPERS_SOURCE = "976c7a15bf8e"
SOURCE_FILES = [Path(__file__).parents[1] / "model" / name for name in ("losses.py", "training.py")]

_MODULE = "perturbqa.model.losses"
_TOLERANCE = 1e-4  # machines round differently


def loss_departures() -> dict[str, str]:
    """Return a digest for each part of the loss that differs from `PAPERS_LOSS`."""
    if _MODULE not in sys.modules and source_digest() == PAPERS_SOURCE:
        return {}
    from perturbqa.model import losses, training

    return _departures(training.loss, losses.entropy)


def source_digest() -> str:
    """Return a digest of the files that hold the loss."""
    return digest([file.read_text("utf-8") for file in SOURCE_FILES])


@lru_cache(maxsize=1)
def _departures(loss: Loss, entropy: Entropy) -> dict[str, str]:
    with refusing("The loss in model/training.py and model/losses.py fails"):
        found = summaries(loss, entropy)
    return {
        part: digest([f"{number:.4g}" for number in numbers])
        for part, numbers in found.items()
        if not all(isclose(x, y, rel_tol=_TOLERANCE) for x, y in zip(numbers, PAPERS_LOSS[part], strict=True))
    }


def summaries(loss: Loss, entropy: Entropy) -> dict[str, list[float]]:
    """Summarize the loss of a run with no entropy term, that of one with four, and the entropy that tests report."""
    import torch

    from perturbqa.model.batching import Batch

    windows, positions = 16, 384
    with torch.inference_mode(False), torch.enable_grad():
        noise = torch.arange(2.0 * windows * positions, dtype=torch.float64).square().sin().view(windows, 2, positions)
        sharpness = torch.logspace(-1.5, 1.5, windows, dtype=torch.float64)[:, None, None]  # nearly flat to certain
        logits = (sharpness * noise**63).float().requires_grad_()  # the power leaves a few peaks
        weights = torch.ones(windows, positions)
        weights[::2, positions // 2] = 9  # it stands in for padding
        weights[::2, positions // 2 + 1 :] = 0
        labels = torch.arange(2 * windows).view(windows, 2)
        lambdas = torch.tensor([0.01, 0.1, 1.0, 5.0])

        def summary(values: "Tensor") -> list[float]:
            (gradient,) = torch.autograd.grad(values.sum(), logits)
            sums = [values.sum(), values.norm(), gradient.norm(), (gradient * noise).sum()]
            return [number.item() for number in sums]

        def loss_with(entropy_terms: int) -> "Tensor":
            # Every window is clean once. Each entropy term then takes a quarter of them again.
            quarter = windows // len(lambdas)
            term_sizes = torch.tensor([windows] + [quarter] * entropy_terms)
            terms = torch.repeat_interleave(term_sizes)
            chosen = torch.arange(len(terms)) % windows
            batch = Batch({}, weights[chosen], weights[chosen] == 1, terms, labels[chosen], positions)
            return loss(logits[chosen], batch, term_sizes, lambdas[:entropy_terms], "padded", None)[0]

        return {
            "without_terms": summary(loss_with(0)),
            "with_terms": summary(loss_with(len(lambdas))),
            "entropy": summary(entropy(logits, weights)),
        }
