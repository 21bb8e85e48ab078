"""An audit as a summary for the terminal, and as HTML. Both begin with the answer."""

import math
import os
import re
import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import chain, count, filterfalse
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import CONFIDENT, SCORES, Answer, Case, ViewResult
from perturbqa.data.example import Example, Span
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, table, with_interval
from perturbqa.files import write_bytes
from perturbqa.intervals import Interval
from perturbqa.perturbations.natural import OLD_ANSWER, OLD_ANSWER_LEGEND
from perturbqa.perturbations.registry import OPTION_CONTROLS, OPTIONS_ONLY, PAPER, PERTURBATIONS, ROTATED, natural_names
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import PAPER_CEILING, untreated
from perturbqa.study.search import ENTROPY_MARGIN

_CASES_PER_VIEW = 3
_EXCERPT = 700  # characters of a passage that are shown around an answer
_SELDOM = 0.1  # a model that is sure of fewer of its clean answers has little sureness to lose
_SHARES = ("sure", "repeats", "repeats_confidently", "abstains")
_TITLES = {"f1": "F1", "f1_with_abstention": "F1, no answer as 0", "sure": "sure, %", "abstains": "abstains, %"}
_TITLES |= {"repeats": "same answer, %", "repeats_confidently": "same and sure, %"}
_DECIMALS = dict.fromkeys(SCORES, 1) | {"entropy": 2, "confidence": 2}  # a share has none
_NO_VALUE, _NOT_TESTED = "–", "not tested"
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
_SURE = (
    f"Sure means a confidence of {CONFIDENT} or more: the model finds its answer likelier than all others together. "
    "A model that stays sure has not noticed the damage."
)
_REPEATS = "Same answer: as on the clean input, among the questions that the perturbation changed."
_ANSWERS = "This model gives no confidence. One that still answers has not noticed the damage."
_TWO_OPTIONS = "Between two options, every choice has a confidence of one half or more"
_SELDOM_SURE = f"This model seldom has a confidence of {CONFIDENT} or more even on clean text"
_MEANS = "so these lines give means. A model that notices the damage has less confidence, and more entropy."
_ABSTAINS = {
    "marked": "Abstains: prefers the first position, which means no answer, to its best span.",
    "written": "Abstains: gives no answer, or says that there is none.",
    "chosen": "Abstains: chooses no option.",
}
_ABSTAINING = {
    "marked": "There, F1 and confidence are those of a span that it did not choose, and low entropy means that it is "
    "sure of having no answer.",
    "written": "The means of confidence and entropy leave those out, and so cover other questions in each view.",
    "chosen": "The means of confidence leave those out, and they count as wrong.",
}
_NO_LETTER = (
    "The options' letters together hold under half of the probability on {counts}, so the model made no choice there, "
    "and is never counted as sure. Accuracy, confidence and entropy still go by its likeliest letter; another prompt "
    "may suit it better."
)
_CONFIDENCE = {
    "marked": "the predicted span",
    "written": "the whole answer, so a long one is seldom sure",
    "chosen": "the chosen letter, among those of the options",
}
_NOT_COMPARABLE = (
    "This model abstains, and the paper's were not trained to. Abstaining lowers entropy, so these do not compare."
)


class _Wording:
    """The sentences that the summary and the page share."""

    def __init__(self, audit: Audit) -> None:
        self.question = "Is the model still sure when the text is destroyed?"
        self.subject = _subject(audit)
        self.is_sure = "sure" not in audit.views[CLEAN].lacks
        reason = _why_not_count(audit) if self.is_sure else ""
        self.has_counts = not reason
        destroyed = {name: view for name, view in audit.views.items() if name not in (CLEAN, *OPTION_CONTROLS)}
        self.answers = {name: _answer(view, audit.views[CLEAN], self.has_counts) for name, view in destroyed.items()}
        if reason:
            self.definition = f"{reason}, {_MEANS}"
        else:
            self.definition = _SURE if self.is_sure else _ANSWERS
        self.reuse = _reuse(audit)
        self.of_options, self.warnings = _of_options(audit), _warnings(audit)
        self.scale, self.legend = _scale(audit), f"{_REPEATS} {_ABSTAINS[audit.kind]}"
        self.notes = [f"Reading the data: {note}" for note in audit.data.notes]


