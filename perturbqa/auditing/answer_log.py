"""A function's answers on disk. They may cost money, so each is written before the next is asked for."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import append_line
from perturbqa.study.locks import claim

Answer = tuple[str, float | None]  # its text, and any confidence


@dataclass
class AnswerLog:
    """One file, `NAME-1.jsonl`. Each line adds an answer under the digest of its input, or ends an audit."""

    path: Path
    answers: dict[str, Answer] = field(default_factory=dict)
    data: set[str] = field(default_factory=set)  # checksums of what was asked about; an early file names none
    is_unfinished: bool = False

    @classmethod
    def read(cls, path: Path) -> "AnswerLog":
        log = cls(path)
        with refusing(f"Cannot read {path}", OSError):
            lines = path.read_bytes().splitlines()
        for line in lines:
            with suppress(ValueError):  # a line that a crash cut short
                entry = json.loads(line)
                log.is_unfinished = bool(entry.pop("unfinished", None))
                if "data" in entry:
                    log.data.add(entry.pop("data"))
                log.answers |= {key: (text, confidence) for key, (text, confidence) in entry.items()}
        return log

    def add(self, key: str, answer: Answer, data: str) -> None:
        self.answers[key] = answer
        self.is_unfinished = True
        append_line(self.path, json.dumps({key: answer, "data": data, "unfinished": True}))

    def finish(self) -> None:
        if self.is_unfinished:
            append_line(self.path, json.dumps({"unfinished": None}))
            self.is_unfinished = False


@contextmanager
def open_log(folder: Path, name: str, data: str, inputs: Collection[str], resume: bool | None) -> Iterator[AnswerLog]:
    """The log for an audit of the function `name` on the `inputs` of some `data`. It is finished if the audit ends.

    Nothing can tell whether the function is the one that gave earlier answers, so only `resume` takes them up.
    """
    stem = re.sub(r"\W", "", name)
    with claim(folder.parent, f"{folder.name}/{stem}", f"the answers of {name}"):
        names = (re.fullmatch(rf"{stem}-([1-9][0-9]*)\.jsonl", path.name) for path in folder.glob("*.jsonl"))
        numbers = sorted(int(match[1]) for match in names if match)
        earlier = [AnswerLog.read(folder / f"{stem}-{number}.jsonl") for number in numbers]
        unfinished = [log for log in earlier if log.is_unfinished]
        if unfinished and resume is None:
            raise PerturbQAError(
                f"An audit of a function named {name} broke off, and {unfinished[-1].path} holds its "
                f"{len(unfinished[-1].answers):,} answers. Give resume=True to go on from stored answers, if they are "
                "this same function's and nothing behind it has changed, or resume=False to ask afresh"
            )
        overlapping = [log for log in earlier if not log.answers.keys().isdisjoint(inputs)]
        of_this_data = [log for log in earlier if data in log.data or (not log.data and log in overlapping)]
        candidates = of_this_data or overlapping
        if resume and candidates:
            chosen = candidates[-1]
        else:
            chosen = AnswerLog(folder / f"{stem}-{max(numbers, default=0) + 1}.jsonl")
        yield chosen
        for log in (chosen, *candidates):  # this audit takes the place of any that broke off on the same questions
            log.finish()
