"""The fast way through the model on a recent GPU: all of a step's windows end to end, with no padding.

Flash attention keeps the windows apart. The layers are compiled once for any number of tokens, and each size of pack
is replayed as a CUDA graph. Only the model's passes happen here: the loss and the optimizer are those of `training.py`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
import torch._inductor
from torch import Tensor
from transformers import AttentionInterface

from perturbqa.errors import first_line
from perturbqa.model.batching import SHARED_PAD_POSITION, Batch, Row, collate
from perturbqa.model.checks import qa_head
from perturbqa.model.cuda_graphs import Graphs, Inputs
from perturbqa.model.reader import Reader

FAMILIES = {"bert", *SHARED_PAD_POSITION}  # embeddings, a stack of layers and a head, with nothing between them
TOO_LITTLE_MEMORY = "the GPU has too little free memory"
_ATTENTION = "perturbqa_packed"

_TOKEN_BUDGET = 32768  # holds a step of `all` at the paper's size
_SMALLEST_BUDGET = 1024
_TOKENS_GRAIN = 256  # sizes are rounded up, so that few graphs are needed
_WINDOWS_GRAIN = 16
_TUNING_TOKENS = 8192  # the size for which the compiler chooses its kernels
_CHECKED_WINDOWS = 8  # on which the packed pass is compared with the plain one
_COMPILED_VARIANTS = 64  # models, precisions, dropout and frozen layers each make one. torch's own limit is 8


class CannotPack(Exception):
    """The packed way is not possible here. The message says why."""


def obstacle(reader: Reader) -> str:
    """Why the packed way is not worth trying for this reader. Empty if it is."""
    hardware = reader.hardware
    model = reader.model
    if not hardware.has_flash_attention:
        return "packing needs an NVIDIA GPU of compute capability 8 or more"
    if hardware.accelerator.num_processes > 1:
        return "packing is for a single process"
    if hardware.precision == "fp32":
        return "packing needs bf16 or fp16"
    if model.config.model_type not in FAMILIES:
        return f"packing is for BERT and RoBERTa, not {model.config.model_type}"
    if any(getattr(module, "gradient_checkpointing", False) for module in model.modules()):
        return "the model has gradient checkpointing on"
    return ""


class PackedPasses:
    """Makes a step's batches and runs the model on them. Any failure but lack of memory is a `CannotPack`."""

    def __init__(self, reader: Reader, parameters: Sequence[Tensor]) -> None:
        self.token_budget = reader.config.token_budget or _TOKEN_BUDGET
        self._reader = reader
        self._parameters = parameters
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        self._graphs = Graphs(partial(packed_logits, reader), parameters, self._gradients)
        self._step_tokens = 0

    def start(self, rows: Sequence[Row]) -> None:
        """Compare the packed pass with the plain one on some of these rows, and compile the layers for training."""
        model = self._reader.model
        was_training = model.training
        try:
            model.eval()
            self._compare(rows[:: math.ceil(len(rows) / _CHECKED_WINDOWS)])
        finally:
            model.train(was_training)
            self._graphs.release()  # they have no dropout
        # The compiler chooses its kernels for the first size that it sees. A resumed run must get the same ones.
        tokens = min(_TUNING_TOKENS, self.token_budget)
        with _or_cannot_pack("compiling"):
            self._graphs.rehearse(pack(rows[:1], self._reader, tokens).inputs)

    def batches(self, rows: Sequence[Row]) -> list[Batch]:
        """Pack the rows into one batch, or into as few as `token_budget` allows, and record their graphs."""
        self._step_tokens = sum(row.width for row in rows)
        batches = [pack(group, self._reader) for group in _within_budget(rows, self.token_budget)]
        with _or_cannot_pack("recording a CUDA graph"):
            for batch in batches:
                self._graphs.record(batch.inputs)
        return batches

    def clear_gradients(self) -> None:
        """Give each parameter a gradient of zero, at the address to which the graphs add."""
        torch._foreach_zero_(self._gradients)
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient

    def forward(self, batch: Batch) -> Tensor:
        """Compute the batch's logits, in the shape that the plain pass gives them."""
        windows, width = batch.weights.shape
        with _or_cannot_pack("replaying a CUDA graph"):
            return self._graphs(batch.inputs)[:windows, :, :width]

    def shrink(self) -> bool:
        """After memory ran out, drop the graphs and halve the tokens of one pass. False if too few are left."""
        self.release()
        self.token_budget = min(self.token_budget, self._step_tokens) // 2
        return self.token_budget >= _SMALLEST_BUDGET

    def release(self) -> None:
        """Give back the memory of the graphs."""
        self._graphs.release()

    def _compare(self, rows: Sequence[Row]) -> None:
        """Raise `CannotPack` unless the packed pass gives the plain one's logits and gradients.

        Both passes round, by an amount that depends on the model. So each is held against the plain pass in fp32.
        """
        reader = self._reader
        plain = collate(rows, reader.padding, reader.hardware.device)
        counted = (plain.weights > 0)[:, None].expand(-1, 2, -1)
        # Any fixed gradient of the logits will do. It is not random, so that the check uses up no random numbers.
        direction = torch.arange(counted.numel(), device=counted.device).sin().view(counted.shape) * counted

        def differentiate(logits: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
            return logits.detach(), torch.autograd.grad(logits, self._parameters, direction)

        def errors(logits: Tensor, gradients: Sequence[Tensor]) -> dict[str, float]:
            return {
                "logits": _relative_error([logits * counted], [exact_logits * counted]),
                "gradients": _relative_error(gradients, exact_gradients),
            }

        with _or_cannot_pack("the plain pass to compare it with"):
            exact_logits, exact_gradients = differentiate(reader.forward(plain.inputs))
            plain_errors = errors(*differentiate(reader.logits(plain)))
        with _or_cannot_pack("compiling or recording"):
            self._graphs.record(pack(rows[::-1], reader).inputs)  # other inputs, to see that a replay reads its own
            logits = self.forward(pack(rows, reader))
            self.clear_gradients()
            logits.backward(direction)
        for what, error in errors(logits.detach(), self._gradients).items():
            rounding = plain_errors[what]
            if not error <= 3 * rounding + 0.001:  # written so that NaN fails too
                raise CannotPack(f"the packed {what} are off by {error:.1%}, and the plain ones by {rounding:.1%}")


def pack(rows: Sequence[Row], reader: Reader, least_tokens: int = 0) -> Batch:
    """Make a batch whose inputs are the rows end to end. Filler windows bring it to a round size."""
    padded = collate(rows, reader.padding, torch.device("cpu"))
    inputs = {name: tensor.numpy() for name, tensor in padded.inputs.items()}
    ids = inputs["input_ids"]
    longest = reader.config.max_length
    kept = padded.weights.numpy() > 0  # (rows, columns): the tokens and the stand-ins
    widths = kept.sum(axis=1)
    lengths = inputs["attention_mask"].sum(axis=1)
    if reader.model.config.model_type in SHARED_PAD_POSITION:
        # These models give every pad one position, and number the tokens from the next one on.
        pad = reader.model.config.pad_token_id
        inputs["position_ids"] = np.where(ids == pad, pad, pad + (ids != pad).cumsum(axis=1))

    used_tokens = int(widths.sum())
    tokens = _round_tokens(max(used_tokens, least_tokens))
    filler_tokens = tokens - used_tokens
    windows = _round_up(len(rows) + math.ceil(filler_tokens / longest), _WINDOWS_GRAIN)
    filler_starts = np.minimum(used_tokens + longest * np.arange(windows - len(rows) + 1), tokens)
    starts = np.concatenate([widths.cumsum() - widths, filler_starts])  # of each window, and then the end

    # No position may attend to a stand-in. So flash attention gets each window as two sequences: all its queries with
    # its real tokens' keys, and then no query with its stand-ins' keys. For 3 tokens and 1 stand-in, the queries'
    # bounds are 0, 4, 4 and the keys' are 0, 3, 4.
    query_bounds = starts.repeat(2)[1:]
    key_bounds = query_bounds.copy()
    key_bounds[1 : 2 * len(rows) : 2] = starts[: len(rows)] + lengths

    def end_to_end(values: np.ndarray, filler: int = 0) -> np.ndarray:
        return np.pad(values[kept], (0, filler_tokens), constant_values=filler)[None]

    # Each token's place in a flat table that has `longest` columns for each window.
    window_of, column_of = kept.nonzero()
    places = np.concatenate([window_of * longest + column_of, len(rows) * longest + np.arange(filler_tokens)])
    arrays = {
        "input_ids": end_to_end(ids, reader.padding.token_id),
        "token_type_ids": end_to_end(inputs.get("token_type_ids", np.zeros_like(ids))),
        "position_ids": end_to_end(inputs["position_ids"]),
        "query_bounds": query_bounds.astype(np.int32),
        "key_bounds": key_bounds.astype(np.int32),
        "places": places,
    }
    packed = replace(padded, inputs={name: torch.from_numpy(array) for name, array in arrays.items()})
    return packed.to(reader.hardware.device)


def packed_logits(reader: Reader, inputs: Inputs) -> Tensor:
    """Run the model on the inputs that `pack` made. The logits have the shape (windows and fillers, 2, max_length)."""
    model = reader.model
    longest = reader.config.max_length
    query_bounds = inputs["query_bounds"]
    key_bounds = inputs["key_bounds"]
    with (
        reader.attention(_ATTENTION),
        reader.hardware.autocast(cache_enabled=False),  # a graph must cast the weights anew in each replay
        torch._dynamo.config.patch(cache_size_limit=_COMPILED_VARIANTS),
    ):
        hidden = model.base_model.embeddings(
            input_ids=inputs["input_ids"], token_type_ids=inputs["token_type_ids"], position_ids=inputs["position_ids"]
        )
        for layer in model.base_model.encoder.layer:
            torch._dynamo.mark_dynamic(hidden, 1)
            torch._dynamo.mark_dynamic(query_bounds, 0)
            torch._dynamo.mark_dynamic(key_bounds, 0)
            hidden = compiled_layer()(layer, hidden, query_bounds, key_bounds, longest)
        logits = qa_head(model)(hidden)[0].T  # (2, tokens)
    windows = len(query_bounds) // 2
    table = logits.new_zeros(2, windows * longest).index_copy(1, inputs["places"], logits)
    return table.view(2, windows, longest).transpose(0, 1)


def run_layer(layer: torch.nn.Module, hidden: Tensor, query_bounds: Tensor, key_bounds: Tensor, longest: int) -> Tensor:
    """Run one of the model's layers, unchanged. transformers hands the keywords on to `_attend`."""
    return type(layer).forward(layer, hidden, query_bounds=query_bounds, key_bounds=key_bounds, longest=longest)


@cache
def compiled_layer() -> Callable[..., Tensor]:
    """`run_layer`, compiled once for all layers. Only the sizes that are marked as dynamic may vary."""
    # This fusion depends on the size, so a run would compile again, with kernels that depend on where it resumed.
    fusion = "triton.mix_order_reduction"
    has_fusion = fusion in torch._inductor.list_options()
    return torch.compile(run_layer, fullgraph=True, dynamic=False, options={fusion: False} if has_fusion else {})


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    dropout: float,
    query_bounds: Tensor,
    key_bounds: Tensor,
    longest: int,
    **_: object,
) -> tuple[Tensor, None]:
    """Flash attention within each packed sequence, in the form that transformers calls.

    torch's public `varlen_attn` has no dropout, so this calls the kernel behind it.
    The T4's `_efficient_attention_forward` is no substitute: here its backward pass uses another dropout mask.
    """
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))  # (tokens, heads, size)
    is_causal = False
    returns_mask = False
    output, *_rest = torch.ops.aten._flash_attention_forward(
        query, key, value, query_bounds, key_bounds, longest, longest, dropout, is_causal, returns_mask, scale=scaling
    )
    return output[None], None


