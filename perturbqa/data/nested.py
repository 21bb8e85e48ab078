"""SQuAD and MRQA: objects with a `context` and its `qas`."""

from typing import Any

from perturbqa.data.example import Example, trim
from perturbqa.data.reading import MOVED, Answers, Collector, find_answers, nearest_match
from perturbqa.data.values import as_id, as_list, as_text, get, has, offsets, required
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import exact_match


def add_article(collector: Collector, article: Any, place: str) -> None:
    for number, paragraph in enumerate(as_list(required(article, "paragraphs", place))):
        add_paragraph(collector, paragraph, f"{place}.paragraphs[{number}]")


def add_paragraph(collector: Collector, paragraph: Any, place: str) -> None:
    context = _text(paragraph, "context", place)
    for number, entry in enumerate(as_list(required(paragraph, "qas", place))):
        here = f"{place}.qas[{number}]"
        is_mrqa = isinstance(entry, dict) and "detected_answers" in entry
        key = "qid" if has(entry, "qid") else "id"
        question = Example(
            as_id(required(entry, key, here), f"{here}, {key!r}"), _text(entry, "question", here), context
        )
        if is_mrqa:
            answers = _mrqa_answers(entry, context, here)
        else:
            is_impossible = get(entry, "is_impossible") is True and not has(entry, "answers")
            answers = find_answers([] if is_impossible else required(entry, "answers", here), None, context, here)
        collector.reading.format = "MRQA" if is_mrqa else "SQuAD JSON"
        collector.add(here, question, answers)


def _mrqa_answers(entry: Any, context: str, place: str) -> Answers:
    listed = as_list(required(entry, "answers", place))
    texts = [as_text(answer, f"{place}.answers[{number}]") for number, answer in enumerate(listed)]
    spans, findings = [], []
    for number, detected in enumerate(as_list(entry["detected_answers"])):
        here = f"{place}.detected_answers[{number}]"
        for pair in as_list(required(detected, "char_spans", here)):
            ends = [offsets(value, here) for value in pair] if isinstance(pair, list) else []
            if len(ends) != 2 or not all(ends):
                raise PerturbQAError(f"{here}: 'char_spans' holds {str(pair)[:40]}; expected [first, last]")
            start, end = max(ends[0][0], 0), ends[1][0] + 1  # MRQA's ends are inclusive
            text = as_text(detected.get("text", ""), here).strip()
            # A span may differ from its text in what scoring ignores. Any other difference means that it slipped.
            slipped = text and not exact_match(context[start:end], [text])
            if slipped and (span := nearest_match(context, text, start)):
                spans.append(span)
                findings.append(MOVED)
            elif start < end <= len(context) and context[start:end].strip():
                spans.append(trim(context, (start, end)))
    return Answers([text for text in texts if text.strip()], list(dict.fromkeys(spans)), findings)


def _text(parent: Any, key: str, place: str) -> str:
    return as_text(required(parent, key, place), f"{place}, {key!r}")
