"""Run an audit. It is a study with one untrained model, so it has records, and resumes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np

from perturbqa.auditing.answer_log import open_log
from perturbqa.auditing.function import Function, input_key, name_of
from perturbqa.auditing.measures import MEASURES, ViewResult, abstentions
from perturbqa.data.example import Example, subsample
from perturbqa.data.sources import SAMPLES
from perturbqa.data.values import printable
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.intervals import Interval, bounded_mean_interval
from perturbqa.perturbations.registry import OPTION_CONTROLS
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.presets import settings_in
from perturbqa.privacy import public_names, without_folder
from perturbqa.study.datasets import count_shared, shared_note
from perturbqa.study.job import UNTRAINED, Job, Test
from perturbqa.study.records import DataUsed, ReplyRows, Rows
from perturbqa.study.study import Study
from perturbqa.writing.prompts import template_for

Model = str | Path | Callable[..., Any]
Kind = Literal["marked", "written", "chosen"]

DEFAULT_OUT = Path("out", "audit")
DEFAULT_SIZE = 1000

_SQUAD_DEV = "c409dd8b52a8"  # of its ids, questions and contexts, so that it is known in any format
_NO_EVIDENCE = "The data is a small, model-written sample, so these numbers are not evidence."
_GUESSING = 0.01  # mean confidence
_OTHERS_SCORES = {
    "marked": ("accuracy",),
    "written": ("accuracy", "f1_with_abstention"),
    "chosen": ("f1", "f1_with_abstention"),
}
_NEED_CONFIDENCE = ("confidence", "sure", "sure_when_clean", "repeats_confidently")
_ARGUMENTS = ("models", "dev_data", "conditions")
_SHOWN_SETTINGS = ("max_length", "entropy_over", "keep_answer", "spacing", "language")


@dataclass(frozen=True)
class Audit:
    model: str
    kind: Kind  # how it answers
    data: DataUsed
    views: dict[str, ViewResult]
    facts: list[str]
    warnings: list[str]
    is_on_squad_dev: bool
    chance: float | None = None  # the accuracy of guessing among the options
    baseline: "Audit | None" = None
    reused: int = 0  # of a function's answers, those that an earlier audit had stored

    def change(self, view: str, measure: str) -> Interval | None:
        """This model minus the baseline, paired by question."""
        if not self.baseline or (measure == "entropy" and self.kind != self.baseline.kind):
            return None
        ours, theirs = self.views[view], self.baseline.views[view]
        differences = ours.minus(theirs, measure)
        if not len(differences):
            return None
        return bounded_mean_interval(differences, -theirs.largest(measure), ours.largest(measure))

    def as_json(self) -> dict[str, dict[str, Any]]:
        return {name: self._view_as_json(name, view) for name, view in self.views.items()}

    def _view_as_json(self, name: str, view: ViewResult) -> dict[str, Any]:
        intervals = {measure: view.interval(measure) for measure in MEASURES}
        if self.baseline:
            intervals |= {f"{measure}_baseline": self.baseline.views[name].interval(measure) for measure in MEASURES}
            intervals |= {f"{measure}_change": self.change(name, measure) for measure in MEASURES}
        result: dict[str, Any] = {"n": len(view.rows.id), "changed": sum(view.rows.changed), "chance": self.chance}
        for key, interval in intervals.items():
            result |= {key: interval and interval.value, f"{key}_interval": interval and list(interval[1:])}
        return result


def audit(
    model: Model,
    data: Any,
    *,
    baseline: Model | None = None,
    resume: bool | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Audit:
    """Test a model on `data`, clean and through each perturbation; `baseline` is a second to compare with.

    Either is a checkpoint, or `function(question, context[, options])`. With `resume=True`, a function's stored
    answers stand, and with `False` it is asked afresh. You must say which if an audit of it broke off.
    """
    given: dict[str, Any] = {"eval_size": DEFAULT_SIZE} | settings_in(config) | settings
    if fixed := [name for name in _ARGUMENTS if name in settings]:
        raise PerturbQAError(f"An audit tests one model on one file as it is, so {fixed[0]!r} cannot be set")
    if resume not in (None, True, False):
        raise PerturbQAError(f"resume should be True or False, not {resume!r}")
    roles = {"answers": model} if baseline is None else {"answers": model, "baseline-answers": baseline}
    for audited in roles.values():
        _refuse_loaded(audited)
    models = list(dict.fromkeys(str(audited) for audited in roles.values() if not callable(audited)))
    given |= {"dev_data": data, "conditions": [UNTRAINED], "search": [], "search_size": 0}
    given |= {"models": models} if models else {}
    study = Study("paper", out=out or DEFAULT_OUT, data_dir=data_dir, **given)
    with ExitStack() as logs:  # all stay unfinished until the last model is done
        functions = {
            role: _open_function(study, audited, role, resume, logs)
            for role, audited in roles.items()
            if callable(audited)
        }
        study.complete(_job(study, name) for name in models)
        audits = [
            _of_function(study, functions[role]) if role in functions else of_checkpoint(study, str(audited))
            for role, audited in roles.items()
        ]
    if "train_data" in given:
        trained = subsample(study.datasets.reading(study.config.train_data).examples, study.config.train_size)
        if count := count_shared(trained, study.datasets.for_test(_job(study).tests[0])):
            trained_on, note = without_folder(study.config.train_data), shared_note(count, audits[0].data.name)
            audits[0].warnings.append(f"If this model was trained on {trained_on}: {note}")
    return replace(audits[0], baseline=audits[-1]) if baseline is not None else audits[0]


def of_checkpoint(study: Study, model: str) -> Audit:
    """From the study's records. If it is a published one, no model is needed."""
    job, config = _job(study, model), study.config
    records = [study.evaluation(job.run, test) for test in job.tests]
    clean, made, asked = records[0].rows, records[0].provenance, study.datasets.for_test(job.tests[0])
    result = _from_rows(study, public_names(config.models).get(model, model), [own.rows for own in records])
    if result.kind == "marked" and np.maximum(clean.confidence, clean.first_position).mean() < _GUESSING:
        result.warnings.append(
            "The model is all but guessing on the clean questions. Its QA head may have been saved before it was "
            "trained. Do not read the other views as sensitivity."
        )
    if result.kind != "chosen" and not study.manifest:
        result.warnings.extend(_long_answers(study, model, asked))
    result.facts.insert(0, f"Model: {result.model}, at revision {records[0].weights[:12]}")
    if result.kind != "marked":
        result.facts.append(f"Prompt: {template_for(config.prompt, asked[0])!r}")
    result.facts.append(f"Run on {made.hardware} in {made.precision}, {made.finished[:10]}")
    return result


