"""What determines each record. A record is reused exactly when all of it is unchanged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import Any

import regex

from perturbqa.config import ASKING, FORWARD_SETTINGS, TRAINING_SETTINGS, Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.presets import PUBLISHED, TRAINING_PRESETS
from perturbqa.revisions import is_writer, revision_of
from perturbqa.study.datasets import Datasets, count_shared
from perturbqa.study.early_replies import still_hold
from perturbqa.study.job import UNTRAINED, Measurement, Questions, Run
from perturbqa.study.loss_identity import loss_departures
from perturbqa.study.own_functions import OwnFunctions, adopts
from perturbqa.study.records import EvaluationRecord, ReplyRows
from perturbqa.study.store import SUFFIX, Store

METHOD_VERSION = 1
"""Raise it when a change to training or evaluation changes results, so that older records are not reused.

An edit of `model/losses.py` or of a perturbation is noticed without it.
"""

ASKING_VERSION = 2
"""The same for how a model that writes is asked, which no other model's records depend on."""

_ASKING = "the asking version"

EVALUATION_SEED = 0
DISTRIBUTIONS_TEST = Questions("sample_dev", View(CLEAN), 2)


@dataclass(frozen=True)
class Key:
    name: str  # the record's path inside the records folder
    inputs: dict[str, Any]
    reading: dict[str, Any] = field(default_factory=dict)  # of a run: the settings that shape its predictions
    model: str = ""  # of a run that is not trained, and so may be one that writes

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_trained(self) -> bool:
        return not self.folder.rpartition("/")[2].startswith(f"{UNTRAINED}-")


def not_published(what: str, preset: str = PUBLISHED) -> PerturbQAError:
    return PerturbQAError(
        f"The {preset!r} preset only reads stored records, and has none for {what}. "
        f"Choose a preset that trains: {', '.join(TRAINING_PRESETS)}"
    )


