"""Run an audit. It is a study with one untrained model, so it has records, and resumes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from perturbqa.auditing import caveats
from perturbqa.auditing.answer_log import open_log
from perturbqa.auditing.function import AuditedFunction, input_key, name_of
from perturbqa.auditing.measures import MEASURES, ViewResult
from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.data.sources import SAMPLES, Data
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.intervals import Interval, bounded_mean_interval
from perturbqa.perturbations.registry import OPTION_CONTROLS
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.plugins import Function
from perturbqa.presets import settings_in
from perturbqa.privacy import public_names
from perturbqa.study.job import UNTRAINED, Job, Test
from perturbqa.study.records import DataUsed, ReplyRows, Rows
from perturbqa.study.study import Study
from perturbqa.writing.prompts import template_for

Model = str | Path | Function
"""A hub name, a folder, or a function that answers."""

AnswerKind = Literal["marked", "written", "chosen"]
"""A model marks its answer in the passage, writes it, or chooses it among options."""

DEFAULT_OUT = Path("out", "audit")
DEFAULT_SIZE = 1000

_SQUAD_DEV_DIGEST = "c409dd8b52a8"  # of its ids, questions and contexts, so that it is known in any format
_SCORES_THAT_DO_NOT_APPLY = {
    "marked": ("accuracy",),
    "written": ("accuracy", "f1_with_abstention"),
    "chosen": ("f1", "f1_with_abstention"),
}
_MEASURES_OF_CONFIDENCE = ("confidence", "sure", "sure_when_clean", "repeats_confidently")
_FIXED_SETTINGS = ("models", "dev_data", "conditions")  # the audit sets these itself
_WINDOW_SETTINGS = ("max_length", "entropy_over")
_PERTURBATION_SETTINGS = ("keep_answer", "spacing", "language")


@dataclass(frozen=True)
class Audit:
    """The result of an audit: how one model answered in each view. `report.py` shows it."""

    model: str
    kind: AnswerKind
    data: DataUsed
    views: dict[str, ViewResult]  # by name, the clean one first
    facts: list[str]  # how it was made: first the model, then the number of questions, then the rest
    warnings: list[str]
    is_on_squad_dev: bool
    chance: float | None = None  # the accuracy of guessing among the options
    baseline: "Audit | None" = None
    reused: int = 0  # how many of a function's answers an earlier audit had stored

    @property
    def ever_abstains(self) -> bool:
        """Whether the model abstained on any question, in any view."""
        return any(view.count("abstains") for view in self.views.values())

    def change(self, view: str, measure: str) -> Interval | None:
        """Return this model minus the baseline, paired by question. None if the two cannot be compared."""
        if not self.baseline:
            return None
        if measure == "entropy" and self.kind != self.baseline.kind:  # their entropies are on different scales
            return None
        ours = self.views[view]
        theirs = self.baseline.views[view]
        differences = ours.minus(theirs, measure)
        if not len(differences):
            return None
        return bounded_mean_interval(differences, -theirs.upper_bound(measure), ours.upper_bound(measure))

    def as_json(self) -> dict[str, dict[str, Any]]:
        """Return each view's measures and their intervals, as plain numbers. One that does not apply is None."""
        return {name: self._view_as_json(name, view) for name, view in self.views.items()}

    def _view_as_json(self, name: str, view: ViewResult) -> dict[str, object]:
        intervals = {measure: view.interval(measure) for measure in MEASURES}
        if self.baseline:
            intervals |= {f"{measure}_baseline": self.baseline.views[name].interval(measure) for measure in MEASURES}
            intervals |= {f"{measure}_change": self.change(name, measure) for measure in MEASURES}
        numbers: dict[str, object] = {"n": len(view.rows.id), "changed": sum(view.rows.changed), "chance": self.chance}
        for key, interval in intervals.items():
            numbers[key] = interval.value if interval else None
            numbers[f"{key}_interval"] = [interval.low, interval.high] if interval else None
        return numbers


