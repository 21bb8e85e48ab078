"""A function's answers on disk. They may cost money, so each is written before the next is asked for."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import append_line
from perturbqa.study.locks import claim


class FunctionAnswer(NamedTuple):
    """What a user's function answered. The text is empty if it gave no answer."""

    text: str
    confidence: float | None


@dataclass
class AnswerLog:
    """One file, such as `NAME-1.jsonl`. Each line adds an answer under the key of its input, or ends an audit."""

    path: Path
    answers: dict[str, FunctionAnswer] = field(default_factory=dict)
    data_checksums: set[str] = field(default_factory=set)  # of the data sets asked about; early releases noted none
    is_unfinished: bool = False

    @classmethod
    def read(cls, path: Path) -> "AnswerLog":
        """Read a log from its file."""
        log = cls(path)
        with refusing(f"Cannot read {path}", OSError):
            lines = path.read_bytes().splitlines()
        for line in lines:
            with suppress(ValueError):  # a line that a crash cut short
                entry = json.loads(line)
                log.is_unfinished = bool(entry.pop("unfinished", None))
                if "data" in entry:
                    log.data_checksums.add(entry.pop("data"))
                log.answers |= {key: FunctionAnswer(text, confidence) for key, (text, confidence) in entry.items()}
        return log

    def add(self, key: str, answer: FunctionAnswer, data_checksum: str) -> None:
        """Store an answer, and write it to the file at once."""
        self.answers[key] = answer
        self.is_unfinished = True
        append_line(self.path, json.dumps({key: answer, "data": data_checksum, "unfinished": True}))

    def finish(self) -> None:
        """Note in the file that its audit came to an end."""
        if self.is_unfinished:
            append_line(self.path, json.dumps({"unfinished": None}))
            self.is_unfinished = False


@contextmanager
def open_log(
    folder: Path, name: str, data_checksum: str, input_keys: Collection[str], resume: bool | None
) -> Iterator[AnswerLog]:
    """Open the log for an audit of the function `name`, and mark it as finished if the audit ends without an error.

    Nothing can tell whether the function is the one that gave earlier answers, so they are used only with `resume`.
    """
    stem = re.sub(r"\W", "", name)
    with claim(folder.parent, f"{folder.name}/{stem}", f"the answers of {name}"):
        numbers = _log_numbers(folder, stem)
        earlier = [AnswerLog.read(folder / f"{stem}-{number}.jsonl") for number in numbers]
        unfinished = [log for log in earlier if log.is_unfinished]
        if unfinished and resume is None:
            raise PerturbQAError(
                f"An audit of a function named {name} broke off, and {unfinished[-1].path} holds its "
                f"{len(unfinished[-1].answers):,} answers. Give resume=True to go on from stored answers, if they are "
                "this same function's and nothing behind it has changed, or resume=False to ask afresh"
            )
        resumable = _logs_of_same_questions(earlier, data_checksum, input_keys)
        if resume and resumable:
            chosen = resumable[-1]
        else:
            chosen = AnswerLog(folder / f"{stem}-{max(numbers, default=0) + 1}.jsonl")
        yield chosen
        for log in (chosen, *resumable):  # this audit takes the place of any that broke off on the same questions
            log.finish()


def _log_numbers(folder: Path, stem: str) -> list[int]:
    """The number of each file `STEM-NUMBER.jsonl` in the folder, in rising order."""
    matches = (re.fullmatch(rf"{stem}-([1-9][0-9]*)\.jsonl", path.name) for path in folder.glob("*.jsonl"))
    return sorted(int(match[1]) for match in matches if match)


def _logs_of_same_questions(logs: list[AnswerLog], data_checksum: str, input_keys: Collection[str]) -> list[AnswerLog]:
    """The logs of this data set or, if there is none, those that hold an answer to any of these inputs."""
    overlapping = [log for log in logs if not log.answers.keys().isdisjoint(input_keys)]

    def is_of_this_data(log: AnswerLog) -> bool:
        if log.data_checksums:
            return data_checksum in log.data_checksums
        return log in overlapping

    return [log for log in logs if is_of_this_data(log)] or overlapping
