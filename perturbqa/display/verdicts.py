"""The table of claims: each in a line, with its verdict and a link to its chapter."""

from html import escape

import pandas as pd

from perturbqa.display.html import Html, join, listed, paragraph
from perturbqa.results.rules import FAILS, HOLDS, NOT_TESTED

# For each claim: its statement, the notebook of its chapter, and the paper's table.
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
# The rules of book/claims.md, in short.
_RULES = {
    "ood": "the change in F1 under “all” is below +1",
    "adversarial": "the change in F1 under “all” is below +1",
    "degraded": "some condition lowers F1 on some set",
    "humans": "F1 under “none” is above that of the paper's people",
    "seen": "over 50% of it is learnt",
    "unseen": "at least half of the other pairs are not learnt",
    "all": "over 50% of each is learnt",
    "clean": "the change in F1 under “all” is above −1",
    "encoder": "RoBERTa learns over 50% and BERT does not",
}
_IN_BOOK = 'class="in-book" style="display:none"'  # the book's style sheet shows these links, which work only there


def verdict_table(claims: pd.DataFrame) -> Html:
    """Show `results.claims` with a row for each claim and a column for each model."""
    header = "".join(f"<th>Ours: {escape(model)}</th>" for model in claims["model"].unique())
    lines = []
    for name, rows in claims.groupby("claim", sort=False):
        statement, chapter, table = STATEMENTS[str(name)]
        cells = "".join(_cell(cases["verdict"]) for _, cases in rows.groupby("model", sort=False))
        lines.append(f'<tr><td>{statement}</td>{cells}<td {_IN_BOOK}><a href="{chapter}.html">{table}</a></td></tr>')
    head = f"<thead><tr><th>The paper's claim</th>{header}<th {_IN_BOOK}>See</th></tr></thead>"
    return Html(f'<table class="claims">{head}<tbody>{"".join(lines)}</tbody></table>')


def verdicts_in_words(claims: pd.DataFrame) -> Html:
    """Show `results.claims` as a paragraph for each claim that the runs test."""
    paragraphs = []
    tested = claims[claims["verdict"] != NOT_TESTED]
    for name, rows in tested.groupby("claim", sort=False):
        statement, _, _ = STATEMENTS[str(name)]
        by_model = rows.groupby("model", sort=False)["verdict"]
        verdicts = listed(f"{_overall(cases)} ({model})" for model, cases in by_model)
        rule = f"It holds if, over the whole interval, {_RULES[str(name)]}."
        paragraphs.append(paragraph(f"{verdicts}. {rule}", f"The paper's claim “{statement}”:"))
    if not paragraphs:
        return paragraph("This page's claims need runs of the conditions “none” and “all”.", "No verdict.")
    return join(paragraphs)


def _overall(verdicts: pd.Series) -> str:
    """Sum up the verdicts on a claim's cases, such as one for each perturbation."""
    if verdicts.nunique() == 1:
        return verdicts.iloc[0]
    return f"holds for {(verdicts == HOLDS).sum()} of {len(verdicts)}"


def _cell(verdicts: pd.Series) -> str:
    verdict = _overall(verdicts)
    style = {HOLDS: "holds", FAILS: "fails"}.get(verdict, "open")
    return f'<td class="{style}">{verdict}</td>'
