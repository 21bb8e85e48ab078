"""The paper's claims, each with the rule that judges it. The rules were fixed before the runs."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from perturbqa.analysis.evidence import Evidence, Kind, Mean, NotTested, learnt_share
from perturbqa.intervals import Array, Interval, interval_of
from perturbqa.perturbations.registry import PAPER
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import paper_table

HOLDS, FAILS, OPEN = "holds", "does not hold", "inconclusive"
LEARNT = 50  # percent
_CORRECTED_DRAWS = 20_000  # a corrected interval ends far out in the tails
_PAPERS_MODELS = ("bert-base", "bert-base-uncased", "bert-base-cased", "roberta-base")


@dataclass(frozen=True)
class Finding:
    """One number with its interval. A claim about each perturbation has one for each, named by `label`."""

    label: str
    interval: Interval
    verdict: str


@dataclass(frozen=True)
class Claim:
    statement: str
    rule: str
    paper_table: str
    findings: Callable[[Evidence], list[Finding]]
    spec: str = "+.1f"
    unit: str = ""
    denies_change: bool = False  # which a short run shows too easily


def judge(interval: Interval, meets: Callable[[float, float], bool], bound: float, label: str = "") -> Finding:
    """A claim holds if its whole interval meets the rule, and does not hold if none of it does."""
    ends = [meets(end, bound) for end in (interval.low, interval.high)]
    return Finding(label, interval, HOLDS if all(ends) else OPEN if any(ends) else FAILS)


def _beats_humans(evidence: Evidence) -> list[Finding]:
    if not evidence.is_on_squad:
        raise NotTested("needs SQuAD dev, where the paper has human scores")
    humans = paper_table(4, "human").loc["none"]
    leads = {view: evidence.mean("f1", "none", view, ()) - humans[view] for view in _views(evidence)}
    return [judge(interval_of(lead), operator.gt, 0, view) for view, lead in leads.items()]


def is_learnt(mean: Mean, condition: str, view: str) -> Finding:
    return judge(interval_of(learnt_share(mean, condition, view)), operator.gt, LEARNT, view)


def _learns_seen(evidence: Evidence) -> list[Finding]:
    return [is_learnt(evidence.mean, view, view) for view in _views(evidence, trained_against=True)]


def _misses_unseen(evidence: Evidence) -> list[Finding]:
    if len(views := _views(evidence, trained_against=True)) < len(PAPER):
        raise NotTested("needs a condition for each of the paper's four perturbations")
    cells = [learnt_share(evidence.mean, seen, unseen, views) for seen in views for unseen in views if seen != unseen]
    return [judge(interval_of(np.sum(np.array(cells) <= LEARNT, axis=0)), operator.ge, len(cells) / 2)]


def _all_covers_each(evidence: Evidence) -> list[Finding]:
    return [is_learnt(evidence.mean, "all", view) for view in _views(evidence)]


def _spares_clean(evidence: Evidence) -> list[Finding]:
    return [judge(interval_of(evidence.gain("all", "dev", CLEAN)), operator.gt, -1)]


def mean_gain(evidence: Evidence, kind: Kind) -> Array:
    return np.mean([evidence.gain("all", kind, test) for test in evidence.tests(kind)], axis=0)


def _does_not_improve(kind: Kind) -> Callable[[Evidence], list[Finding]]:
    return lambda evidence: [judge(interval_of(mean_gain(evidence, kind)), operator.lt, 1)]


def _sometimes_degrades(evidence: Evidence) -> list[Finding]:
    """The comparison whose corrected interval ends lowest. The claim fails only if no interval reaches below 0."""
    treated = [name for name in evidence.conditions if name != "none"]
    cells = [(name, kind, test) for kind, test in sets_from_elsewhere(evidence) for name in treated]
    if not cells:
        raise NotTested("needs a condition with an entropy term, and a test set from elsewhere")
    intervals = (interval_of(evidence.gain(*cell, _CORRECTED_DRAWS), len(cells)) for cell in cells)
    findings = [judge(i, operator.lt, 0, f"{c[0]} on {c[2]}") for c, i in zip(cells, intervals, strict=True)]
    return [min(findings, key=lambda finding: (finding.verdict == FAILS, finding.interval.high))]


def family(model: str) -> str | None:
    """Which of the paper's two encoders a model is related to, going by its name."""
    name = Path(model).name.lower()
    return "RoBERTa" if "roberta" in name else "BERT" if "bert" in name else None


