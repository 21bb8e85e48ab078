"""The figure that answers the paper's question, and the sentences that say what it shows."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from perturbqa.analysis.claims import CLAIMS, HOLDS, Claim, Finding, mean_gain, sets_from_elsewhere
from perturbqa.analysis.evidence import Evidence, Kind, NotTested, PaperEvidence, RunEvidence, evidence_of
from perturbqa.analysis.grid import model_names, movement
from perturbqa.analysis.origin import is_evidence, is_short_continuation, scope
from perturbqa.analysis.plots import draw_intervals, legend_below, new_axes
from perturbqa.analysis.words import disagreement_in_words
from perturbqa.display.html import Html, bullets, listing, paragraph, with_interval
from perturbqa.intervals import interval_of
from perturbqa.perturbations.view import CLEAN
from perturbqa.results.paper import MODELS
from perturbqa.study.study import Study

HEIGHT = 3.6
_AXIS = "F1 under ‘all’ minus F1 under ‘none’"
_MEANS = {"ood": "MEAN, other domains", "adversarial": "MEAN, adversarial"}
_PLACES: dict[Kind, tuple[Claim, str]] = {
    "dev": (CLAIMS["clean"], "clean questions"),
    "ood": (CLAIMS["ood"], "other domains"),
    "adversarial": (CLAIMS["adversarial"], "adversarial sets"),
}


def show_headline(study: Study) -> Html:
    if not {"none", "all"} <= set(study.config.conditions):
        return paragraph("The figure needs the conditions none and all.")
    draw_headline(study, new_axes("", height=HEIGHT), new_axes("", height=HEIGHT))
    plt.show()
    lead, *sentences = findings_in_words(study)
    return bullets(sentences, lead)


def draw_headline(study: Study, ours: Axes, papers: Axes) -> None:
    """`all` minus `none` on every test set: this run with its intervals, and the paper on the same scale."""
    names = model_names(study.config)
    run = pd.DataFrame({names[model]: _gains(evidence_of(study, model)) for model in study.config.models})
    paper = pd.DataFrame({name: _gains(PaperEvidence(model)) for model, name in MODELS.items()})
    ends = np.concatenate([np.ravel(frame.to_numpy().tolist()) for frame in (run, paper)])
    title = "This run, with 95% intervals" if is_evidence(study) else "This run, on the sample"
    for axes, frame, heading, first_colour in ((ours, run, title, 0), (papers, paper, "The paper's Tables 4 to 6", 3)):
        draw_intervals(axes, frame, first_colour=first_colour)
        axes.set(title=heading, xlabel=_AXIS, xlim=(ends.min() - 2, ends.max() + 2))
        legend_below(axes)


def findings_in_words(study: Study) -> list[str]:
    """A heading, then sentences about the first model. Every number and every verb follows from the records."""
    model = study.config.models[0]
    evidence = evidence_of(study, model)
    sentences = [f"{model_names(study.config)[model]}, {scope(study, model)}, under ‘all’ compared with ‘none’:"]
    if covered := _findings(CLAIMS["all"], evidence):
        learnt = [finding.label for finding in covered if finding.verdict == HOLDS]
        names = f" ({', '.join(learnt)})" if learnt else ""
        sentences.append(f"It is shown to have learnt {len(learnt)} of the {len(covered)} perturbations{names}.")
    for kind, (claim, where) in _PLACES.items():
        for finding in _findings(claim, evidence):
            tests = [CLEAN] if kind == "dev" else evidence.tests(kind)
            change = f"{movement(finding.interval)}: {with_interval(finding.interval, '+.1f')}"
            sentences.append(f"On {where}, F1 {change}.{_by_seed(evidence, kind, tests)}")
            if apart := disagreement_in_words({test: interval_of(evidence.gain("all", kind, test)) for test in tests}):
                sentences.append(apart)
    if is_short_continuation(study, model):
        sentences.append(
            "So short a run, from a checkpoint that had already converged, is weak evidence that something does not "
            "improve: a gain might need more training, and a loss might pass with it."
        )
    return sentences


def _findings(claim: Claim, evidence: Evidence) -> list[Finding]:
    try:
        return claim.findings(evidence)
    except NotTested:
        return []


def _by_seed(evidence: RunEvidence, kind: Kind, tests: Sequence[str]) -> str:
    """An interval does not show that its seeds point in opposite directions."""
    gains = evidence.gains_by_seed("all", kind, tests)
    return f" Seed by seed, it is {listing([f'{gain:+z.1f}' for gain in gains])}." if len(gains) > 1 else ""


def _gains(evidence: Evidence) -> pd.Series:
    gains = {"dev, clean": evidence.gain("all", "dev", CLEAN)}
    for kind in ("ood", "adversarial"):
        sets = sets_from_elsewhere(evidence, [kind])
        gains |= {test: evidence.gain("all", kind, test) for _, test in sets}
        if len(sets) > 1:
            gains[_MEANS[kind]] = mean_gain(evidence, kind)
    return pd.Series({name: interval_of(gain) for name, gain in gains.items()})
