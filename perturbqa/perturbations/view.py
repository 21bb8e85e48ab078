"""A view is how a model sees an example: clean, or through one or more perturbations that it knows by name."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, islice
from random import Random

import numpy as np

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, refusing, suggestion
from perturbqa.files import digest
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.natural import Guesser, Stock, blanks, stock_of
from perturbqa.perturbations.others import Others, by_id, takes_others
from perturbqa.perturbations.paper import KeepAnswer
from perturbqa.perturbations.perturbed import Perturbed, rng_for
from perturbqa.perturbations.probes import NATURAL_PROBES, PROBES
from perturbqa.perturbations.registry import (
    CONTROLS,
    INTACT,
    PAPER,
    PERTURBATIONS,
    Perturbation,
    built_in,
    extra_parameters,
    registered,
)

CLEAN = "clean"
REPEATABILITY_TRIES = 16  # examples on which a user's function is called twice
_FOREIGN_RULES_VERSION = 2  # raise it when text that is not English comes out otherwise, which the probes cannot show
_PAIR_FIELDS = ("question", "context")


@dataclass(frozen=True)
class View:
    """Shows examples through perturbations that it knows by name. `Config.view` makes one from a study's settings.

    `name` is `clean`, a perturbation, or several joined by `+`. The next four fields are the settings so named.
    """

    name: str
    keep_answer: KeepAnswer = True
    spacing: str = "natural"
    language: Language = ENGLISH
    plugins: tuple[str, ...] = field(default=(), compare=False)
    others: Sequence[Example] = field(default=(), compare=False, repr=False)  # see `drawing_on`
    mlm: Guesser | None = None  # only for `mlm_question`

    def __post_init__(self) -> None:
        for part in self._parts:
            if part not in registered():
                raise PerturbQAError(f"Unknown perturbation {part!r}; {suggestion(part, registered())}")
        if self._parts_taking("mlm") and not self.mlm:
            raise PerturbQAError("mlm_question needs a masked language model: give mlm=perturbqa.MaskedModel(NAME)")
        needing_words = self._parts_needing_function_words()
        if needing_words and self.language.code != "en" and not self.language.function_words:
            raise PerturbQAError(
                f"We have no function words for the language {self.language.code!r}: "
                f"give the setting 'function_words', or leave {needing_words[0]} out of 'perturbations'"
            )

    def __call__(self, example: Example, seed: int = 0, epoch: int = 0) -> Perturbed:
        """Perturb an example. The same seed, epoch and id give the same result."""
        return self.show(example, seed, epoch)[0]

    def show(self, example: Example, seed: int = 0, epoch: int = 0) -> tuple[Perturbed, bool]:
        """Perturb an example, and say whether the perturbation changed it. What `spacing` does is not counted.

        `intact` always counts as a change, since it has done what it is for.
        """
        return self.show_with(example, rng_for(example, seed, epoch))

    def show_with(self, example: Example, rng: Random) -> tuple[Perturbed, bool]:
        """As `show`, but with the caller's random generator."""
        parts = self._parts
        if not parts:
            return Perturbed.unchanged(example), False
        perturbed = self._apply(parts[0], example, rng)
        if self.is_intact:
            return perturbed, True
        for part in parts[1:]:
            perturbed = _chain(perturbed, self._apply(part, perturbed.example, rng))
        changed = perturbed.changed
        if self.spacing == "tokenized" and parts[-1] not in CONTROLS:
            perturbed = _chain(perturbed, self._apply("respace", perturbed.example, rng))
        return perturbed, changed

    def drawing_on(self, examples: Sequence[Example]) -> "View":
        """Return this view with these examples as its `others`, if one of its perturbations uses other examples."""
        is_needed = self._parts_taking("stock") or any(map(takes_others, self.users_functions.values()))
        return replace(self, others=sorted(examples, key=by_id)) if is_needed else self

    def prepare(self, examples: Sequence[Example], seed: int = 0, epoch: int = 0) -> None:
        """Let a masked language model guess for these examples in batches, before they are shown one at a time."""
        if self.mlm and self._parts[0] == "mlm_question":
            blanks_by_example = (blanks(example, rng_for(example, seed, epoch), self.language) for example in examples)
            self.mlm.guesses([in_order[0] for in_order in blanks_by_example if in_order])

    @property
    def users_functions(self) -> dict[str, Perturbation]:
        """Those of its perturbations that a user registered, by name."""
        known = PERTURBATIONS.known(self.plugins)
        return {part: known[part] for part in self._parts if part in known and not built_in(part, self.plugins)}

    @property
    def versions(self) -> list[str | None]:
        """The `version` that each of `users_functions` was registered with."""
        return [PERTURBATIONS.version_of(function) for function in self.users_functions.values()]

    @property
    def is_intact(self) -> bool:
        """Whether this is our control `intact`, and not a user's function of that name."""
        return self.name == INTACT and built_in(INTACT, self.plugins) is not None

    @property
    def runs_ahead(self) -> bool:
        """Whether it may be shown in another thread or a forked process. A user's function or a model may not."""
        return not self.users_functions and not self.mlm

    @cached_property
    def stock(self) -> Stock:
        """The names and numbers in the questions of `others`, for `near_miss` and its kin."""
        if not self.others:
            raise PerturbQAError(f"{self.name} takes names and numbers from a file's questions: give them as `others`")
        return stock_of(self.others, self.language)

    def describe(self) -> str:
        """The view in words. Published studies store fingerprints under this text, so it must not change."""
        text = f"the view {self.name} with keep_answer={self.keep_answer} and spacing={self.spacing}"
        if self.mlm:
            text += f", by the model {self.mlm.name}"
        if language := self._language_digest():
            text += f", in the language {self.language.code} ({language})"
        return text

    def fingerprint(self) -> str:
        """A digest of what this view does to a few fixed examples. Tidying its code therefore costs no run."""
        is_natural = any(built_in(part, self.plugins) for part in self._parts if part not in PAPER | CONTROLS)
        probes = NATURAL_PROBES if is_natural else PROBES
        view = self.drawing_on(probes) if is_natural else self
        view.require_repeatable(probes)
        outputs: list[object] = [view._texts(probe, seed) for probe in probes for seed in (0, 1)]
        if self.mlm:
            outputs.append(self.mlm.revision)
        if self._follows_foreign_rules():
            outputs.append(_FOREIGN_RULES_VERSION)
        language = self._language_digest()
        return digest([outputs, language] if language else outputs)

    def behaviour(self, examples: Sequence[Example]) -> str:
        """A digest of the versions of the user's functions in this view, and of what it does to these examples."""
        self.require_repeatable(examples)
        checksum = hashlib.sha256(json.dumps(self.versions).encode())
        for example in examples:
            checksum.update(json.dumps(self._texts(example)).encode())
        return checksum.hexdigest()[:12]

    def require_repeatable(self, examples: Sequence[Example], tries: int = REPEATABILITY_TRIES) -> None:
        """Refuse a user's function that gives two results for the same example and seed."""
        if not self.users_functions:
            return
        # With few examples, each is tried several times, since one try may come out the same by chance.
        tried = list(islice(cycle(examples), tries))
        first_results = [self._texts(example) for example in tried]
        second_results = [self._texts(example) for example in tried]
        if first_results != second_results:
            raise PerturbQAError(f"Perturbation {self.name!r} is not repeatable: take all randomness from `rng`")

    @property
    def _parts(self) -> list[str]:
        """The names of its perturbations, in the order in which they are applied."""
        return [] if self.name == CLEAN else self.name.split("+")

    def _parts_taking(self, *parameters: str) -> list[str]:
        """Those of its built-in perturbations that have one of these parameters."""
        functions = {part: built_in(part, self.plugins) for part in self._parts}
        return [
            part
            for part, function in functions.items()
            if function and not set(parameters).isdisjoint(extra_parameters(function))
        ]

    def _parts_needing_function_words(self) -> list[str]:
        """`del_func`, and those that must tell names or content words from the rest."""
        parts = self._parts_taking("stock", "mlm")
        return ["del_func", *parts] if "del_func" in self._parts else parts

    def _follows_foreign_rules(self) -> bool:
        """Whether it follows the marks, or the function words, of another language than English."""
        if self.language.code != "en":
            return bool(self._parts_taking("language"))
        return not self.language.is_english and bool(self._parts_needing_function_words())

    def _language_digest(self) -> str:
        """A digest of the language, empty for English. The probes are English, and would not show the difference."""
        words = self.language.function_words if self._parts_needing_function_words() else None
        if not words and self.language.code == "en":
            return ""
        return digest([self.language.code, sorted(words or ())])

    def _texts(self, example: Example, seed: int = 0) -> tuple[str, str]:
        """The perturbed question and context."""
        perturbed = self(example, seed)
        return perturbed.question, perturbed.context

    def _apply(self, name: str, example: Example, rng: Random) -> Perturbed:
        """Apply one perturbation, with whatever it asks for beside the example and the generator."""
        if ours := built_in(name, self.plugins):
            settings = {parameter: getattr(self, parameter) for parameter in extra_parameters(ours)}
            return ours(example, rng, **settings)
        function = self.users_functions[name]
        extra = {}
        if takes_others(function):
            extra["others"] = Others(self.others, less=example)
            if not extra["others"]:
                raise PerturbQAError(f"Perturbation {name!r} draws on `others`, and there is no other example")
        with refusing(f"Perturbation {name!r} failed on question {example.id!r}"):
            result = function(example, rng, **extra)
        return _as_perturbed(result, example, name)