def audit(
    model: Model,
    data: Data,
    *,
    baseline: Model | None = None,
    resume: bool | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    config: str | Path | None = None,
    **settings: object,
) -> Audit:
    """Test a model on `data`, clean and through each perturbation. `baseline` is a second model to compare it with.

    Each model is a hub name, a folder, or `function(question, context[, options])`. With `resume=True`, a function's
    stored answers are reused, and with `False` it is asked afresh. You must say which if an audit of it broke off.
    """
    study_settings: dict[str, Any] = {"eval_size": DEFAULT_SIZE} | settings_in(config) | settings
    # Each model under its role, which also names the folder of a function's answers.
    models = {"answers": model}
    if baseline is not None:
        models["baseline-answers"] = baseline
    _require_usable(models, resume, settings)

    checkpoints = list(dict.fromkeys(str(audited) for audited in models.values() if not callable(audited)))
    study_settings |= {"dev_data": data, "conditions": [UNTRAINED], "search": [], "search_size": 0}
    if checkpoints:
        study_settings["models"] = checkpoints
    study = Study("paper", out=out or DEFAULT_OUT, data_dir=data_dir, **study_settings)

    audits = _audit_each(study, models, checkpoints, resume)
    result = audits[0]
    if "train_data" in study_settings:
        result.warnings.extend(caveats.seen_in_training(study, _asked(study), result.data.name))
    return result if baseline is None else replace(result, baseline=audits[1])


def of_checkpoint(study: Study, model: str) -> Audit:
    """Make the audit of a hub model or a folder from the study's records. A published study needs no model for it."""
    config = study.config
    job = _job(study, model)
    records = [study.evaluation(job.run, test) for test in job.tests]
    clean = records[0]
    asked = _asked(study)
    public_name = public_names(config.models).get(model, model)
    result = _from_rows(study, public_name, [record.rows for record in records])

    if result.kind == "marked":
        result.warnings.extend(caveats.guessing(clean.rows))
    if result.kind != "chosen" and not study.manifest:
        result.warnings.extend(caveats.long_answers(study, model, asked))

    result.facts.insert(0, f"Model: {result.model}, at revision {clean.weights[:12]}")
    if result.kind != "marked":
        result.facts.append(f"Prompt: {template_for(config.prompt, asked[0])!r}")
    provenance = clean.provenance
    result.facts.append(f"Run on {provenance.hardware} in {provenance.precision}, {provenance.finished[:10]}")
    return result


def _require_usable(models: Mapping[str, Model], resume: bool | None, settings: Mapping[str, object]) -> None:
    for name in _FIXED_SETTINGS:
        if name in settings:
            raise PerturbQAError(f"An audit tests one model on one file as it is, so {name!r} cannot be set")
    if resume not in (None, True, False):
        raise PerturbQAError(f"resume should be True or False, not {resume!r}")
    for model in models.values():
        # A loaded model can be called like a function, but not with text.
        is_loaded = hasattr(model, "save_pretrained") and hasattr(model, "state_dict")
        if is_loaded or not (callable(model) or isinstance(model, str | PathLike)):
            raise PerturbQAError(
                f"An audit takes a hub name, a folder or a function, and not a {type(model).__name__}. Save a loaded "
                "model and its tokenizer to one folder with save_pretrained, and give that folder"
            )


def _audit_each(
    study: Study, models: Mapping[str, Model], checkpoints: Sequence[str], resume: bool | None
) -> list[Audit]:
    """Audit the models in order. `checkpoints` are those of them that are no functions."""
    with ExitStack() as open_logs:  # all stay unfinished until the last model is done
        functions = {}
        for role, model in models.items():
            if callable(model):
                functions[role] = _open_function(study, model, role, resume, open_logs)
        study.complete(_job(study, checkpoint) for checkpoint in checkpoints)
        audits = []
        for role, model in models.items():
            if role in functions:
                audits.append(_of_function(study, functions[role]))
            else:
                audits.append(of_checkpoint(study, str(model)))
        return audits


def _open_function(
    study: Study, function: Function, role: str, resume: bool | None, open_logs: ExitStack
) -> AuditedFunction:
    data_checksum = study.datasets.sha256(study.config.dev_data)[:12]
    input_keys = {input_key(example) for example in _asked(study)}
    log = open_logs.enter_context(open_log(study.out / role, name_of(function), data_checksum, input_keys, resume))
    return AuditedFunction(function, log, data_checksum)


