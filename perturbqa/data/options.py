"""Questions with options. Their gold may be an option's text, letter or number, and the whole file shows which."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Any, Literal

from perturbqa.data.answers import Answers, find_answers
from perturbqa.data.choices import option_with_text
from perturbqa.data.columns import OPTION, may_be_answers
from perturbqa.data.values import answers_in_cell, as_list, as_text, describe, from_literal, get, has, is_blank, offsets
from perturbqa.errors import PerturbQAError

GoldAs = Literal["auto", "text", "letter", "from_0", "from_1"]
Row = tuple[str, dict[str, Any]]  # its place and its cells

_READINGS = {"text": "text", "letter": "letter", "from_0": "number from 0", "from_1": "number from 1"}


def have_options(rows: Sequence[Row], columns: Mapping[str, Any]) -> bool:
    """Answers with offsets are spans, whatever else the file holds. So are most that stand in their passage."""

    def is_span(place: str, cells: dict[str, Any]) -> bool:
        value = answers_in_cell(cell) if isinstance(cell := cells.get("answer"), str) else cell
        starts = [cells.get("answer_start"), *(get(item, "answer_start") for item in as_list(value))]
        if isinstance(value, Answers) or not all(map(is_blank, starts)):
            return True
        with suppress(PerturbQAError):  # then they are no options
            if not may_be_answers(columns) and named_by(as_text(cell, place), _options(cells, place)):
                return False
        texts, spans, _ = find_answers(value, None, cells.get("context") or "", place)
        return len(spans) == len(texts) or ("gold" in cells and len(set(texts)) < 2)

    names = [name for name in columns if name.startswith((OPTION, "gold"))]
    answered = [(place, cells) for place, cells in rows if _is_given(cells.get("answer"))] if names else []
    given = [(place, cells) for place, cells in answered if any(_is_given(cells.get(name)) for name in names)]
    return 2 * sum(is_span(*row) for row in given) < len(given)


def choose_golds(rows: Sequence[Row], gold_as: GoldAs, source: str) -> str:
    """Set each row's `options`, and its `answer` to the right one. Returns how the gold was read."""
    asked = []
    for place, cells in rows:
        gold = cells.get("gold", cells.get("answer"))
        if not (is_blank(gold) or cells.get("question") is None):
            options, gold = _options(cells, place), as_text(gold, f"{place}, the right option")
            asked.append((place, cells, list(options.values()), gold, named_by(gold, options)))
        cells["answer"] = None
    tried = list(_READINGS) if gold_as == "auto" else [gold_as]
    found = {reading: [named.get(reading) for *_, named in asked] for reading in tried}
    best = min(tried, key=lambda reading: found[reading].count(None))
    for (place, cells, texts, gold, _), index in zip(asked, found[best], strict=True):
        if index is None:
            how = _READINGS[best] if gold_as != "auto" or set(found[best]) != {None} else "text, letter or number"
            raise PerturbQAError(f"{place}: the gold {gold[:40]!r} is not the {how} of one of its options")
        texts = _without_letters(texts)
        cells["answer"], cells["options"] = texts[index], tuple(filter(None, texts))
    if other := next((r for r in tried if None not in found[r] and found[r] != found[best]), None):
        raise PerturbQAError(
            f"{source}: every gold could be an option's {_READINGS[best]} or its {_READINGS[other]}; "
            f"say which, with the setting gold_as={best} or gold_as={other}"
        )
    return _READINGS[best]


def named_by(answer: str, options: Mapping[str, str]) -> dict[str, int]:
    """The index of the option that `answer` names, under each reading that fits. `options` are by their labels."""

    texts, bare = list(options.values()), answer.strip(" \t\r\n().:").casefold()
    match = option_with_text(answer, texts)
    found = {} if match is None else {"text": match}
    if bare in (labels := [label.casefold() for label in options]):
        found["letter"] = labels.index(bare)
    else:
        with suppress(PerturbQAError, IndexError):  # it is no number
            found |= {"from_0": (number := offsets(answer, "")[-1]), "from_1": number - 1}
    return {reading: index for reading, index in found.items() if 0 <= index < len(texts) and texts[index]}


def _is_given(cell: Any) -> bool:
    return not is_blank(cell) and cell != []


def _options(cells: dict[str, Any], place: str) -> dict[str, str]:
    """By their labels. An empty one keeps its place, since the gold counts it."""
    value = [cell for name, cell in cells.items() if name.startswith(f"{OPTION} ")] or cells.get("options")
    value = cells.get("answer") if "gold" in cells else value
    value = from_literal(value) if isinstance(value, str) else value
    labels: Sequence[Any] = []
    if has(value, "text"):  # as `datasets` holds a list of objects
        value, labels = get(value, "text"), as_list(get(value, "label"))
    elif isinstance(value, dict):
        value, labels = list(value.values()), list(value)
    elif isinstance(value, list) and all(has(item, "text") for item in value):
        value, labels = [get(item, "text") for item in value], [get(item, "label") for item in value]
    if not isinstance(value, list) or len(value) > len(LETTERS) or sum(not is_blank(item) for item in value) < 2:
        raise PerturbQAError(f"{place}: expected a list of 2 to {len(LETTERS)} options; found {describe(value)}")
    labels = labels if len(set(map(str, labels))) == len(value) else LETTERS
    texts = ["" if is_blank(item) else as_text(item, f"{place}, options").strip() for item in value]
    return dict(zip(map(str, labels), texts, strict=False))


def _without_letters(texts: list[str]) -> list[str]:
    """If each begins with its own, as in "(B) Oslo". A prompt letters them anew."""
    found = [
        re.fullmatch(rf"(?is)\(?{letter}(?:\)|[.:]\s)\s*(.+)", text)
        for letter, text in zip(LETTERS, texts, strict=False)
    ]
    return [match[1] for match in found if match] if all(found) else texts
