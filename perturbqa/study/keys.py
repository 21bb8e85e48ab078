"""What determines each record. A record is reused exactly when all of that is unchanged.

A key holds settings, and an *identity* for each model, data file, view and loss: a revision, checksum or digest.
`CurrentKeys` finds the identities in the things themselves. `PublishedKeys` reads them from a manifest.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import regex

from perturbqa.config import ASKING, FORWARD_SETTINGS, TRAINING_SETTINGS, Config
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.study.job import UNTRAINED, LoopMeasurement, Measurement, Questions, Run
from perturbqa.study.store import SUFFIX

if TYPE_CHECKING:
    from perturbqa.study.old_records import OldRecords

METHOD_VERSION = 1
"""Raise it when a change to training or evaluation changes results, so that older records are not reused.

An edit of `model/losses.py` or of a perturbation is noticed without it.
"""

ASKING_VERSION = 2
"""The same for how a model that writes is asked, which no other model's records depend on."""

EVALUATION_SEED = 0
DISTRIBUTIONS_TEST = Questions("sample_dev", View(CLEAN), 2)

_SETTINGS_OF_A_LOOP = ("train_size", "epochs", "batch_size", "learning_rate", "precision", "max_answer_length", *ASKING)

Sample = Questions | Config
"""The examples that a view is applied to: a test's questions, or the training examples of these settings."""


@dataclass(frozen=True)
class Key:
    """A record's path inside the records folder, and the inputs whose digest that path holds."""

    name: str
    inputs: dict[str, Any]

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]


@dataclass(frozen=True)
class RunKey(Key):
    """The key of a run's training, from which those of its other records follow."""

    prediction_settings: dict[str, Any]
    run: Run = field(compare=False)
    lambdas: Mapping[str, float] = field(compare=False)


class Names:
    """The names under which a manifest stores identities. Published studies hold them, so none may change."""

    METHOD = "the method version"
    ASKING = "the asking version"
    MODEL = "the model "  # and then its name
    DATA = "the data "

    @staticmethod
    def loss(part: str) -> str:
        return f"the loss: {part}"

    @staticmethod
    def penalty(config: Config) -> str:
        return f"the penalty {config.penalty}, with entropy_share={config.entropy_share} and {config.max_length} tokens"

    @staticmethod
    def size(test: Questions) -> str:
        return f"the {test.part} of {test.data}, {test.size} asked for and {test.reserved} reserved"

    @staticmethod
    def training_sample(config: Config) -> str:
        return f"{config.train_data}, {config.train_size} to train on"

    @staticmethod
    def shared(config: Config, test: Questions) -> str:
        return f"the questions in both {Names.training_sample(config)} and {test.data}, {test.size} {test.kind}"

    @staticmethod
    def behaviour(view: View, sample: str) -> str:
        return f"{view.describe()}, on {sample}"


