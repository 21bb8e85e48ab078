"""The audit's HTML. Templates escape whatever they are given, so users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.display.html import Html
from perturbqa.perturbations.registry import PERTURBATIONS

_VIEWS = {
    "del_func": "Function words deleted",
    "del_que": "Question deleted",
    "shuf_word": "Words shuffled",
    "shuf_sent": "Sentences shuffled",
    "near_miss": "Names and numbers swapped",
    "near_miss_local": "Names and numbers of the answer's sentence swapped",
    "mlm_question": "A question's word replaced",
    "del_answer": "Answer deleted",
}


def label(view: str) -> str:
    is_ours = view in _VIEWS and view not in PERTURBATIONS.known()
    return f"{_VIEWS[view] if is_ours else 'Your perturbation'} ({view})"


def render(name: str, **values: Any) -> Html:
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return Html(environment.get_template(name).render(label=label, **values))
