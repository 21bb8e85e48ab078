"""Penalties that users register in place of the entropy. Importing this does not import torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.plugins import Function, Registry

ENTROPY = "entropy"
PENALTIES = Registry("penalty", reserved=[ENTROPY])

_PROBE_WINDOWS = 16


def register_penalty(function: Function | None = None, *, version: object = None) -> Callable[..., Any]:
    """Add `function(start_logits, end_logits, mask)` as a value of the setting `penalty`. Use it as a decorator.

    Each argument has the shape (windows, positions), and `mask` is true where a position counts. The function returns
    one number for each window, which training lowers. Records made under another `version` are not reused.
    """
    add = partial(PENALTIES.add, version=version)
    return add if function is None else add(function)


def penalty_identity(penalty: Function, positions: int) -> list[str | None]:
    """What a run's key holds of a penalty: its name, its version, and a digest of what it gives on fixed logits."""
    import torch

    from perturbqa.model.terms import apply_penalty

    # The logits run from nearly flat to certain. The high power leaves a few peaks in the noise.
    sharpness = torch.logspace(-1.5, 1.5, _PROBE_WINDOWS, dtype=torch.float64)[:, None, None]
    noise = torch.arange(_PROBE_WINDOWS * 2 * positions, dtype=torch.float64).square().sin()
    logits = (sharpness * noise.view(_PROBE_WINDOWS, 2, positions) ** 63).requires_grad_()
    half = _PROBE_WINDOWS // 2
    lengths = torch.tensor([positions, positions // 2] * half)
    mask = torch.arange(positions) < lengths[:, None]

    with torch.enable_grad():
        values = apply_penalty(penalty, logits, mask)
    if not values.requires_grad or not values.isfinite().all():
        raise PerturbQAError(f"Penalty {penalty.__name__!r} must be finite, and have a gradient in the logits")
    (gradient,) = torch.autograd.grad(values.sum(), logits)

    # Few numbers and few digits, since machines round differently.
    summary = [values[:half].mean(), values[half:].mean(), gradient.norm()]
    return [penalty.__name__, PENALTIES.version_of(penalty), digest([f"{number.item():.5g}" for number in summary])]
