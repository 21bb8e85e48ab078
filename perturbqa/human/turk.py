"""Result files that were downloaded from Mechanical Turk before it closed."""

import json

from perturbqa.errors import PerturbQAError
from perturbqa.human.sheet import Row

_FORM = "Answer.taskAnswers"  # from a form without answer-format="flatten-objects"
LAYOUTS = [("Input.task_id", "WorkerId", "Answer.span"), ("Input.task_id", "WorkerId", _FORM)]


def volunteers_cells(row: Row) -> list[str]:
    """The task's id, the person, the span and its text, as a volunteer's file has them."""
    span, text = row["Answer.span"], row["Answer.text"]
    if row[_FORM] and not span:
        try:
            (fields,) = json.loads(row[_FORM])
            span, text = str(fields.get("span", "")), str(fields.get("text", ""))
        except (ValueError, TypeError, AttributeError):
            raise PerturbQAError(f"{row.place}: {_FORM} is not a JSON list of one object") from None
    return [row["Input.task_id"], row["WorkerId"], *("" if cell == "{}" else cell for cell in (span, text))]


def is_rejected(row: Row) -> bool:
    """A requester marks the Reject column before uploading it; the status changes only afterwards."""
    return row["AssignmentStatus"].casefold() == "rejected" or bool(row["Reject"])
