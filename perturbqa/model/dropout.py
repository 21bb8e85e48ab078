"""Faster dropout for CPUs, where torch draws its masks one number at a time on one thread."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_LEVELS = 2**16


class FastDropout(TorchFunctionMode):
    """While active, dropout takes 16 random bits an element from numpy. Its rate is right to 1 part in 65,536."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._bits = np.random.SFC64(seed)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (self._dropout if func is torch.nn.functional.dropout else func)(*args, **(kwargs or {}))

    def _dropout(self, x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
        dropped = round(p * _LEVELS)
        if not training or dropped in (0, _LEVELS):
            return torch.nn.functional.dropout(x, p, training)
        draws = self._bits.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
        mask = torch.from_numpy((draws >= dropped).view(np.uint8)).view(x.shape).to(x.dtype)
        return x * mask.mul_(_LEVELS / (_LEVELS - dropped))