def _depends_on_the_encoder(evidence: Evidence) -> list[Finding]:
    if not (kind := family(evidence.model)):
        raise NotTested("needs a model that is named as a BERT or a RoBERTa")
    share = interval_of(learnt_share(evidence.mean, "shuf_sent", "shuf_sent"))
    finding = judge(share, operator.gt if kind == "RoBERTa" else operator.le, LEARNT)
    if Path(evidence.model).name.lower() in _PAPERS_MODELS or finding.verdict == OPEN:
        return [finding]
    side = "for" if finding.verdict == HOLDS else "against"
    return [replace(finding, verdict=f"suggestive, {side}: a stand-in for {kind}")]


def sets_from_elsewhere(evidence: Evidence, kinds: Sequence[Kind] = ("ood", "adversarial")) -> list[tuple[Kind, str]]:
    found: list[tuple[Kind, str]] = []
    for kind in kinds:
        try:
            found += [(kind, test) for test in evidence.tests(kind)]
        except NotTested:
            continue
    return found


def _views(evidence: Evidence, trained_against: bool = False) -> list[str]:
    views = [name for name in PAPER if name in (evidence.conditions if trained_against else evidence.perturbations)]
    if not views:
        raise NotTested("needs one of the paper's perturbations")
    return views


CLAIMS = {
    "humans": Claim(
        "Untreated models beat people on destroyed inputs",
        "F1 under ‘none’ minus the paper's human score is above 0. Ours is a comparison across studies.",
        "Table 4",
        _beats_humans,
    ),
    "seen": Claim(
        "The entropy term works on a seen perturbation",
        f"Over {LEARNT}% is learnt by training against it alone.",
        "Table 3",
        _learns_seen,
        ".0f",
        "%",
    ),
    "unseen": Claim(
        "It often fails on unseen ones",
        "At least 6 of the 12 pairs of a trained and another perturbation are not learnt.",
        "Table 3",
        _misses_unseen,
        ".0f",
        " of 12",
    ),
    "all": Claim(
        "Training against ‘all’ covers all four",
        f"Over {LEARNT}% of each is learnt under ‘all’.",
        "Table 3",
        _all_covers_each,
        ".0f",
        "%",
    ),
    "clean": Claim(
        "Clean F1 is unharmed", "F1 under ‘all’ minus ‘none’ is above −1.", "Table 4", _spares_clean, denies_change=True
    ),
    "ood": Claim(
        "Other domains do not improve",
        "F1 under ‘all’ minus ‘none’, averaged over the domains, is below +1.",
        "Table 5",
        _does_not_improve("ood"),
        denies_change=True,
    ),
    "adversarial": Claim(
        "Adversarial robustness does not improve",
        "F1 under ‘all’ minus ‘none’, averaged over the adversarial sets, is below +1.",
        "Table 6",
        _does_not_improve("adversarial"),
        denies_change=True,
    ),
    "degraded": Claim(
        "Generalization is sometimes degraded",
        "Some condition's F1 on some set is below that of ‘none’. The interval is corrected for the number of pairs.",
        "Tables 5 and 6",
        _sometimes_degrades,
    ),
    "encoder": Claim(
        "BERT cannot learn shuf_sent, but RoBERTa can",
        f"At most {LEARNT}% is learnt by a BERT, and more by a RoBERTa.",
        "Table 3",
        _depends_on_the_encoder,
        ".0f",
        "%",
    ),
}
