"""What determines each record. A record is reused exactly when all of it is unchanged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import regex

from perturbqa.config import PUBLISHED, READING, RECIPE, TRAINING_PRESETS, Config
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.files import digest, file_sha256
from perturbqa.perturbations.view import View
from perturbqa.study.datasets import Datasets
from perturbqa.study.jobs import UNTRAINED, Run, Test, dev_tests
from perturbqa.study.store import SUFFIX

METHOD_VERSION = 1
"""Raise it when a change to training or evaluation changes results, so that older records are not reused."""

EVALUATION_SEED = 0
DISTRIBUTIONS_TEST = Test("sample_dev", View("clean"), 2)

_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")


@dataclass(frozen=True)
class Key:
    name: str  # the record's path inside the records folder
    inputs: dict[str, Any]

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_trained(self) -> bool:
        return not self.folder.rpartition("/")[2].startswith(f"{UNTRAINED}-")


def not_published(what: str) -> PerturbQAError:
    return PerturbQAError(
        f"The {PUBLISHED!r} preset only reads stored records, and has none for {what}. "
        f"Choose a preset that trains: {', '.join(TRAINING_PRESETS)}"
    )


class Keys:
    """`pinned` holds a published study's checksums, revisions and fingerprints, in place of its data and models."""

    def __init__(self, config: Config, datasets: Datasets, pinned: Mapping[str, Any] | None = None) -> None:
        self._config, self._datasets, self._is_pinned = config, datasets, pinned is not None
        self.identities: dict[str, Any] = dict(pinned or {})

    def training(self, run: Run, lambdas: Mapping[str, float]) -> Key:
        config = self._config
        inputs: dict[str, Any] = {"method": self._method(), "revision": self.revision(run.model)}
        label = UNTRAINED
        if run.is_trained:
            spacing = run.spacing or config.spacing
            # A list, because the order of the terms decides which random numbers each one gets.
            terms = [[*self._view(replace(config.view(name), spacing=spacing)), w] for name, w in lambdas.items()]
            inputs |= config.select(*RECIPE)
            inputs |= {"seed": run.seed, "data": self._data(config.train_data), "terms": terms}
            label = f"{'all' if len(lambdas) > 1 else next(iter(lambdas), 'none')}-seed{run.seed}"
        return Key(f"{_slug(run.model)}/{label}-{digest(inputs)}/training{SUFFIX}", inputs)

    def evaluation(self, training: Key, test: Test) -> Key:
        inputs = self._prediction(training) | self._questions(test) | {"view": self._view(test.view)}
        return Key(f"{training.folder}/{_slug(test.data)}-{test.view.name}-{digest(inputs)}{SUFFIX}", inputs)

    def distributions(self, training: Key) -> Key:
        views = [self._view(test.view) for test in dev_tests(self._config)]
        inputs = self._prediction(training) | self._questions(DISTRIBUTIONS_TEST) | {"views": views}
        return Key(f"{training.folder}/distributions-{digest(inputs)}{SUFFIX}", inputs)

    def cue(self, tokenizer: str, test: Test) -> Key:
        inputs = {"method": self._method(), "revision": self.revision(tokenizer), "view": self._view(test.view)}
        inputs |= self._questions(test)
        return Key(f"{_slug(tokenizer)}/cue/{_slug(test.data)}-{test.view.name}-{digest(inputs)}{SUFFIX}", inputs)

    def revision(self, model: str) -> str:
        return self._identity(f"the model {model}", lambda: _revision(model))

    def _prediction(self, training: Key) -> dict[str, Any]:
        return {"training": digest(training.inputs), **self._config.select(*READING, "max_answer_length")}

    def _questions(self, test: Test) -> dict[str, Any]:
        size = test.size
        if test.reserved:  # how many are left to take depends on the file
            what = f"the {test.part} of {test.data}, {test.size} asked for and {test.reserved} reserved"
            size = self._identity(what, lambda: len(self._datasets.for_test(test)))
        return {"data": self._data(test.data), "part": test.part, "size": size}

    def _method(self) -> int:
        return self._identity("the method version", lambda: METHOD_VERSION)

    def _data(self, name: str) -> str:
        return self._identity(f"the data {name}", lambda: self._datasets.sha256(name))

    def _view(self, view: View) -> list[str]:
        return [view.name, self._identity(view.describe(), view.fingerprint)]

    def _identity(self, what: str, find: Callable[[], Any]) -> Any:
        if what not in self.identities:
            if self._is_pinned:
                raise not_published(what)
            self.identities[what] = find()
        return self.identities[what]


def _revision(model: str) -> str:
    """A hub model's commit, or a digest of a folder's files."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise PerturbQAError(f"{model}: this folder has no config.json, so it is not a Hugging Face checkpoint")
        return digest({file.name: file_sha256(file) for file in folder.iterdir() if file.suffix in _MODEL_FILES})
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json")).parent.name
    except Exception as error:  # the hub client passes on its HTTP library's errors too
        raise PerturbQAError(
            f"Cannot get the model {model}: it is not a folder, and the hub says: {first_line(error)}"
        ) from error


def _slug(name: str) -> str:
    return regex.sub(r"[^\w.-]+", "_", Path(name).name).strip(".")[:60] or "model"
