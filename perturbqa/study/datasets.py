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
    """A study's data sets, by name. Each file is found, read and checked only once."""

    def __init__(self, config: Config, data_dir: Path | None) -> None:
        self.unavailable: dict[str, Unavailable] = {}  # the downloads that failed
        self._data_dir = data_dir
        self._language = config.text_language
        self._gold_as = config.gold_as
        self.path = cache(self._locate)
        self.reading = cache(self._read)
        self.sha256 = cache(lambda name: content_sha256(self.path(name)))
        self._is_official = cache(self._check_official)
        self._training_sample = cache(self._draw_training_sample)

    def for_training(self, config: Config) -> list[Example]:
        """Return the examples that these settings train on."""
        return list(self._training_sample(config.train_data, config.train_size))

    def for_test(self, test: Questions) -> list[Example]:
        """Return a test's questions. Those that are held out come in no other test."""
        examples = self.reading(test.data).examples
        held_out = []
        if test.reserved:
            held_out = subsample(examples, min(test.reserved, len(examples) // 2), from_end=True)
        if test.part == "held_out":
            if not held_out:
                raise PerturbQAError(f"{self.path(test.data)}: one question is too few to search on; set search=[]")
            return held_out
        held_out_ids = {example.id for example in held_out}
        others = [example for example in examples if example.id not in held_out_ids]
        return subsample(others, test.size, by_group=test.part == "groups")

    def view_of(self, test: Questions) -> View:
        """Return the test's view, able to draw on the test's whole file, so that a sample's size changes no input."""
        return test.view.drawing_on(self.reading(test.data).examples)

    def refuse_options(self, name: str) -> None:
        """Raise if the data set is multiple-choice."""
        if self.reading(name).examples[0].options:
            raise PerturbQAError(
                f"{self.path(name)} has options, and a model that marks a span can neither choose among them nor be "
                "trained to; `perturbqa audit` can put them to a model that writes, such as google/flan-t5-small"
            )

    def is_available(self, name: str) -> bool:
        """Find or download a data set, and return False if the download fails."""
        with suppress(Unavailable):
            self.path(name)
        return name not in self.unavailable

    def describe(self, name: str, used: int) -> DataUsed:
        """Return what a record says of a data set, of which it has `used` so many questions."""
        reading = self.reading(name)
        return DataUsed(
            name=without_folder(name),
            sha256=self.sha256(name),
            official=self._is_official(name),
            questions=len(reading.examples),
            used=used,
            notes=reading.notes(),
        )

    def _draw_training_sample(self, name: str, size: int | None) -> list[Example]:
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

    def _check_official(self, name: str) -> bool | None:
        return is_official(SOURCES[name], self.path(name)) if name in SOURCES else None

    def _read(self, name: str) -> Reading:
        reading = read(self.path(name), gold_as=self._gold_as)
        notes = reading.notes()
        if self._is_official(name) is False:
            notes = ["its checksum is not that of the official file", *notes]
        if warning := self._language.warning_for(reading.examples):
            notes = [*notes, warning]
        for note in notes:
            say(f"{self.path(name)}: {note}")
        return reading


def count_shared(training: Iterable[Example], test: Iterable[Example]) -> int:
    """Count the test questions that training has too: in the same words, and with the same passage or answer."""
    by_question: dict[str, list[Example]] = {}
    for example in training:
        by_question.setdefault(_normalized(example.question), []).append(example)

    def is_shared(example: Example) -> bool:
        same_words = by_question.get(_normalized(example.question), ())
        return any(_passage_and_answers(example) & _passage_and_answers(trained) for trained in same_words)

    return sum(map(is_shared, test))


def shared_note(count: int, data: str) -> str:
    """Return the warning for so many shared questions."""
    return f"The training data holds {count:,} of the questions asked of {data}, so its scores are too high."


def _passage_and_answers(example: Example) -> set[str]:
    return {_normalized(text) for text in (example.context, *example.answers)}


def _normalized(text: str) -> str:
    return " ".join(answer_words(text))
