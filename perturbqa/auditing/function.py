"""A user's function as a model. Its answers may cost money, so each is on disk before the next is asked for."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from numbers import Integral
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.data.options import named_by
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import append_line, digest
from perturbqa.model.replies import Reply, reply_row
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import ReplyRows


class Function:
    """Its answers go to `folder/NAME-1.jsonl`, and to the next number when it is asked afresh.

    Nothing shows whether a hosted model or an index has changed, so by default only a broken-off audit is taken up.
    """

    def __init__(self, function: Callable[..., Any], folder: Path, resume: bool | None) -> None:
        named = getattr(function, "func", function)
        self._function, self.name = function, getattr(named, "__name__", type(named).__name__)
        stem, self._code = re.sub(r"\W", "", self.name), _identity(function)
        number = next(n for n in count(1) if not (folder / f"{stem}-{n}.jsonl").exists())
        self.path, stored = folder / f"{stem}-{number - 1}.jsonl", dict[str, Any]()
        for line in self.path.read_bytes().splitlines() if number > 1 else ():
            with suppress(ValueError):  # a line that a crash cut short
                stored |= json.loads(line)
        unfinished = stored.pop("unfinished", None)
        if resume is None and stored and unfinished not in (None, self._code):
            raise PerturbQAError(
                f"{self.name} has changed since it gave the {len(stored):,} answers in {self.path}; "
                "give resume=True to go on from them, or resume=False to ask afresh"
            )
        if not (stored and (unfinished if resume is None else resume)):
            self.path, stored = folder / f"{stem}-{number}.jsonl", {}
        self._answers, self.resumed, self.lacking_confidence = stored, len(stored), 0

    def rows(self, examples: Sequence[Example], view: View, config: Config) -> ReplyRows:
        """An answer without a confidence counts as sure."""
        view.prepare(examples, EVALUATION_SEED)
        rows = []
        with progress_bar(f"Asking {view.name}", len(examples), "question") as bar:
            for perturbed, changed in (view.show(example, EVALUATION_SEED) for example in examples):
                answer, confidence = self._answer(perturbed.example, view.name)
                reply = Reply(answer, float(bool(answer)) if confidence is None else confidence)
                rows.append(reply_row(perturbed, changed, reply, config))
                self.lacking_confidence += confidence is None and not rows[-1]["abstains"]
                bar.update()
        return ReplyRows.of(rows)

    @property
    def gave_confidence(self) -> bool:
        return any(confidence is not None for _, confidence in self._answers.values())

    def finish(self) -> None:
        append_line(self.path, json.dumps({"unfinished": None}))

    def _answer(self, example: Example, view: str) -> tuple[str, float | None]:
        arguments = [example.question, example.context, *([list(example.options)] if example.options else [])]
        if (key := digest(arguments)) not in self._answers:
            kept = f"its {len(self._answers):,} answers are kept, so audit it again to go on"
            with refusing(f"{self.name} failed on question {example.id!r} under {view}", advice=kept):
                self._answers[key] = _as_answer(self._function(*_fitted(self._function, arguments)), example.options)
            append_line(self.path, json.dumps({key: self._answers[key], "unfinished": self._code}))
        return self._answers[key]


def _fitted(function: Callable[..., Any], arguments: list[Any]) -> list[Any]:
    """A function that needs options gets an empty list where there are none."""
    needed = [own for own in inspect.signature(function).parameters.values() if own.default is own.empty]
    return [*arguments, []][:3] if sum(own.kind < own.VAR_POSITIONAL for own in needed) == 3 else arguments


def _as_answer(result: Any, options: Sequence[str]) -> tuple[str, float | None]:
    if isinstance(result, Mapping):
        result = result["answer"], result.get("confidence", result.get("score"))
    answer, confidence = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    if options and isinstance(answer, Integral) and 0 <= int(answer) < len(options):
        answer = options[int(answer)]
    if not isinstance(answer, str | None) or not (confidence is None or 0 <= float(confidence) <= 1):
        raise TypeError(f"it returned {str(result)[:80]}; return text or None, alone or with a confidence from 0 to 1")
    named = named_by(answer or "", dict(zip(LETTERS, options, strict=False)))
    answer = next((options[named[how]] for how in ("text", "letter") if how in named), (answer or "").strip())
    return answer, None if confidence is None else float(confidence)


def _identity(function: Any) -> str:
    """Its code, its fixed arguments, and the texts that it sees, such as a prompt. A count of calls changes nothing."""
    fixed = [*function.args, *function.keywords.values()] if isinstance(function, partial) else []
    function = function.func if isinstance(function, partial) else function
    seen = list(getattr(getattr(function, "__self__", function), "__dict__", {}).values())
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    if code := getattr(function, "__code__", None):
        fixed += [code.co_code.hex(), *code.co_names, *code.co_consts, *(function.__defaults__ or ())]
        seen += [value for names in inspect.getclosurevars(function)[:2] for value in names.values()]
    return digest(
        [[x for x in fixed if isinstance(x, str | int | float)], sorted(x for x in seen if isinstance(x, str))]
    )
