"""The two pages that share the span picker. Each holds its own scripts and styles."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.human.tasks import Kit, Task

ASSETS = Path(__file__).parent / "assets"

_templates = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)


def volunteer_page(kit: Kit) -> str:
    """Return the whole page on which volunteers answer. It holds no gold answer."""
    study = {"id": kit.study, "tasks": [task.shown() for task in kit.tasks]}
    return _templates.get_template("volunteer.html").render(study=study)


def try_it_markup(tasks: Sequence[Task], questions: Mapping[str, str] | None = None) -> str:
    """Return the HTML in which a reader of the book tries the tasks. It holds the gold answers, to score them.

    `questions` are the undamaged questions, by id, which the results show in place of the perturbed ones.
    """
    items = [
        task.shown()
        | task.model_dump(include={"view", "gold", "before_spacing"})
        | {"asked": (questions or {}).get(task.question_id, task.question)}
        for task in tasks
    ]
    return _templates.get_template("try_it.html").render(items=items)
