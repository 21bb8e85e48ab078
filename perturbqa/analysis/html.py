"""What notebooks display. Every string that passes through here is escaped, so users' text stays text."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import pandas as pd

# Without these classes, MathJax would typeset whatever lies between two dollar signs of a passage.
_NOT_MATH = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Html:
    markup: str

    def __add__(self, other: "Html") -> "Html":
        return Html(self.markup + other.markup)

    def __repr__(self) -> str:
        return "<perturbqa output; needs an HTML display>"

    def _repr_html_(self) -> str:
        return f'<div class="perturbqa {_NOT_MATH}">{self.markup}</div>'


def join(parts: Iterable[Html]) -> Html:
    return sum(parts, Html(""))


def paragraph(text: str, lead: str = "") -> Html:
    return Html(f"<p>{f'<strong>{escape(lead)}</strong> ' if lead else ''}{escape(text)}</p>")


def table(frame: pd.DataFrame, title: str, note: str = "") -> Html:
    """A titled table of ready-made strings. It scrolls sideways on a narrow screen."""
    flat = frame.rename_axis(columns=None).reset_index()
    body = flat.to_html(index=False, escape=True, border=0, na_rep="–", justify="right")
    body = body.replace(" ± ", "\u00a0±\u00a0")  # cells may wrap, but not here
    footer = f'<p class="note"><small>{escape(note)}</small></p>' if note else ""
    return Html(
        f'<p class="title"><strong>{escape(title)}</strong></p><div style="overflow-x:auto">{body}</div>{footer}'
    )
