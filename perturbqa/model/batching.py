"""Micro-batches that spend almost nothing on padding, yet give the distributions of fully padded windows.

Real tokens never attend to padding, so a pad position matters only through its own logit in the softmax.
A few pad positions are therefore computed, each weighted by the number that it stands for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import numpy as np
import torch

from perturbqa.model.windows import NO_ANSWER, Window

# Every pad has the same position, so one stand-in is exact.
SHARED_PAD_POSITION = {"roberta", "xlm-roberta", "camembert"}
# Each pad has its own position, so stand-ins are an estimate. Any other architecture is padded in full.
OWN_PAD_POSITIONS = {"bert", "distilbert", "electra", "albert"}


@dataclass(frozen=True)
class Padding:
    """How one model's padding is computed."""

    token_id: int
    max_length: int
    stand_ins: int | None  # None keeps every pad position
    by_position: bool  # whether the model is told each stand-in's position
    takes_type_ids: bool

    def choose(self, length: int, rng: Random | None = None) -> list[tuple[int, int]]:
        """(position, weight) of one stand-in per stratum of the padding: at random with `rng`, else its middle."""
        pads = self.max_length - length
        strata = min(pads, self.stand_ins or pads)
        edges = [length + pads * index // strata for index in range(strata + 1)] if strata else []
        return [(rng.randrange(a, b) if rng else (a + b - 1) // 2, b - a) for a, b in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class Row:
    """A window ready for a batch. `term` numbers its part of the loss: 0 is the cross-entropy."""

    window: Window
    stand_ins: list[tuple[int, int]]
    term: int = 0
    label: tuple[int, int] = NO_ANSWER

    @property
    def width(self) -> int:
        return len(self.window.input_ids) + len(self.stand_ins)


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, torch.Tensor]
    weights: torch.Tensor  # how many positions each column stands for; 0 where it only fills the batch
    in_context: torch.Tensor
    terms: torch.Tensor
    labels: torch.Tensor
    max_length: int  # what each window's weights add up to

    def to(self, device: torch.device) -> "Batch":
        """The batch on another device."""
        inputs = {name: send(tensor, device) for name, tensor in self.inputs.items()}
        weights, in_context, terms, labels = (
            send(tensor, device) for tensor in (self.weights, self.in_context, self.terms, self.labels)
        )
        return Batch(inputs, weights, in_context, terms, labels, self.max_length)

    def entropy_weights(self, entropy_over: str) -> torch.Tensor:
        if entropy_over == "padded":
            return self.weights
        weights = self.in_context.float()
        weights[:, 0] += ~self.in_context.any(dim=1)  # a context without tokens has one outcome, and no entropy
        return weights

    def in_full(self, logits: torch.Tensor, entropy_over: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits with each stand-in repeated by its weight, as if padded in full, and which of them count."""
        windows = len(logits)
        columns = torch.arange(logits.shape[2], device=logits.device).repeat(windows)
        repeats = self.weights.flatten().long()
        columns = columns.repeat_interleave(repeats, output_size=windows * self.max_length).view(windows, 1, -1)
        counted = self.entropy_weights(entropy_over).gather(1, columns[:, 0]) > 0
        return logits.gather(2, columns.expand(-1, 2, -1)), counted


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device. A plain copy to a GPU would wait for all the work that is queued there."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def collate(rows: Sequence[Row], padding: Padding, device: torch.device) -> Batch:
    """One batch of these rows, as wide as the widest."""
    shape = (len(rows), max(row.width for row in rows))
    input_ids = np.full(shape, padding.token_id, dtype=np.int64)
    type_ids, attention_mask = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=np.int64)
    positions = np.tile(np.arange(shape[1]), (shape[0], 1))
    weights, in_context = np.zeros(shape, dtype=np.float32), np.zeros(shape, dtype=bool)
    for index, row in enumerate(rows):
        window, length = row.window, len(row.window.input_ids)
        input_ids[index, :length], type_ids[index, :length] = window.input_ids, window.type_ids
        attention_mask[index, :length] = weights[index, :length] = 1
        in_context[index, window.context_start : window.context_start + len(window.offsets)] = True
        if row.stand_ins:
            stand_ins = slice(length, row.width)
            positions[index, stand_ins], weights[index, stand_ins] = zip(*row.stand_ins, strict=True)
    inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
    if padding.takes_type_ids:
        inputs["token_type_ids"] = type_ids
    if padding.by_position:
        inputs["position_ids"] = positions
    return Batch(
        {name: torch.from_numpy(array) for name, array in inputs.items()},
        torch.from_numpy(weights),
        torch.from_numpy(in_context),
        torch.tensor([row.term for row in rows]),
        torch.tensor([row.label for row in rows]),
        padding.max_length,
    ).to(device)


def micro_batches(rows: Sequence[Row], budget: int, pass_cost: int) -> Iterator[list[Row]]:
    """Group rows of similar width, at most `budget` tokens to a group, so that the total cost is least.

    `pass_cost` is what one more forward pass costs, counted in tokens.
    """
    ordered = sorted(rows, key=lambda row: -row.width)  # widest first, so that too little memory shows at once
    widths = np.array([row.width for row in ordered])
    cost_from = np.zeros(len(ordered) + 1)
    best_size = [0] * len(ordered)
    for start in reversed(range(len(ordered))):
        sizes = np.arange(1, min(max(budget // widths[start], 1), len(ordered) - start) + 1)
        costs = pass_cost + sizes * widths[start] + cost_from[start + sizes]
        best_size[start], cost_from[start] = int(sizes[costs.argmin()]), costs.min()
    start = 0
    while start < len(ordered):
        yield ordered[start : start + best_size[start]]
        start += best_size[start]
