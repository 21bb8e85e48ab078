"""The batch file for Mechanical Turk, which pasted each cell into the template as HTML.

Turk has closed. Exports still hold its two files, for the programs that expect them.
"""

import csv
import io
import re
from collections.abc import Sequence

from perturbqa.human.tasks import Task

# Markup, Turk's ${...}, all but printable ASCII (Turk refuses emoji), and spaces that might be trimmed.
_UNSAFE = re.compile(r"""[&<>"$\\{}]|[^ -~]|(?<= ) | \Z""")
# What no spreadsheet takes for a formula, number, date or truth value.
_PROSE = re.compile(r"[A-Za-z](?:.{40}|.*\?)", re.DOTALL)
_SPREADSHEET_CELL_LIMIT = 32_767


def batch_csv(tasks: Sequence[Task]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(["task_id", "question", "passage"])
    writer.writerows([task.id, html_cell(task.question), html_cell(task.context)] for task in tasks)
    return text.getvalue()


def html_cell(text: str) -> str:
    """ASCII that a browser shows as `text`, character for character, and that a spreadsheet leaves alone."""
    if text and not _PROSE.match(text):
        return f"&#{ord(text[0])};{_escape(text[1:])}"
    return _escape(text)


def oversized(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if len(html_cell(task.context)) > _SPREADSHEET_CELL_LIMIT]


def _escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"&#{ord(match[0])};", text)
