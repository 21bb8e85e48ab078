"""The best span of a context over all its windows, and how sure the model is of it."""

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


@dataclass(frozen=True, eq=False)
class WindowOutput:
    window: Window
    logits: NDArray[np.float32]  # (2, tokens): start, then end
    log_p: NDArray[np.float32]
    entropy: float
    ceiling: float
    best_span: tuple[int, int] | None  # its first and last position; None if the context has no token

    def score(self, first: int, last: int) -> float:
        return float(self.logits[0, first] + self.logits[1, last])

    def probability(self, first: int, last: int) -> float:
        return math.exp(self.log_p[0, first] + self.log_p[1, last])

    def context_probabilities(self) -> NDArray[np.float64]:
        start = self.window.context_start
        return np.exp(self.log_p[:, start : start + len(self.window.offsets)].astype(np.float64))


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
    for chunk in chunks(examples):
        yield from predict_rows(reader, rows_of(reader, chunk))


def rows_of(reader: Reader, examples: Sequence[Example]) -> list[list[Row]]:
    """Each example's windows, ready for the model. This does not use the model itself."""
    windows = reader.windows([(example.question, example.context) for example in examples])
    return [[Row(window, reader.padding.choose(len(window.input_ids))) for window in cut] for cut in windows]


def predict_rows(reader: Reader, rows: Sequence[Sequence[Row]]) -> list[Prediction]:
    """One prediction for each example's rows."""
    reader.model.eval()
    outputs = reader.hardware.within_memory(partial(_read, reader, list(chain.from_iterable(rows))))
    return [_choose([outputs[row.window] for row in example_rows]) for example_rows in rows]


def chunks(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    """The examples in order, in parts that are small enough to be read at once."""
    start = characters = 0
    for end, example in enumerate(examples, start=1):
        characters += len(example.context)
        if characters >= _CHUNK_CHARACTERS or end == len(examples):
            yield examples[start:end]
            start, characters = end, 0


def best_spans(logits: NDArray[np.float32], usable: NDArray[np.bool_], max_length: int) -> list[tuple[int, int] | None]:
    """For each window, the first and last position with the highest start plus end logit, the earliest on a tie.

    Both are `usable`, and the span has at most `max_length` tokens. It is None for a window with no usable position.
    """
    windows = np.arange(len(logits))
    starts = np.where(usable, logits[:, 0], -np.inf)
    ends = np.pad(np.where(usable, logits[:, 1], -np.inf), [(0, 0), (0, max_length - 1)], constant_values=-np.inf)
    # The best end among the `reach` positions from each on. Doubling the reach takes 5 rounds for 30 tokens.
    best_ends, reach = ends, 1
    while reach < max_length:
        stride = min(reach, max_length - reach)
        best_ends = np.maximum(best_ends[:, :-stride], best_ends[:, stride:])
        reach += stride
    firsts = (starts + best_ends).argmax(axis=1)
    reachable = np.take_along_axis(ends, firsts[:, None] + np.arange(max_length), axis=1)
    lasts = firsts + (starts[windows, firsts, None] + reachable).argmax(axis=1)
    spans = zip(firsts.tolist(), lasts.tolist(), strict=True)
    return [span if exists else None for span, exists in zip(spans, map(np.any, usable), strict=True)]


@torch.inference_mode()
def _read(reader: Reader, rows: Sequence[Row]) -> dict[Window, WindowOutput]:
    passes = []
    for group, batch in reader.batches(rows):  # a GPU gets all its work before we wait for any of it
        logits = reader.logits(batch)
        covered = batch.entropy_weights(reader.config.entropy_over)
        results = (logits, log_probabilities(logits, batch.weights), entropy(logits, covered), covered.sum(dim=1))
        passes.append((group, results))
    outputs = {}
    for group, results in passes:
        for output in _outputs(reader, [row.window for row in group], *(result.cpu().numpy() for result in results)):
            outputs[output.window] = output
    return outputs


def _outputs(
    reader: Reader,
    windows: list[Window],
    logits: NDArray[np.float32],
    log_p: NDArray[np.float32],
    entropies: NDArray[np.float32],
    positions: NDArray[np.float32],
) -> Iterator[WindowOutput]:
    if not np.isfinite(logits).all():
        raise PerturbQAError(
            f"{reader.model.name_or_path} gives logits that are not finite at precision {reader.hardware.precision}"
        )
    usable = np.zeros((len(windows), logits.shape[2]), dtype=bool)
    for index, window in enumerate(windows):
        start, offsets = window.context_start, window.offsets
        usable[index, start : start + len(offsets)] = offsets[:, 0] < offsets[:, 1]  # white space bounds no span
    spans = best_spans(logits, usable, reader.config.max_answer_length)
    for index, (window, h, count) in enumerate(zip(windows, entropies.tolist(), positions.tolist(), strict=True)):
        real = slice(len(window.input_ids))
        yield WindowOutput(window, logits[index, :, real], log_p[index, :, real], h, 2 * math.log(count), spans[index])


def _choose(outputs: list[WindowOutput]) -> Prediction:
    candidates = [(output, output.best_span) for output in outputs if output.best_span]
    if not candidates:
        return Prediction((0, 0), 0.0, outputs[0], outputs)
    output, at = max(candidates, key=lambda pair: pair[0].score(*pair[1]))
    return Prediction(output.window.characters(*at), output.probability(*at), output, outputs)
