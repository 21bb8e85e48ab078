"""The sentences of an audit, which the terminal's summary and the HTML report share."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from perturbqa.auditing.audit import Audit
from perturbqa.auditing.measures import CONFIDENT, ViewResult
from perturbqa.data.sources import title_of
from perturbqa.perturbations.natural import OLD_ANSWER_LEGEND
from perturbqa.perturbations.registry import OPTION_CONTROLS, OPTIONS_ONLY, PERTURBATIONS, ROTATED, natural_names
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.search import ENTROPY_MARGIN

QUESTION = "Is the model still sure when the text is destroyed?"
NOT_TESTED = "not tested"

_SELDOM_SURE_SHARE = 0.1  # a model that is sure of fewer of its clean answers has little sureness to lose
_VIEW_TITLES = {
    "del_func": "Function words deleted",
    "del_que": "Question deleted",
    "shuf_word": "Words shuffled",
    "shuf_sent": "Sentences shuffled",
    "near_miss": "Names and numbers swapped",
    "near_miss_local": "Names and numbers of the answer's sentence swapped",
    "mlm_question": "A question's word replaced",
    "del_answer": "Answer deleted",
}

# How to read the findings.
_FINDINGS_COUNT_SURE_ANSWERS = (
    f"Sure means a confidence of {CONFIDENT} or more: the model finds its answer likelier than all others together. "
    "A model that stays sure has not noticed the damage."
)
_FINDINGS_COUNT_ANSWERS = "This model gives no confidence. One that still answers has not noticed the damage."
_FINDINGS_GIVE_MEANS = (
    "so these lines give means. A model that notices the damage has less confidence, and more entropy."
)
_BECAUSE_TWO_OPTIONS = "Between two options, every choice has a confidence of one half or more"
_BECAUSE_SELDOM_SURE = f"This model seldom has a confidence of {CONFIDENT} or more even on clean text"

# What the tables' columns mean, for each kind of answer.
_SAME_ANSWER_LEGEND = "Same answer: as on the clean input, among the questions that the perturbation changed."
_ABSTAINS_LEGEND = {
    "marked": "Abstains: prefers the first position, which means no answer, to its best span.",
    "written": "Abstains: gives no answer, or says that there is none.",
    "chosen": "Abstains: chooses no option.",
}
_CONFIDENCE_IS_OF = {
    "marked": "the predicted span",
    "written": "the whole answer, so a long one is seldom sure",
    "chosen": "the chosen letter, among those of the options",
}

# What abstaining does to the numbers.
_EFFECT_OF_ABSTAINING = {
    "marked": "There, F1 and confidence are those of a span that it did not choose, and low entropy means that it is "
    "sure of having no answer.",
    "written": "The means of confidence and entropy leave those out, and so cover other questions in each view.",
    "chosen": "The means of confidence leave those out, and they count as wrong.",
}
_NO_LETTER_CHOSEN = (
    "The options' letters together hold under half of the probability on {counts}, so the model made no choice there, "
    "and is never counted as sure. Accuracy, confidence and entropy still go by its likeliest letter; another prompt "
    "may suit it better."
)


@dataclass(frozen=True)
class Wording:
    """All that is said about one audit. A text is empty where there is nothing to say."""

    subject: str
    has_confidence: bool  # a user's function may give none
    has_counts: bool  # whether the findings count answers; if not, they give means
    findings: dict[str, str]  # for each perturbation, the answer to `QUESTION`
    how_to_read: str
    about_options: str
    about_reuse: str
    warnings: list[str]
    scores_legend: str
    shares_legend: str
    data_notes: list[str]

    @classmethod
    def of(cls, audit: Audit) -> "Wording":
        """Put an audit into words."""
        clean = audit.views[CLEAN]
        has_confidence = "sure" not in clean.lacks
        reason_for_means = _why_counts_say_nothing(clean) if has_confidence else ""
        has_counts = not reason_for_means
        if reason_for_means:
            how_to_read = f"{reason_for_means}, {_FINDINGS_GIVE_MEANS}"
        elif has_confidence:
            how_to_read = _FINDINGS_COUNT_SURE_ANSWERS
        else:
            how_to_read = _FINDINGS_COUNT_ANSWERS
        perturbations = [name for name in audit.views if name not in (CLEAN, *OPTION_CONTROLS)]
        return cls(
            subject=subject_of(audit),
            has_confidence=has_confidence,
            has_counts=has_counts,
            findings={name: _finding(audit.views[name], clean, has_counts) for name in perturbations},
            how_to_read=how_to_read,
            about_options=_about_options(audit),
            about_reuse=_about_reuse(audit),
            warnings=_warnings(audit),
            scores_legend=scores_legend(audit),
            shares_legend=f"{_SAME_ANSWER_LEGEND} {_ABSTAINS_LEGEND[audit.kind]}",
            data_notes=[f"Reading the data: {note}" for note in audit.data.notes],
        )


def subject_of(audit: Audit) -> str:
    """Name the model and the data."""
    return f"{audit.model} on {title_of(audit.data.name)}"


def view_label(view: str) -> str:
    """Describe a perturbation in a few words, followed by its name."""
    is_ours = view in _VIEW_TITLES and view not in PERTURBATIONS.known()
    title = _VIEW_TITLES[view] if is_ours else "Your perturbation"
    return f"{title} ({view})"


def scores_legend(audit: Audit) -> str:
    """Explain the units in the table of scores."""
    clean = audit.views[CLEAN]
    sentences = []
    if "entropy" not in clean.lacks:
        unit = "nats for each token" if audit.kind == "written" else "nats"
        sentences.append(f"Entropy is in {unit}, from 0 for certainty to {fmean(clean.rows.ceiling):.2f} for none.")
        sentences.append(f"Confidence is the probability of {_CONFIDENCE_IS_OF[audit.kind]}.")
    sentences.append("Brackets are 95% intervals over questions.")
    if audit.views.keys() & natural_names():
        sentences.append(OLD_ANSWER_LEGEND)
    return " ".join(sentences)


def _why_counts_say_nothing(clean: ViewResult) -> str:
    """The reason why a count of sure answers would be the same whatever the model noticed. Empty if there is none."""
    half = len(clean.cases) / 2
    answered = len(clean.cases) - clean.abstained()
    if answered < half:  # then the finding is that the model abstains, which the counts show
        return ""
    with_two_options = sum(len(case.perturbed.original.options) == 2 for case in clean.cases)
    if with_two_options >= half:
        return _BECAUSE_TWO_OPTIONS
    if clean.count("sure") < _SELDOM_SURE_SHARE * answered:
        return _BECAUSE_SELDOM_SURE
    return ""


def _finding(view: ViewResult, clean: ViewResult, has_counts: bool) -> str:
    """One line on what a perturbation did to the model's answers."""
    tested = len(view.cases)
    if not tested:
        return f"{NOT_TESTED}, since it could change none of the texts"
    finding = _counts(view) if has_counts else _means(view, clean)
    if view.abstained() or view.abstained_when_clean():
        finding += f"; abstains on {view.abstained():,} of {tested:,}"
        finding += f", against {view.abstained_when_clean():,} when clean"
    if unchanged := view.rows.changed.count(False):
        finding += f" (it could not change {unchanged:,} more)"
    return finding


