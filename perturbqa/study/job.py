"""What a notebook asks for: runs, and the questions on which each is tested."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import shorten
from types import EllipsisType
from typing import Any, Literal

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.model.recipe import Limit
from perturbqa.perturbations.registry import registered
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.privacy import public
from perturbqa.setting_types import Name, as_kind, split_pairs

UNTRAINED = "untrained"
Kind = Literal["familiar", "foreign", "adversarial", "held_out"]

_PARTS = {"adversarial": "groups", "held_out": "held_out"}
_OF_THE_STUDY = (
    *("models", "revisions", "plugins", "perturbations", "conditions", "seeds", "parameters"),
    *("dev_data", "ood_data", "adversarial_data", "search", "lambda_grid", "search_rule", "search_train_size"),
    "gold_as",
)


@dataclass(frozen=True)
class Test:
    """A data set in one view. Its `kind` follows from the settings that list it, and its `size` from its kind.

    An adversarial question scores as its worst variant, unless `every_variant` is to have a row.
    """

    __test__ = False  # not for pytest

    data: Any
    view: str | View = CLEAN
    size: int | None | EllipsisType = ...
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
        return _PARTS.get(self.kind, "questions")

    @classmethod
    def of(cls, test: Test, config: Config) -> "Questions":
        if not isinstance(test, Test):
            raise PerturbQAError(f"A job's tests are a list of Test(data, view), and {test!r} is not one")
        data = as_kind("A test's data", test.data, Name)
        is_adversarial = data in (*config.adversarial_data, *Config.model_fields["adversarial_data"].default)
        listed = "familiar" if data == config.dev_data else "adversarial" if is_adversarial else "foreign"
        kind = as_kind("A test's kind", test.kind or listed, Kind)
        if kind == "held_out" and not config.search_size:
            raise PerturbQAError("No dev questions are held out for this experiment; set search_size, such as to 200")
        own = {"foreign": config.ood_size, "adversarial": config.adversarial_size}.get(kind) or config.eval_size
        size = as_kind("A test's size", own if test.size is ... else test.size, Limit) if kind != "held_out" else None
        view = test.view if isinstance(test.view, View) else config.view(test.view)
        reserved = config.search_size if kind in ("familiar", "held_out") else 0
        return cls(data, view, size, kind, reserved, test.every_variant)


@dataclass(frozen=True)
class Run:
    """One model, trained once. A term's lambda of None is the study's, and `scale` multiplies one that it searched."""

    model: str
    condition: str
    seed: int
    terms: tuple[tuple[str, float | None], ...] = ()
    departures: tuple[tuple[str, Any], ...] = ()  # the settings that differ from the study's
    scale: float | None = None

    @property
    def is_trained(self) -> bool:
        return self.condition != UNTRAINED

    def settings(self, config: Config) -> Config:
        return config.model_copy(update=dict(self.departures))

    def __str__(self) -> str:
        stated = {name: weight for name, weight in self.terms if weight is not None}
        extras = [f"{'lambda' if name == self.condition else name} {weight:g}" for name, weight in stated.items()]
        extras += [f"lambdas x {self.scale:g}"] if self.scale else []
        shown = {name: shorten(own, 40) if name == "prompt" and own else public(own) for name, own in self.departures}
        extras += [f"{name}={value}" for name, value in shown.items()]
        return ", ".join([Path(self.model).name, self.condition, *extras, f"seed {self.seed}"])


@dataclass(frozen=True)
class Job:
    run: Run
    tests: tuple[Questions, ...] = ()
    distributions: bool = False  # also record whole distributions on a few sample questions
    label: str = ""  # stands for the condition in the rows
    varied: tuple[str, ...] = ()  # the settings that get a column


@dataclass(frozen=True)
class Measurement:
    """What `function(examples, view, tokenizer)` finds in a test's text, stored under `name` so that it needs no data.

    It returns a mapping that JSON can hold. A function that finds something else needs another name.
    """

    name: str
    test: Questions
    function: Callable[..., Mapping[str, Any]] = field(compare=False)
    tokenizer: str = ""
    trains: bool = False  # then a command that is to train nothing refuses it


def make_run(
    config: Config, condition: str, seed: int | None, model: Any, lambdas: Any, settings: Mapping[str, Any]
) -> Run:
    if seed is not None and (isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0):
        raise PerturbQAError(f"The seed should be a whole number from 0 up, not {seed!r}")
    if fixed := [name for name in settings if name in _OF_THE_STUDY]:
        raise PerturbQAError(f"{fixed[0]!r} is a setting of the whole study, and one job cannot change it")
    own = config.changed(**settings) if settings else config
    departures = tuple((name, value) for name, value in own if value != getattr(config, name))
    seed = config.seeds[0] if seed is None or condition == UNTRAINED else int(seed)  # only training has a seed
    model = as_kind("A job's model", model, Name) if model else config.models[0]
    return Run(model, condition, seed, _terms(own, condition, split_pairs(lambdas)), departures)


def merged(jobs: Iterable[Job]) -> list[Job]:
    """One job for each run, in the order in which the runs first come."""
    by_run: dict[Run, Job] = {}
    for job in jobs:
        earlier = by_run.get(job.run, job)
        tests = dict.fromkeys(replace(test, every_variant=False) for test in earlier.tests + job.tests)
        by_run[job.run] = Job(job.run, tuple(tests), earlier.distributions or job.distributions)
    return list(by_run.values())


def _terms(config: Config, condition: str, lambdas: Any) -> tuple[tuple[str, float | None], ...]:
    known: dict[str, tuple[str, ...]] = {name: (name,) for name in registered()} | {"none": (), UNTRAINED: ()}
    known |= {"all": config.terms_of_all} if config.terms_of_all else {}
    if condition not in known and not isinstance(lambdas, Mapping):
        hint = suggestion(str(condition), config.known_conditions)
        raise PerturbQAError(f"Unknown condition {condition!r}; {hint} (one of your own needs a mapping of `lambdas`)")
    if lambdas is None:
        return tuple((name, None) for name in known[condition])
    stated = config.changed(
        lambdas=lambdas if isinstance(lambdas, Mapping) else dict.fromkeys(known[condition], lambdas)
    )
    # The order of the terms is in a record's key, and that of a mapping should not matter.
    names = known.get(
        condition, [n for n in dict.fromkeys([*config.terms_of_all, *sorted(known)]) if n in stated.lambdas]
    )
    if names and (others := stated.lambdas.keys() - set(names)):
        raise PerturbQAError(f"The condition {condition!r} has no term {min(others)!r}; give the mix a name of its own")
    return tuple((name, stated.lambdas.get(name)) for name in names)
