"""The runs and tests of each experiment, as functions of the settings."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Literal

from perturbqa.config import Config
from perturbqa.perturbations.paper import KeepAnswer
from perturbqa.perturbations.registry import DISTRACTOR, is_natural
from perturbqa.perturbations.view import CLEAN, View

UNTRAINED = "untrained"
READINGS: dict[KeepAnswer, str] = {True: "answers kept", "first": "first answer kept", False: "answers free"}
SCALES = (1.0, 0.5, 0.25)  # what the rule `smallest` tries on the lambdas of `all`
_SPACING_VIEWS = (CLEAN, "shuf_sent", "shuf_sent+respace", "respace")


@dataclass(frozen=True)
class Run:
    """One model, trained once.

    `weight`, `spacing`, `train_size` and `entropy_share` override the study's. `scale` multiplies each lambda that
    was searched for.
    """

    model: str
    condition: str
    seed: int
    weight: float | None = None
    spacing: str | None = None
    train_size: int | None = None
    scale: float | None = None
    entropy_share: float | None = None

    @property
    def is_trained(self) -> bool:
        return self.condition != UNTRAINED

    def perturbations(self, config: Config) -> tuple[str, ...]:
        if self.condition in ("none", UNTRAINED):
            return ()
        return config.terms_of_all if self.condition == "all" else (self.condition,)

    def settings(self, config: Config) -> Config:
        own = {"spacing": self.spacing, "train_size": self.train_size, "entropy_share": self.entropy_share}
        return config.model_copy(update={name: value for name, value in own.items() if value})

    def __str__(self) -> str:
        extras = [f"lambda {self.weight:g}"] if self.weight is not None else []
        extras += [f"{self.spacing} spacing"] if self.spacing else []
        extras += [f"lambdas x {self.scale:g}"] if self.scale else []
        extras += [f"{self.train_size} examples"] if self.train_size else []
        extras += [f"entropy share {self.entropy_share:g}"] if self.entropy_share else []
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


def dev_test(config: Config, view: View) -> Test:
    """Questions are reserved even if no trial is run, so that a subset of `conditions` keeps the study's questions."""
    is_held_out = (config.search and config.search_rule != "f1") or config.pilot or config.check_share
    return Test(config.dev_data, view, config.eval_size, reserved=config.search_size if is_held_out else 0)


def held_out_tests(config: Config, *views: str) -> tuple[Test, ...]:
    """The dev questions that no result reports, clean and in these views."""
    return tuple(
        Test(config.dev_data, config.view(name), None, "held_out", config.search_size) for name in (CLEAN, *views)
    )


def dev_tests(config: Config) -> tuple[Test, ...]:
    return tuple(dev_test(config, config.view(name)) for name in (CLEAN, *config.perturbations))


def ood_tests(config: Config) -> tuple[Test, ...]:
    return tuple(Test(data, View(CLEAN), _least(config.ood_size, config.eval_size)) for data in config.ood_data)


def adversarial_tests(config: Config) -> tuple[Test, ...]:
    size = _least(config.adversarial_size, config.eval_size)
    return tuple(Test(data, View(CLEAN), size, "groups") for data in config.adversarial_data)


def is_follow_up(config: Config, model: str) -> bool:
    return bool(config.follow_up) and model in config.models[1:]


def sized_for(config: Config, run: Run, tests: tuple[Test, ...]) -> tuple[Test, ...]:
    """A headline run's tests are larger. They hold every question of the smaller ones."""
    if run.condition not in config.headline or is_follow_up(config, run.model):
        return tests
    return tuple(replace(test, size=config.eval_size) for test in tests)


def full_job(config: Config, run: Run) -> Job:
    """A run with everything that the book shows of it."""
    tests = (*dev_tests(config), *ood_tests(config), *adversarial_tests(config))
    return Job(run, sized_for(config, run, tests), distributions=True)


def grid_runs(config: Config) -> list[Run]:
    """Every model under every condition and seed. An untrained model has nothing to vary with the seed."""

    def is_repeated(run: Run) -> bool:
        return run.is_trained and (run.condition in config.follow_up or not is_follow_up(config, run.model))

    cells = product(config.models, config.seeds, config.conditions)
    runs = (Run(model, condition, seed) for model, seed, condition in cells)
    return [run for run in runs if run.seed == config.seeds[0] or is_repeated(run)]


def grid_jobs(config: Config, tests: tuple[Test, ...]) -> list[Job]:
    return [Job(run, sized_for(config, run, tests)) for run in grid_runs(config)]


def reference_jobs(config: Config) -> list[Job]:
    """Checkpoints as they are, in every view, and under `shuf_word` with all gold spans whole, the first, or none."""
    size = config.eval_size and config.eval_size * config.reference_scale
    views = [test.view for test in dev_tests(config)]
    if "shuf_word" in config.perturbations:
        shuffle = config.view("shuf_word")
        views += [replace(shuffle, keep_answer=keep) for keep in READINGS]
    tests = tuple(replace(dev_test(config, view), size=size) for view in dict.fromkeys(views))
    return [Job(Run(model, UNTRAINED, config.seeds[0]), tests, True) for model in config.reference_models]


def is_searched(config: Config, perturbation: str) -> bool:
    return perturbation in config.search and perturbation not in config.lambdas