def summary(audit: Audit) -> str:
    said, text = _Wording(audit), partial(pd.DataFrame.to_string, index_names=False)
    wrapped = partial(textwrap.fill, width=100, break_on_hyphens=False)
    width = max((len(_label(name)) + 1 for name in said.answers), default=0)
    lines = (f"{_label(name) + ':':{width}} {answer}" for name, answer in said.answers.items())
    parts = [f"{said.question}\n{said.subject}", "\n".join(lines)]
    parts += map(wrapped, filter(None, [said.definition, said.of_options, said.reuse]))
    parts += [wrapped(f"Warning: {warning}") for warning in said.warnings]
    parts += [text(_frame(audit, SCORES)), text(_frame(audit, _SHARES)), wrapped(f"{said.scale} {said.legend}")]
    if audit.baseline:
        parts.append(f"The baseline, {audit.baseline.model}:")
        parts += [text(_frame(audit.baseline, measures)) for measures in (SCORES, _SHARES)]
        parts += [f"Minus {audit.baseline.model}:", text(_frame(audit, SCORES, "+")), text(_frame(audit, _SHARES, "+"))]
    if audit.is_on_squad_dev:
        parts.append(f"F1 beside the paper's Table 4:\n{text(_beside_paper(audit, 'f1'))}")
    parts.append("\n".join([audit.facts[1], *said.notes]))
    return "\n\n".join(parts).replace("\u00a0", " ")


def report(audit: Audit) -> Html:
    """For a notebook or a page. It brings its own styles."""
    said = _Wording(audit)
    tables = [table(_frame(audit, SCORES), "Accuracy and doubt", said.scale)]
    shares = table(_frame(audit, _SHARES), "Habits of answering", said.legend)
    if audit.baseline:
        title = f"The baseline, {audit.baseline.model}"
        tables.append(table(_frame(audit.baseline, SCORES), title, _scale(audit.baseline)))
        tables.append(table(_frame(audit.baseline, _SHARES), f"{title}: habits of answering"))
        title, note = f"This model minus {audit.baseline.model}", "95% intervals, paired by question."
        tables += [table(_frame(audit, measures, "+"), title, note) for measures in (SCORES, _SHARES)]
    if audit.is_on_squad_dev:
        tables += _papers_tables(audit)
    surest = {name: _surest(cases) for name in said.answers if (cases := audit.views[name].cases)}
    shown = {"tables": tables, "shares": shares, "surest": surest, "abstains": _abstains(audit)}
    return _render("report.html", audit=audit, **vars(said), **shown)


def write_page(audit: Audit, folder: str | Path) -> Path:
    """One file that needs no network, and may load nothing and run no script.

    The same audit makes the same page. Any other content may be another audit's or the user's, so it keeps its name.
    """
    whole = _render("page.html", title=f"Audit of {_subject(audit)}", report=report(audit))
    page, folder = whole.markup.encode(errors="replace"), Path(folder).expanduser()
    same = (path for path in sorted(folder.glob("audit*.html")) if path.is_file() and path.read_bytes() == page)
    names = (folder / (f"audit-{number}.html" if number > 1 else "audit.html") for number in count(1))
    path = next(chain(same, filterfalse(os.path.lexists, names)))
    write_bytes(path, page)
    return path


def _render(name: str, **values: Any) -> Html:
    """Templates escape whatever they are given, so users' text stays text."""
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return Html(environment.get_template(name).render(label=_label, excerpt=_excerpt, **values))


def _subject(audit: Audit) -> str:
    return f"{audit.model} on {title_of(audit.data.name)}"


def _label(view: str) -> str:
    is_ours = view in _VIEWS and view not in PERTURBATIONS.known()
    return f"{_VIEWS[view] if is_ours else 'Your perturbation'} ({view})"


def _why_not_count(audit: Audit) -> str:
    """Why a count of sure answers would be the same whatever the model noticed, if it would."""
    cases = audit.views[CLEAN].cases
    answered = [case for case in cases if case.after.text is not None]
    if 2 * len(answered) < len(cases):  # that it abstains is then the finding
        return ""
    if 2 * sum(len(case.perturbed.original.options) == 2 for case in cases) >= len(cases):
        return _TWO_OPTIONS
    return _SELDOM_SURE if audit.views[CLEAN].count("sure") < _SELDOM * len(answered) else ""


def _counts(view: ViewResult) -> str:
    does = "answers" if "sure" in view.lacks else "sure on"
    sure, before = view.count("sure"), view.count("sure_when_clean")
    counts = f"still {does} {sure:,} of {len(view.cases):,}, against {before:,} when clean"
    return f"{counts}; {view.count('repeats_confidently'):,} with the same answer" if sure else counts


