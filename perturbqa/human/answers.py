"""People's answers, from the volunteer page's files and from Mechanical Turk's results."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perturbqa.data.example import Span
from perturbqa.errors import PerturbQAError
from perturbqa.human import turk
from perturbqa.human.sheet import read_sheet
from perturbqa.human.tasks import TASK_ID, Kit, Task

_VOLUNTEER_LAYOUT = ("task_id", "person", "span")

# As picker.js writes them. Offsets count code points, and sit inside a word so that no spreadsheet reformats them.
_SPAN = re.compile(r"chars\[(\d{1,9}):(\d{1,9})\]")
_NO_ANSWER = "no_answer"


@dataclass(frozen=True)
class Answer:
    """One person's answer to one task."""

    task: Task
    person: str
    span: Span | None  # None: the person says that there is no answer

    @property
    def text(self) -> str:
        return self.task.answer_text(self.span) if self.span else ""


class _Entry(NamedTuple):
    """One row of a file, which has not been checked yet."""

    place: str
    task_id: str
    person: str
    span: str
    text: str
    rejected: bool


def read_answers(kit: Kit, paths: Sequence[Path]) -> tuple[list[Answer], list[str]]:
    """Read one answer for each person and task. Return them with notes on the rows that were left out or look odd."""
    entries = [entry for path in paths for entry in _entries(path)]
    # An earlier download of the same batch still lists a rejected assignment as submitted.
    rejected = {(entry.task_id, entry.person) for entry in entries if entry.rejected}
    tasks = {task.id: task for task in kit.tasks}
    answers: dict[tuple[str, str], Answer] = {}  # by task id and person
    first_places: dict[tuple[str, str], str] = {}
    findings: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if not entry.task_id.startswith("task_") and not entry.span.startswith(("chars[", _NO_ANSWER)):
            findings["lines that are not answers, such as titles, left out"].append(entry.place)
            continue
        task = _task_of(entry, tasks, kit.study)
        key = (entry.task_id, entry.person)
        if key in rejected:
            findings["rejected assignments, left out"].append(entry.place)
        elif not entry.span:
            findings[f"rows with neither a span nor {_NO_ANSWER}, left out"].append(entry.place)
        elif key in answers:
            if answers[key] != _answer(entry, task):
                raise PerturbQAError(
                    f"{entry.place}: {entry.person} answered {task.id} differently at {first_places[key]}; "
                    "keep the later file, or rename one if they are two people"
                )
            findings["answers given more than once, counted once"].append(entry.place)
        else:
            answers[key] = _answer(entry, task)
            first_places[key] = entry.place
            if entry.text and not _is_text_of(entry.text, answers[key]):
                findings["rows whose text is not that of their span, scored by the span"].append(entry.place)

    notes = [f"{finding}: {len(places)} (first at {places[0]})" for finding, places in findings.items()]
    if not answers:
        raise PerturbQAError("; ".join([f"{', '.join(map(str, paths))}: no answer to score", *notes]))
    if unanswered := len(tasks) - len({task_id for task_id, _ in answers}):
        notes.append(f"tasks that nobody answered, left out: {unanswered} of {len(tasks)}")
    return list(answers.values()), notes


def _entries(path: Path) -> list[_Entry]:
    layout, rows = read_sheet(path, [_VOLUNTEER_LAYOUT, *turk.LAYOUTS], TASK_ID)
    if not any(row.cells for row in rows):
        raise PerturbQAError(f"{path}: the file has a header but no answers")
    entries = []
    for row in rows:
        cells = row if layout is _VOLUNTEER_LAYOUT else turk.as_volunteers_row(row)
        entry = _Entry(
            place=row.place,
            task_id=cells["task_id"].casefold(),
            person=unicodedata.normalize("NFC", cells["person"].casefold()),  # a Mac may code accents otherwise
            span=cells["span"].casefold(),
            text=cells["text"],
            rejected=turk.is_rejected(row),
        )
        entries.append(entry)
    return entries


def _task_of(entry: _Entry, tasks: dict[str, Task], study: str) -> Task:
    if entry.task_id in tasks:
        return tasks[entry.task_id]
    if (match := TASK_ID.fullmatch(entry.task_id)) and match["study"] != study:
        raise PerturbQAError(f"{entry.place}: this answer is from another export (study {match['study']}, not {study})")
    raise PerturbQAError(f"{entry.place}: {entry.task_id[:60]!r} is not a task of study {study}")


def _answer(entry: _Entry, task: Task) -> Answer:
    if not entry.person:
        raise PerturbQAError(f"{entry.place}: the row does not say who answered")
    if entry.span == _NO_ANSWER:
        return Answer(task, entry.person, None)
    match = _SPAN.fullmatch(entry.span)
    if not match:
        raise PerturbQAError(f"{entry.place}: the span {entry.span[:60]!r} should be chars[START:END] or {_NO_ANSWER}")
    start, end = map(int, match.groups())
    if not start < end <= len(task.context):
        raise PerturbQAError(
            f"{entry.place}: {entry.span} is not a span of a passage of {len(task.context)} characters"
        )
    return Answer(task, entry.person, (start, end))


def _is_text_of(text: str, answer: Answer) -> bool:
    start, end = answer.span or (0, 0)
    return _ascii_letters(text) == _ascii_letters(answer.task.context[start:end])


def _ascii_letters(text: str) -> str:
    """What is left of a text after any change of encoding."""
    return re.sub(r"[^A-Za-z0-9]", "", text).lower()