def _refuse_loaded(model: object) -> None:
    """A loaded model can be called, but not with text."""
    is_loaded = hasattr(model, "save_pretrained") and hasattr(model, "state_dict")
    if is_loaded or not (callable(model) or isinstance(model, str | PathLike)):
        raise PerturbQAError(
            f"An audit takes a hub name, a folder or a function, and not a {type(model).__name__}. Save a loaded model "
            "and its tokenizer to one folder with save_pretrained, and give that folder"
        )


def _open_function(
    study: Study, function: Callable[..., Any], role: str, resume: bool | None, logs: ExitStack
) -> Function:
    data = study.datasets.sha256(study.config.dev_data)[:12]
    inputs = set(map(input_key, study.datasets.for_test(_job(study).tests[0])))
    log = logs.enter_context(open_log(study.out / role, name_of(function), data, inputs, resume))
    return Function(function, log, data)


def _of_function(study: Study, function: Function) -> Audit:
    tests = _job(study).tests
    asked = study.datasets.for_test(tests[0])
    rows = [function.rows(asked, study.datasets.view_of(test), study.config) for test in tests]
    lacks = ("entropy", *(() if function.gave_confidence else _NEED_CONFIDENCE))
    result = _from_rows(study, function.name, rows, lacks)
    earlier = f", which gave {function.reused:,} answers in an earlier call" if function.reused else ""
    result.facts.insert(0, f"Model: the Python function {function.name}{earlier}")
    result.warnings.extend(function.warnings())
    return replace(result, reused=function.reused)


