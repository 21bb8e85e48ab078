"""Faster ways to compute two of torch's functions on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.functional import dropout, linear
from torch.overrides import TorchFunctionMode

_LEVELS = 2**16


class FastLinear(TorchFunctionMode):
    """While active, oneDNN computes fp32 linear layers and their gradients. On AMD's Zen 5, MKL runs at half speed."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and args and args[0].dtype == torch.float32 and args[0].numel():
            return func(args[0].to_mkldnn(), *args[1:], **(kwargs or {})).to_dense()
        return func(*args, **(kwargs or {}))


class FastDropout(TorchFunctionMode):
    """While active, dropout takes 16 random bits an element from numpy. Its rate is right to 1 part in 65,536.

    torch draws its masks one number at a time, on one thread.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._bits = np.random.SFC64(seed)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._dropout if func is dropout else func)(*args, **(kwargs or {}))

    def _dropout(self, x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
        dropped = round(p * _LEVELS)
        if not training or dropped in (0, _LEVELS):
            return dropout(x, p, training)
        draws = self._bits.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
        mask = torch.from_numpy((draws >= dropped).view(np.uint8)).view(x.shape).to(x.dtype)
        return x * mask.mul_(_LEVELS / (_LEVELS - dropped))