def lambda_source(config: Config, model: str) -> str:
    """The model whose search chooses this one's lambdas."""
    return config.models[0] if is_follow_up(config, model) else model


def searches(config: Config, model: str) -> list[str]:
    """The perturbations against which the model tries every lambda of the grid."""
    used = {name for run in grid_runs(config) for name in run.perturbations(config)}
    if is_follow_up(config, model):
        used &= set(config.follow_up)
    return [name for name in config.perturbations if name in used and is_searched(config, name)]


def is_scaled(config: Config, run: Run) -> bool:
    """Whether a search chooses how far the run's lambdas are scaled down. Terms that are harmless alone can add up."""
    is_plain_all = run.condition == "all" and run.weight is None and run.scale is None
    return (
        is_plain_all and config.search_rule == "smallest" and any(is_searched(config, n) for n in config.terms_of_all)
    )


def search_jobs(config: Config, model: str, perturbation: str) -> list[Job]:
    """`none` and each lambda of the grid, on clean and perturbed questions. For `all`, each scale of its lambdas."""
    none = _short_run(config, model, "none")
    if perturbation == "all":
        runs, views = [replace(none, condition="all", scale=scale) for scale in SCALES], config.terms_of_all
    else:
        runs, views = (
            [replace(none, condition=perturbation, weight=w) for w in sorted(config.lambda_grid)],
            (perturbation,),
        )
    tests = held_out_tests(config, *views)
    if config.search_rule == "f1":
        tests = tuple(dev_test(config, test.view) for test in tests)
    return [Job(run, tests) for run in (none, *runs)]


def all_searches(config: Config) -> list[tuple[str, str]]:
    """Each model with each perturbation that it searches for, and with `all` if that is scaled."""
    pairs = [(model, name) for model in config.models for name in searches(config, model)]
    sources = dict.fromkeys(lambda_source(config, run.model) for run in grid_runs(config) if is_scaled(config, run))
    return [*pairs, *product(sources, ["all"])]


def all_search_jobs(config: Config) -> list[Job]:
    return [job for pair in all_searches(config) for job in search_jobs(config, *pair)]


def share_jobs(config: Config) -> list[Job]:
    """A short run of `all`, and its twin whose entropy terms see every example."""
    if not config.check_share or config.entropy_share == 1 or "all" not in config.conditions:
        return []
    run, tests = _short_run(config, config.models[0], "all"), held_out_tests(config, *config.terms_of_all)
    return [Job(run, tests), Job(replace(run, entropy_share=1.0), tests)]


def pilot_jobs(config: Config) -> list[Job]:
    """`none`, and each perturbation of `pilot` under each lambda of the grid."""
    none = _short_run(config, config.models[0], "none")
    runs = [replace(none, condition=name, weight=w) for name, w in product(config.pilot, sorted(config.lambda_grid))]
    return [Job(run, held_out_tests(config, DISTRACTOR)) for run in (none, *runs) if runs]


def curve_jobs(config: Config) -> list[Job]:
    """`none` and `all` on the dev set, trained on each of `curve_sizes` and on the whole `train_size`."""
    sizes = dict.fromkeys([*(_fewer(config, size) for size in sorted(config.curve_sizes)), None])
    runs = [run for run in grid_runs(config) if run.condition in ("none", "all") and config.curve_sizes]
    return [Job(replace(run, train_size=size), dev_tests(config)) for size in sizes for run in runs]


def spacing_jobs(config: Config) -> list[Job]:
    """`none`, and `shuf_sent` under both spacings, on text with and without spaces around its marks."""
    if not config.spacing_data or "shuf_sent" not in config.conditions:
        return []
    size = _least(config.ood_size, config.eval_size)
    views = (replace(config.view(name), keep_answer=True, spacing="natural") for name in _SPACING_VIEWS)
    tests = (
        *(dev_test(config, view) for view in views),
        *(Test(data, View(name), size) for data in config.spacing_data for name in (CLEAN, "despace")),
    )
    jobs = []
    for model, seed in product(config.models[:1] if config.follow_up else config.models, config.seeds):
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


def distractor_tests(config: Config) -> list[Test]:
    """The sets whose distractors are located unasked. A study of the paper's perturbations has no page for that."""
    if not any(is_natural(name, config.plugins) for name in config.perturbations):
        return []
    return list(adversarial_tests(config))


def all_jobs(config: Config) -> list[Job]:
    """The whole study, one job per run, in order of priority. The grid follows the search for its winners."""
    grid = [full_job(config, run) for run in grid_runs(config)]
    trials = (*all_search_jobs(config), *share_jobs(config), *pilot_jobs(config))
    trained = (*trials, *grid, *curve_jobs(config), *spacing_jobs(config))
    merged: dict[Run, Job] = {}
    for job in (*reference_jobs(config), *sorted(trained, key=lambda job: is_follow_up(config, job.run.model))):
        earlier = merged.get(job.run, job)
        tests = tuple(dict.fromkeys(earlier.tests + job.tests))
        merged[job.run] = Job(job.run, tests, earlier.distributions or job.distributions)
    return list(merged.values())


def _short_run(config: Config, model: str, condition: str) -> Run:
    return Run(model, condition, config.seeds[0], train_size=_fewer(config, config.search_train_size))


def _fewer(config: Config, train_size: int | None) -> int | None:
    return None if _least(train_size, config.train_size) == config.train_size else train_size


def _least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)
