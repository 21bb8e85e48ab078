"""Perturbed examples as SQuAD JSON."""

import io
import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from perturbqa.data.example import Span
from perturbqa.perturbations.perturbed import Perturbed

GONE = -1  # the offset of an answer that did not survive


def squad_json(examples: Iterable[Perturbed], title: str) -> bytes:
    """The ids and gold strings are the original's. `answer_start` is -1 where a span did not survive verbatim."""
    # A paragraph at a time: a shuffle gives every question a context of its own, and these must be held only once.
    content = io.BytesIO()
    content.write(opening(title))
    for number, (context, sharing) in enumerate(groupby(examples, key=lambda perturbed: perturbed.context)):
        questions = [{"id": p.original.id, "question": p.question, **_gold(p)} for p in sharing]
        content.write((b", " if number else b"") + json.dumps({"context": context, "qas": questions}).encode())
    content.write(b"]}]}")
    return content.getvalue()


def opening(title: str) -> bytes:
    return b'{"version": "1.1", "data": [{"title": %b, "paragraphs": [' % json.dumps(title).encode()


def _gold(perturbed: Perturbed) -> dict[str, Any]:
    if options := perturbed.example.options:
        return {"options": options, "answer": perturbed.original.answers[0]}
    return {"answers": _answers(perturbed)}


def _answers(perturbed: Perturbed) -> list[dict[str, Any]]:
    original = perturbed.original
    unused = list(original.spans)
    answers = []
    for text in original.answers:
        span = next((span for span in unused if original.context[slice(*span)] == text.strip()), None)
        if span:
            unused.remove(span)  # the same text can be given twice, at different places
        answers.append({"text": text, "answer_start": moved_start(perturbed, text, span) if span else GONE})
    return answers


def moved_start(perturbed: Perturbed, text: str, span: Span) -> int:
    """Where an answer that had this span begins in the new context, or `GONE` if it is not there verbatim."""
    moved = perturbed.follow(span)
    if not moved:
        return GONE
    start = moved[0] - (len(text) - len(text.lstrip()))
    return start if start >= 0 and perturbed.context.startswith(text, start) else GONE
