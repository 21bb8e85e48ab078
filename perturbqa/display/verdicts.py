"""The table of claims: each in a line, with its verdict and a link to its chapter."""

from html import escape

import pandas as pd

from perturbqa.display.html import Html
from perturbqa.results.rules import FAILS, HOLDS

# A claim's statement, and its chapter with the name of that.
STATEMENTS = {
    "ood": ("Doubt does not help in other domains", "other_domains", "Table 5"),
    "adversarial": ("Nor does it help against distracting sentences", "adversarial", "Table 6"),
    "degraded": ("Sometimes it does harm", "other_domains", "Table 5"),
    "humans": ("Ordinary models beat people on destroyed input", "human_evaluation", "Table 4"),
    "seen": ("A model learns to doubt the damage that it is trained on", "cross_perturbation", "Table 3"),
    "unseen": ("It often stays sure on other damage", "cross_perturbation", "Table 3"),
    "all": ("Training on all four kinds teaches all four", "cross_perturbation", "Table 3"),
    "clean": ("Accuracy on intact questions is unharmed", "cross_perturbation", "Table 4"),
    "encoder": ("RoBERTa can learn shuffled sentences, and BERT cannot", "cross_perturbation", "Table 3"),
}
_IN_BOOK = 'class="in-book" style="display:none"'  # the book's style sheet shows these links, which work only there


def verdict_table(claims: pd.DataFrame) -> Html:
    """From `results.claims`, with a column for each model."""
    header = "".join(f"<th>Ours: {escape(model)}</th>" for model in claims["model"].unique())
    lines = []
    for name, own in claims.groupby("claim", sort=False):
        statement, chapter, table = STATEMENTS[str(name)]
        cells = "".join(_cell(cases["verdict"]) for _, cases in own.groupby("model", sort=False))
        lines.append(f'<tr><td>{statement}</td>{cells}<td {_IN_BOOK}><a href="{chapter}.html">{table}</a></td></tr>')
    head = f"<thead><tr><th>The paper's claim</th>{header}<th {_IN_BOOK}>See</th></tr></thead>"
    return Html(f'<table class="claims">{head}<tbody>{"".join(lines)}</tbody></table>')


def _cell(verdicts: pd.Series) -> str:
    """A claim about each perturbation has a verdict for each."""
    if verdicts.nunique() == 1:
        verdict = verdicts.iloc[0]
        return f'<td class="{ {HOLDS: "holds", FAILS: "fails"}.get(verdict, "open") }">{verdict}</td>'
    return f'<td class="open">holds for {(verdicts == HOLDS).sum()} of {len(verdicts)}</td>'