AttentionInterface.register(_ATTENTION, _attend)


def _within_budget(rows: Sequence[Row], budget: int) -> Iterator[Sequence[Row]]:
    """Yield the rows in order, in groups of at most `budget` tokens."""
    first = 0
    tokens = 0
    for index, row in enumerate(rows):
        if tokens and tokens + row.width > budget:
            yield rows[first:index]
            first = index
            tokens = 0
        tokens += row.width
    yield rows[first:]


def _round_tokens(tokens: int) -> int:
    """Round up. Large packs have 16 sizes between one power of two and the next, which wastes 2% on average."""
    return _round_up(tokens, max(_TOKENS_GRAIN, 2 ** tokens.bit_length() // 32))


def _round_up(number: int, grain: int) -> int:
    return grain * math.ceil(number / grain)


def _relative_error(tensors: Sequence[Tensor], references: Sequence[Tensor]) -> float:
    errors = [(tensor - reference).norm() for tensor, reference in zip(tensors, references, strict=True)]
    return float(torch.stack(errors).norm() / torch.stack([reference.norm() for reference in references]).norm())


@contextmanager
def _or_cannot_pack(what: str) -> Iterator[None]:
    """Turn any failure but lack of memory into a `CannotPack` that names `what` failed."""
    try:
        yield
    except (torch.OutOfMemoryError, CannotPack):
        raise
    except Exception as error:  # torch, its compiler and transformers each raise different kinds
        cause = getattr(error, "inner_exception", error)  # the compiler's wrapper names only its backend
        raise CannotPack(f"{what} failed with {type(cause).__name__}: {first_line(cause)}") from error
