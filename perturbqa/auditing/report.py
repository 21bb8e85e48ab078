"""An audit as a summary for the terminal, and as HTML. Both begin with the findings, and the tables follow."""

import math
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import SCORES, Answer, Case
from perturbqa.auditing.tables import SHOWN_SHARES, beside_paper, changes_frame, measures_frame
from perturbqa.auditing.wording import QUESTION, Wording, scores_legend, subject_of, view_label
from perturbqa.data.example import Example, Span
from perturbqa.display.html import Html, table
from perturbqa.files import write_bytes
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import PAPER_CEILING

_SUMMARY_WIDTH = 100
_CASES_PER_VIEW = 3
_EXCERPT_CHARACTERS = 700  # how much of a passage is shown around an answer
_PAPERS_F1_NOTE = (
    "The paper's models, trained with no entropy term, are scored on all of SQuAD dev, and its human readers on "
    "200 questions for each perturbation. Its shuf_word scores may come from a harder shuffle: keep_answer=false."
)
_NOT_COMPARABLE = (
    "This model abstains, and the paper's were not trained to. Abstaining lowers entropy, so these do not compare."
)


def summary(audit: Audit) -> str:
    """Write an audit as plain text, for a terminal."""
    wording = Wording.of(audit)
    paragraphs = [f"{QUESTION}\n{wording.subject}", _aligned(wording.findings)]
    paragraphs += [_wrapped(text) for text in (wording.how_to_read, wording.about_options, wording.about_reuse) if text]
    paragraphs += [_wrapped(f"Warning: {warning}") for warning in wording.warnings]

    groups = (SCORES, SHOWN_SHARES)
    paragraphs += [_as_text(measures_frame(audit, measures)) for measures in groups]
    paragraphs.append(_wrapped(f"{wording.scores_legend} {wording.shares_legend}"))
    if audit.baseline:
        paragraphs.append(f"The baseline, {audit.baseline.model}:")
        paragraphs += [_as_text(measures_frame(audit.baseline, measures)) for measures in groups]
        paragraphs.append(f"Minus {audit.baseline.model}:")
        paragraphs += [_as_text(changes_frame(audit, measures)) for measures in groups]
    if audit.is_on_squad_dev:
        paragraphs.append(f"F1 beside the paper's Table 4:\n{_as_text(beside_paper(audit, 'f1'))}")

    number_of_questions = audit.facts[1]
    paragraphs.append("\n".join([number_of_questions, *wording.data_notes]))
    return "\n\n".join(paragraphs).replace("\N{NO-BREAK SPACE}", " ")


def report(audit: Audit) -> Html:
    """Write an audit as HTML with its styles, for a notebook or a page. It also shows the worst cases."""
    wording = Wording.of(audit)
    tables = [table(measures_frame(audit, SCORES), "Accuracy and doubt", wording.scores_legend)]
    shares = table(measures_frame(audit, SHOWN_SHARES), "Habits of answering", wording.shares_legend)
    if audit.baseline:
        tables += _baseline_tables(audit, audit.baseline)
    if audit.is_on_squad_dev:
        tables += _papers_tables(audit)
    tested = [name for name in wording.findings if audit.views[name].cases]
    worst_cases = {name: _surest(audit.views[name].cases) for name in tested}
    return _render(
        "report.html",
        audit=audit,
        question=QUESTION,
        wording=wording,
        tables=tables,
        shares=shares,
        worst_cases=worst_cases,
    )


def write_page(audit: Audit, folder: str | Path) -> Path:
    """Write the report into the folder as one HTML file, which loads nothing and runs no script. Returns its path."""
    page = _render("page.html", title=f"Audit of {subject_of(audit)}", report=report(audit))
    content = page.markup.encode(errors="replace")
    path = _page_path(Path(folder).expanduser(), content)
    write_bytes(path, content)
    return path


def _page_path(folder: Path, content: bytes) -> Path:
    """The page that has this content already, or else a new name. Any other page may be one that the user needs."""
    for path in sorted(folder.glob("audit*.html")):
        if path.is_file() and path.read_bytes() == content:
            return path
    path = folder / "audit.html"
    number = 1
    while os.path.lexists(path):
        number += 1
        path = folder / f"audit-{number}.html"
    return path


def _aligned(findings: Mapping[str, str]) -> str:
    """A line for each perturbation, with the findings starting in one column."""
    labels = {name: f"{view_label(name)}:" for name in findings}
    width = max(map(len, labels.values()), default=0)
    return "\n".join(f"{labels[name].ljust(width)} {finding}" for name, finding in findings.items())


def _wrapped(text: str) -> str:
    return textwrap.fill(text, width=_SUMMARY_WIDTH, break_on_hyphens=False)


def _as_text(frame: pd.DataFrame) -> str:
    return frame.to_string(index_names=False)


def _render(template: str, **values: object) -> Html:
    # Templates escape whatever they are given, so users' text stays text.
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return Html(environment.get_template(template).render(label=view_label, excerpt=_excerpt, **values))


def _baseline_tables(audit: Audit, baseline: Audit) -> list[Html]:
    baseline_title = f"The baseline, {baseline.model}"
    change_title = f"This model minus {baseline.model}"
    change_note = "95% intervals, paired by question."
    return [
        table(measures_frame(baseline, SCORES), baseline_title, scores_legend(baseline)),
        table(measures_frame(baseline, SHOWN_SHARES), f"{baseline_title}: habits of answering"),
        table(changes_frame(audit, SCORES), change_title, change_note),
        table(changes_frame(audit, SHOWN_SHARES), change_title, change_note),
    ]


def _papers_tables(audit: Audit) -> list[Html]:
    tables = [table(beside_paper(audit, "f1"), "F1, beside the paper's Table 4", _PAPERS_F1_NOTE)]
    has_papers_scale = math.isclose(fmean(audit.views[CLEAN].rows.ceiling), PAPER_CEILING, abs_tol=0.005)
    if audit.kind == "marked" and has_papers_scale:
        note = _NOT_COMPARABLE if audit.ever_abstains else ""
        tables.append(table(beside_paper(audit, "entropy"), "Entropy, beside the paper's Table 3", note))
    return tables


def _surest(cases: Sequence[Case]) -> list[Case]:
    """The few cases in which the model was surest of its answer. One in which it abstained is no bad case."""
    answered = [case for case in cases if case.after.text is not None]
    answered.sort(key=lambda case: (-case.after.confidence, not case.is_same))
    return answered[:_CASES_PER_VIEW]


def _excerpt(example: Example, answer: Answer) -> Span:
    """The part of the passage to show: around the model's answer if it stands there, or else around an accepted one."""
    context = example.context
    candidates = [answer.span, _first_mention(answer.text, context), *example.spans]
    candidates += [_first_mention(accepted, context) for accepted in example.answers]
    start, end = next((span for span in candidates if span), (0, 0))
    first = max(start - _EXCERPT_CHARACTERS // 2, 0)
    last = min(first + _EXCERPT_CHARACTERS + end - start, len(context))
    return first, last


def _first_mention(text: str | None, context: str) -> Span | None:
    """Where the text first stands in the context, whatever its case. A whole word is preferred to part of one."""
    pattern = re.escape((text or "").strip(" ."))
    if not pattern:
        return None
    match = re.search(rf"(?i)(?<!\w){pattern}(?!\w)", context) or re.search(f"(?i){pattern}", context)
    return match.span() if match else None
