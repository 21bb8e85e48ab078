"""Ask a model a test's questions, and turn its predictions into the contents of records."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from accelerate.utils import gather_object
from tqdm import tqdm

from perturbqa.data.example import Example, Span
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
    """Score the model on the examples as the view shows them, with one row for each question.

    `clean` holds the same questions' rows in the clean view, which Eq. 6 needs.
    `kept` is a spool and a name for these questions in this view, so that other readers can reuse their windows.
    """
    accelerator = reader.hardware.accelerator
    share = examples[accelerator.process_index :: accelerator.num_processes]
    with progress_bar(f"Evaluating {view.name}", len(share), "question") as bar:
        if isinstance(reader, Writer):
            rows = list(_reply_rows(reader, share, view, bar))
        else:
            with closing(_prepared(reader, share, view, kept)) as prepared:
                rows = list(_span_rows(reader, prepared, clean, bar))
    by_id = {row["id"]: row for row in gather_object(rows)}
    rows_class = ReplyRows if isinstance(reader, Writer) else Rows
    return rows_class.of([by_id[example.id] for example in examples])


def _show(examples: Sequence[Example], view: View) -> Shown:
    view.prepare(examples, EVALUATION_SEED)
    return [view.show(example, EVALUATION_SEED) for example in examples]


def _reply_rows(writer: Writer, examples: Sequence[Example], view: View, bar: tqdm) -> Iterator[dict[str, Any]]:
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
        # A perturbation can make the texts longer, so they are cut into chunks again.
        return shown, [rows_of(reader, part) for part in chunks(texts)]

    make = partial(ahead, prepare, list(chunks(examples)), reader.hardware.workers, in_turn=not view.runs_ahead)
    if kept is None:
        return make()
    spool, name = kept
    return spool.parts((name, reader.windows.identity, reader.padding), make)


def _span_rows(
    reader: Reader, prepared: Iterable[Prepared], clean: Rows | None, bar: tqdm
) -> Iterator[dict[str, object]]:
    clean_places = {question_id: place for place, question_id in enumerate(clean.id)} if clean else {}
    for shown, parts in prepared:
        predictions = [prediction for rows in parts for prediction in predict_rows(reader, rows)]
        for (perturbed, changed), prediction in zip(shown, predictions, strict=True):
            effect = None
            if clean:
                place = clean_places[perturbed.original.id]
                clean_span = (clean.start[place], clean.end[place])
                effect = causal_effect(clean_span, clean.confidence[place], perturbed, prediction)
            yield _span_row(perturbed, prediction) | {"effect": effect, "changed": changed}
        bar.update(len(shown))


def causal_effect(
    clean_span: Span, clean_confidence: float, perturbed: Perturbed, prediction: Prediction
) -> float | None:
    """Eq. 6: how much probability the clean prediction loses. None if its span does not survive the perturbation."""
    moved = perturbed.follow(clean_span)
    probability = prediction.probability_of(moved) if moved else None
    return None if probability is None else clean_confidence - probability


def distributions(reader: Reader, examples: Sequence[Example], views: Sequence[View]) -> list[Distribution]:
    """For each example in each view, the probability of each token to start and to end the answer."""
    view_names = [view.name for _ in examples for view in views]
    shown = [view(example, EVALUATION_SEED).example for example in examples for view in views]
    results = []
    for view_name, example, prediction in zip(view_names, shown, predict(reader, shown), strict=True):
        output = prediction.output
        p_start, p_end = output.context_probabilities().round(5).tolist()
        distribution = Distribution(
            id=example.id,
            view=view_name,
            question=example.question,
            tokens=[example.context[start:end] for start, end in output.window.offsets],
            start=p_start,
            end=p_end,
            entropy=round(output.entropy, 4),
        )
        results.append(distribution)
    return results


def _span_row(perturbed: Perturbed, prediction: Prediction) -> dict[str, object]:
    answer = perturbed.answer_text(prediction.span)
    gold = list(set(perturbed.original.answers))  # SQuAD's three answers are often the same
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
