"""The runs of a study, what is done, and how long the rest takes at speeds measured on this machine."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from perturbqa.data.example import Example
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.study.jobs import Job, Run, all_jobs, dev_tests, search_jobs, searches
from perturbqa.study.study import Study

if TYPE_CHECKING:
    from perturbqa.model.reader import Reader

_SAMPLE = 64  # questions whose tokens are counted
_TIMING_SECONDS = 4.0


@dataclass(frozen=True)
class Entry:
    """`state` is done, trained (tests are left), started (it has a checkpoint) or to do."""

    number: int
    run: str
    state: str
    seconds_left: float | None


def make_plan(study: Study, estimate: bool = True) -> list[Entry]:
    clocks = cache(lambda model: _Clock(study, model))
    entries = []
    paid: set[str] = set()  # records that an earlier run of the list will make
    for number, job in enumerate(all_jobs(study.config)):
        state = _state(study, job)
        seconds = None
        if state == "done":
            seconds = 0.0
        elif estimate:
            seconds = round(clocks(job.run.model).seconds_left(job, paid), 1)
        entries.append(Entry(number, str(job.run), state, seconds))
    return entries


def describe_plan(entries: Sequence[Entry]) -> str:
    width = max(len(entry.run) for entry in entries)
    lines = [
        f"{entry.number:>3}  {entry.run:<{width}}  {entry.state:<8} {_duration(entry.seconds_left)}".rstrip()
        for entry in entries
    ]
    summary = f"{sum(entry.state == 'done' for entry in entries)} of {len(entries)} runs are done."
    if left := sum(entry.seconds_left or 0 for entry in entries):
        summary += f" The rest takes about {_duration(left)} (h:mm:ss) on this machine."
    return "\n".join([*lines, summary])


def _duration(seconds: float | None) -> str:
    return str(timedelta(seconds=round(seconds))) if seconds else ""


def _state(study: Study, job: Job) -> str:
    if study.is_done(job):
        return "done"
    if not job.run.is_trained or not study.knows_lambdas(job.run):
        return "to do"
    key = study.key(job.run)
    if study.ledger.training(key):
        return "trained"
    return "started" if study.ledger.steps_checkpointed(key) else "to do"


class _Clock:
    """Times one model on the study's own data, and scales by the tokens that a job has left."""

    def __init__(self, study: Study, model: str) -> None:
        say(f"Timing {model}")
        self._study = study
        self._reader: Reader = study.worker.load_initial(Run(model, "none", 0))
        self._training_rate = cache(self._time_training)
        self._evaluation_rate = cache(self._time_evaluation)

    def seconds_left(self, job: Job, paid: set[str]) -> float:
        study, config, run = self._study, self._study.config, job.run
        key = study.key(run) if study.knows_lambdas(run) else None
        seconds = 0.0
        # A searched perturbation's winner is one of the search's own runs.
        is_winner = key is None and run.condition in searches(config, run.model)
        is_winner &= run == replace(search_jobs(config, run.model, CLEAN)[0].run, condition=run.condition)
        if run.is_trained and not is_winner and not (key and (key.name in paid or study.ledger.training(key))):
            examples = study.datasets.for_training(run.settings(config))
            steps = config.epochs * math.ceil(len(examples) / config.batch_size)
            share_left = 1 - (study.ledger.steps_checkpointed(key) if key else 0) / steps
            tokens = sum(
                self._tokens(examples, config.view(name).drawing_on(examples)) for name in run.perturbations(config)
            )
            tokens = self._tokens(examples, View(CLEAN)) + run.settings(config).entropy_share * tokens
            seconds += share_left * config.epochs * tokens / self._training_rate()
            paid.update([key.name] if key else [])
        for test in job.tests:
            if not (key and study.ledger.evaluation(key, test)):
                seconds += (
                    self._tokens(study.datasets.for_test(test), study.datasets.view_of(test)) / self._evaluation_rate()
                )
        return seconds

    def _tokens(self, examples: Sequence[Example], view: View) -> float:
        shown = list(map(view, examples[:_SAMPLE]))
        windows = self._reader.windows([(p.question, p.context) for p in shown])
        return sum(len(window.input_ids) for own in windows for window in own) * len(examples) / len(shown)

    def _time_training(self) -> float:
        from perturbqa.model.training import Trainer

        config = self._study.config
        others = self._study.datasets.for_training(config)
        examples = others[: config.batch_size]
        trainer = Trainer(self._reader, dict.fromkeys(config.perturbations[:1], 1.0), 0, others)
        trainer.step(examples[:1], 0, 0, 0.0)  # the first step allocates the optimizer's state
        started, tokens = time.perf_counter(), 0
        while time.perf_counter() - started < _TIMING_SECONDS:
            tokens += trainer.step(examples, 0, 0, 0.0)[1]["tokens"]
        return tokens / (time.perf_counter() - started)

    def _time_evaluation(self) -> float:
        from perturbqa.study.evaluation import evaluate

        test = dev_tests(self._study.config)[0]
        examples = self._study.datasets.for_test(test)[:32]
        evaluate(self._reader, examples[:1], test.view)
        started, rounds = time.perf_counter(), 0
        while time.perf_counter() - started < _TIMING_SECONDS / 2:
            evaluate(self._reader, examples, test.view)
            rounds += 1
        return rounds * self._tokens(examples, test.view) / (time.perf_counter() - started)
