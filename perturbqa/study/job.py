"""What a notebook asks for: runs, and the questions on which each is tested."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import shorten
from types import EllipsisType
from typing import Literal

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.model.recipe import Limit
from perturbqa.perturbations.registry import registered
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.privacy import public
from perturbqa.setting_types import Name, as_kind, split_pairs

UNTRAINED = "untrained"

Kind = Literal["familiar", "foreign", "adversarial", "held_out"]
Lambdas = float | str | Mapping[str, float]
"""One weight for every entropy term, a weight for each by name, or either as the text of a command line."""
Terms = tuple[tuple[str, float | None], ...]
"""The perturbation and the lambda of each entropy term. A lambda of None is left to the study."""
MeasuringFunction = Callable[..., Mapping[str, object]]
"""From `(examples, view, tokenizer)` to what it finds in them, as a mapping that JSON can hold."""

_PARTS = {"adversarial": "groups", "held_out": "held_out"}
_SETTINGS_OF_THE_WHOLE_STUDY = (
    *("models", "revisions", "plugins", "perturbations", "conditions", "seeds", "parameters"),
    *("dev_data", "ood_data", "adversarial_data", "search", "lambda_grid", "search_rule", "search_train_size"),
    "gold_as",
)


@dataclass(frozen=True)
class Test:
    """A data set in one view. Its `kind` follows from the setting that lists it, and its `size` from its kind.

    An adversarial question scores as its worst variant. With `every_variant`, each variant has a row.
    """

    __test__ = False  # or pytest would collect it

    data: object  # a name, a path, a Dataset or a DataFrame
    view: str | View = CLEAN
    size: int | None | EllipsisType = ...  # None takes all questions
    kind: Kind | None = None
    every_variant: bool = False


@dataclass(frozen=True)
class Questions:
    """A test with nothing left to the settings. `reserved` is how many questions of its file are held out."""

    data: str
    view: View
    size: int | None
    kind: Kind = "foreign"
    reserved: int = 0
    every_variant: bool = False

    @property
    def part(self) -> str:
        """What is drawn from the file: `questions`, adversarial `groups`, or the `held_out` questions."""
        return _PARTS.get(self.kind, "questions")

    @classmethod
    def of(cls, test: Test, config: Config) -> "Questions":
        """Fill in from the settings whatever the test leaves open."""
        if not isinstance(test, Test):
            raise PerturbQAError(f"A job's tests are a list of Test(data, view), and {test!r} is not one")
        data = as_kind("A test's data", test.data, Name)
        kind = as_kind("A test's kind", test.kind or _usual_kind(data, config), Kind)
        if kind == "held_out":
            if not config.search_size:
                raise PerturbQAError(
                    "No dev questions are held out for this experiment; set search_size, such as to 200"
                )
            size = None
        elif test.size is ...:
            size = _usual_size(kind, config)
        else:
            size = as_kind("A test's size", test.size, Limit)
        view = test.view if isinstance(test.view, View) else config.view(test.view)
        reserved = config.search_size if kind in ("familiar", "held_out") else 0
        return cls(data, view, size, kind, reserved, test.every_variant)


@dataclass(frozen=True)
class Run:
    """One model, trained once."""

    model: str
    condition: str
    seed: int
    terms: Terms = ()
    overrides: tuple[tuple[str, object], ...] = ()  # the settings that differ from the study's
    scale: float | None = None  # multiplies each lambda that was searched for

    @property
    def is_trained(self) -> bool:
        return self.condition != UNTRAINED

    def settings(self, config: Config) -> Config:
        """Return the study's settings with this run's overrides."""
        return config.model_copy(update=dict(self.overrides))

    def __str__(self) -> str:
        parts = [Path(self.model).name, self.condition]
        for name, weight in self.terms:
            if weight is not None:
                parts.append(f"{'lambda' if name == self.condition else name} {weight:g}")
        if self.scale:
            parts.append(f"lambdas x {self.scale:g}")
        for name, value in self.overrides:
            shown = shorten(str(value), 40) if name == "prompt" and value else public(value)
            parts.append(f"{name}={shown}")
        return ", ".join([*parts, f"seed {self.seed}"])


@dataclass(frozen=True)
class Job:
    """A run and its tests."""

    run: Run
    tests: tuple[Questions, ...] = ()
    distributions: bool = False  # also record whole distributions on a few sample questions
    label: str = ""  # stands for the condition in the rows
    varied: tuple[str, ...] = ()  # the settings that get a column


@dataclass(frozen=True)
class Measurement:
    """What a function finds in a test's text. It is stored, so that a page later needs no data.

    It is found again by its `name`, so a function that finds something else needs another one.
    """

    name: str
    test: Questions
    function: MeasuringFunction = field(compare=False)
    tokenizer: str = ""
    trains: bool = False  # then a command that is to train nothing refuses it


@dataclass(frozen=True, kw_only=True)
class LoopMeasurement(Measurement):
    """A measurement of a run that a notebook's own loop trains. It is stored under the run's recipe."""

    run: Run  # with every lambda stated
    version: int  # of the loop


def make_run(
    config: Config,
    condition: str,
    seed: int | None = None,
    model: str | Path | None = None,
    lambdas: Lambdas | None = None,
    settings: Mapping[str, object] | None = None,
) -> Run:
    """Check a user's description of a run, and fill in the study's first seed and model where it names none."""
    if seed is not None and (isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0):
        raise PerturbQAError(f"The seed should be a whole number from 0 up, not {seed!r}")
    for name in settings or {}:
        if name in _SETTINGS_OF_THE_WHOLE_STUDY:
            raise PerturbQAError(f"{name!r} is a setting of the whole study, and one job cannot change it")
    run_config = config.changed(**settings) if settings else config
    if seed is None or condition == UNTRAINED:  # only training depends on a seed
        seed = config.seeds[0]
    return Run(
        model=as_kind("A job's model", model, Name) if model else config.models[0],
        condition=condition,
        seed=int(seed),
        terms=_terms(run_config, condition, split_pairs(lambdas)),
        overrides=tuple((name, value) for name, value in run_config if value != getattr(config, name)),
    )


def merged(jobs: Iterable[Job]) -> list[Job]:
    """Return one job for each run, with all of that run's tests, in the order in which the runs first come."""
    by_run: dict[Run, Job] = {}
    for job in jobs:
        earlier = by_run.get(job.run, job)
        tests = dict.fromkeys(replace(test, every_variant=False) for test in earlier.tests + job.tests)
        by_run[job.run] = Job(job.run, tuple(tests), earlier.distributions or job.distributions)
    return list(by_run.values())


