"""A user's function as a model: how it is called, and how its replies are read."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from perturbqa.auditing.answer_log import Answer, AnswerLog
from perturbqa.config import Config
from perturbqa.data.choices import chosen_option, option_with_text
from perturbqa.data.example import Example
from perturbqa.errors import refusing
from perturbqa.files import digest
from perturbqa.perturbations.view import View
from perturbqa.progress import progress_bar
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import ReplyRows
from perturbqa.writing.replies import Reply, after_reasoning, reply_row


class Function:
    """It is asked each distinct input once, unless the `log` has the answer. `data` is the data set's checksum."""

    def __init__(self, function: Callable[..., Any], log: AnswerLog, data: str) -> None:
        self.name = name_of(function)
        self.log = log
        self._function = function
        self._data = data
        self._stored = set(log.answers)
        self._asked: dict[str, Example] = {}  # by the key of the input

    def rows(self, examples: Sequence[Example], view: View, config: Config) -> ReplyRows:
        """An answer without a confidence counts as sure."""
        view.prepare(examples, EVALUATION_SEED)
        rows = []
        with progress_bar(f"Asking {view.name}", len(examples), "question") as bar:
            for perturbed, changed in (view.show(example, EVALUATION_SEED) for example in examples):
                self._ask(perturbed.example, view.name)
                answer, confidence = self._answer(perturbed.example)
                reply = Reply(answer, float(bool(answer)) if confidence is None else confidence)
                rows.append(reply_row(perturbed, changed, reply, config))
                bar.update()
        return ReplyRows.of(rows)

    @property
    def reused(self) -> int:
        """How many of this audit's answers an earlier one had stored."""
        return len(self._stored & self._asked.keys())

    @property
    def gave_confidence(self) -> bool:
        return any(self.log.answers[key][1] is not None for key in self._asked)

    def warnings(self) -> list[str]:
        """About the answers so far."""
        found = []
        answers = map(self._answer, self._asked.values())
        if self.gave_confidence and (count := sum(bool(text) and sure is None for text, sure in answers)):
            found.append(f"{count:,} answers came with no confidence, and count as sure.")
        if count := sum(after_reasoning(self.log.answers[key][0]) is None for key in self._asked):
            found.append(f"{count:,} replies ended inside their reasoning, and count as no answer.")
        if self._ignores_passage():
            found.append(
                "No change of the passage alone changed an answer. If the function does not read the passage that it "
                "is given, as when it retrieves its own, it never saw that damage: audit the step that reads instead."
            )
        return found

    def _ignores_passage(self) -> bool:
        """Whether each question that came with several passages got one answer. To abstain on all shows nothing."""
        by_question: dict[tuple[str, ...], list[Answer]] = defaultdict(list)
        for example in self._asked.values():
            by_question[example.question, *example.options].append(self._answer(example))
        compared = [answers for answers in by_question.values() if len(answers) > 1]
        return all(len(set(answers)) == 1 for answers in compared) and any(answers[0][0] for answers in compared)

    def _ask(self, example: Example, view: str) -> None:
        key = input_key(example)
        if key not in self.log.answers:
            kept = f"its {len(self.log.answers):,} answers are kept, so audit it again with resume=True to go on"
            advice = kept if self.log.answers else ""
            with refusing(f"{self.name} failed on question {example.id!r} under {view}", advice=advice):
                answer = _as_answer(_call(self._function, example), example.options)
            self.log.add(key, answer, self._data)
        self._asked[key] = example

    def _answer(self, example: Example) -> Answer:
        """The stored reply without its reasoning, and as the option that it names, if any."""
        text, confidence = self.log.answers[input_key(example)]
        if text in example.options:
            return text, confidence
        text = (after_reasoning(text) or "").strip()
        index = chosen_option(text, example.options)
        return text if index is None else example.options[index], confidence


def name_of(function: Callable[..., Any]) -> str:
    named = getattr(function, "func", function)  # a partial has no name
    return getattr(named, "__name__", type(named).__name__)


def input_key(example: Example) -> str:
    options = [list(example.options)] if example.options else []
    return digest([example.question, example.context, *options])


def _call(function: Callable[..., Any], example: Example) -> object:
    """A parameter named `question`, `context` or `options` gets just that. The others get what is left, in order."""
    parameters = inspect.signature(function).parameters.values()
    positional = [one for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    keyword_only = [one for one in parameters if one.kind == one.KEYWORD_ONLY]
    required = [one.name for one in (*positional, *keyword_only) if one.default is one.empty]
    values: dict[str, object] = {"question": example.question, "context": example.context}
    if example.options or len(required) == 3:  # a function that needs options gets an empty list where there are none
        values["options"] = list(example.options)
    names = {one.name for one in (*positional, *keyword_only)}
    left = [value for name, value in values.items() if name not in names]
    arguments = []
    for one in positional:
        if one.name in values:
            arguments.append(values[one.name])
        elif left:
            arguments.append(left.pop(0))
        elif one.default is not one.empty:
            arguments.append(one.default)
        else:
            raise TypeError(f"it needs {one.name!r}, and is given only {', '.join(values)}")
    return function(*arguments, *left, **{one.name: values[one.name] for one in keyword_only if one.name in values})


def _as_answer(result: Any, options: Sequence[str]) -> Answer:
    """From whichever form the function returned. An index or a truth value becomes its option's text."""
    if isinstance(result, Mapping):
        result = result["answer"], result.get("confidence", result.get("score"))
    answer, confidence = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    if isinstance(answer, bool | np.bool_):
        if (index := option_with_text(str(answer), options)) is None:
            raise TypeError(f"it returned {answer}, which is not among the options; return text")
        answer = options[index]
    elif isinstance(answer, Integral) and 0 <= int(answer) < len(options):
        answer = options[int(answer)]
    elif isinstance(answer, str):
        _refuse_ambiguous_letter((after_reasoning(answer) or "").strip(), options)
    if not isinstance(answer, str | None) or not (confidence is None or 0 <= float(confidence) <= 1):
        raise TypeError(f"it returned {str(result)[:80]}; return text or None, alone or with a confidence from 0 to 1")
    return answer or "", None if confidence is None else float(confidence)


def _refuse_ambiguous_letter(reply: str, options: Sequence[str]) -> None:
    """Among the options "B" and "A", the reply "A" is one's text and the other's letter."""
    by_text = chosen_option(reply, options)
    by_letter = chosen_option(reply, [""] * len(options))
    if by_text is None or by_letter is None or options[by_text] == options[by_letter]:
        return
    is_word = reply == options[by_text] and reply.islower()  # such as the article, since our letters are capitals
    if len(options[by_text].strip("().")) == 1 and not is_word:
        raise ValueError(f"{reply!r} is the text of one option and the letter of another; return the index, from 0")
