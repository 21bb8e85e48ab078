"""A view is how a model sees an example: clean, or through one or more perturbations."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, islice
from random import Random
from typing import Any

import numpy as np

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, refusing, suggestion
from perturbqa.files import digest
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.natural import Guesser, Stock, blanks, stock_of
from perturbqa.perturbations.others import Others, by_id, takes_others
from perturbqa.perturbations.paper import KeepAnswer
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.probes import NATURAL_PROBES, PROBES
from perturbqa.perturbations.registry import (
    CONTROLS,
    INTACT,
    PAPER,
    PERTURBATIONS,
    Perturbation,
    built_in,
    needs,
    registered,
)

CLEAN = "clean"
_REPEATED = 16  # examples on which a user's function is called twice
_FOREIGN_RULES = 2  # raise it when text that is not English comes out otherwise, which the probes cannot show
_PAIR = ("question", "context")


@dataclass(frozen=True)
class View:
    """`name` is `clean`, a perturbation, or several joined by `+`. The other fields are the settings so named."""

    name: str
    keep_answer: KeepAnswer = True
    spacing: str = "natural"
    language: Language = ENGLISH
    plugins: tuple[str, ...] = field(default=(), compare=False)
    others: Sequence[Example] = field(default=(), compare=False, repr=False)
    mlm: Guesser | None = None  # only where `mlm_question` is a step

    def __post_init__(self) -> None:
        for step in self._steps():
            if step not in registered():
                raise PerturbQAError(f"Unknown perturbation {step!r}; {suggestion(step, registered())}")
        if self._steps_needing("mlm") and not self.mlm:
            raise PerturbQAError("mlm_question needs a masked language model: give mlm=perturbqa.MaskedModel(NAME)")
        if (needing := self._need_function_words()) and self.language.code != "en" and not self.language.function_words:
            raise PerturbQAError(
                f"We have no function words for the language {self.language.code!r}: "
                f"give the setting 'function_words', or leave {needing[0]} out of 'perturbations'"
            )

    def __call__(self, example: Example, seed: int = 0, epoch: int = 0) -> Perturbed:
        return self.show(example, seed, epoch)[0]

    @property
    def users_functions(self) -> dict[str, Perturbation]:
        known = PERTURBATIONS.known(self.plugins)
        return {step: known[step] for step in self._steps() if step in known and not built_in(step, self.plugins)}

    def drawing_on(self, examples: Sequence[Example]) -> "View":
        """This view for the examples of one file, which a perturbation gets if it asks for `others`."""
        is_needed = self._steps_needing("stock") or any(map(takes_others, self.users_functions.values()))
        return replace(self, others=sorted(examples, key=by_id)) if is_needed else self

    def prepare(self, examples: Sequence[Example], seed: int = 0, epoch: int = 0) -> None:
        """Before showing many examples: lets a masked language model take them in batches."""
        if self.mlm and self._steps()[0] == "mlm_question":
            tried = (blanks(example, _rng(example, seed, epoch), self.language) for example in examples)
            self.mlm.guesses([own[0] for own in tried if own])

    def show(self, example: Example, seed: int = 0, epoch: int = 0) -> tuple[Perturbed, bool]:
        """The perturbed example, and whether the perturbation, apart from `spacing`, could change it.

        `intact` has done what it is for on every example, so its entropy term leaves none out.
        """
        rng = _rng(example, seed, epoch)
        steps = self._steps()
        result = self._apply(steps[0], example, rng) if steps else Perturbed.unchanged(example)
        for step in steps[1:]:
            result = _chain(result, self._apply(step, result.example, rng))
        if self.name == INTACT and built_in(INTACT, self.plugins):
            return result, True
        changed = result.changed
        if self.spacing == "tokenized" and steps and steps[-1] not in CONTROLS:
            result = _chain(result, self._apply("respace", result.example, rng))
        return result, changed

    def describe(self) -> str:
        """Published studies store fingerprints under this text, so it must not change for an existing view."""
        text = f"the view {self.name} with keep_answer={self.keep_answer} and spacing={self.spacing}"
        text += f", by the model {self.mlm.name}" if self.mlm else ""
        language = self._language_digest()
        return f"{text}, in the language {self.language.code} ({language})" if language else text

    def fingerprint(self) -> str:
        """A digest of what this view does, not of its source, so that refactoring costs no run."""
        is_natural = any(built_in(step, self.plugins) for step in self._steps() if step not in PAPER | CONTROLS)
        view, probes = (self.drawing_on(NATURAL_PROBES), NATURAL_PROBES) if is_natural else (self, PROBES)
        view.require_repeatable(probes)
        outputs: list[object] = [view._text(probe, seed) for probe in probes for seed in (0, 1)]
        outputs += [self.mlm.revision] if self.mlm else []
        outputs += [_FOREIGN_RULES] if self._is_foreign() else []
        return digest([outputs, language] if (language := self._language_digest()) else outputs)

    def behaviour(self, examples: Sequence[Example]) -> str:
        """A digest of the versions of the user's functions in this view, and of what it does to these examples."""
        self.require_repeatable(examples)
        checksum = hashlib.sha256(json.dumps(self.versions).encode())
        for example in examples:
            checksum.update(json.dumps(self._text(example)).encode())
        return checksum.hexdigest()[:12]

    def require_repeatable(self, examples: Sequence[Example], tries: int = _REPEATED) -> None:
        """Few examples are taken in turn, since one try may come out the same by chance."""
        tried = list(islice(cycle(examples), tries)) if self.users_functions else []
        if list(map(self._text, tried)) != list(map(self._text, tried)):
            raise PerturbQAError(f"Perturbation {self.name!r} is not repeatable: take all randomness from `rng`")

    @property
    def versions(self) -> list[str | None]:
        return [PERTURBATIONS.versions.get(id(function)) for function in self.users_functions.values()]

    def _text(self, example: Example, seed: int = 0) -> tuple[str, str]:
        perturbed = self(example, seed)
        return perturbed.question, perturbed.context

    def _is_foreign(self) -> bool:
        """Whether it follows the marks, or the function words, of another language than English."""
        if self.language.code != "en":
            return bool(self._steps_needing("language"))
        return not self.language.is_english and bool(self._need_function_words())

    def _language_digest(self) -> str:
        """Empty for English. The probes are English, so they would not show what another language changes."""
        words = self.language.function_words if self._need_function_words() else None
        return digest([self.language.code, sorted(words or ())]) if words or self.language.code != "en" else ""

    def _steps(self) -> list[str]:
        return [] if self.name == CLEAN else self.name.split("+")

    def _steps_needing(self, *fields: str) -> list[str]:
        functions = {step: built_in(step, self.plugins) for step in self._steps()}
        return [step for step, function in functions.items() if function and set(fields) & set(needs(function))]

    def _need_function_words(self) -> list[str]:
        """Those that tell names or content words from the rest do too."""
        return ["del_func"] * ("del_func" in self._steps()) + self._steps_needing("stock", "mlm")

    @cached_property
    def stock(self) -> Stock:
        if not self.others:
            raise PerturbQAError(f"{self.name} takes names and numbers from a file's questions: give them as `others`")
        return stock_of(self.others, self.language)

    def _apply(self, step: str, example: Example, rng: Random) -> Perturbed:
        if ours := built_in(step, self.plugins):
            return ours(example, rng, **{name: getattr(self, name) for name in needs(ours)})
        function = self.users_functions[step]
        extra = {"others": Others(self.others, less=example)} if takes_others(function) else {}
        if extra and not extra["others"]:
            raise PerturbQAError(f"Perturbation {step!r} draws on `others`, and there is no other example")
        with refusing(f"Perturbation {step!r} failed on question {example.id!r}"):
            result = function(example, rng, **extra)
        return _as_perturbed(result, example, step)


