"""The worst cases of an audit: the text before and after, with the model's answer marked."""

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.templates import render
from perturbqa.display.html import Html

_PER_VIEW = 3
_AROUND = 350  # characters shown on each side of the answer


def worst_cases(audit: Audit) -> Html:
    surest = {name: view.cases[:_PER_VIEW] for name, view in audit.views.items() if view.cases}
    is_without_text = all(view.cases is None for view in audit.views.values())
    return render("cases.html", surest=surest, is_without_text=is_without_text, around=_AROUND)
