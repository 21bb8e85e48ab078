"""The two pages that share the span picker. Each holds its own scripts and styles."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.human.tasks import Kit, Task

ASSETS = Path(__file__).parent / "assets"

_templates = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)


def volunteer_page(kit: Kit) -> str:
    study = {"id": kit.study, "tasks": [task.shown() for task in kit.tasks]}
    return _templates.get_template("volunteer.html").render(study=study)


def try_it_markup(tasks: Sequence[Task], questions: Mapping[str, str] | None = None) -> str:
    """Unlike the volunteer's page, this holds the gold answers, since it scores in the reader's browser.

    `questions` are the undamaged ones, by id. The results show them, or else those of the tasks.
    """
    items = [
        task.shown()
        | task.model_dump(include={"view", "gold", "before_spacing"})
        | {"asked": (questions or {}).get(task.question_id, task.question)}
        for task in tasks
    ]
    return _templates.get_template("try_it.html").render(items=items)