def _as_perturbed(result: Any, example: Example, step: str) -> Perturbed:
    """From whichever of its four forms a user's function returned."""
    match result:
        case Perturbed() if result.original.context == example.context:
            return replace(result, original=example, options=())
        case str(context):
            question = example.question
        # The map of a `Perturbed` that was made from another passage says nothing of this one.
        case Example(question=str(question), context=str(context)) | Perturbed(question=question, context=context):
            pass
        case tuple((str(question), str(context))) if getattr(result, "_fields", _PAIR) == _PAIR:
            pass
        case _:
            raise PerturbQAError(
                f"Perturbation {step!r} returned {type(result).__name__} for question {example.id!r}; "
                "return one new context as text, a tuple (question, context), an Example or a Perturbed"
            )
    if context == example.context:
        return replace(Perturbed.unchanged(example), question=question)
    return Perturbed(example, question, context)


def _rng(example: Example, seed: int, epoch: int) -> Random:
    return Random(f"{seed}/{epoch}/{example.id}")


def _chain(first: Perturbed, second: Perturbed) -> Perturbed:
    char_map = None
    if first.char_map is not None and second.char_map is not None:
        char_map = np.append(second.char_map, np.int32(-1))[first.char_map]  # -1 looks up the appended -1
    return replace(second, original=first.original, char_map=char_map, options=second.options or first.options)
