"""Penalties that users register in place of the entropy. Importing this does not import torch."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from perturbqa.errors import PerturbQAError, first_line
from perturbqa.files import digest
from perturbqa.plugins import Function, Registry

if TYPE_CHECKING:
    from torch import Tensor

ENTROPY = "entropy"
PENALTIES = Registry("penalty", reserved=[ENTROPY])


def register_penalty(function: Function | None = None, *, version: object = None) -> Callable[..., Any]:
    """Add `function(start_logits, end_logits, mask)` as a value of the setting `penalty`. Use it as a decorator.

    Each argument has the shape (windows, positions), and `mask` is true where a position counts. The function returns
    one number for each window, which training lowers. Records made under another `version` are not reused.
    """
    add = partial(PENALTIES.add, version=version)
    return add if function is None else add(function)


def apply_penalty(penalty: Function, logits: "Tensor", mask: "Tensor") -> "Tensor":
    """`logits` has the shape (windows, 2, positions)."""
    import torch

    try:
        values = penalty(*logits.unbind(dim=1), mask)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise PerturbQAError(f"Penalty {penalty.__name__!r} failed: {cause}") from error
    if not torch.is_tensor(values) or values.shape != (len(logits),):
        got = f"the shape {tuple(values.shape)}" if torch.is_tensor(values) else type(values).__name__
        raise PerturbQAError(f"Penalty {penalty.__name__!r} returned {got}; return one number for each window")
    return values


def penalty_identity(penalty: Function, positions: int) -> list[str | None]:
    """Its name, its version, and a digest of its values and gradients on outputs from nearly flat to certain."""
    import torch

    sharpness = torch.logspace(-1.5, 1.5, 16, dtype=torch.float64)[:, None, None]
    noise = torch.arange(32.0 * positions, dtype=torch.float64).square().sin().view(16, 2, positions)
    logits = (sharpness * noise**63).requires_grad_()  # the power leaves a few peaks
    mask = torch.arange(positions) < torch.tensor([positions, positions // 2] * 8)[:, None]
    with torch.enable_grad():
        values = apply_penalty(penalty, logits, mask)
    if not values.requires_grad or not values.isfinite().all():
        raise PerturbQAError(f"Penalty {penalty.__name__!r} must be finite, and have a gradient in the logits")
    (gradient,) = torch.autograd.grad(values.sum(), logits)
    # Few numbers and few digits, since machines round differently.
    summary = [values[:8].mean(), values[8:].mean(), gradient.norm()]
    return [penalty.__name__, PENALTIES.versions[id(penalty)], digest([f"{x.item():.5g}" for x in summary])]
