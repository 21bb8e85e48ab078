"""Write perturbed examples as SQuAD JSON."""

import io
import json
from collections.abc import Iterable
from itertools import groupby

from perturbqa.data.example import Span
from perturbqa.perturbations.perturbed import Perturbed

GONE = -1  # the offset of an answer that did not survive


def squad_json(examples: Iterable[Perturbed], title: str) -> bytes:
    """Make a SQuAD file with the original ids and gold strings. `answer_start` is -1 where a span did not survive."""
    # A shuffle gives every question a different context. Writing a paragraph at a time holds each only once.
    content = io.BytesIO()
    content.write(opening(title))
    for number, (context, sharing) in enumerate(groupby(examples, key=lambda perturbed: perturbed.context)):
        if number:
            content.write(b", ")
        content.write(json.dumps({"context": context, "qas": list(map(_question, sharing))}).encode())
    content.write(b"]}]}")
    return content.getvalue()


def opening(title: str) -> bytes:
    """How a file from `squad_json` begins, by which it can be known again."""
    return b'{"version": "1.1", "data": [{"title": %b, "paragraphs": [' % json.dumps(title).encode()


def moved_start(perturbed: Perturbed, text: str, span: Span) -> int:
    """Where an answer that had this span begins in the new context, or `GONE` if it is not there verbatim."""
    moved = perturbed.follow(span)
    if not moved:
        return GONE
    leading_spaces = len(text) - len(text.lstrip())
    start = moved[0] - leading_spaces
    return start if start >= 0 and perturbed.context.startswith(text, start) else GONE


def _question(perturbed: Perturbed) -> dict[str, object]:
    question: dict[str, object] = {"id": perturbed.original.id, "question": perturbed.question}
    if options := perturbed.example.options:
        return question | {"options": options, "answer": perturbed.original.answers[0]}
    return question | {"answers": _answers(perturbed)}


def _answers(perturbed: Perturbed) -> list[dict[str, object]]:
    original = perturbed.original
    unused_spans = list(original.spans)  # the same text can be given twice, at different places
    answers = []
    for text in original.answers:
        start = GONE
        if span := next((span for span in unused_spans if original.context[slice(*span)] == text.strip()), None):
            unused_spans.remove(span)
            start = moved_start(perturbed, text, span)
        answers.append({"text": text, "answer_start": start})
    return answers
