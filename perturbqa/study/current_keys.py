"""The keys of an output folder, whose identities come from the models, the data and the code as they are now."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.view import View
from perturbqa.revisions import is_writer, revision_of
from perturbqa.study.datasets import Datasets, count_shared
from perturbqa.study.job import Questions
from perturbqa.study.keys import ASKING_VERSION, METHOD_VERSION, Keys, Names, Sample
from perturbqa.study.loss_identity import loss_departures
from perturbqa.study.old_records import CheckedOldRecords
from perturbqa.study.own_functions import OwnFunctions
from perturbqa.study.store import Store

T = TypeVar("T")


class CurrentKeys(Keys):
    """Notes each identity that it uses in `used`, from which the manifest is written."""

    def __init__(self, config: Config, datasets: Datasets, store: Store) -> None:
        super().__init__(config, CheckedOldRecords(store, datasets, self.source))
        self.used: dict[str, object] = {}
        self.own_functions = OwnFunctions()
        self._datasets = datasets
        self._found: dict[str, Any] = {}
        self._is_writer = cache(is_writer)

    def require_unchanged(self) -> None:
        """Refuse to go on if a model's folder is no longer what the keys name. Call it after loading a model."""
        for name, revision in self._found.items():
            if name.startswith(Names.MODEL):
                model = name.removeprefix(Names.MODEL)
                if Path(model).expanduser().is_dir() and revision_of(model) != revision:
                    raise PerturbQAError(f"{model} has changed since this study first read it; open the study again")

    def revision(self, model: str) -> str:
        return self._once(Names.MODEL + model, lambda: revision_of(model, self._config.revisions.get(model)))

    def data(self, name: str) -> str:
        datasets = self._datasets
        return self._once(Names.DATA + name, lambda: datasets.sha256(name) + datasets.reading(name).revision)

    def count_shared(self, config: Config, test: Questions) -> int:
        def count() -> int:
            return count_shared(self._datasets.for_training(config), self._datasets.for_test(test))

        return self._once(Names.shared(config, test), count)

    def _method_version(self) -> int:
        return self._noted(Names.METHOD, METHOD_VERSION)

    def _asking_version(self, model: str) -> int | None:
        if not self._is_writer(model, self.revision(model)):
            return None
        return self._noted(Names.ASKING, ASKING_VERSION)

    def _size_without_reserved(self, test: Questions) -> int:
        return self._once(Names.size(test), lambda: len(self._datasets.for_test(test)))

    def _fingerprint(self, view: View) -> str:
        if masked_model := view.mlm:
            self._once(Names.MODEL + masked_model.name, lambda: masked_model.revision)
        if view.users_functions:  # it may have been registered anew
            return self._noted(view.describe(), self.own_functions.fingerprint(view))
        return self._once(view.describe(), view.fingerprint)

    def _behaviour(self, view: View, sample: Sample) -> str:
        sample_name, sample = self._named_sample(sample)
        name = Names.behaviour(view, sample_name)
        return self._noted(name, self.own_functions.behaviour(name, lambda: self._load_sample(view, sample)))

    def _penalty(self, config: Config) -> dict[str, Any]:
        if config.users_penalty:  # it is known by running it, which a published study cannot do
            return self._noted(Names.penalty(config), config.entropy_term_changes())
        return config.entropy_term_changes()

    def _loss_digest(self, part: str) -> str | None:
        loss = loss_departures().get(part)
        return self._noted(Names.loss(part), loss) if loss else None

    def _load_sample(self, view: View, sample: Sample) -> tuple[View, list[Example]]:
        """Return the sample's examples, and the view made ready for them."""
        if isinstance(sample, Questions):
            return self._datasets.view_of(replace(sample, view=view)), self._datasets.for_test(sample)
        examples = self._datasets.for_training(sample)
        return view.drawing_on(examples), examples

    def _once(self, name: str, find: Callable[[], T]) -> T:
        """Return an identity that is found only once while the study is open."""
        if name not in self._found:
            self._found[name] = find()
        return self._noted(name, self._found[name])

    def _noted(self, name: str, identity: T) -> T:
        self.used[name] = identity
        return identity
