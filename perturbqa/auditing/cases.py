"""The worst cases of an audit: the text before and after, with the model's answer marked."""

from html import escape

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import Repeat
from perturbqa.data.example import Span
from perturbqa.display.html import Html, join, marked, paragraph
from perturbqa.perturbations.view import CLEAN

_PER_VIEW = 3
_AROUND = 350  # characters shown on each side of the answer


def worst_cases(audit: Audit) -> Html:
    views = {name: view.repeats for name, view in audit.views.items() if name != CLEAN}
    if None in views.values():
        return paragraph(
            "Stored records hold no text, so repeated answers and the worst cases need an audit of your own."
        )
    parts = [paragraph("The repeated answers that the model was surest of. Its answer is marked.", "The worst cases.")]
    for name, repeats in views.items():
        parts += [_case(name, repeat) for repeat in (repeats or [])[:_PER_VIEW]]
        if not repeats:
            parts.append(paragraph("No answer was repeated.", f"{name}:"))
    return join(parts)


def _case(view: str, repeat: Repeat) -> Html:
    before, after = repeat.perturbed.original, repeat.perturbed
    accepted = "; ".join(dict.fromkeys(before.answers))
    sides = (
        _side(f"clean, confidence {repeat.clean_confidence:.2f}", before.question, before.context, repeat.clean_span),
        _side(f"{view}, confidence {repeat.confidence:.2f}", after.question, after.context, repeat.span),
    )
    heading = paragraph(f"question {before.id}, whose accepted answer is: {accepted}", f"{view}:")
    return heading + Html(f'<div class="pair">{"".join(sides)}</div>')


def _side(title: str, question: str, context: str, span: Span) -> str:
    first, last = max(span[0] - _AROUND, 0), span[1] + _AROUND
    excerpt = marked(context[first:last], (span[0] - first, span[1] - first))
    return (
        f'<div><p class="note"><small>{escape(title)}</small></p>'
        f'<p dir="auto"><em>{escape(question or "(no question)")}</em></p>'
        f'<p class="passage" dir="auto">{"… " * (first > 0)}{excerpt}{" …" * (last < len(context))}</p></div>'
    )
