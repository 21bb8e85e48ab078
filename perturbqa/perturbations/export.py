"""Perturbed examples as SQuAD JSON."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from perturbqa.perturbations.perturbed import Perturbed


def to_squad(examples: Iterable[Perturbed], title: str) -> dict[str, Any]:
    """The ids and gold strings are the original's. `answer_start` is -1 where a span did not survive verbatim."""
    paragraphs = [
        {
            "context": context,
            "qas": [{"id": p.original.id, "question": p.question, "answers": _answers(p)} for p in sharing],
        }
        for context, sharing in groupby(examples, key=lambda perturbed: perturbed.context)
    ]
    return {"version": "1.1", "data": [{"title": title, "paragraphs": paragraphs}]}


def _answers(perturbed: Perturbed) -> list[dict[str, Any]]:
    original = perturbed.original
    unused = list(original.spans)
    answers = []
    for text in original.answers:
        start = -1
        own_span = next((span for span in unused if original.context[slice(*span)] == text.strip()), None)
        if own_span:
            unused.remove(own_span)  # the same text can be given twice, at different places
            moved = perturbed.follow(own_span)
            candidate = moved[0] - (len(text) - len(text.lstrip())) if moved else -1
            if candidate >= 0 and perturbed.context.startswith(text, candidate):
                start = candidate
        answers.append({"text": text, "answer_start": start})
    return answers