def _job(study: Study, model: str | None = None) -> Job:
    """Its first test is the clean one."""
    config = study.config
    controls = OPTION_CONTROLS if study.datasets.reading(config.dev_data).examples[0].options else {}
    views = [*map(config.view, (CLEAN, *config.perturbations)), *map(View, controls)]
    return study.job(UNTRAINED, 0, [Test(config.dev_data, view) for view in views], model=model)


def _from_rows(study: Study, model: str, rows: Sequence[Rows], lacks: tuple[str, ...] = ()) -> Audit:
    """`rows` follow the tests of `_job`."""
    config, datasets, tests = study.config, study.datasets, _job(study).tests
    asked, examples = datasets.for_test(tests[0]), datasets.reading(config.dev_data).examples
    data = datasets.describe(config.dev_data, len(asked))
    kind: Kind = "chosen" if asked[0].options else "written" if isinstance(rows[0], ReplyRows) else "marked"
    lacks, views = (*lacks, *_OTHERS_SCORES[kind]), dict[str, ViewResult]()
    for test, own in zip(tests, rows, strict=True):
        views[test.view.name] = ViewResult(asked, datasets.view_of(test), own, lacks, views.get(CLEAN))
    warnings = [_NO_EVIDENCE] if config.dev_data in SAMPLES else []
    warnings += _flaws([own for own in rows if isinstance(own, ReplyRows)], kind)
    warnings += [f"Language: {warning}."] if (warning := config.text_language.warning_for(examples)) else []
    settings = config.select(*(_SHOWN_SETTINGS if kind == "marked" else _SHOWN_SETTINGS[2:]))
    hint = " (eval_size=null takes all)" if data.used < data.questions else ""
    shown = ", ".join(f"{name}={value}" for name, value in settings.items())
    facts = [f"Questions: {data.used:,} of {data.questions:,}{hint}", f"Settings: {shown}"]
    chances = [100 * own.options.count(own.answers[0]) / len(own.options) for own in asked if own.options]
    chance = fmean(chances) if chances else None
    return Audit(model, kind, data, views, facts, warnings, _is_squad_dev(examples), chance)


def _flaws(views: Sequence[ReplyRows], kind: Kind) -> Iterator[str]:
    """Counted over all views, and named."""
    flaws: dict[str, Callable[[ReplyRows], Any]] = {
        "inputs were longer than the model takes, so their passages lost their ends": lambda rows: rows.cut,
        "answers had not ended after max_answer_length tokens, and are scored as far as they got": lambda rows: (
            rows.unfinished
        ),
        "answers name no option, and count as wrong": lambda rows: (
            (np.array(rows.start) < 0) & ~abstentions(rows) & (kind == "chosen")
        ),
    }
    for flaw, find in flaws.items():
        if ids := [name for rows in views for name in compress(rows.id, find(rows))]:
            first = ", ".join(map(printable, list(dict.fromkeys(ids))[:3]))
            yield f"{len(ids):,} of {len(views) * len(views[0].id):,} {flaw} (first: {first})."


def _long_answers(study: Study, model: str, examples: Sequence[Example]) -> Iterator[str]:
    """A warning if the model is not allowed to give some questions any of their accepted answers."""
    from perturbqa.model.loading import load_tokenizer  # reading a stored study should not wait for torch

    tokenizer, limit = load_tokenizer(model, study.keys.revision(model)), study.config.max_answer_length

    def length(answer: str) -> int:
        return len(tokenizer.tokenize(f" {answer}", verbose=False))  # with its space, as inside a passage

    shortest = [min(map(length, example.answers), default=0) for example in examples]
    if over := sum(tokens > limit for tokens in shortest):
        yield (
            f"{over:,} of {len(examples):,} answers exceed max_answer_length={limit} tokens, so the model cannot give "
            f"them whole and F1 is too low. Raise it: the longest has {max(shortest):,}."
        )


def _is_squad_dev(examples: Sequence[Example]) -> bool:
    texts = sorted([own.id, " ".join(own.question.split()), " ".join(own.context.split())] for own in examples)
    return digest(texts) == _SQUAD_DEV