class Keys(ABC):
    """Gives the key of each kind of record. A subclass supplies the identities."""

    def __init__(self, config: Config, old_records: "OldRecords") -> None:
        self._config = config
        self._old_records = old_records

    def training(self, run: Run, lambdas: Mapping[str, float]) -> RunKey:
        """Return the key of a run with these lambdas. An untrained run has no such record, but needs the folder."""
        config = run.settings(self._config)
        inputs: dict[str, Any] = {"method": self._method_version(), "revision": self.revision(run.model)}
        prediction_settings = config.select(*FORWARD_SETTINGS, "max_answer_length")
        if not run.is_trained:
            prediction_settings |= config.model_dump(mode="json", include=set(ASKING), exclude_defaults=True)
            key = _key(f"{_slug(run.model)}/{UNTRAINED}-", inputs, f"/training{SUFFIX}")
            return RunKey(key.name, key.inputs, prediction_settings, run, lambdas)

        views = [config.view(name) for name in lambdas]
        inputs |= config.select(*TRAINING_SETTINGS)
        if views:
            inputs |= self._penalty(config)
        inputs |= self._loss("with_terms" if views else "without_terms")
        inputs["seed"] = run.seed
        inputs["data"] = self.data(config.train_data)
        # A list, because the order of the terms decides which random numbers each one gets.
        inputs["terms"] = [[*self._view(view), lambdas[view.name]] for view in views]
        label = "all" if len(lambdas) > 1 else next(iter(lambdas), "none")
        prefix = f"{_slug(run.model)}/{label}-seed{run.seed}-"
        key = self._with_users_functions(prefix, inputs, views, config, suffix=f"/training{SUFFIX}")
        return RunKey(key.name, key.inputs, prediction_settings, run, lambdas)

    def evaluation(self, run_key: RunKey, test: Questions) -> Key:
        """Return the key of a run's rows on one test."""
        inputs = self._prediction(run_key) | self.questions(test) | {"view": self._view(test.view)}
        prefix = f"{run_key.folder}/{_slug(test.data)}-{test.view.name}-"
        key = self._with_users_functions(prefix, inputs, [test.view], test)
        version = None if run_key.run.is_trained else self._asking_version(run_key.run.model)
        if version is None:
            return key
        current = _key(prefix, key.inputs | {"asking": version})
        return self._old_records.key_for_writer(current, key, run_key, test)

    def distributions(self, run_key: RunKey) -> Key:
        """Return the key of a run's whole distributions on the sample questions."""
        views = self.distribution_views()
        inputs = self._prediction(run_key) | self.questions(DISTRIBUTIONS_TEST)
        inputs["views"] = [self._view(view) for view in views]
        return self._with_users_functions(f"{run_key.folder}/distributions-", inputs, views, DISTRIBUTIONS_TEST)

    def measurement(self, measurement: Measurement) -> Key:
        """Return the key of what a notebook's function found."""
        if isinstance(measurement, LoopMeasurement):
            newest_first = [self._measurement(name, measurement) for name in self._loop_folders(measurement)]
            return self._old_records.key_for_loop(newest_first)
        return self._measurement(measurement.name, measurement)

    def distribution_views(self) -> list[View]:
        """Return the dev set's views, less any user's function that fails on the sample, as one that looks ids up."""
        views = []
        for view in map(self._config.view, (CLEAN, *self._config.perturbations)):
            try:
                self._behaviours([view], DISTRIBUTIONS_TEST)
            except PerturbQAError:
                continue
            views.append(view)
        return views

    def questions(self, test: Questions) -> dict[str, Any]:
        """Return what identifies a test's questions, in whatever view."""
        return {"data": self.data(test.data), "part": test.part, "size": self._size(test)}

    def shown_questions(self, test: Questions) -> str:
        """Return a digest of a test's questions as its view shows them. It tries a user's function on them."""
        return digest([self.questions(test), self._view(test.view), self._behaviours([test.view], test)])

    def source(self, model: str) -> tuple[str | Path, str | None]:
        """Return what to load: a folder, or a hub name with the revision that the keys hold."""
        revision = self.revision(model)
        folder = Path(model).expanduser()
        return (folder, None) if folder.is_dir() else (model, revision)

    # The identities

    @abstractmethod
    def revision(self, model: str) -> str:
        """Return a hub model's commit, or a digest of a model's folder."""

    @abstractmethod
    def data(self, name: str) -> str:
        """Return a data file's checksum, with a mark for any correction of how it is read."""

    @abstractmethod
    def count_shared(self, config: Config, test: Questions) -> int:
        """Return how many of a test's questions are among the training examples of these settings."""

    @abstractmethod
    def _method_version(self) -> int: ...

    @abstractmethod
    def _asking_version(self, model: str) -> int | None:
        """Return None if the keys of this model's tests hold no such version."""

    @abstractmethod
    def _size_without_reserved(self, test: Questions) -> int: ...

    @abstractmethod
    def _fingerprint(self, view: View) -> str:
        """Return a digest of what a view does to four fixed probes."""

    @abstractmethod
    def _behaviour(self, view: View, sample: Sample) -> str | None:
        """Return a digest of what a user's function does to a sample, or None if the keys hold none."""

    @abstractmethod
    def _penalty(self, config: Config) -> dict[str, Any]:
        """Return how the entropy terms differ from the paper's: by a user's penalty, or by `entropy_share`."""

    @abstractmethod
    def _loss_digest(self, part: str) -> str | None:
        """Return a digest of one part of the loss, or None if that part is the paper's."""

    # The pieces of a key

    def _with_users_functions(
        self, prefix: str, inputs: dict[str, Any], views: Sequence[View], sample: Sample, suffix: str = SUFFIX
    ) -> Key:
        """Return the key of these inputs, and of what any user's function among the views does to the sample."""
        key = _key(prefix, inputs, suffix)
        behaviours = self._behaviours(views, sample)
        if not behaviours:
            return key
        current = _key(prefix, inputs | {"own_functions": behaviours}, suffix)
        return self._old_records.key_for_function(current, key, views)

    def _behaviours(self, views: Sequence[View], sample: Sample) -> dict[str, str]:
        found = {view.name: self._behaviour(view, sample) for view in views if view.users_functions}
        return {name: behaviour for name, behaviour in found.items() if behaviour is not None}

    def _named_sample(self, sample: Sample) -> tuple[str, Sample]:
        """Return the sample on which a user's function is checked, and its name."""
        if isinstance(sample, Questions):
            return f"{sample.data}, {self._size(sample)} {sample.part}", sample
        is_no_larger = (sample.train_size or inf) <= (self._config.train_size or inf)
        if sample.train_data == self._config.train_data and is_no_larger:
            return "the training data", self._config  # a sample holds every smaller one
        return Names.training_sample(sample), sample

    def _measurement(self, name: str, measurement: Measurement) -> Key:
        test = measurement.test
        tokenizer = measurement.tokenizer
        if not tokenizer and test.view.name == CLEAN:
            return _key(f"{_slug(name)}/{_slug(test.data)}-", self.questions(test))
        inputs = {
            "method": self._method_version(),
            "revision": self.revision(tokenizer) if tokenizer else "",
            "view": self._view(test.view),
            **self.questions(test),
        }
        prefix = f"{_slug(tokenizer)}/{_slug(name)}/{_slug(test.data)}-{test.view.name}-"
        return self._with_users_functions(prefix, inputs, [test.view], test)

    def _loop_folders(self, measurement: LoopMeasurement) -> list[str]:
        """Return the name of the run's folder under each `ASKING_VERSION`, the newest first."""
        run = measurement.run
        config = run.settings(self._config)
        terms = [[config.view(name).fingerprint(), weight] for name, weight in run.terms]
        recipe: list[object] = [config.select(*_SETTINGS_OF_A_LOOP), terms, self.data(config.train_data)]
        if measurement.version != 1:
            recipe.append(measurement.version)
        label = f"{_slug(run.condition)[:24]}-seed{run.seed}"  # short enough that `_slug` leaves the digest whole
        return [f"{label}-{digest([asking, *recipe])}" for asking in range(ASKING_VERSION, 0, -1)]

    def _prediction(self, run_key: RunKey) -> dict[str, Any]:
        return {"training": digest(run_key.inputs), **run_key.prediction_settings, **self._loss("entropy")}

    def _loss(self, part: str) -> dict[str, str]:
        """Empty for the paper's loss, so that its keys are as they always were."""
        loss = self._loss_digest(part)
        return {"loss": loss} if loss else {}

    def _size(self, test: Questions) -> int | None:
        """Where questions are held out, how many are left to ask depends on the file."""
        return self._size_without_reserved(test) if test.reserved else test.size

    def _view(self, view: View) -> list[str]:
        return [view.name, self._fingerprint(view)]


def _key(prefix: str, inputs: dict[str, Any], suffix: str = SUFFIX) -> Key:
    return Key(f"{prefix}{digest(inputs)}{suffix}", inputs)


def _slug(name: str) -> str:
    """Return the last part of a name, fit for a file's name."""
    return regex.sub(r"[^\w.-]+", "_", Path(name).name).strip(".")[:60] or "model"