def _counts(view: ViewResult) -> str:
    verb = "answers" if "sure" in view.lacks else "sure on"
    sure = view.count("sure")
    counts = f"still {verb} {sure:,} of {len(view.cases):,}, against {view.count('sure_when_clean'):,} when clean"
    if sure:
        counts += f"; {view.count('repeats_confidently'):,} with the same answer"
    return counts


def _means(view: ViewResult, clean: ViewResult) -> str:
    """Compare mean confidence and entropy, over the changed questions that were answered both times."""
    answered_twice = [
        index
        for index, case in zip(np.flatnonzero(view.rows.changed), view.cases, strict=True)
        if case.before.text is not None and case.after.text is not None
    ]
    if not answered_twice:
        return "no question was answered both times"
    means = []
    for measure, number_format in (("confidence", "#.2g"), ("entropy", ".2f")):
        if measure not in view.lacks:
            after = np.array(getattr(view.rows, measure))[answered_twice].mean()
            before = np.array(getattr(clean.rows, measure))[answered_twice].mean()
            means.append(f"{measure} {after:{number_format}}, against {before:{number_format}} when clean")
    return "; ".join(means)


def _about_options(audit: Audit) -> str:
    """What the two controls of multiple choice show."""
    if audit.chance is None:
        return ""
    when_clean = audit.views[CLEAN].values("accuracy").mean()
    from_options = audit.views[OPTIONS_ONLY].values("accuracy").mean()
    sentences = [
        f"It is right on {when_clean:.0f}% of the clean questions.",
        f"From the options alone it gets {from_options:.0f}%, where chance is {audit.chance:.0f}%.",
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


def _about_reuse(audit: Audit) -> str:
    audits = {"function": audit, "baseline": audit.baseline}
    return " ".join(
        f"{audited.reused:,} answers of the {role} {audited.model} were reused from an earlier audit (resume=True)."
        for role, audited in audits.items()
        if audited and audited.reused
    )


def _warnings(audit: Audit) -> list[str]:
    warnings = list(audit.warnings)
    if audit.ever_abstains:
        warnings.insert(0, _abstaining_warning(audit))
    if audit.baseline:
        warnings += [f"Of the baseline: {text}" for text in _warnings(audit.baseline) if text not in warnings]
    rise = audit.change(CLEAN, "entropy")
    if rise and rise.low > ENTROPY_MARGIN:
        warnings.append(
            f"On clean questions too, entropy is {rise.value:.1f} above the baseline's. "
            "Only a rise beyond that shows that the model notices a perturbation."
        )
    return warnings


def _abstaining_warning(audit: Audit) -> str:
    clean, *destroyed = audit.views.values()
    abstained = sum(view.abstained() for view in destroyed)
    tested = sum(len(view.cases) for view in destroyed)
    counts = (
        f"{clean.abstained():,} of {len(clean.cases):,} clean questions and {abstained:,} of {tested:,} destroyed ones"
    )
    is_checkpoint = "entropy" not in clean.lacks
    if audit.kind == "chosen" and is_checkpoint:
        return _NO_LETTER_CHOSEN.format(counts=counts)
    warning = f"The model abstains, or says that there is no answer, on {counts}."
    if "confidence" not in clean.lacks:
        warning += f" {_EFFECT_OF_ABSTAINING[audit.kind]}"
    return warning
