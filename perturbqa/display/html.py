"""What notebooks display. Every string that passes through here is escaped, so users' text stays text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import pandas as pd

from perturbqa.data.example import Span
from perturbqa.intervals import Interval

# Without these classes, MathJax would typeset whatever lies between two dollar signs of a passage.
NOT_MATH = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Html:
    """Markup that a notebook displays. Whoever makes one has escaped its text."""

    markup: str

    def __add__(self, other: "Html") -> "Html":
        return Html(self.markup + other.markup)

    def __repr__(self) -> str:
        return "<perturbqa output; needs an HTML display>"

    def _repr_html_(self) -> str:
        return f'<div class="perturbqa {NOT_MATH}">{self.markup}</div>'


def join(parts: Iterable[Html]) -> Html:
    """Return the parts, one after another."""
    return sum(parts, Html(""))


def paragraph(text: str, lead: str = "") -> Html:
    """Return a paragraph, which may open with a `lead` in bold."""
    bold = f"<strong>{escape(lead)}</strong> " if lead else ""
    return Html(f"<p>{bold}{escape(text)}</p>")


def bullets(items: Iterable[str]) -> Html:
    """Return a list with a bullet for each item."""
    return Html(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")


def code(text: str) -> Html:
    """Return a paragraph of code, such as a command."""
    return Html(f"<p><code>{escape(text)}</code></p>")


def folded(summary: str, content: Html) -> Html:
    """Return one line, which opens to show the content."""
    return Html(f'<details class="run"><summary>{escape(summary)}</summary>{content.markup}</details>')


def listed(items: Iterable[str]) -> str:
    """Join words as a sentence does: "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def marked(text: str, span: Span) -> str:
    """Return the markup of a text with one span highlighted."""
    start, end = span
    before = escape(text[:start])
    inside = escape(text[start:end])
    after = escape(text[end:])
    return f"{before}<mark>{inside}</mark>{after}" if inside else before + after


def with_interval(interval: Interval, spec: str) -> str:
    """Spell a value with its interval. Every page does so here, so that a result has one spelling."""
    if math.isnan(interval.value):
        return "–"
    spec = spec.replace(".", "z.")  # no -0.0
    if math.isnan(interval.low):
        return f"{interval.value:{spec}}"
    return f"{interval.value:{spec}} [{interval.low:{spec}},\u00a0{interval.high:{spec}}]"


def table(frame: pd.DataFrame, title: str, note: str = "") -> Html:
    """Return a titled table of ready-made strings, which scrolls sideways."""
    flat = frame.rename_axis(columns=None).reset_index()
    body = flat.to_html(index=False, escape=True, border=0, na_rep="–", justify="right")
    footer = f'<p class="note"><small>{escape(note)}</small></p>' if note else ""
    return Html(
        f'<p class="title"><strong>{escape(title)}</strong></p>'
        f'<div class="scrolls" style="overflow-x:auto;--columns:{len(flat.columns) - 1}">{body}</div>{footer}'
    )
