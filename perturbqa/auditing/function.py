"""A user's function as a model: how it is called, and how its replies are read."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from inspect import Parameter
from numbers import Integral
from typing import Any

import numpy as np

from perturbqa.auditing.answer_log import AnswerLog, FunctionAnswer
from perturbqa.config import Config
from perturbqa.data.choices import chosen_option, option_with_text
from perturbqa.data.example import Example
from perturbqa.errors import refusing
from perturbqa.files import digest
from perturbqa.perturbations.view import View
from perturbqa.plugins import Function
from perturbqa.progress import progress_bar
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.records import ReplyRows
from perturbqa.writing.replies import Reply, after_reasoning, reply_row

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class AuditedFunction:
    """Calls a user's function once for each distinct input whose answer is not in the log yet."""

    def __init__(self, function: Function, log: AnswerLog, data_checksum: str) -> None:
        self.name = name_of(function)
        self._function = function
        self._log = log
        self._data_checksum = data_checksum
        self._keys_of_earlier_audits = set(log.answers)
        self._asked: dict[str, Example] = {}  # by the key of the input

    def rows(self, examples: Sequence[Example], view: View, config: Config) -> ReplyRows:
        """Ask the function each example through this view, and score its answers."""
        view.prepare(examples, EVALUATION_SEED)
        rows = []
        with progress_bar(f"Asking {view.name}", len(examples), "question") as bar:
            for example in examples:
                perturbed, changed = view.show(example, EVALUATION_SEED)
                self._ask(perturbed.example, view.name)
                text, confidence = self._answer(perturbed.example)
                if confidence is None:  # an answer without one counts as sure
                    confidence = 1.0 if text else 0.0
                rows.append(reply_row(perturbed, changed, Reply(text, confidence), config))
                bar.update()
        return ReplyRows.of(rows)

    @property
    def reused(self) -> int:
        """How many of this audit's answers an earlier one had stored."""
        return len(self._keys_of_earlier_audits & self._asked.keys())

    @property
    def gave_confidence(self) -> bool:
        """Whether any answer so far came with a confidence."""
        return any(self._log.answers[key].confidence is not None for key in self._asked)

    def warnings(self) -> list[str]:
        """List what the user should know about the answers so far."""
        warnings = []
        answers = [self._answer(example) for example in self._asked.values()]
        without_confidence = sum(bool(answer.text) and answer.confidence is None for answer in answers)
        if self.gave_confidence and without_confidence:
            warnings.append(f"{without_confidence:,} answers came with no confidence, and count as sure.")
        still_reasoning = sum(after_reasoning(self._log.answers[key].text) is None for key in self._asked)
        if still_reasoning:
            warnings.append(f"{still_reasoning:,} replies ended inside their reasoning, and count as no answer.")
        if self._ignores_passage():
            warnings.append(
                "No change of the passage alone changed an answer. If the function does not read the passage that it "
                "is given, as when it retrieves its own, it never saw that damage: audit the step that reads instead."
            )
        return warnings

    def _ignores_passage(self) -> bool:
        """Whether each question that came with several passages got the same answer for all of them."""
        by_question: dict[tuple[str, ...], list[FunctionAnswer]] = defaultdict(list)
        for example in self._asked.values():
            by_question[example.question, *example.options].append(self._answer(example))
        compared = [answers for answers in by_question.values() if len(answers) > 1]
        never_differs = all(len(set(answers)) == 1 for answers in compared)
        ever_answers = any(answers[0].text for answers in compared)  # one that always abstains may still be reading
        return never_differs and ever_answers

    def _ask(self, example: Example, view_name: str) -> None:
        """Make sure that the log has an answer to this example."""
        key = input_key(example)
        if key not in self._log.answers:
            advice = ""
            if stored := len(self._log.answers):
                advice = f"its {stored:,} answers are kept, so audit it again with resume=True to go on"
            with refusing(f"{self.name} failed on question {example.id!r} under {view_name}", advice=advice):
                answer = _as_answer(_call(self._function, example), example.options)
            self._log.add(key, answer, self._data_checksum)
        self._asked[key] = example

    def _answer(self, example: Example) -> FunctionAnswer:
        """The logged answer without its reasoning. If it names an option, its text becomes that option's."""
        logged = self._log.answers[input_key(example)]
        if logged.text in example.options:
            return logged
        text = _without_reasoning(logged.text)
        index = chosen_option(text, example.options)
        if index is not None:
            text = example.options[index]
        return FunctionAnswer(text, logged.confidence)


