"""The audit's HTML. Templates escape whatever they are given, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.display.html import Html

_VIEWS = {
    "del_func": "Function words deleted",
    "del_que": "Question deleted",
    "shuf_word": "Words shuffled",
    "shuf_sent": "Sentences shuffled",
}


def label(view: str) -> str:
    return f"{_VIEWS.get(view, 'Your perturbation')} ({view})"


def render(name: str, **values: Any) -> Html:
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return Html(environment.get_template(name).render(label=label, **values))
