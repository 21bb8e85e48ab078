"""The runs of a study, what is done, and how long the rest takes at speeds measured on this machine."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from perturbqa.config import FORWARD_SETTINGS
from perturbqa.data.example import Example
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.study.grid import Grid
from perturbqa.study.job import UNTRAINED, Job, Run
from perturbqa.study.search import search_jobs
from perturbqa.study.study import Study

_SAMPLE = 64  # questions whose tokens are counted
_TIMING_SECONDS = 4.0
_SPEED = (
    *FORWARD_SETTINGS,
    "trainable_layers",
    "token_budget",
    "prompt",
)  # a run that changes one of these is timed anew


@dataclass(frozen=True)
class Entry:
    """`state` is done, trained (tests are left), started (it has a checkpoint) or to do."""

    number: int
    run: str
    state: str
    seconds_left: float | None
    is_search: bool


def make_plan(study: Study, grid: Grid, estimate: bool = True) -> list[Entry]:
    clocks = cache(lambda run: _Clock(study, run))
    jobs, entries = study.in_order(grid.jobs), []
    pairs = {pair for job in jobs for pair in study.searches(job.run)}
    searching = {job.run for pair in pairs for job in search_jobs(study.config, *pair)}
    paid: set[str] = set()  # records that an earlier run of the list will make
    for number, job in enumerate(jobs):
        state = _state(study, job)
        seconds = 0.0 if state == "done" else None
        if estimate and state != "done":
            alike = tuple((name, value) for name, value in job.run.departures if name in _SPEED)
            timed = Run(job.run.model, UNTRAINED if study.worker.writes(job.run) else "none", 0, (), alike)
            seconds = round(clocks(timed).seconds_left(study.at_hand(job), paid), 1)
        entries.append(Entry(number, str(job.run), state, seconds, job.run in searching))
    return entries


def array_ranges(entries: Sequence[Entry]) -> dict[str, str]:
    """As Slurm takes them. The search comes first, because the other runs use its winners."""
    stages = {
        "search": [e.number for e in entries if e.is_search],
        "rest": [e.number for e in entries if not e.is_search],
    }
    return {name: f"{numbers[0]}-{numbers[-1]}" for name, numbers in stages.items() if numbers}


def describe_plan(entries: Sequence[Entry]) -> str:
    width = max((len(entry.run) for entry in entries), default=0)
    lines = [
        f"{entry.number:>3}  {entry.run:<{width}}  {entry.state:<8} {_duration(entry.seconds_left)}".rstrip()
        for entry in entries
    ]
    lines += [f"{name}: --array={numbers}" for name, numbers in array_ranges(entries).items()]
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

    def __init__(self, study: Study, run: Run) -> None:
        say(f"Timing {run.model}")
        self._study = study
        self._reader: Any = study.worker.load_initial(run)
        self._training_rate = cache(self._time_training)
        self._evaluation_rate = cache(self._time_evaluation)

    def seconds_left(self, job: Job, paid: set[str]) -> float:
        study, run = self._study, job.run
        config, key = run.settings(study.config), study.key(run) if study.knows_lambdas(run) else None
        seconds = 0.0
        # A searched perturbation's winner is one of the search's own runs.
        trial = search_jobs(study.config, *study.searches(run)[0])[0].run if key is None else None
        is_winner = trial and len(run.terms) == 1 and (trial.seed, trial.departures) == (run.seed, run.departures)
        if run.is_trained and not is_winner and not (key and (key.name in paid or study.ledger.training(key))):
            examples = study.datasets.for_training(config)
            steps = config.epochs * math.ceil(len(examples) / config.batch_size)
            share_left = 1 - (study.ledger.steps_checkpointed(key) if key else 0) / steps
            tokens = sum(self._tokens(examples, config.view(name).drawing_on(examples)) for name, _ in run.terms)
            tokens = self._tokens(examples, View(CLEAN)) + config.entropy_share * tokens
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
        if not hasattr(self._reader, "windows"):  # it writes
            return sum(len(self._reader.prompt(p.example).ids) for p in shown) * len(examples) / len(shown)
        windows = self._reader.windows([(p.question, p.context) for p in shown])
        return sum(len(window.input_ids) for own in windows for window in own) * len(examples) / len(shown)

    def _time_training(self) -> float:
        from perturbqa.runs.by_name import trainer_for

        config = self._study.config
        others = self._study.datasets.for_training(config)
        trainer = trainer_for(self._reader, dict.fromkeys(config.perturbations[:1], 1.0), 0, others)
        step = trainer.prepare(others[: config.batch_size], 0, 0)
        with closing(trainer.engine):
            trainer.step(trainer.prepare(others[:1], 0, 0), 0.0)  # the first allocates the optimizer's state
            if trainer.engine.is_packed:
                trainer.step(step, 0.0)  # records its graphs
            return self._rate(lambda: trainer.step(step, 0.0).counts["tokens"], _TIMING_SECONDS)

    def _time_evaluation(self) -> float:
        from perturbqa.study.evaluation import evaluate

        examples, view = self._study.datasets.reading(self._study.config.dev_data).examples[:32], View(CLEAN)
        evaluate(self._reader, examples[:1], view)  # the first call allocates
        questions_a_second = self._rate(lambda: len(evaluate(self._reader, examples, view).id), _TIMING_SECONDS / 2)
        return questions_a_second * self._tokens(examples, view) / len(examples)

    def _rate(self, work: Callable[[], int], seconds: float) -> float:
        """How much of what `work` counts it does in a second."""
        self._reader.hardware.wait()
        started, done = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            done += work()
        self._reader.hardware.wait()
        return done / (time.perf_counter() - started)