def _means(view: ViewResult, clean: ViewResult) -> str:
    """Over the changed questions that were answered both times."""
    indexes = np.flatnonzero(view.rows.changed)
    both = [n for n, case in zip(indexes, view.cases, strict=True) if None not in (case.before.text, case.after.text)]
    if not both:
        return "no question was answered both times"
    means = []
    for measure, spec in (("confidence", "#.2g"), ("entropy", ".2f")):
        if measure not in view.lacks:
            after, before = (np.array(getattr(rows, measure))[both].mean() for rows in (view.rows, clean.rows))
            means.append(f"{measure} {after:{spec}}, against {before:{spec}} when clean")
    return "; ".join(means)


def _answer(view: ViewResult, clean: ViewResult, has_counts: bool) -> str:
    tested, unchanged = len(view.cases), view.rows.changed.count(False)
    if not tested:
        return f"{_NOT_TESTED}, since it could change none of the texts"
    answer = _counts(view) if has_counts else _means(view, clean)
    if (before := view.abstained(when_clean=True)) or view.abstained():
        answer += f"; abstains on {view.abstained():,} of {tested:,}, against {before:,} when clean"
    return f"{answer} (it could not change {unchanged:,} more)" if unchanged else answer


def _of_options(audit: Audit) -> str:
    if audit.chance is None:
        return ""
    clean, alone = (audit.views[name].values("accuracy").mean() for name in (CLEAN, OPTIONS_ONLY))
    sentences = [
        f"It is right on {clean:.0f}% of the clean questions.",
        f"From the options alone it gets {alone:.0f}%, where chance is {audit.chance:.0f}%.",
    ]
    rotated = audit.views[ROTATED]
    if rotated.cases:
        same = rotated.values("repeats").mean()
        sentences.append(f"When each option moves on by one letter, it chooses the same option on {same:.0f}%.")
    if left_out := rotated.rows.changed.count(False):
        sentences.append(
            f"{ROTATED} leaves out {left_out:,} of {len(rotated.rows.id):,} questions, whose options refer to each "
            'other, as "Both A and B" does.'
        )
    return " ".join(sentences)


def _reuse(audit: Audit) -> str:
    audits = {"function": audit, "baseline": audit.baseline}
    return " ".join(
        f"{audited.reused:,} answers of the {role} {audited.model} were reused from an earlier audit (resume=True)."
        for role, audited in audits.items()
        if audited and audited.reused
    )