def _usual_kind(data: str, config: Config) -> Kind:
    if data == config.dev_data:
        return "familiar"
    if data in config.adversarial_data or data in Config.model_fields["adversarial_data"].default:
        return "adversarial"
    return "foreign"


def _usual_size(kind: Kind, config: Config) -> int | None:
    sizes = {"foreign": config.ood_size, "adversarial": config.adversarial_size}
    return sizes.get(kind) or config.eval_size


def _terms(config: Config, condition: str, lambdas: Lambdas | None) -> Terms:
    known = _known_conditions(config)
    if condition not in known and not isinstance(lambdas, Mapping):
        hint = suggestion(str(condition), config.known_conditions)
        raise PerturbQAError(f"Unknown condition {condition!r}; {hint} (one of your own needs a mapping of `lambdas`)")
    if lambdas is None:
        return tuple((name, None) for name in known[condition])

    by_name = lambdas if isinstance(lambdas, Mapping) else dict.fromkeys(known[condition], lambdas)
    stated = config.changed(lambdas=by_name).lambdas  # which checks the names and the numbers
    if condition in known:
        names = known[condition]
    else:  # the order of the terms is in a record's key, and that of the user's mapping should not matter
        in_fixed_order = dict.fromkeys([*config.terms_of_all, *sorted(known)])
        names = tuple(name for name in in_fixed_order if name in stated)
    strays = stated.keys() - set(names)
    if names and strays:
        raise PerturbQAError(f"The condition {condition!r} has no term {min(strays)!r}; give the mix a name of its own")
    return tuple((name, stated.get(name)) for name in names)


def _known_conditions(config: Config) -> dict[str, tuple[str, ...]]:
    """Return the perturbations that each condition trains against."""
    conditions: dict[str, tuple[str, ...]] = {name: (name,) for name in registered()}
    conditions |= {"none": (), UNTRAINED: ()}
    if config.terms_of_all:
        conditions["all"] = config.terms_of_all
    return conditions
