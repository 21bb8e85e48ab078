"""How long jobs will take on this machine: the tokens that they have left, over a speed that is measured here."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property

from perturbqa.config import FORWARD_SETTINGS
from perturbqa.data.example import Example
from perturbqa.model.reader import Reader
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.runs.by_name import trainer_for
from perturbqa.study.evaluation import evaluate
from perturbqa.study.job import UNTRAINED, Job, Run
from perturbqa.study.keys import RunKey
from perturbqa.study.output import OutputFolder
from perturbqa.writing.writer import Writer

_COUNTED_QUESTIONS = 64  # their tokens stand for those of all
_TIMED_QUESTIONS = 32
_TIMING_SECONDS = 4.0
_SETTINGS_OF_SPEED = (*FORWARD_SETTINGS, "trainable_layers", "token_budget", "prompt")


def seconds_left(folder: OutputFolder, jobs: Sequence[Job]) -> dict[Job, float]:
    """Estimate the time of each unfinished job, if they are done in this order."""
    speeds: dict[Run, _Speed] = {}
    trained_earlier: set[str] = set()
    estimates = {}
    for job in jobs:
        timed = _run_of_same_speed(folder, job.run)
        if timed not in speeds:
            speeds[timed] = _Speed(folder, timed)
        speed = speeds[timed]
        run_key = folder.key(job.run) if folder.search.is_finished_for(job.run) else None

        seconds = 0.0
        if _needs_training(folder, job.run, run_key, trained_earlier):
            seconds += speed.seconds_to_train(job.run, folder.steps_checkpointed(run_key) if run_key else 0)
            if run_key:
                trained_earlier.add(run_key.name)
        for test in folder.without_unavailable_tests(job).tests:
            if not (run_key and folder.evaluation(run_key, test)):
                seconds += speed.seconds_to_evaluate(folder.datasets.for_test(test), folder.datasets.view_of(test))
        estimates[job] = round(seconds, 1)
    return estimates


def _run_of_same_speed(folder: OutputFolder, run: Run) -> Run:
    """Runs of one model share a measurement, unless a setting changes their speed."""
    overrides = tuple((name, value) for name, value in run.overrides if name in _SETTINGS_OF_SPEED)
    condition = UNTRAINED if folder.worker.is_of_writer(run) else "none"
    return Run(run.model, condition, seed=0, overrides=overrides)


def _needs_training(folder: OutputFolder, run: Run, run_key: RunKey | None, trained_earlier: set[str]) -> bool:
    """A run has no key yet while it awaits a search."""
    if not run.is_trained:
        return False
    if run_key:
        return run_key.name not in trained_earlier and not folder.training(run_key)
    search_run = folder.search.jobs(folder.search.awaited_by(run)[0])[0].run
    will_be_the_winner = len(run.terms) == 1 and run.seed == search_run.seed and run.overrides == search_run.overrides
    return not will_be_the_winner


class _Speed:
    """One model's tokens per second on the study's own data, each measured when it is first needed."""

    def __init__(self, folder: OutputFolder, run: Run) -> None:
        say(f"Timing {run.model}")
        self._config = folder.config
        self._datasets = folder.datasets
        self._model = folder.worker.load_initial(run)

    def seconds_to_train(self, run: Run, steps_done: int) -> float:
        config = run.settings(self._config)
        examples = self._datasets.for_training(config)
        steps = config.epochs * math.ceil(len(examples) / config.batch_size)
        clean = self._tokens(examples, View(CLEAN))
        perturbed = sum(self._tokens(examples, config.view(name).drawing_on(examples)) for name, _ in run.terms)
        tokens = config.epochs * (clean + config.entropy_share * perturbed)
        return (1 - steps_done / steps) * tokens / self._training_rate

    def seconds_to_evaluate(self, examples: Sequence[Example], view: View) -> float:
        return self._tokens(examples, view) / self._evaluation_rate

    def _tokens(self, examples: Sequence[Example], view: View) -> float:
        shown = [view(example) for example in examples[:_COUNTED_QUESTIONS]]
        if isinstance(self._model, Writer):
            counted = sum(len(self._model.prompt(perturbed.example).ids) for perturbed in shown)
        else:
            by_question = self._model.windows([(perturbed.question, perturbed.context) for perturbed in shown])
            counted = sum(len(window.input_ids) for windows in by_question for window in windows)
        return counted * len(examples) / len(shown)

    @cached_property
    def _training_rate(self) -> float:
        assert isinstance(self._model, Reader)  # no run of a writer is trained
        config = self._config
        others = self._datasets.for_training(config)
        trainer = trainer_for(self._model, dict.fromkeys(config.perturbations[:1], 1.0), 0, others)
        step = trainer.prepare(others[: config.batch_size], 0, 0)
        with closing(trainer.engine):
            trainer.step(trainer.prepare(others[:1], 0, 0), 0.0)  # the first allocates the optimizer's state
            if trainer.engine.is_packed:
                trainer.step(step, 0.0)  # records its graphs
            return self._rate(lambda: trainer.step(step, 0.0).counts["tokens"], _TIMING_SECONDS)

    @cached_property
    def _evaluation_rate(self) -> float:
        examples = self._datasets.reading(self._config.dev_data).examples[:_TIMED_QUESTIONS]
        view = View(CLEAN)
        evaluate(self._model, examples[:1], view)  # the first call allocates
        questions_a_second = self._rate(lambda: len(evaluate(self._model, examples, view).id), _TIMING_SECONDS / 2)
        return questions_a_second * self._tokens(examples, view) / len(examples)

    def _rate(self, work: Callable[[], int], seconds: float) -> float:
        """Repeat `work`, which returns how much it did, for so many seconds. Return how much it does in one."""
        self._model.hardware.wait()
        started = time.perf_counter()
        done = 0
        while time.perf_counter() - started < seconds:
            done += work()
        self._model.hardware.wait()
        return done / (time.perf_counter() - started)
