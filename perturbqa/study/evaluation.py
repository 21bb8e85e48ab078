"""From a model's predictions to the contents of records."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from accelerate.utils import gather_object
from tqdm import tqdm

from perturbqa.data.example import Example
from perturbqa.metrics import exact_match, f1
from perturbqa.model.ahead import ahead
from perturbqa.model.batching import Row
from perturbqa.model.prediction import Prediction, chunks, predict, predict_rows, rows_of
from perturbqa.model.reader import Reader
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import Distribution, ReplyRows, Rows
from perturbqa.study.spool import Spool
from perturbqa.writing.replies import reply_row
from perturbqa.writing.writer import Writer

Shown = list[tuple[Perturbed, bool]]
"""Questions as a view shows them, each with whether the view changed it."""

Prepared = tuple[Shown, list[list[list[Row]]]]
"""A chunk of questions as shown, and their windows: by the chunks that the model reads at once, then by question."""


def evaluate(
    reader: Reader | Writer,
    examples: Sequence[Example],
    view: View,
    clean: Rows | None = None,
    kept: tuple[Spool, str] | None = None,
) -> Rows:
    """One row per question. `clean` holds the same questions' rows in the clean view, which Eq. 6 needs.

    `kept` is a spool and a name for these questions in this view, so that other readers can reuse their windows.
    """
    accelerator = reader.hardware.accelerator
    share = examples[accelerator.process_index :: accelerator.num_processes]
    with progress_bar(f"Evaluating {view.name}", len(share), "question") as bar:
        if isinstance(reader, Writer):
            rows = list(_written_rows(reader, share, view, bar))
        else:
            with closing(_prepared(reader, share, view, kept)) as prepared:
                rows = list(_marked_rows(reader, prepared, clean, bar))
    by_id = {row["id"]: row for row in gather_object(rows)}
    return (ReplyRows if isinstance(reader, Writer) else Rows).of([by_id[example.id] for example in examples])


def _show(examples: Sequence[Example], view: View) -> Shown:
    view.prepare(examples, EVALUATION_SEED)
    return [view.show(example, EVALUATION_SEED) for example in examples]


def _written_rows(writer: Writer, examples: Sequence[Example], view: View, bar: tqdm) -> Iterator[dict[str, Any]]:
    for chunk in chunks(examples):
        shown = _show(chunk, view)
        replies = writer.ask([perturbed.example for perturbed, _ in shown], bar.update)
        for (perturbed, changed), reply in zip(shown, replies, strict=True):
            yield reply_row(perturbed, changed, reply, writer.config)


def _prepared(
    reader: Reader, examples: Sequence[Example], view: View, kept: tuple[Spool, str] | None
) -> Generator[Prepared, None, None]:
    """Perturb and tokenize ahead of the model, unless an earlier reader with the same windows has done so."""

    def prepare(chunk: Sequence[Example]) -> Prepared:
        shown = _show(chunk, view)
        texts = [Example(perturbed.original.id, perturbed.question, perturbed.context) for perturbed, _ in shown]
        return shown, [rows_of(reader, part) for part in chunks(texts)]

    make = partial(ahead, prepare, list(chunks(examples)), reader.hardware.workers, in_turn=not view.runs_ahead)
    if kept is None:
        return make()
    spool, name = kept
    return spool.parts((name, reader.windows.identity, reader.padding), make)


def _marked_rows(
    reader: Reader, prepared: Iterable[Prepared], clean: Rows | None, bar: tqdm
) -> Iterator[dict[str, Any]]:
    places = {question: place for place, question in enumerate(clean.id)} if clean else {}
    for shown, parts in prepared:
        predictions = [prediction for rows in parts for prediction in predict_rows(reader, rows)]
        for (perturbed, changed), prediction in zip(shown, predictions, strict=True):
            effect = None
            if clean:
                place = places[perturbed.original.id]
                clean_span = clean.start[place], clean.end[place]
                effect = causal_effect(clean_span, clean.confidence[place], perturbed, prediction)
            yield _row(perturbed, prediction) | {"effect": effect, "changed": changed}
        bar.update(len(shown))


def causal_effect(
    clean_span: tuple[int, int], clean_confidence: float, perturbed: Perturbed, prediction: Prediction
) -> float | None:
    """Eq. 6: how much probability the clean prediction loses. None if its span does not survive the perturbation."""
    moved = perturbed.follow(clean_span)
    probability = prediction.probability_of(moved) if moved else None
    return None if probability is None else clean_confidence - probability


def distributions(reader: Reader, examples: Sequence[Example], views: Sequence[View]) -> list[Distribution]:
    shown = [(view.name, view(example, EVALUATION_SEED).example) for example in examples for view in views]
    results = []
    for (name, example), prediction in zip(shown, predict(reader, [example for _, example in shown]), strict=True):
        output, labels = prediction.output, {"id": example.id, "view": name, "question": example.question}
        start, end = output.context_probabilities().round(5).tolist()
        tokens = [example.context[first:last] for first, last in output.window.offsets]
        results.append(Distribution(tokens=tokens, start=start, end=end, entropy=round(output.entropy, 4), **labels))
    return results


def _row(perturbed: Perturbed, prediction: Prediction) -> dict[str, Any]:
    answer = perturbed.answer_text(prediction.span)
    gold = list(set(perturbed.original.answers))  # SQuAD's three are often the same
    return {
        "id": perturbed.original.id,
        "start": prediction.span[0],
        "end": prediction.span[1],
        "em": exact_match(answer, gold),
        "f1": f1(answer, gold),
        "entropy": prediction.output.entropy,
        "ceiling": prediction.output.ceiling,
        "confidence": prediction.confidence,
        "first_position": prediction.first_position,
    }
