"""Stand-ins on the CPU for flash attention and CUDA graphs, so that the packed way runs unchanged without a GPU."""

from contextlib import nullcontext
from functools import cache
from itertools import pairwise

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from perturbqa.model import packed
from perturbqa.model.hardware import Hardware

DTYPES = [torch.float16, torch.bfloat16]
compiled_layer = packed.compiled_layer  # the real one


def sequences(query, key, query_bounds, key_bounds, longest, dropout, seed):
    """Each sequence's queries, keys and dropout mask. The assertions are what the real kernel takes on trust."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32 and query.dtype in DTYPES
    generator = torch.Generator().manual_seed(int(seed))
    for bounds, tensor in ((query_bounds, query), (key_bounds, key)):
        assert (
            bounds[0] == 0 and bounds[-1] == len(tensor) and 0 <= bounds.diff().min() <= bounds.diff().max() <= longest
        )
    for (a, b), (c, d) in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        if b > a:
            assert d > c
            kept = torch.rand(query.shape[1], b - a, d - c, generator=generator) >= dropout
            yield slice(a, b), slice(c, d), kept / (1 - dropout)


def heads_first(*tensors):
    return [tensor.float().transpose(0, 1) for tensor in tensors]


@torch.autocast("cpu", enabled=False)
def attention_forward(query, key, value, query_bounds, key_bounds, longest, _, dropout, causal, __, *, scale, **___):
    assert not causal
    state = torch.randint(2**62, (2,))
    output = torch.full_like(query, torch.nan)
    for queries, keys, mask in sequences(query, key, query_bounds, key_bounds, longest, dropout, state[0]):
        q, k, v = heads_first(query[queries], key[keys], value[keys])
        output[queries] = (((scale * q @ k.mT).softmax(-1) * mask) @ v).transpose(0, 1)
    sums = torch.zeros(query.shape[1], len(query))
    return output, sums, state.view(torch.uint64), torch.zeros((), dtype=torch.uint64), query.new_empty(0)


def attention_backward(
    gradient, query, key, value, _, __, query_bounds, key_bounds, longest, ___, dropout, causal, state, *rest, scale
):
    to_query, to_key, to_value = map(torch.zeros_like, (query, key, value))
    seed = state.view(torch.int64)[0]
    for queries, keys, mask in sequences(query, key, query_bounds, key_bounds, longest, dropout, seed):
        g, q, k, v = heads_first(gradient[queries], query[queries], key[keys], value[keys])
        p = (scale * q @ k.mT).softmax(-1)
        to_p = g @ v.mT * mask
        to_scores = scale * p * (to_p - (to_p * p).sum(-1, keepdim=True))
        to_query[queries] = (to_scores @ k).transpose(0, 1)
        to_key[keys] = (to_scores.mT @ q).transpose(0, 1)
        to_value[keys] = ((p * mask).mT @ g).transpose(0, 1)
    return to_query, to_key, to_value


@cache
def flash_attention_on_the_cpu():
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", attention_forward, "CPU")
    library.impl("_flash_attention_backward", attention_backward, "CPU")
    return library


class Graph(TorchDispatchMode):
    """Replays the recorded operations on the recorded tensors, and runs none of the Python between them.

    As on a GPU, recording cannot read a value, and leaves the tensors that existed before as they were.
    """

    def __init__(self):
        super().__init__()
        self.operations, self.made = [], set()

    def capture_begin(self, pool, capture_error_mode):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        changed = tree_leaves(args[0]) if operation._schema.is_mutable else []
        if any(tensor.untyped_storage().data_ptr() not in self.made for tensor in changed):
            result = args[0] if operation._schema.returns else None
        else:
            result = operation(*args, **kwargs or {})
        if not operation.is_view:
            outputs = [] if changed else [tensor.detach() for tensor in tree_leaves(result) if tensor is not None]
            self.made |= {tensor.untyped_storage().data_ptr() for tensor in outputs}
            self.operations.append((operation, args, kwargs or {}, outputs))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, outputs in self.operations:
            results = [tensor for tensor in tree_leaves(operation(*args, **kwargs)) if tensor is not None]
            for output, result in zip(outputs, results, strict=bool(outputs)):
                output.copy_(result)


def simulate_gpu(monkeypatch):
    """From here on, a reader in bf16 or fp16 takes the packed way. Its layers are not compiled."""
    flash_attention_on_the_cpu()
    monkeypatch.setattr(Hardware, "has_flash_attention", True)
    monkeypatch.setattr(packed, "compiled_layer", lambda: packed.run_layer)
    monkeypatch.setattr(packed, "_TUNING_TOKENS", 512)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    for name in ("graph_pool_handle", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda: None)
