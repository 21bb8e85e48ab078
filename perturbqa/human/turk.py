"""Result files that were downloaded from Mechanical Turk before it closed."""

import json

from perturbqa.errors import PerturbQAError
from perturbqa.human.sheet import Row

_FORM = "Answer.taskAnswers"  # from a form without answer-format="flatten-objects"
_EMPTY_FIELD = "{}"
LAYOUTS = [("Input.task_id", "WorkerId", "Answer.span"), ("Input.task_id", "WorkerId", _FORM)]


def as_volunteers_row(row: Row) -> dict[str, str]:
    """Return the cells of a row under the names that a volunteer's file gives them."""
    span = row["Answer.span"]
    text = row["Answer.text"]
    if row[_FORM] and not span:
        try:
            (fields,) = json.loads(row[_FORM])
            span = str(fields.get("span", ""))
            text = str(fields.get("text", ""))
        except (ValueError, TypeError, AttributeError):
            raise PerturbQAError(f"{row.place}: {_FORM} is not a JSON list of one object") from None
    return {
        "task_id": row["Input.task_id"],
        "person": row["WorkerId"],
        "span": "" if span == _EMPTY_FIELD else span,
        "text": "" if text == _EMPTY_FIELD else text,
    }


def is_rejected(row: Row) -> bool:
    """Say whether the assignment is rejected. A requester marks the Reject column first, and the status follows."""
    return row["AssignmentStatus"].casefold() == "rejected" or bool(row["Reject"])
