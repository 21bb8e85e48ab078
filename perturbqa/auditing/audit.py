"""Run an audit. It is a study with one untrained model, so it has records, and resumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from perturbqa.auditing.measures import MEASURES, ViewResult, find_cases
from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.data.sources import SAMPLES
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.intervals import Interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.presets import settings_in
from perturbqa.privacy import public_names, without_folder
from perturbqa.study.datasets import shared_note
from perturbqa.study.job import UNTRAINED, Questions, Run, Test
from perturbqa.study.records import DataUsed, EvaluationRecord
from perturbqa.study.study import Study

DEFAULT_OUT = Path("out", "audit")
DEFAULT_SIZE = 1000

_SQUAD_DEV = "c409dd8b52a8"  # of its ids, questions and contexts, so that it is known in any format
_GUESSING = 0.01  # mean confidence
_ARGUMENTS = ("models", "dev_data", "conditions")
_SHOWN_SETTINGS = ("max_length", "entropy_over", "keep_answer", "spacing", "language")


@dataclass(frozen=True)
class Audit:
    model: str
    data: DataUsed
    views: dict[str, ViewResult]
    facts: list[str]
    warnings: list[str]
    is_on_squad_dev: bool
    baseline: "Audit | None" = None

    def change(self, view: str, measure: str) -> Interval | None:
        """This model minus the baseline, paired by question."""
        return self.views[view].minus(self.baseline.views[view], measure) if self.baseline else None

    def as_json(self) -> dict[str, dict[str, Any]]:
        return {name: self._view_as_json(name, view) for name, view in self.views.items()}

    def _view_as_json(self, name: str, view: ViewResult) -> dict[str, Any]:
        intervals = {measure: view.interval(measure) for measure in MEASURES}
        if self.baseline:
            intervals |= {f"{measure}_change": self.change(name, measure) for measure in MEASURES}
        result: dict[str, Any] = {"n": len(view.rows.id), "changed": sum(view.rows.changed)}
        for key, interval in intervals.items():
            result |= {key: interval and interval.value, f"{key}_interval": interval and list(interval[1:])}
        return result


def audit(
    model: str | Path,
    data: Any,
    *,
    baseline: str | Path | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Audit:
    """Test a QA checkpoint on `data`, clean and through each perturbation; `baseline` is a second to compare with."""
    given: dict[str, Any] = {"eval_size": DEFAULT_SIZE} | settings_in(config) | settings
    if fixed := [name for name in _ARGUMENTS if name in settings]:
        raise PerturbQAError(f"An audit tests one model on one file as it is, so {fixed[0]!r} cannot be set")
    models = list(dict.fromkeys(str(name) for name in (model, baseline) if name is not None))
    own = {"models": models, "dev_data": data, "conditions": [UNTRAINED], "search": [], "search_size": 0}
    study = Study("paper", out=out or DEFAULT_OUT, data_dir=data_dir, **given | own)
    tests = [Test(study.config.dev_data, view) for view in (CLEAN, *study.config.perturbations)]
    jobs, names = study.complete(study.job(UNTRAINED, 0, tests, model=name) for name in models), public_names(models)
    audits = [_from_study(study, job.run, job.tests, names.get(job.run.model, job.run.model)) for job in jobs]
    if "train_data" in given and (count := study.datasets.shared(study.config, jobs[0].tests[0])):
        trained_on, note = without_folder(study.config.train_data), shared_note(count, audits[0].data.name)
        audits[0].warnings.append(f"If this model was trained on {trained_on}: {note}")
    return replace(audits[0], baseline=audits[-1]) if baseline is not None else audits[0]


def from_records(
    model: str, config: Config, records: Mapping[str, EvaluationRecord], examples: Sequence[Example]
) -> Audit:
    """`records` are by view. They hold no text, so answers are compared with the `examples` of their file."""
    clean, by_id = records[CLEAN], {example.id: example for example in examples}
    asked = [by_id[name] for name in clean.rows.id]
    views = {CLEAN: ViewResult(clean.rows)}
    for name in config.perturbations:
        rows, view = records[name].rows, config.view(name)
        cases = find_cases(asked, view.drawing_on(examples), clean.rows, rows)
        views[name] = ViewResult(rows, cases, clean.rows)
    warnings = []
    if clean.data.name in SAMPLES:
        warnings.append("The data is a small, model-written sample, so these numbers are not evidence.")
    if np.maximum(clean.rows.confidence, clean.rows.first_position).mean() < _GUESSING:
        warnings.append(
            "The model is all but guessing on the clean questions. Its QA head may have been saved before it was "
            "trained. Do not read the other views as sensitivity."
        )
    facts = [
        f"Model: {model}, at revision {clean.weights[:12]}",
        f"Questions: {clean.data.used:,} of {clean.data.questions:,}"
        + (" (eval_size=null takes all)" if clean.data.used < clean.data.questions else ""),
        "Settings: " + ", ".join(f"{n}={v}" for n, v in config.select(*_SHOWN_SETTINGS).items()),
        f"Run on {clean.provenance.hardware} in {clean.provenance.precision}, {clean.provenance.finished[:10]}",
    ]
    return Audit(
        model,
        clean.data.model_copy(update={"name": without_folder(clean.data.name)}),
        views,
        facts,
        warnings,
        config.dev_data == "squad_dev" and bool(clean.data.official),
    )


def _from_study(study: Study, run: Run, tests: Sequence[Questions], name: str) -> Audit:
    records, config = {test.view.name: study.evaluation(run, test) for test in tests}, study.config
    asked, whole = study.datasets.for_test(tests[0]), study.datasets.reading(config.dev_data).examples
    result = from_records(name, config, records, whole)
    language = config.text_language.warning_for(whole)
    warnings = [_long_answers(study, run.model, asked), language and f"Language: {language}."]
    return replace(result, warnings=[*result.warnings, *filter(None, warnings)], is_on_squad_dev=_is_squad_dev(whole))


def _long_answers(study: Study, model: str, examples: Sequence[Example]) -> str | None:
    """A warning if the model is not allowed to give some questions any of their accepted answers."""
    from perturbqa.model.loading import load_tokenizer  # reading a stored study should not wait for torch

    tokenizer, limit = load_tokenizer(model, study.keys.revision(model)), study.config.max_answer_length

    def length(answer: str) -> int:
        return len(tokenizer.tokenize(f" {answer}", verbose=False))  # with its space, as inside a passage

    shortest = [min(map(length, example.answers), default=0) for example in examples]
    if max(shortest) <= limit:
        return None
    return (
        f"{sum(tokens > limit for tokens in shortest):,} of {len(examples):,} answers exceed max_answer_length={limit} "
        f"tokens, so the model cannot give them whole and F1 is too low. Raise it: the longest has {max(shortest):,}."
    )


def _is_squad_dev(examples: Sequence[Example]) -> bool:
    return (
        digest(sorted([e.id, " ".join(e.question.split()), " ".join(e.context.split())] for e in examples))
        == _SQUAD_DEV
    )
