"""The questions that a study trains and tests on."""

from functools import cache
from pathlib import Path

from perturbqa.config import Config
from perturbqa.data.example import Example, subsample
from perturbqa.data.readers import read
from perturbqa.data.reading import Reading
from perturbqa.data.sources import SOURCES, content_sha256, is_official, locate
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.view import View
from perturbqa.progress import say
from perturbqa.study.jobs import Test
from perturbqa.study.records import DataUsed


class Datasets:
    """Each file is found, read and checked once."""

    def __init__(self, data_dir: Path | None, language: Language = ENGLISH) -> None:
        self._language = language
        self.path = cache(lambda name: locate(name, data_dir))
        self.sha256 = cache(lambda name: content_sha256(self.path(name)))
        self._official = cache(lambda name: is_official(SOURCES[name], self.path(name)) if name in SOURCES else None)
        self.reading = cache(self._read)

    def for_training(self, config: Config) -> list[Example]:
        located = [example for example in self.reading(config.train_data).examples if example.spans]
        if not located:
            raise PerturbQAError(f"{self.path(config.train_data)}: no answer has a place in its context to train on")
        return subsample(located, config.train_size)

    def for_test(self, test: Test) -> list[Example]:
        examples = self.reading(test.data).examples
        held_out = subsample(examples, min(test.reserved, len(examples) // 2), from_end=True) if test.reserved else []
        if test.part == "held_out":
            if not held_out:
                raise PerturbQAError(f"{self.path(test.data)}: one question is too few to search on; set search=[]")
            return held_out
        taken = {example.id for example in held_out}
        return subsample([e for e in examples if e.id not in taken], test.size, by_group=test.part == "groups")

    def view_of(self, test: Test) -> View:
        """The test's view, able to draw on the test's whole file, so that a sample's size changes no input."""
        return test.view.drawing_on(self.reading(test.data).examples)

    def describe(self, name: str, used: int) -> DataUsed:
        reading = self.reading(name)
        return DataUsed(
            name=name,
            sha256=self.sha256(name),
            official=self._official(name),
            questions=len(reading.examples),
            used=used,
            notes=reading.notes(),
        )

    def _read(self, name: str) -> Reading:
        reading = read(self.path(name))
        unofficial = ["its checksum is not that of the official file"] if self._official(name) is False else []
        for note in filter(None, [*unofficial, *reading.notes(), self._language.warning_for(reading.examples)]):
            say(f"{self.path(name)}: {note}")
        return reading
