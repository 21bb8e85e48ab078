"""The runs and tests of each experiment, as functions of the settings."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from perturbqa.config import Config
from perturbqa.perturbations.view import CLEAN, View

UNTRAINED = "untrained"


@dataclass(frozen=True)
class Run:
    """One model, trained once. `weight` and `spacing` override the study's lambda and spacing."""

    model: str
    condition: str
    seed: int
    weight: float | None = None
    spacing: str | None = None

    def perturbations(self, config: Config) -> tuple[str, ...]:
        if self.condition in ("none", UNTRAINED):
            return ()
        return config.perturbations if self.condition == "all" else (self.condition,)

    def __str__(self) -> str:
        extras = [f"lambda {self.weight:g}"] if self.weight is not None else []
        extras += [f"{self.spacing} spacing"] if self.spacing else []
        return ", ".join([Path(self.model).name, self.condition, *extras, f"seed {self.seed}"])


@dataclass(frozen=True)
class Test:
    """Questions of one data set in one view. `reserved` is how many questions the lambda search holds out."""

    __test__ = False  # not for pytest

    data: str
    view: View
    size: int | None
    part: Literal["questions", "groups", "held_out"] = "questions"
    reserved: int = 0


@dataclass(frozen=True)
class Job:
    run: Run
    tests: tuple[Test, ...] = ()
    distributions: bool = False  # also record whole distributions on a few sample questions


def view_of(config: Config, name: str) -> View:
    return View(CLEAN) if name == CLEAN else View(name, config.keep_answer, config.spacing)


def dev_test(config: Config, view: View) -> Test:
    reserved = config.search_size if config.search and config.search_rule == "guarded" else 0
    return Test(config.dev_data, view, config.eval_size, reserved=reserved)


def dev_tests(config: Config) -> tuple[Test, ...]:
    return tuple(dev_test(config, view_of(config, name)) for name in (CLEAN, *config.perturbations))


def ood_tests(config: Config) -> tuple[Test, ...]:
    return tuple(Test(data, View(CLEAN), _least(config.ood_size, config.eval_size)) for data in config.ood_data)


def adversarial_tests(config: Config) -> tuple[Test, ...]:
    size = _least(config.adversarial_size, config.eval_size)
    return tuple(Test(data, View(CLEAN), size, "groups") for data in config.adversarial_data)


def full_job(config: Config, run: Run) -> Job:
    """A run with everything that the book shows of it."""
    return Job(run, (*dev_tests(config), *ood_tests(config), *adversarial_tests(config)), distributions=True)


def grid_runs(config: Config) -> list[Run]:
    """Every model under every condition and seed. An untrained model has nothing to vary with the seed."""
    return [
        Run(model, condition, seed)
        for model, seed, condition in product(config.models, config.seeds, config.conditions)
        if condition != UNTRAINED or seed == config.seeds[0]
    ]


def grid_jobs(config: Config, tests: tuple[Test, ...]) -> list[Job]:
    return [Job(run, tests) for run in grid_runs(config)]


def is_searched(config: Config, perturbation: str) -> bool:
    return perturbation in config.search and perturbation not in config.lambdas


def searched_perturbations(config: Config) -> list[str]:
    used = {name for run in grid_runs(config) for name in run.perturbations(config)}
    return [name for name in config.perturbations if name in used and is_searched(config, name)]


def search_jobs(config: Config, model: str, perturbation: str) -> list[Job]:
    """`none` and each lambda of the grid, on clean and perturbed questions."""
    tests = tuple(dev_test(config, view_of(config, name)) for name in (CLEAN, perturbation))
    if config.search_rule == "guarded":
        tests = tuple(Test(test.data, test.view, None, "held_out", config.search_size) for test in tests)
    seed = config.seeds[0]
    runs = [Run(model, "none", seed), *(Run(model, perturbation, seed, w) for w in sorted(config.lambda_grid))]
    return [Job(run, tests) for run in runs]


def all_search_jobs(config: Config) -> list[Job]:
    searches = product(config.models, searched_perturbations(config))
    return [job for model, name in searches for job in search_jobs(config, model, name)]


def spacing_jobs(config: Config) -> list[Job]:
    """`none`, and `shuf_sent` under both spacings, on text with and without spaces around its marks."""
    if not config.spacing_data or "shuf_sent" not in config.conditions:
        return []
    size = _least(config.ood_size, config.eval_size)
    tests = (
        *(dev_test(config, View(name)) for name in (CLEAN, "shuf_sent", "shuf_sent+respace", "respace")),
        *(Test(data, View(name), size) for data in config.spacing_data for name in (CLEAN, "despace")),
    )
    jobs = []
    for model, seed in product(config.models, config.seeds):
        treated = (Run(model, "shuf_sent", seed, config.spacing_lambda, s) for s in ("natural", "tokenized"))
        jobs += [Job(run, tests) for run in (Run(model, "none", seed), *treated)]
    return jobs


def cue_tests(config: Config) -> list[tuple[str, Test]]:
    """Each tokenizer with each spacing control. No model runs, so every question is used."""
    if not spacing_jobs(config):
        return []
    tests = [Test(config.dev_data, View("respace"), None)]
    tests += [Test(data, View("despace"), None) for data in config.spacing_data]
    return list(product(config.tokenizers, tests))


def all_jobs(config: Config) -> list[Job]:
    """The whole study, one job per run. The search comes first, because the grid uses its winners."""
    merged: dict[Run, Job] = {}
    for job in (*all_search_jobs(config), *(full_job(config, r) for r in grid_runs(config)), *spacing_jobs(config)):
        earlier = merged.get(job.run, job)
        tests = tuple(dict.fromkeys(earlier.tests + job.tests))
        merged[job.run] = Job(job.run, tests, earlier.distributions or job.distributions)
    return list(merged.values())


def _least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)