def _of_function(study: Study, function: AuditedFunction) -> Audit:
    asked = _asked(study)
    rows_by_view = [function.rows(asked, study.datasets.view_of(test), study.config) for test in _job(study).tests]
    lacks = ("entropy",) if function.gave_confidence else ("entropy", *_MEASURES_OF_CONFIDENCE)
    result = _from_rows(study, function.name, rows_by_view, lacks)

    fact = f"Model: the Python function {function.name}"
    if function.reused:
        fact += f", which gave {function.reused:,} answers in an earlier call"
    result.facts.insert(0, fact)
    result.warnings.extend(function.warnings())
    return replace(result, reused=function.reused)


def _job(study: Study, model: str | None = None) -> Job:
    """The job that tests a model in each view, the clean one first."""
    config = study.config
    views = [config.view(name) for name in (CLEAN, *config.perturbations)]
    if study.datasets.reading(config.dev_data).examples[0].options:
        views += [View(name) for name in OPTION_CONTROLS]
    return study.job(UNTRAINED, 0, [Test(config.dev_data, view) for view in views], model=model)


def _asked(study: Study) -> Sequence[Example]:
    """The examples that the audit asks, which `eval_size` may make fewer than the file has."""
    return study.datasets.for_test(_job(study).tests[0])


def _from_rows(study: Study, model: str, rows_by_view: Sequence[Rows], lacks: tuple[str, ...] = ()) -> Audit:
    """Make an audit of a model's rows for each test of `_job`. `lacks` names measures that the model cannot give."""
    config = study.config
    asked = _asked(study)
    all_examples = study.datasets.reading(config.dev_data).examples
    data = study.datasets.describe(config.dev_data, len(asked))
    kind = _answer_kind(asked, rows_by_view[0])

    lacks = (*lacks, *_SCORES_THAT_DO_NOT_APPLY[kind])
    views: dict[str, ViewResult] = {}
    for test, rows in zip(_job(study).tests, rows_by_view, strict=True):
        views[test.view.name] = ViewResult(asked, study.datasets.view_of(test), rows, lacks, views.get(CLEAN))

    warnings = [caveats.NO_EVIDENCE] if config.dev_data in SAMPLES else []
    replies = [rows for rows in rows_by_view if isinstance(rows, ReplyRows)]
    warnings.extend(caveats.flawed_replies(replies, has_options=kind == "chosen"))
    if language_warning := config.text_language.warning_for(all_examples):
        warnings.append(f"Language: {language_warning}.")

    facts = [_questions_fact(data), _settings_fact(config, kind)]
    return Audit(model, kind, data, views, facts, warnings, _is_squad_dev(all_examples), _chance(asked))


def _answer_kind(asked: Sequence[Example], rows: Rows) -> AnswerKind:
    if asked[0].options:
        return "chosen"
    return "written" if isinstance(rows, ReplyRows) else "marked"


def _questions_fact(data: DataUsed) -> str:
    fact = f"Questions: {data.used:,} of {data.questions:,}"
    if data.used < data.questions:
        fact += " (eval_size=null takes all)"
    return fact


def _settings_fact(config: Config, kind: AnswerKind) -> str:
    names = (*_WINDOW_SETTINGS, *_PERTURBATION_SETTINGS) if kind == "marked" else _PERTURBATION_SETTINGS
    assignments = [f"{name}={value}" for name, value in config.select(*names).items()]
    return f"Settings: {', '.join(assignments)}"


def _chance(examples: Sequence[Example]) -> float | None:
    """The accuracy of a random choice, in percent, or None without options. The right option may be listed twice."""
    chances = [
        100 * example.options.count(example.answers[0]) / len(example.options)
        for example in examples
        if example.options
    ]
    return fmean(chances) if chances else None


def _is_squad_dev(examples: Sequence[Example]) -> bool:
    texts = [[example.id, _single_spaced(example.question), _single_spaced(example.context)] for example in examples]
    return digest(sorted(texts)) == _SQUAD_DEV_DIGEST


def _single_spaced(text: str) -> str:
    return " ".join(text.split())
