"""The table of claims: the paper's evidence, this run's, and the verdict."""

from collections.abc import Sequence
from html import escape

from perturbqa.analysis.claims import CLAIMS, FAILS, HOLDS, Claim, Finding, family
from perturbqa.analysis.evidence import NotTested, PaperEvidence, RunEvidence, evidence_of
from perturbqa.analysis.grid import model_names
from perturbqa.analysis.origin import data_note, is_evidence, is_short_continuation, scope
from perturbqa.display.html import Html, join, with_interval
from perturbqa.results.paper import MODELS
from perturbqa.study.jobs import Job, grid_runs, is_follow_up
from perturbqa.study.study import Study

_COLUMNS = ("The paper's claim, and our rule", "The paper: BERT / RoBERTa", "This run [95%]", "Verdict")
_COLOURS = {HOLDS: "holds", FAILS: "fails"}


def claims_tables(study: Study, names: Sequence[str] = tuple(CLAIMS)) -> Html:
    """One table for each model, of the claims so named in `CLAIMS`."""
    return join(_table(study, model, [CLAIMS[name] for name in names]) for model in study.config.models)


def verdicts(findings: Sequence[Finding]) -> dict[str, str]:
    """Each verdict, and where the findings disagree, what it is for."""
    kinds = dict.fromkeys(finding.verdict for finding in findings)
    if len(kinds) == 1:
        return dict.fromkeys(kinds, "")
    return {kind: f"for {', '.join(f.label for f in findings if f.verdict == kind)}" for kind in kinds}


def caveat(study: Study, model: str, claim: Claim, findings: Sequence[Finding]) -> str:
    if not is_evidence(study):
        return "on the sample; not evidence"
    if claim.denies_change and findings[0].verdict == HOLDS and is_short_continuation(study, model):
        return "weak evidence: the run is short"
    if claim is CLAIMS["encoder"] and (missing := {"BERT", "RoBERTa"} - set(map(family, study.config.models))):
        return f"half of the claim: no {missing.pop()} was trained"
    return ""


def _table(study: Study, model: str, claims: Sequence[Claim]) -> Html:
    evidence = evidence_of(study, model)
    rows = "".join(_row(study, evidence, claim) for claim in claims)
    runs = [run for run in grid_runs(study.config) if run.model == model]
    seeds = {name: sum(run.condition == name for run in runs) for name in evidence.conditions}
    most = max(seeds.values(), default=1)
    note = f"Intervals are over questions and {most} seeds." if most > 1 else "Intervals are over questions alone."
    if fewer := [name for name, count in seeds.items() if count < most]:
        note += f" Whatever involves {', '.join(fewer)} has one seed."
    note += " " + data_note(study, [*(Job(run) for run in runs), *evidence.jobs_read])
    title = f"This run, {model_names(study.config)[model]}, {scope(study, model)}"
    title += f", with {most} seeds" if most > 1 else ", with one seed"
    header = "".join(f"<th>{escape(column)}</th>" for column in _COLUMNS)
    body = (
        f'<table class="claims"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>'
        f'<p class="note"><small>{escape(note)}</small></p>'
    )
    heading = f"<strong>{escape(title)}</strong>"
    if is_follow_up(study.config, model):
        return Html(f'<details><summary class="title">{heading}</summary>{body}</details>')
    return Html(f'<p class="title">{heading}</p>{body}')


def _row(study: Study, evidence: RunEvidence, claim: Claim) -> str:
    try:
        findings = claim.findings(evidence)
    except NotTested as reason:
        ours, verdict = [escape(str(reason))], ["not tested"]
    else:
        ours = [
            _labelled(finding.label, with_interval(finding.interval, claim.spec, claim.unit)) for finding in findings
        ]
        verdict = [
            f'<strong class="{_COLOURS.get(kind, "open")}">{escape(kind)}</strong> {_small(where)}'
            for kind, where in verdicts(findings).items()
        ]
        verdict += [_small(words) for words in [caveat(study, evidence.model, claim, findings)] if words]
    cells = ([f"<strong>{escape(claim.statement)}</strong>", _small(claim.rule)], _papers(claim), ours, verdict)
    labelled = zip(_COLUMNS, cells, strict=True)
    return f"<tr>{''.join(_cell(column, lines) for column, lines in labelled)}</tr>"


def _papers(claim: Claim) -> list[str]:
    """The same rule's numbers from the paper's tables, which give no intervals."""
    lines = []
    for pair in zip(*(claim.findings(PaperEvidence(model)) for model in MODELS), strict=True):
        values = [f"{finding.interval.value:{claim.spec.replace('.', 'z.')}}" for finding in pair]
        if pair[0].label == pair[1].label:
            lines.append(_labelled(pair[0].label, " / ".join(values) + claim.unit))
        else:
            named = zip(("BERT", "RoBERTa"), pair, values, strict=True)
            lines += [_labelled(f"{name}, {finding.label}", value) for name, finding, value in named]
    return [*lines, _small(f"from {claim.paper_table}")]


def _cell(column: str, lines: Sequence[str]) -> str:
    return f'<td data-column="{escape(column)}">{"<br>".join(lines)}</td>'


def _labelled(label: str, number: str) -> str:
    above = f"{_small(label)} <br>" if label else ""
    return f'{above}<span class="number">{escape(number)}</span>'


def _small(text: str) -> str:
    return f"<small>{escape(text)}</small>" if text else ""
