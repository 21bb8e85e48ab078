"""Write a perturbed example back in the form of the row that it came from."""

from collections.abc import Mapping
from typing import Any

from perturbqa.data.answers import find_answers
from perturbqa.data.columns import ANSWER_ENDS, named
from perturbqa.data.rows import answer_cells
from perturbqa.data.values import get, is_blank
from perturbqa.perturbations.export import GONE, moved_start
from perturbqa.perturbations.perturbed import Perturbed


def changed_cells(row: Mapping[str, Any], columns: Mapping[str, str], perturbed: Perturbed) -> dict[str, Any]:
    """The new question, context and offsets, under the row's own names. The answers' texts stay."""
    cells: dict[str, Any] = {columns["question"]: perturbed.question, columns["context"]: perturbed.context}
    answers, starts = answer_cells(row, columns, perturbed.original.context)
    if isinstance(answers, dict):
        cells[columns["answer"]] = _moved_object(answers, perturbed)
    elif isinstance(answers, list) and any(isinstance(answer, dict) for answer in answers):
        cells[columns["answer"]] = [_moved_object(answer, perturbed) for answer in answers]
    elif "answer_start" in columns:
        cells[columns["answer_start"]] = _moved(answers, starts, perturbed)
        cells |= _moved_ends(row, starts, cells[columns["answer_start"]])
    return cells


def _moved_object(answer: dict[str, Any], perturbed: Perturbed) -> dict[str, Any]:
    """Move the offsets in `{text, answer_start}`, which holds one answer or lists of them."""
    keys = named(answer, ("answer_start", "start"))
    if not keys:
        return answer
    key = keys[0]
    moved = _moved(get(answer, "text"), answer[key], perturbed)
    return answer | {key: moved} | _moved_ends(answer, answer[key], moved)


def _moved(text: Any, start: Any, perturbed: Perturbed) -> Any:
    """The new offset of one answer, or those of a list of them. A blank offset stays blank."""
    if isinstance(start, list):
        texts = text if isinstance(text, list) else [text]
        return [_moved(its_text, its_start, perturbed) for its_text, its_start in zip(texts, start, strict=False)]
    if is_blank(start):
        return start
    texts, spans, _ = find_answers(text, start, perturbed.original.context, perturbed.original.id)
    return moved_start(perturbed, texts[0], spans[0]) if spans else GONE


def _moved_ends(cells: Mapping[str, Any], starts: Any, moved: Any) -> dict[str, Any]:
    """The new values of any cells that give an answer's end. Each moves as far as its start did."""

    def shifted(end: Any, start: Any, new_start: Any) -> Any:
        if isinstance(end, list):
            return list(map(shifted, end, start, new_start))
        if not all(isinstance(offset, int | float) for offset in (end, start)):
            return end
        return GONE if new_start == GONE else end + new_start - start

    return {name: shifted(cells[name], starts, moved) for name in named(cells, ANSWER_ENDS)}
