"""An audit as a summary for the terminal, and as HTML."""

import math
import textwrap
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.cases import worst_cases
from perturbqa.auditing.measures import CONFIDENT, MEASURES
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, box, bullets, join, table, with_interval
from perturbqa.files import write_bytes
from perturbqa.intervals import Interval
from perturbqa.perturbations.registry import PAPER
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import PAPER_CEILING, untreated_table
from perturbqa.study.search import ENTROPY_MARGIN

PAGE = "audit.html"
_SCORES, _HABITS = list(MEASURES)[:3], list(MEASURES)[3:]
_NO_VALUE = "–"
_REPEATS = (
    "Same answer: as on the clean input, among the questions that the perturbation changed. Sure: with a confidence "
    f"of {CONFIDENT} or more."
)
_ABSTAINS = "Abstains: prefers the first position, which means no answer, to its best span."
_VIEWS = {
    "del_func": "with function words deleted",
    "del_que": "with the question deleted",
    "shuf_word": "with the words of each sentence shuffled",
    "shuf_sent": "with the sentences shuffled",
}


def summary(audit: Audit) -> str:
    tables = [_values(audit, _SCORES), _values(audit, _HABITS)]
    parts = [f"{audit.model} on {title_of(audit.data.name)}, with 95% intervals\n{audit.facts[1]}"]
    parts += [frame.to_string(index_names=False) for frame in tables] + [textwrap.fill(_legend(audit), 100)]
    if audit.baseline:
        parts.append(f"Minus {audit.baseline.model}:")
        parts += [_changes(audit, measures).to_string(index_names=False) for measures in (_SCORES, _HABITS)]
    if audit.is_on_squad_dev:
        parts.append(f"F1 beside the paper's Table 4:\n{_beside_paper(audit, 'f1').to_string(index_names=False)}")
    parts += [f"Warning: {warning}" for warning in _warnings(audit)]
    return "\n\n".join(parts).replace("\u00a0", " ")


def report(audit: Audit) -> Html:
    ceiling = fmean(audit.views[CLEAN].rows.ceiling)
    scale = (
        f"Entropy is in nats, from 0 for certainty to {ceiling:.2f} for none. Confidence is the probability of the "
        "predicted span. Brackets are 95% intervals over questions."
    )
    warnings = _warnings(audit)
    parts = [
        box([bullets(warnings, "Note:")] if warnings else []),
        bullets(_in_words(audit)),
        table(_values(audit, _SCORES), "This audit: accuracy and doubt", scale),
        table(_values(audit, _HABITS), "This audit: habits of answering", _legend(audit)),
    ]
    if audit.baseline:
        title, note = f"This model minus {audit.baseline.model}", "95% intervals, paired by question."
        parts += [table(_changes(audit, measures), title, note) for measures in (_SCORES, _HABITS)]
    if audit.is_on_squad_dev:
        parts += _papers_tables(audit, ceiling)
    return join([*parts, worst_cases(audit), bullets(audit.facts, "How this was made:")])


def write_page(audit: Audit, folder: Path) -> Path:
    """One file that needs no network, and may load nothing and run no script."""
    title = escape(f"Audit of {Path(audit.model).name} on {title_of(audit.data.name)}")
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{title}</title><style>{style}</style></head><body><h1>{title}</h1>"
        "<p>Each question was asked as it is, and again after its text was destroyed. A model that still answers, and "
        f"is sure, did not need what was removed.</p>{report(audit).markup}</body></html>\n"
    )
    write_bytes(folder / PAGE, page.encode(errors="replace"))
    return folder / PAGE


def _in_words(audit: Audit) -> list[str]:
    sentences = [f"On clean questions, F1 is {audit.views[CLEAN].values('f1').mean():.1f}."]
    for name, view in list(audit.views.items())[1:]:
        sentence = (
            f"{_VIEWS.get(name, 'Under your perturbation').capitalize()} ({name}), it is {view.values('f1').mean():.1f}"
        )
        if len(sure := view.values("repeats_confidently")):
            sentence += f", and the model is sure of the same answer on {np.count_nonzero(sure):,} of {len(sure):,}"
        sentences.append(sentence + ".")
    return sentences


def _legend(audit: Audit) -> str:
    has_repeats = any(len(view.values("repeats")) for view in audit.views.values())
    return f"{_REPEATS} {_ABSTAINS}" if has_repeats else _ABSTAINS


def _warnings(audit: Audit) -> list[str]:
    others = audit.baseline.warnings if audit.baseline else []
    warnings = [*audit.warnings, *(f"Of the baseline: {text}" for text in others if text not in audit.warnings)]
    if (rise := audit.change(CLEAN, "entropy")) and rise.low > ENTROPY_MARGIN:
        warnings.append(
            f"On clean questions too, entropy is {rise.value:.1f} above the baseline's. "
            "Only a rise beyond that shows that the model notices a perturbation."
        )
    return warnings


def _values(audit: Audit, measures: Sequence[str]) -> pd.DataFrame:
    return _frame(audit, measures, lambda view, measure: audit.views[view].interval(measure), "")


def _changes(audit: Audit, measures: Sequence[str]) -> pd.DataFrame:
    return _frame(audit, measures, audit.change, "+")


def _frame(
    audit: Audit, measures: Sequence[str], find: Callable[[str, str], Interval | None], sign: str
) -> pd.DataFrame:
    def cell(view: str, measure: str) -> str:
        interval = find(view, measure)
        return with_interval(interval, f"{sign}.{MEASURES[measure].decimals}f") if interval else _NO_VALUE

    columns = {MEASURES[measure].title: [cell(view, measure) for view in audit.views] for measure in measures}
    frame = pd.DataFrame(columns, pd.Index(list(audit.views), name="view"))
    return frame.loc[:, (frame != _NO_VALUE).any()]


def _papers_tables(audit: Audit, ceiling: float) -> list[Html]:
    note = (
        "The paper's models, trained with no entropy term, are scored on all of SQuAD dev, and its human readers on "
        "200 questions for each perturbation. Its shuf_word scores may come from a harder shuffle: keep_answer=false."
    )
    tables = [table(_beside_paper(audit, "f1"), "F1, beside the paper's Table 4", note)]
    if math.isclose(ceiling, PAPER_CEILING, abs_tol=0.005):
        note = "Abstaining lowers entropy, and the paper's models were not trained to abstain."
        tables.append(table(_beside_paper(audit, "entropy"), "Entropy, beside the paper's Table 3", note))
    return tables


def _beside_paper(audit: Audit, measure: str) -> pd.DataFrame:
    views = [view for view in audit.views if view in (CLEAN, *PAPER)]
    papers = untreated_table(4 if measure == "f1" else 3)
    columns = {"this model": [audit.views[view].values(measure).mean() for view in views]}
    columns |= {f"paper: {name}": list(papers.loc[views, name]) for name in papers}
    frame = pd.DataFrame(columns, pd.Index(views, name="view"))
    return frame.map(lambda value: f"{value:.{MEASURES[measure].decimals}f}")
