"""Faster ways to compute two of torch's functions on a CPU. Each is a context in which it replaces torch's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout, linear
from torch.overrides import TorchFunctionMode

_LEVELS = 2**16  # of one random draw


class FastLinear(TorchFunctionMode):
    """While active, oneDNN computes fp32 linear layers and their gradients. On AMD's Zen 5, MKL runs at half speed."""

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> object:
        kwargs = kwargs or {}
        if func is linear and args and args[0].dtype == torch.float32 and args[0].numel():
            return linear(args[0].to_mkldnn(), *args[1:], **kwargs).to_dense()
        return func(*args, **kwargs)


class FastDropout(TorchFunctionMode):
    """While active, dropout takes 16 random bits an element from numpy. Its rate is right to 1 part in 65,536.

    torch draws its masks one number at a time, on one thread.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._bits = np.random.SFC64(seed)

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> object:
        kwargs = kwargs or {}
        if func is dropout:
            return self._dropout(*args, **kwargs)
        return func(*args, **kwargs)

    def _dropout(self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        dropped_levels = round(p * _LEVELS)
        if not training or dropped_levels in (0, _LEVELS):
            return dropout(x, p, training)
        draws = self._bits.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]  # four from each 64 bits
        is_kept = (draws >= dropped_levels).view(np.uint8)
        mask = torch.from_numpy(is_kept).view(x.shape).to(x.dtype)
        return x * mask.mul_(_LEVELS / (_LEVELS - dropped_levels))
