"""From a model's predictions to the contents of records."""

from collections.abc import Sequence
from typing import Any

from accelerate.utils import gather_object

from perturbqa.data.example import Example
from perturbqa.metrics import exact_match, f1
from perturbqa.model.prediction import Prediction, chunks, predict
from perturbqa.model.reader import Reader
from perturbqa.model.replies import reply_row
from perturbqa.model.writer import Writer
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import Distribution, ReplyRows, Rows


def evaluate(reader: Reader | Writer, examples: Sequence[Example], view: View, clean: Rows | None = None) -> Rows:
    """One row per question. `clean` holds the same questions' rows in the clean view, which Eq. 6 needs."""
    accelerator = reader.hardware.accelerator
    before = (
        dict(zip(clean.id, zip(clean.start, clean.end, clean.confidence, strict=True), strict=True)) if clean else {}
    )
    own = examples[accelerator.process_index :: accelerator.num_processes]
    rows = []
    with progress_bar(f"Evaluating {view.name}", len(own), "question") as bar:
        for chunk in chunks(own):
            view.prepare(chunk, EVALUATION_SEED)
            shown = [view.show(example, EVALUATION_SEED) for example in chunk]
            if isinstance(reader, Writer):
                replies = reader.ask([perturbed.example for perturbed, _ in shown], bar.update)
                rows += [reply_row(*own, reply, reader.config) for own, reply in zip(shown, replies, strict=True)]
                continue
            predictions = predict(reader, [Example(p.original.id, p.question, p.context) for p, _ in shown])
            for (perturbed, changed), prediction in zip(shown, predictions, strict=True):
                effect = None
                if clean:
                    start, end, confidence = before[perturbed.original.id]
                    effect = causal_effect((start, end), confidence, perturbed, prediction)
                rows.append(_row(perturbed, prediction) | {"effect": effect, "changed": changed})
            bar.update(len(chunk))
    by_id = {row["id"]: row for row in gather_object(rows)}
    return (ReplyRows if isinstance(reader, Writer) else Rows).of([by_id[example.id] for example in examples])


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
    answer, gold = perturbed.answer_text(prediction.span), perturbed.original.answers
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