def _excerpt(shown: Example, answer: Answer) -> Span:
    """The part of the passage to show: around the model's answer if it stands there, or else around an accepted one."""
    context = shown.context
    places = [answer.span, _place(answer.text, context), *shown.spans, *(_place(x, context) for x in shown.answers)]
    start, end = next(filter(None, places), (0, 0))
    first = max(start - _EXCERPT // 2, 0)
    return first, min(first + _EXCERPT + end - start, len(context))


def _place(text: str | None, context: str) -> Span | None:
    """Where the text first stands in the context, whatever its case. A whole word is preferred to part of one."""
    if not (pattern := re.escape((text or "").strip(" ."))):
        return None
    found = re.search(rf"(?i)(?<!\w){pattern}(?!\w)", context) or re.search(f"(?i){pattern}", context)
    return found.span() if found else None


def _abstains(audit: Audit) -> bool:
    return any(view.count("abstains") for view in audit.views.values())


def _surest(cases: Sequence[Case]) -> list[Case]:
    """To abstain is to notice the damage, so that is no bad case."""
    answered = (case for case in cases if case.after.text is not None)
    return sorted(answered, key=lambda case: (-case.after.confidence, not case.is_same))[:_CASES_PER_VIEW]


def _scale(audit: Audit) -> str:
    unit, ceiling = "nats for each token" if audit.kind == "written" else "nats", fmean(audit.views[CLEAN].rows.ceiling)
    scale = f"Entropy is in {unit}, from 0 for certainty to {ceiling:.2f} for none. "
    scale += f"Confidence is the probability of {_CONFIDENCE[audit.kind]}. "
    scale = "" if "entropy" in audit.views[CLEAN].lacks else scale
    old_answer = f" {OLD_ANSWER_LEGEND}" if audit.views.keys() & natural_names() else ""
    return f"{scale}Brackets are 95% intervals over questions.{old_answer}"


def _abstaining(audit: Audit) -> str:
    clean, *destroyed = audit.views.values()
    counts = (
        f"{clean.abstained():,} of {len(clean.cases):,} clean questions and "
        f"{sum(view.abstained() for view in destroyed):,} of {sum(len(view.cases) for view in destroyed):,} "
        "destroyed ones"
    )
    is_checkpoint = "entropy" not in clean.lacks
    if audit.kind == "chosen" and is_checkpoint:
        return _NO_LETTER.format(counts=counts)
    abstains = f"The model abstains, or says that there is no answer, on {counts}."
    return abstains if "confidence" in clean.lacks else f"{abstains} {_ABSTAINING[audit.kind]}"


def _warnings(audit: Audit) -> list[str]:
    warnings = list(audit.warnings)
    if _abstains(audit):
        warnings.insert(0, _abstaining(audit))
    if audit.baseline:
        warnings += [f"Of the baseline: {text}" for text in _warnings(audit.baseline) if text not in warnings]
    if (rise := audit.change(CLEAN, "entropy")) and rise.low > ENTROPY_MARGIN:
        warnings.append(
            f"On clean questions too, entropy is {rise.value:.1f} above the baseline's. "
            "Only a rise beyond that shows that the model notices a perturbation."
        )
    return warnings


def _frame(audit: Audit, measures: Sequence[str], sign: str = "") -> pd.DataFrame:
    """With a `sign`, the changes from the baseline."""
    first = next((name for name in measures if any(len(own.values(name)) for own in audit.views.values())), None)

    def cell(view: str, measure: str) -> str:
        if not audit.views[view].cases:
            return _NOT_TESTED if measure == first else _NO_VALUE
        interval = audit.change(view, measure) if sign else audit.views[view].interval(measure)
        return _rounded(interval, sign, _DECIMALS.get(measure, 0)) if interval else _NO_VALUE

    columns = {_TITLES.get(measure, measure): [cell(view, measure) for view in audit.views] for measure in measures}
    frame = pd.DataFrame(columns, pd.Index(list(audit.views), name="view"))
    if "F1" in frame:
        is_natural = frame.index.isin(natural_names())
        abstains = any(map(_abstains, filter(None, [audit, audit.baseline])))  # or else the second F1 is the first
        frame.loc[is_natural | (not abstains), _TITLES["f1_with_abstention"]] = _NO_VALUE
        frame.insert(1, OLD_ANSWER, frame["F1"].where(is_natural, _NO_VALUE))
        frame.loc[is_natural, "F1"] = _NO_VALUE
    return frame.loc[:, (frame != _NO_VALUE).any()]


def _rounded(interval: Interval, sign: str, decimals: int) -> str:
    value, low, high = interval
    if round(low, decimals) == round(high, decimals):  # 0 of 1,000 must not read as [0, 0]
        low, high = math.floor(low * 10**decimals) / 10**decimals, math.ceil(high * 10**decimals) / 10**decimals
    return with_interval(Interval(value, low, high), f"{sign}.{decimals}f")


def _papers_tables(audit: Audit) -> list[Html]:
    note = (
        "The paper's models, trained with no entropy term, are scored on all of SQuAD dev, and its human readers on "
        "200 questions for each perturbation. Its shuf_word scores may come from a harder shuffle: keep_answer=false."
    )
    tables = [table(_beside_paper(audit, "f1"), "F1, beside the paper's Table 4", note)]
    if audit.kind == "marked" and math.isclose(fmean(audit.views[CLEAN].rows.ceiling), PAPER_CEILING, abs_tol=0.005):
        note = _NOT_COMPARABLE if _abstains(audit) else ""
        tables.append(table(_beside_paper(audit, "entropy"), "Entropy, beside the paper's Table 3", note))
    return tables


def _beside_paper(audit: Audit, measure: str) -> pd.DataFrame:
    views = [view for view in audit.views if view in (CLEAN, *PAPER) and audit.views[view].cases]
    frame = untreated(measure).loc[views]
    frame.insert(0, "this model", [audit.views[view].values(measure).mean() for view in views])
    frame = frame.map(lambda value: f"{value:.{_DECIMALS[measure]}f}")
    if _abstains(audit):
        frame.insert(1, "it abstains on", [f"{audit.views[view].values('abstains').mean():.0f}%" for view in views])
    return frame
