"""Find the best span of a context over all its windows, and how sure the model is of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from perturbqa.data.example import Example, Span
from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import Row
from perturbqa.model.losses import entropy, log_probabilities
from perturbqa.model.reader import Reader
from perturbqa.model.windows import Window

_CHUNK_CHARACTERS = 200_000  # read at a time, so that memory does not grow with the test set

Positions = tuple[int, int]
"""The first and last token of a span, in its window."""


@dataclass(frozen=True, eq=False)
class WindowOutput:
    """What the model gives for one window."""

    window: Window
    logits: NDArray[np.float32]  # (2, tokens): start, then end
    log_p: NDArray[np.float32]  # (2, tokens)
    entropy: float
    ceiling: float  # the entropy of an even spread
    best_span: Positions | None  # None if the context has no token

    def score(self, first: int, last: int) -> float:
        """The start logit plus the end logit, by which spans of different windows are compared."""
        return float(self.logits[0, first] + self.logits[1, last])

    def probability(self, first: int, last: int) -> float:
        """p(start) x p(end) for the span between these positions."""
        return math.exp(self.log_p[0, first] + self.log_p[1, last])

    def context_probabilities(self) -> NDArray[np.float64]:
        """p(start) and p(end) for each token of the context, in the shape (2, tokens)."""
        return np.exp(self.log_p[:, self.window.context_positions].astype(np.float64))


@dataclass(frozen=True, eq=False)
class Prediction:
    """The answer to one question."""

    span: Span  # its characters; empty only if the context has no token
    confidence: float  # p(start) x p(end)
    output: WindowOutput  # that of the window that holds the span
    outputs: list[WindowOutput]  # those of all the context's windows

    @property
    def first_position(self) -> float:
        """The probability of the span that a SQuAD 2.0 model chooses in order to abstain."""
        return self.output.probability(0, 0)

    def probability_of(self, span: Span) -> float | None:
        """p(span) for Eq. 6, from the window that scores it highest. None if no window holds it."""
        best = _best_scored([(output, output.window.positions(span)) for output in self.outputs])
        if best is None:
            return None
        output, positions = best
        return output.probability(*positions)


def predict(reader: Reader, examples: Sequence[Example]) -> Iterator[Prediction]:
    """Yield one prediction for each example, in order."""
    for chunk in chunks(examples):
        yield from predict_rows(reader, rows_of(reader, chunk))


def chunks(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    """Yield the examples in order, in parts that are small enough to be read at once."""
    start = 0
    characters = 0
    for end, example in enumerate(examples, start=1):
        characters += len(example.context)
        if characters >= _CHUNK_CHARACTERS or end == len(examples):
            yield examples[start:end]
            start = end
            characters = 0


def rows_of(reader: Reader, examples: Sequence[Example]) -> list[list[Row]]:
    """Make each example's windows ready for the model. This does not use the model, so it can run ahead of it."""
    windows_by_example = reader.windows([(example.question, example.context) for example in examples])
    return [
        [Row(window, reader.padding.choose(len(window.input_ids))) for window in windows]
        for windows in windows_by_example
    ]


def predict_rows(reader: Reader, rows_by_example: Sequence[Sequence[Row]]) -> list[Prediction]:
    """Make one prediction from each example's rows."""
    reader.model.eval()
    all_rows = list(chain.from_iterable(rows_by_example))
    outputs = reader.hardware.within_memory(partial(_run_model, reader, all_rows))
    return [_choose_span([outputs[row.window] for row in rows]) for rows in rows_by_example]


def best_spans(logits: NDArray[np.float32], usable: NDArray[np.bool_], max_length: int) -> list[Positions | None]:
    """For each window, the first and last position with the highest start plus end logit, the earliest on a tie.

    Both are `usable`, and the span has at most `max_length` tokens. It is None for a window with no usable position.
    """
    starts = np.where(usable, logits[:, 0], -np.inf)  # (windows, positions)
    ends = np.where(usable, logits[:, 1], -np.inf)
    ends = np.pad(ends, [(0, 0), (0, max_length - 1)], constant_values=-np.inf)

    # For each position, the best end among the `reach` from there on. Doubling the reach takes 5 rounds for 30 tokens.
    best_ends = ends
    reach = 1
    while reach < max_length:
        stride = min(reach, max_length - reach)
        best_ends = np.maximum(best_ends[:, :-stride], best_ends[:, stride:])
        reach += stride

    firsts = (starts + best_ends).argmax(axis=1)
    best_starts = np.take_along_axis(starts, firsts[:, None], axis=1)
    ends_in_reach = np.take_along_axis(ends, firsts[:, None] + np.arange(max_length), axis=1)
    lasts = firsts + (best_starts + ends_in_reach).argmax(axis=1)
    has_span = np.count_nonzero(usable, axis=1).tolist()
    spans = zip(firsts.tolist(), lasts.tolist(), strict=True)
    return [span if exists else None for span, exists in zip(spans, has_span, strict=True)]


@torch.inference_mode()
def _run_model(reader: Reader, rows: Sequence[Row]) -> dict[Window, WindowOutput]:
    passes = []
    for group, batch in reader.batches(rows):  # a GPU gets all its work before we wait for any of it
        logits = reader.logits(batch)
        log_p = log_probabilities(logits, batch.weights)
        entropy_weights = batch.entropy_weights(reader.config.entropy_over)
        passes.append((group, (logits, log_p, entropy(logits, entropy_weights), entropy_weights.sum(dim=1))))
    outputs = {}
    for group, tensors in passes:
        arrays = [tensor.cpu().numpy() for tensor in tensors]
        for output in _window_outputs(reader, [row.window for row in group], *arrays):
            outputs[output.window] = output
    return outputs


def _window_outputs(
    reader: Reader,
    windows: list[Window],
    logits: NDArray[np.float32],
    log_p: NDArray[np.float32],
    entropies: NDArray[np.float32],
    counted_positions: NDArray[np.float32],
) -> Iterator[WindowOutput]:
    """Split one batch's results by window, and find each window's best span."""
    if not np.isfinite(logits).all():
        raise PerturbQAError(
            f"{reader.model.name_or_path} gives logits that are not finite at precision {reader.hardware.precision}"
        )
    usable = np.zeros((len(windows), logits.shape[2]), dtype=bool)
    for index, window in enumerate(windows):
        is_visible = window.offsets[:, 0] < window.offsets[:, 1]  # white space neither starts nor ends a span
        usable[index, window.context_positions] = is_visible
    spans = best_spans(logits, usable, reader.config.max_answer_length)
    for index, window in enumerate(windows):
        length = len(window.input_ids)
        yield WindowOutput(
            window,
            logits=logits[index, :, :length],
            log_p=log_p[index, :, :length],
            entropy=float(entropies[index]),
            ceiling=2 * math.log(counted_positions[index]),
            best_span=spans[index],
        )


def _choose_span(outputs: list[WindowOutput]) -> Prediction:
    best = _best_scored([(output, output.best_span) for output in outputs])
    if best is None:
        return Prediction((0, 0), 0.0, outputs[0], outputs)
    output, positions = best
    return Prediction(output.window.characters(*positions), output.probability(*positions), output, outputs)


def _best_scored(spans: list[tuple[WindowOutput, Positions | None]]) -> tuple[WindowOutput, Positions] | None:
    """Of the windows that have a span, the one whose span scores highest, the first on a tie."""
    candidates = [(output, positions) for output, positions in spans if positions]
    return max(candidates, key=lambda candidate: candidate[0].score(*candidate[1]), default=None)
