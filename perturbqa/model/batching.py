"""Batches that spend almost nothing on padding, yet give the distributions of fully padded windows.

Real tokens never attend to padding, so a pad position matters only through its logit in the softmax. A few pad
positions, the stand-ins, are therefore computed, and each is weighted by the number of positions that it stands for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import numpy as np
import torch
from torch import Tensor

from perturbqa.model.terms import CLEAN_TERM
from perturbqa.model.windows import NO_ANSWER, Window

# In these architectures every pad has the same position, so one stand-in is exact.
SHARED_PAD_POSITION = {"roberta", "xlm-roberta", "camembert"}
# In these each pad has a different position, so stand-ins are an estimate. Any other architecture is padded in full.
OWN_PAD_POSITIONS = {"bert", "distilbert", "electra", "albert"}

StandIn = tuple[int, int]
"""A pad position that is computed, and the number of positions that it stands for."""


@dataclass(frozen=True)
class Padding:
    """How one model's padding is computed."""

    token_id: int
    max_length: int
    stand_ins: int | None  # how many a window gets at most; None keeps every pad position
    takes_positions: bool  # whether the model is told each stand-in's position
    takes_type_ids: bool

    def choose(self, length: int, rng: Random | None = None) -> list[StandIn]:
        """Choose the stand-ins for a window of so many tokens.

        The padding is cut into equal stretches. Each gives a random position, or without `rng` its middle one.
        """
        pads = self.max_length - length
        stretches = min(pads, self.stand_ins or pads)
        if not stretches:
            return []
        edges = [length + pads * index // stretches for index in range(stretches + 1)]
        stand_ins = []
        for start, end in pairwise(edges):
            position = rng.randrange(start, end) if rng else (start + end - 1) // 2
            stand_ins.append((position, end - start))
        return stand_ins


@dataclass(frozen=True, eq=False)
class Row:
    """One row of a batch: a window, its stand-ins, the number of its term in the loss, and its answer's positions."""

    window: Window
    stand_ins: list[StandIn]
    term: int = CLEAN_TERM
    label: tuple[int, int] = NO_ANSWER

    @property
    def width(self) -> int:
        """How many positions the model computes for it."""
        return len(self.window.input_ids) + len(self.stand_ins)


@dataclass(frozen=True)
class Batch:
    """The inputs of one forward pass, and what the loss needs beside its logits."""

    inputs: dict[str, Tensor]
    weights: Tensor  # (windows, columns): how many positions each column stands for; 0 where it only fills the batch
    in_context: Tensor  # (windows, columns): whether the column is a token of the passage
    terms: Tensor  # (windows,)
    labels: Tensor  # (windows, 2): the answer's first and last position
    max_length: int  # what each window's weights add up to

    def to(self, device: torch.device) -> "Batch":
        """The batch on another device."""
        return Batch(
            inputs={name: send(tensor, device) for name, tensor in self.inputs.items()},
            weights=send(self.weights, device),
            in_context=send(self.in_context, device),
            terms=send(self.terms, device),
            labels=send(self.labels, device),
            max_length=self.max_length,
        )

    def entropy_weights(self, entropy_over: str) -> Tensor:
        """How many positions each column counts for in the entropy, under the setting `entropy_over`."""
        if entropy_over == "padded":
            return self.weights
        weights = self.in_context.float()
        weights[:, 0] += ~self.in_context.any(dim=1)  # a context without tokens has one outcome, and no entropy
        return weights

    def in_full(self, logits: Tensor, entropy_over: str) -> tuple[Tensor, Tensor]:
        """Repeat each stand-in's logits by its weight, as if padded in full. Also returns which positions count."""
        windows, _, width = logits.shape
        columns = torch.arange(width, device=logits.device).repeat(windows)
        repeats = self.weights.flatten().long()
        # For each position of each window, the column that stands for it. With `output_size`, a GPU is not waited for.
        sources = columns.repeat_interleave(repeats, output_size=windows * self.max_length).view(windows, -1)
        counted = self.entropy_weights(entropy_over).gather(1, sources) > 0
        return logits.gather(2, sources[:, None].expand(-1, 2, -1)), counted


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to the device. A plain copy to a GPU would wait for all the work that is queued there."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def collate(rows: Sequence[Row], padding: Padding, device: torch.device) -> Batch:
    """Make one batch of these rows, as wide as the widest."""
    width = max(row.width for row in rows)
    shape = (len(rows), width)
    input_ids = np.full(shape, padding.token_id, dtype=np.int64)
    type_ids = np.zeros(shape, dtype=np.int64)
    attention_mask = np.zeros(shape, dtype=np.int64)
    positions = np.tile(np.arange(width), (len(rows), 1))
    weights = np.zeros(shape, dtype=np.float32)
    in_context = np.zeros(shape, dtype=bool)
    for index, row in enumerate(rows):
        window = row.window
        length = len(window.input_ids)
        input_ids[index, :length] = window.input_ids
        type_ids[index, :length] = window.type_ids
        attention_mask[index, :length] = 1
        weights[index, :length] = 1
        in_context[index, window.context_positions] = True
        if row.stand_ins:
            stand_ins = slice(length, row.width)
            positions[index, stand_ins], weights[index, stand_ins] = zip(*row.stand_ins, strict=True)

    inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
    if padding.takes_type_ids:
        inputs["token_type_ids"] = type_ids
    if padding.takes_positions:
        inputs["position_ids"] = positions
    batch = Batch(
        inputs={name: torch.from_numpy(array) for name, array in inputs.items()},
        weights=torch.from_numpy(weights),
        in_context=torch.from_numpy(in_context),
        terms=torch.tensor([row.term for row in rows]),
        labels=torch.tensor([row.label for row in rows]),
        max_length=padding.max_length,
    )
    return batch.to(device)


def micro_batches(rows: Sequence[Row], budget: int, pass_cost: int) -> Iterator[list[Row]]:
    """Group rows of similar width, at most `budget` tokens to a group, so that the total cost is least.

    A group costs its rows times its widest row, plus `pass_cost`: what one more forward pass costs, in tokens.
    """
    ordered = sorted(rows, key=lambda row: -row.width)  # widest first, so that too little memory shows at once
    widths = np.array([row.width for row in ordered])
    # Going backwards, find for each row the best size of a group that begins there, and the cost from there on.
    best_size = [0] * len(ordered)
    cost_from = np.zeros(len(ordered) + 1)
    for start in reversed(range(len(ordered))):
        largest = min(max(budget // widths[start], 1), len(ordered) - start)
        sizes = np.arange(1, largest + 1)
        costs = pass_cost + sizes * widths[start] + cost_from[start + sizes]
        best_size[start] = int(sizes[costs.argmin()])
        cost_from[start] = costs.min()
    start = 0
    while start < len(ordered):
        yield ordered[start : start + best_size[start]]
        start += best_size[start]
