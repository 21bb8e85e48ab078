"""Faster fp32 linear layers for AMD's Zen 5, where torch's default library, MKL, runs at half the CPU's speed."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class FastLinear(TorchFunctionMode):
    """While active, linear layers and their gradients are computed by oneDNN, still in fp32."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.nn.functional.linear and args and args[0].dtype == torch.float32 and args[0].numel():
            return func(args[0].to_mkldnn(), *args[1:], **(kwargs or {})).to_dense()
        return func(*args, **(kwargs or {}))
