"""The best span of a context over all its windows, and how sure the model is of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from perturbqa.data.example import Example, Span
from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import Row
from perturbqa.model.losses import entropy, log_probabilities
from perturbqa.model.reader import Reader
from perturbqa.model.windows import Window

_CHUNK_CHARACTERS = 200_000  # read at a time, so that memory does not grow with the test set


@dataclass(frozen=True, eq=False)
class WindowOutput:
    window: Window
    logits: NDArray[np.float32]  # (2, tokens): start, then end
    log_p: NDArray[np.float32]
    entropy: float
    ceiling: float

    def score(self, first: int, last: int) -> float:
        return float(self.logits[0, first] + self.logits[1, last])

    def probability(self, first: int, last: int) -> float:
        return math.exp(self.log_p[0, first] + self.log_p[1, last])

    def context_probabilities(self) -> NDArray[np.float64]:
        start = self.window.context_start
        return np.exp(self.log_p[:, start : start + len(self.window.offsets)].astype(np.float64))

    def best_span(self, max_answer_length: int) -> tuple[int, int] | None:
        """The positions in the context with the highest start plus end logit. White space begins and ends no span."""
        start, offsets = self.window.context_start, self.window.offsets
        usable = offsets[:, 0] < offsets[:, 1]
        if not usable.any():
            return None
        starts, ends = np.where(usable, self.logits[:, start : start + len(offsets)], -np.inf)
        ends_after = sliding_window_view(
            np.pad(ends, (0, max_answer_length - 1), constant_values=-np.inf), max_answer_length
        )
        first, extra = divmod(int((starts[:, None] + ends_after).argmax()), max_answer_length)
        return start + first, start + first + extra


@dataclass(frozen=True, eq=False)
class Prediction:
    """`output` is that of the window that holds the span. The span is empty only if the context has no token."""

    span: Span
    confidence: float  # p(start) x p(end)
    output: WindowOutput
    outputs: list[WindowOutput]

    @property
    def first_position(self) -> float:
        """The probability of the span that a SQuAD 2.0 model chooses in order to abstain."""
        return self.output.probability(0, 0)

    def probability_of(self, span: Span) -> float | None:
        """p(span) for Eq. 6, from the window that scores it highest. None if no window holds it."""
        held = [(output, at) for output in self.outputs if (at := output.window.positions(span))]
        if not held:
            return None
        output, at = max(held, key=lambda pair: pair[0].score(*pair[1]))
        return output.probability(*at)


def predict(reader: Reader, examples: Sequence[Example]) -> Iterator[Prediction]:
    """One prediction for each example, in order."""
    reader.model.eval()
    for chunk in chunks(examples):
        windows = reader.windows([(example.question, example.context) for example in chunk])
        rows = [Row(window, reader.padding.choose(len(window.input_ids))) for own in windows for window in own]
        outputs = reader.hardware.within_memory(partial(_read, reader, rows))
        for own in windows:
            yield _choose([outputs[window] for window in own], reader.config.max_answer_length)


def chunks(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    start = characters = 0
    for end, example in enumerate(examples, start=1):
        characters += len(example.context)
        if characters >= _CHUNK_CHARACTERS or end == len(examples):
            yield examples[start:end]
            start, characters = end, 0


@torch.inference_mode()
def _read(reader: Reader, rows: Sequence[Row]) -> dict[Window, WindowOutput]:
    outputs = {}
    for group, batch in reader.batches(rows):
        logits = reader.logits(batch)
        if not logits.isfinite().all():
            raise PerturbQAError(
                f"{reader.model.name_or_path} gives logits that are not finite at precision {reader.hardware.precision}"
            )
        covered = batch.entropy_weights(reader.config.entropy_over)
        results = (logits, log_probabilities(logits, batch.weights), entropy(logits, covered), covered.sum(dim=1))
        for row, own_logits, log_p, h, positions in zip(group, *(t.cpu().numpy() for t in results), strict=True):
            real = slice(len(row.window.input_ids))
            outputs[row.window] = WindowOutput(
                row.window, own_logits[:, real], log_p[:, real], float(h), 2 * math.log(positions)
            )
    return outputs


def _choose(outputs: list[WindowOutput], max_answer_length: int) -> Prediction:
    candidates = [(output, at) for output in outputs if (at := output.best_span(max_answer_length))]
    if not candidates:
        return Prediction((0, 0), 0.0, outputs[0], outputs)
    output, at = max(candidates, key=lambda pair: pair[0].score(*pair[1]))
    return Prediction(output.window.characters(*at), output.probability(*at), output, outputs)