def _as_perturbed(result: object, example: Example, name: str) -> Perturbed:
    """Convert whichever of its four forms a user's function returned."""
    match result:
        case Perturbed() if result.original.context == example.context:
            return replace(result, original=example, options=())
        case str(context):
            question = example.question
        # The map of a `Perturbed` that was made from another passage says nothing of this one.
        case Example(question=str(question), context=str(context)) | Perturbed(question=question, context=context):
            pass
        # A named tuple with other fields is no such pair.
        case tuple((str(question), str(context))) if getattr(result, "_fields", _PAIR_FIELDS) == _PAIR_FIELDS:
            pass
        case _:
            raise PerturbQAError(
                f"Perturbation {name!r} returned {type(result).__name__} for question {example.id!r}; "
                "return one new context as text, a tuple (question, context), an Example or a Perturbed"
            )
    if context == example.context:
        return replace(Perturbed.unchanged(example), question=question)
    return Perturbed(example, question, context)


def _chain(first: Perturbed, second: Perturbed) -> Perturbed:
    """Join two perturbations into one, where the second was applied to the result of the first."""
    char_map = None
    if first.char_map is not None and second.char_map is not None:
        char_map = np.append(second.char_map, np.int32(-1))[first.char_map]  # -1 looks up the appended -1
    return replace(second, original=first.original, char_map=char_map, options=second.options or first.options)
