"""What a user passes to the loop: perturbations with their lambdas, and perhaps a penalty in place of the entropy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.perturbations.perturbed import Perturbed

CLEAN_TERM = 0
"""The terms of Eq. 5 are numbered: first the cross-entropy on clean inputs, then each entropy term."""

Penalty = Callable[[Tensor, Tensor, Tensor], Tensor]
"""`penalty(start_logits, end_logits, mask)`, which takes the place of the entropy on perturbed inputs.

Each argument has the shape (windows, positions), and `mask` is true where a position counts. It returns one number
for each window, which training lowers. Returning minus the entropy would give the paper's method.
"""


@dataclass
class EntropyTerm:
    """One entropy term of Eq. 5, such as `EntropyTerm(shuf_word, 0.1)`.

    The perturbation is a function of an example and a `random.Random`, from which it must take all its randomness.
    """

    perturbation: Callable[[Example, Random], Perturbed]
    weight: float  # the paper's lambda
    name: str = ""  # for its curves and messages; by default the function's
    keeps_unchanged: bool = False  # whether it also takes the examples that the perturbation left as they were
    runs_ahead: bool = True  # whether the perturbation may be called in another thread, or in a forked process
    # Called with a step's examples, the seed and the epoch before they are perturbed, so that work can be batched.
    prefetch: Callable[[Sequence[Example], int, int], None] | None = None

    def __post_init__(self) -> None:
        self.name = self.name or getattr(self.perturbation, "__name__", "")
        if not self.name:
            raise PerturbQAError(f"{self.perturbation!r} has no name, so give its EntropyTerm one with name=")


def lambdas_of(terms: Sequence[EntropyTerm]) -> dict[str, float]:
    """Each term's weight, by its name. Two terms of one name would share a curve, and are refused."""
    lambdas: dict[str, float] = {}
    for term in terms:
        if term.name in lambdas:
            raise PerturbQAError(f"Two entropy terms are called {term.name!r}; give one of them another with name=")
        lambdas[term.name] = float(term.weight)
    return lambdas


def penalty_name(penalty: Penalty | None) -> str:
    """What messages and the model card call a penalty. Without one, the terms are the paper's entropy."""
    return "entropy" if penalty is None else getattr(penalty, "__name__", type(penalty).__name__)


def apply_penalty(penalty: Penalty, logits: Tensor, mask: Tensor) -> Tensor:
    """Call a user's penalty on logits of shape (windows, 2, positions), and name it if it fails."""
    name = penalty_name(penalty)
    start_logits, end_logits = logits.unbind(dim=1)
    try:
        values = penalty(start_logits, end_logits, mask)
    except torch.OutOfMemoryError:
        raise  # the step is tried again in smaller batches
    except Exception as error:
        raise PerturbQAError(f"Penalty {name!r} failed: {type(error).__name__}: {first_line(error)}") from error
    if not torch.is_tensor(values) or values.shape != (len(logits),):
        returned = f"the shape {tuple(values.shape)}" if torch.is_tensor(values) else type(values).__name__
        raise PerturbQAError(f"Penalty {name!r} returned {returned}; return one number for each window")
    return values