class Keys:
    """`pinned` holds a published study's checksums, revisions and fingerprints, in place of its data and models."""

    def __init__(
        self,
        config: Config,
        datasets: Datasets,
        pinned: Mapping[str, Any] | None = None,
        records: Path | None = None,
        preset: str = PUBLISHED,
    ) -> None:
        self._preset = preset
        self._config, self._datasets, self._is_pinned, self._records = config, datasets, pinned is not None, records
        self.identities: dict[str, Any] = dict(pinned or {})
        self.used: set[str] = set()
        self.own_functions = OwnFunctions()
        self._is_writer = cache(is_writer)
        self._early_replies: dict[str, bool] = {}  # whether each still holds, by its name

    def training(self, run: Run, lambdas: Mapping[str, float]) -> Key:
        config = run.settings(self._config)
        inputs: dict[str, Any] = {"method": self._method(), "revision": self.revision(run.model)}
        reading = config.select(*FORWARD_SETTINGS, "max_answer_length")
        if not run.is_trained:
            reading |= config.model_dump(mode="json", include=set(ASKING), exclude_defaults=True)
            return Key(f"{_slug(run.model)}/{UNTRAINED}-{digest(inputs)}/training{SUFFIX}", inputs, reading, run.model)
        views = [config.view(name) for name in lambdas]
        # A list, because the order of the terms decides which random numbers each one gets.
        terms = [[*self._view(view), weight] for view, weight in zip(views, lambdas.values(), strict=True)]
        inputs |= config.select(*TRAINING_SETTINGS) | (self._departures(config) if terms else {})
        inputs |= self._loss("with_terms" if terms else "without_terms")
        inputs |= {"seed": run.seed, "data": self.data(config.train_data), "terms": terms}
        label = f"{'all' if len(lambdas) > 1 else next(iter(lambdas), 'none')}-seed{run.seed}"
        key = self._key(f"{_slug(run.model)}/{label}-", f"/training{SUFFIX}", inputs, views, config)
        return replace(key, reading=reading)

    def evaluation(self, training: Key, test: Questions) -> Key:
        inputs = self._prediction(training) | self.questions(test) | {"view": self._view(test.view)}
        start = f"{training.folder}/{_slug(test.data)}-{test.view.name}-"
        plain = self._key(start, SUFFIX, inputs, [test.view], test)
        if not training.model:
            return plain
        version = self.identities.get(_ASKING) if self._is_pinned else ASKING_VERSION
        of_writer = plain.inputs | {"asking": version}
        asked = Key(f"{start}{digest(of_writer)}{SUFFIX}", of_writer)
        is_stored = bool(self._records and (self._records / asked.name).is_file())
        if self._is_pinned:
            return asked if is_stored else plain
        if not self._is_writer(training.model, self.revision(training.model)):
            return plain
        self._identity(_ASKING, lambda: ASKING_VERSION)
        if is_stored:
            return asked
        # Version 1 had no place in a key, and only version 2 can tell which of its records hold.
        return plain if ASKING_VERSION == 2 and self._holds_early_replies(plain, training, test) else asked

    def distributions(self, training: Key) -> Key:
        views = self.distribution_views()
        inputs = self._prediction(training) | self.questions(DISTRIBUTIONS_TEST)
        inputs |= {"views": [self._view(view) for view in views]}
        return self._key(f"{training.folder}/distributions-", SUFFIX, inputs, views, DISTRIBUTIONS_TEST)

    def distribution_views(self) -> list[View]:
        """Those of the dev set, less any of the user's that cannot take the sample's questions."""

        def takes_sample(view: View) -> bool:
            try:
                return bool(self._behaviour(view, DISTRIBUTIONS_TEST))
            except PerturbQAError:  # as when it looks ids up
                return False

        views = map(self._config.view, (CLEAN, *self._config.perturbations))
        return [view for view in views if not view.users_functions or takes_sample(view) or self._is_early(view)]

    def measurement(self, measurement: Measurement) -> Key:
        name, test, tokenizer = _slug(measurement.name), measurement.test, measurement.tokenizer
        if not tokenizer and test.view.name == CLEAN:
            return self._key(f"{name}/{_slug(test.data)}-", SUFFIX, self.questions(test), [], test)
        revision = tokenizer and self.revision(tokenizer)
        inputs = {"method": self._method(), "revision": revision, "view": self._view(test.view)} | self.questions(test)
        start = f"{_slug(tokenizer)}/{name}/{_slug(test.data)}-{test.view.name}-"
        return self._key(start, SUFFIX, inputs, [test.view], test)

    def shared_questions(self, run: Run, test: Questions) -> int:
        """How many of the test's questions the run was trained on. Early manifests do not say."""
        config, data = run.settings(self._config), self._datasets
        what = f"the questions in both {_training_data(config)} and {test.data}, {test.size} {test.kind}"
        if not run.is_trained or (self._is_pinned and what not in self.identities):
            return 0
        return self._identity(what, lambda: count_shared(data.for_training(config), data.for_test(test)))

    def require_unchanged(self) -> None:
        """After loading a model: what was loaded must be what the keys name."""
        for what, revision in self.identities.items():
            model = what.removeprefix("the model ")
            if model != what and Path(model).expanduser().is_dir() and revision_of(model) != revision:
                raise PerturbQAError(f"{model} has changed since this study first read it; open the study again")

    def revision(self, model: str) -> str:
        return self._identity(f"the model {model}", lambda: revision_of(model, self._config.revisions.get(model)))

    def source(self, model: str) -> tuple[str | Path, str | None]:
        """What to load: a folder, or a hub name with the revision that the keys hold."""
        revision, folder = self.revision(model), Path(model).expanduser()
        return (folder, None) if folder.is_dir() else (model, revision)

    def _key(
        self, start: str, end: str, inputs: dict[str, Any], views: Sequence[View], shown: Questions | Config
    ) -> Key:
        """The `views` are applied to a test's questions, or to the training examples of these settings."""
        plain = Key(f"{start}{digest(inputs)}{end}", inputs)
        own = [view for view in views if view.users_functions and not self._is_early(view)]
        if not own:
            return plain
        behaviours = {view.name: self._behaviour(view, shown) for view in own}
        if self._records and all(version is None for view in own for version in view.versions):
            record = self._records / plain.name
            if record.is_file() if self._is_pinned else adopts(record, behaviours):
                return plain
        inputs = inputs | {"own_functions": behaviours}
        return Key(f"{start}{digest(inputs)}{end}", inputs)

    def _holds_early_replies(self, key: Key, training: Key, test: Questions) -> bool:
        if key.name not in self._early_replies:
            record = self._records and Store(self._records).read(key.name, EvaluationRecord)
            if not record or not isinstance(record.rows, ReplyRows):
                return False
            view, examples = self._shown(test.view, test)
            shown = (view(example, EVALUATION_SEED).example for example in examples)
            config = Config(**training.reading)
            self._early_replies[key.name] = still_hold(record.rows, shown, *self.source(training.model), config)
        return self._early_replies[key.name]

    def _behaviour(self, view: View, shown: Questions | Config) -> str:
        own = self._config
        if isinstance(shown, Questions):
            where = f"{shown.data}, {self.questions(shown)['size']} {shown.part}"
        elif shown.train_data == own.train_data and (shown.train_size or inf) <= (own.train_size or inf):
            where, shown = "the training data", own  # a sample holds every smaller one
        else:
            where = _training_data(shown)
        what = f"{view.describe()}, on {where}"
        if not self._is_pinned:
            self.identities[what] = self.own_functions.behaviour(what, partial(self._shown, view, shown))
        return self._identity(what, str)

    def _shown(self, view: View, shown: Questions | Config) -> tuple[View, list[Example]]:
        if isinstance(shown, Questions):
            return self._datasets.view_of(replace(shown, view=view)), self._datasets.for_test(shown)
        examples = self._datasets.for_training(shown)
        return view.drawing_on(examples), examples

    def _departures(self, config: Config) -> dict[str, Any]:
        """A user's penalty is known by running it, which a published study need not do."""
        what = f"the penalty {config.penalty}, with entropy_share={config.entropy_share} and {config.max_length} tokens"
        if not self._is_pinned or what not in self.identities:
            self.identities[what] = config.entropy_term_changes()
        self.used |= {what} if config.users_penalty else set()
        return self.identities[what]

    def _loss(self, part: str) -> dict[str, str]:
        """Empty for the paper's loss, so that its keys are as they always were."""
        what = f"the loss: {part}"
        departure = self.identities.get(what) if self._is_pinned else loss_departures().get(part)
        if not departure:
            return {}
        self.identities[what] = departure
        self.used.add(what)
        return {"loss": departure}

    def _is_early(self, view: View) -> bool:
        """Whether the study was published before users' functions were checked on its own examples."""
        return self._is_pinned and not any(what.startswith(f"{view.describe()}, on ") for what in self.identities)

    def _prediction(self, training: Key) -> dict[str, Any]:
        return {"training": digest(training.inputs), **training.reading} | self._loss("entropy")

    def questions(self, test: Questions) -> dict[str, Any]:
        size = test.size
        if test.reserved:  # how many are left to take depends on the file
            what = f"the {test.part} of {test.data}, {test.size} asked for and {test.reserved} reserved"
            size = self._identity(what, lambda: len(self._datasets.for_test(test)))
        return {"data": self.data(test.data), "part": test.part, "size": size}

    def _method(self) -> int:
        return self._identity("the method version", lambda: METHOD_VERSION)

    def data(self, name: str) -> str:
        data = self._datasets
        return self._identity(f"the data {name}", lambda: data.sha256(name) + data.reading(name).revision)

    def _view(self, view: View) -> list[str]:
        if view.mlm and not self._is_pinned:
            self._identity(f"the model {view.mlm.name}", lambda: view.mlm and view.mlm.revision)
        if view.users_functions and not self._is_pinned:  # it may have been registered anew
            self.identities[view.describe()] = self.own_functions.fingerprint(view)
        return [view.name, self._identity(view.describe(), view.fingerprint)]

    def _identity(self, what: str, find: Callable[[], Any]) -> Any:
        if what not in self.identities:
            if self._is_pinned:
                raise not_published(what, self._preset)
            self.identities[what] = find()
        self.used.add(what)
        return self.identities[what]


def _training_data(config: Config) -> str:
    return f"{config.train_data}, {config.train_size} to train on"


def _slug(name: str) -> str:
    return regex.sub(r"[^\w.-]+", "_", Path(name).name).strip(".")[:60] or "model"