def name_of(function: Function) -> str:
    """Return the name of a function, of the function inside a `partial`, or of a callable object's class."""
    inner = getattr(function, "func", function)
    return getattr(inner, "__name__", type(inner).__name__)


def input_key(example: Example) -> str:
    """Return a digest of all that the function is given for this example."""
    inputs: list[object] = [example.question, example.context]
    if example.options:
        inputs.append(list(example.options))
    return digest(inputs)


def _call(function: Function, example: Example) -> object:
    """Call the function with the question, the context and any options.

    A parameter named `question`, `context` or `options` gets just that. The others get what is left, in that order.
    """
    parameters = inspect.signature(function).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind in _POSITIONAL]
    keyword_only = [parameter for parameter in parameters if parameter.kind == Parameter.KEYWORD_ONLY]
    named = [*positional, *keyword_only]

    values: dict[str, object] = {"question": example.question, "context": example.context}
    requires_options = sum(parameter.default is Parameter.empty for parameter in named) == 3
    if example.options or requires_options:
        values["options"] = list(example.options)
    names = {parameter.name for parameter in named}
    unclaimed = [value for name, value in values.items() if name not in names]

    arguments = []
    for parameter in positional:
        if parameter.name in values:
            arguments.append(values[parameter.name])
        elif unclaimed:
            arguments.append(unclaimed.pop(0))
        elif parameter.default is not Parameter.empty:
            arguments.append(parameter.default)
        else:
            raise TypeError(f"it needs {parameter.name!r}, and is given only {', '.join(values)}")
    keywords = {parameter.name: values[parameter.name] for parameter in keyword_only if parameter.name in values}
    return function(*arguments, *unclaimed, **keywords)


def _as_answer(returned: Any, options: Sequence[str]) -> FunctionAnswer:
    """Convert whichever form the function returned. An index or a truth value becomes its option's text."""
    if isinstance(returned, Mapping):
        returned = (returned["answer"], returned.get("confidence", returned.get("score")))
    if isinstance(returned, tuple | list) and len(returned) == 2:
        answer, confidence = returned
    else:
        answer = returned
        confidence = None

    if isinstance(answer, bool | np.bool_):
        index = option_with_text(str(answer), options)
        if index is None:
            raise TypeError(f"it returned {answer}, which is not among the options; return text")
        answer = options[index]
    elif isinstance(answer, Integral) and 0 <= int(answer) < len(options):
        answer = options[int(answer)]
    elif isinstance(answer, str):
        _refuse_ambiguous_letter(_without_reasoning(answer), options)

    is_valid = isinstance(answer, str | None) and (confidence is None or 0 <= float(confidence) <= 1)
    if not is_valid:
        raise TypeError(
            f"it returned {str(returned)[:80]}; return text or None, alone or with a confidence from 0 to 1"
        )
    return FunctionAnswer(answer or "", None if confidence is None else float(confidence))


def _without_reasoning(reply: str) -> str:
    return (after_reasoning(reply) or "").strip()


def _refuse_ambiguous_letter(reply: str, options: Sequence[str]) -> None:
    """Refuse a reply that could mean two options. Among "B" and "A", "A" is one's text and the other's letter."""
    by_text = chosen_option(reply, options)
    by_letter = chosen_option(reply, [""] * len(options))
    if by_text is None or by_letter is None or options[by_text] == options[by_letter]:
        return
    is_word = reply == options[by_text] and reply.islower()  # such as the article, since our letters are capitals
    if len(options[by_text].strip("().")) == 1 and not is_word:
        raise ValueError(f"{reply!r} is the text of one option and the letter of another; return the index, from 0")
