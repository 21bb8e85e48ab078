"""What was read from a data file: its examples, and a report of what was repaired or left out."""

from dataclasses import astuple, dataclass, field

from perturbqa.data.answers import MOVED
from perturbqa.data.example import Example
from perturbqa.data.scripts import has_own_marks
from perturbqa.data.values import printable
from perturbqa.files import digest

UNLOCATED = "questions whose answer has no place in the context, scored but not trained on"
UNANSWERABLE = "questions marked as unanswerable, skipped"
NO_ANSWER = "questions without an answer, skipped"
NO_QUESTION = "rows without a question, skipped"
NO_CONTEXT = "rows without a context, skipped"


@dataclass
class Reading:
    """The result of `perturbqa.read`."""

    examples: list[Example] = field(default_factory=list)
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # the file's name for each of our columns
    findings: dict[str, list[str]] = field(default_factory=dict)  # what happened, and to which ids or lines
    remarks: list[str] = field(default_factory=list)  # about the whole file
    # Whether a rule applied that an earlier release lacked, so that its records may be of other examples.
    used_newer_rule: bool = False

    @property
    def revision(self) -> str:
        """What a record's key holds beside the file's checksum, so that no run on other examples is reused.

        It is empty for a file that every release has read alike.
        """
        revision = digest(list(map(_fields, self.examples))) if self.used_newer_rule else ""
        # Such text is split at its own marks whatever the language setting, so the key of a view does not show it.
        texts = {text for example in self.examples for text in (example.question, example.context)}
        return f"{revision}-marks" if any(map(has_own_marks, texts)) else revision

    @property
    def repaired(self) -> list[str]:
        """The question's id for each answer whose offset was moved."""
        return self.findings.get(MOVED, [])

    @property
    def unlocated(self) -> list[str]:
        """The ids of the questions whose answer has no place in the context."""
        return self.findings.get(UNLOCATED, [])

    @property
    def skipped(self) -> list[str]:
        """The ids of the questions that are not among the examples."""
        reasons = (NO_ANSWER, UNANSWERABLE, NO_QUESTION, NO_CONTEXT)
        return [question_id for reason in reasons for question_id in self.findings.get(reason, [])]

    def add_finding(self, finding: str, id_or_line: str) -> None:
        self.findings.setdefault(finding, []).append(id_or_line)

    def notes(self, shown: int = 1) -> list[str]:
        """Return a line for each remark and each kind of finding, with its count and its first `shown` ids."""
        notes = list(self.remarks)
        for finding, ids in self.findings.items():
            first_ids = list(dict.fromkeys(ids))[:shown]
            notes.append(f"{finding}: {len(ids):,} (first: {', '.join(map(printable, first_ids))})")
        return notes


def _fields(example: Example) -> tuple[object, ...]:
    """Empty options are left off, as in the keys that were stored before examples had options."""
    return astuple(example) if example.options else astuple(example)[:-1]
