"""The questions that a study trains and tests on."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from perturbqa.config import Config
from perturbqa.data.example import Example, subsample
from perturbqa.data.readers import read
from perturbqa.data.reading import Reading
from perturbqa.data.sources import SOURCES, Unavailable, content_sha256, is_official, locate
from perturbqa.errors import PerturbQAError
from perturbqa.metrics import answer_words
from perturbqa.perturbations.view import View
from perturbqa.privacy import without_folder
from perturbqa.progress import say
from perturbqa.study.job import Questions
from perturbqa.study.records import DataUsed


class Datasets:
    """Each file is found, read and checked once."""

    def __init__(self, config: Config, data_dir: Path | None) -> None:
        self._data_dir, self._language, self._gold_as = data_dir, config.text_language, config.gold_as
        self.unavailable: dict[str, Unavailable] = {}
        self.path = cache(self._locate)
        self.sha256 = cache(lambda name: content_sha256(self.path(name)))
        self._official = cache(lambda name: is_official(SOURCES[name], self.path(name)) if name in SOURCES else None)
        self.reading = cache(self._read)
        self._training_sample = cache(self._sample_for_training)

    def for_training(self, config: Config) -> list[Example]:
        return list(self._training_sample(config.train_data, config.train_size))

    def for_test(self, test: Questions) -> list[Example]:
        examples = self.reading(test.data).examples
        held_out = subsample(examples, min(test.reserved, len(examples) // 2), from_end=True) if test.reserved else []
        if test.part == "held_out":
            if not held_out:
                raise PerturbQAError(f"{self.path(test.data)}: one question is too few to search on; set search=[]")
            return held_out
        taken = {example.id for example in held_out}
        return subsample([e for e in examples if e.id not in taken], test.size, by_group=test.part == "groups")

    def refuse_options(self, name: str) -> None:
        if self.reading(name).examples[0].options:
            raise PerturbQAError(
                f"{self.path(name)} has options, and a model that marks a span can neither choose among them nor be "
                "trained to; `perturbqa audit` can put them to a model that writes, such as google/flan-t5-small"
            )

    def view_of(self, test: Questions) -> View:
        """The test's view, able to draw on the test's whole file, so that a sample's size changes no input."""
        return test.view.drawing_on(self.reading(test.data).examples)

    def is_available(self, name: str) -> bool:
        with suppress(Unavailable):
            self.path(name)
        return name not in self.unavailable

    def describe(self, name: str, used: int) -> DataUsed:
        reading = self.reading(name)
        return DataUsed(
            name=without_folder(name),
            sha256=self.sha256(name),
            official=self._official(name),
            questions=len(reading.examples),
            used=used,
            notes=reading.notes(),
        )

    def _sample_for_training(self, name: str, size: int | None) -> list[Example]:
        self.refuse_options(name)
        located = [example for example in self.reading(name).examples if example.spans]
        if not located:
            raise PerturbQAError(f"{self.path(name)}: no answer has a place in its context to train on")
        return subsample(located, size)

    def _locate(self, name: str) -> Path:
        """A download that failed is not tried again for every run."""
        if name not in self.unavailable:
            try:
                return locate(name, self._data_dir)
            except Unavailable as error:
                self.unavailable[name] = error
        raise self.unavailable[name]

    def _read(self, name: str) -> Reading:
        reading = read(self.path(name), gold_as=self._gold_as)
        unofficial = ["its checksum is not that of the official file"] if self._official(name) is False else []
        for note in filter(None, [*unofficial, *reading.notes(), self._language.warning_for(reading.examples)]):
            say(f"{self.path(name)}: {note}")
        return reading


def count_shared(training: Iterable[Example], test: Iterable[Example]) -> int:
    """Test questions that training has too, under any id: the same words, about the same passage or with its answer."""
    asked: dict[str, list[Example]] = {}
    for example in training:
        asked.setdefault(_plain(example.question), []).append(example)

    def marks(example: Example) -> set[str]:
        return set(map(_plain, [example.context, *example.answers]))

    return sum(any(marks(own) & marks(twin) for twin in asked.get(_plain(own.question), ())) for own in test)


def shared_note(count: int, data: str) -> str:
    return f"The training data holds {count:,} of the questions asked of {data}, so its scores are too high."


def _plain(text: str) -> str:
    return " ".join(answer_words(text))
