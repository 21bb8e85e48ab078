"""A view is how a model sees an example: clean, or through one or more perturbations."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import cast

import numpy as np

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError, first_line, suggestion
from perturbqa.files import digest
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.natural import Guesser, Stock, add_distractor, blanks, del_answer, mlm_question, stock_of
from perturbqa.perturbations.others import Others, by_id, takes_others
from perturbqa.perturbations.paper import KeepAnswer, del_func, shuf_sent, shuf_word
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.registry import DISTRACTOR, NATURAL, PERTURBATIONS, Perturbation, is_natural, registered

CLEAN = "clean"
_SWAPPING = {"near_miss", "near_miss_local", DISTRACTOR}  # these take names and numbers from the file's questions
_REPEATED = 16  # examples on which a user's function is called twice

# Every record's key holds what its perturbations do to these. Editing them makes all stored runs stale.
_PROBES = (
    Example(
        "probe1",
        "Who didn't sign the U.S. treaty in May?",
        "Dr. Ana Ruiz (born 1950) won 24–10 in the US, earning $1,250.5 or 3% more. She said: \"It's a well-known "
        "trick!\" Her rival, Tom Okafor, didn't sign it in May. Was that wise? Nobody at R&D knows",
        ("Tom Okafor",),
        ((123, 133),),
    ),
    Example(
        "probe2",
        "when did the town 's bridge open",
        "The town 's bridge , a long - running project , opened in 1931 . It cost `` too much '' ( they said ) .",
        ("in 1931 .",),
        ((55, 64),),
    ),
    Example("probe3", "Where is the café?", "The naïve café is in Zürich.", ("Zürich",), ((21, 27),)),
    Example(
        "probe4",
        "How many of them could not be moved, and why?",
        "During the flood, seven of these boats were lost because no one had tied them up.\n\nTwo others, which "
        "were very heavy, could not be moved; both remain there. After that winter, each owner would pay for a "
        "rope. They have done so ever since.",
        ("Two", "Two others"),
        ((83, 86), (83, 93)),
    ),
)
# The natural perturbations need questions with names and numbers.
_NATURAL_PROBES = (
    *_PROBES,
    Example("probe5", "What did Ana Ruiz's firm sell in 1990?", "Ana Ruiz sold rope in 1990. It rained.", ("rope",)),
    Example("probe6", "Who led NASA to Mars in 2004?", "Eve led NASA to Mars in 2004. Eve left. Why?", ("Eve",)),
    Example("probe7", "Did Tom Okafor or Li Wei leave Oslo for Lima in 1871 or 1902?", "Li Wei left. Yes.", ("Yes",)),
)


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
        if "mlm_question" in self._natural_steps() and not self.mlm:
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
        return {step: known[step] for step in self._steps() if step in known and step not in self._natural_steps()}

    def drawing_on(self, examples: Sequence[Example]) -> "View":
        """This view for the examples of one file, which a perturbation gets if it asks for `others`."""
        is_needed = _SWAPPING & set(self._natural_steps()) or any(map(takes_others, self.users_functions.values()))
        return replace(self, others=sorted(examples, key=by_id)) if is_needed else self

    def prepare(self, examples: Sequence[Example], seed: int = 0, epoch: int = 0) -> None:
        """Before showing many examples: lets a masked language model take them in batches."""
        if self.mlm and self._steps()[0] == "mlm_question":
            tried = (blanks(example, _rng(example, seed, epoch), self.language) for example in examples)
            self.mlm.guesses([own[0] for own in tried if own])

    def show(self, example: Example, seed: int = 0, epoch: int = 0) -> tuple[Perturbed, bool]:
        """The perturbed example, and whether the perturbation, apart from `spacing`, could change it."""
        rng = _rng(example, seed, epoch)
        steps = self._steps()
        result = self._apply(steps[0], example, rng) if steps else Perturbed.unchanged(example)
        for step in steps[1:]:
            result = _chain(result, self._apply(step, result.example, rng))
        changed = result.changed
        if self.spacing == "tokenized" and steps and steps[-1] not in ("respace", "despace"):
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
        view, probes = (self.drawing_on(_NATURAL_PROBES), _NATURAL_PROBES) if self._natural_steps() else (self, _PROBES)
        view._require_repeatable(probes)
        outputs: list[object] = [view._text(probe, seed) for probe in probes for seed in (0, 1)]
        outputs += [self.mlm.revision] if self.mlm else []
        return digest([outputs, language] if (language := self._language_digest()) else outputs)

    def behaviour(self, examples: Sequence[Example]) -> str:
        """A digest of the versions of the user's functions in this view, and of what it does to these examples."""
        self._require_repeatable(examples[:_REPEATED])
        checksum = hashlib.sha256(json.dumps(self.versions).encode())
        for example in examples:
            checksum.update(json.dumps(self._text(example)).encode())
        return checksum.hexdigest()[:12]

    @property
    def versions(self) -> list[str | None]:
        return [PERTURBATIONS.versions.get(id(function)) for function in self.users_functions.values()]

    def _text(self, example: Example, seed: int = 0) -> tuple[str, str]:
        perturbed = self(example, seed)
        return perturbed.question, perturbed.context

    def _require_repeatable(self, examples: Sequence[Example]) -> None:
        if self.users_functions and list(map(self._text, examples)) != list(map(self._text, examples)):
            raise PerturbQAError(f"Perturbation {self.name!r} is not repeatable: take all randomness from `rng`")

    def _language_digest(self) -> str:
        """Empty for English. The probes are English, so they would not show what another language changes."""
        words = self.language.function_words if self._need_function_words() else None
        return digest([self.language.code, sorted(words or ())]) if words or self.language.code != "en" else ""

    def _steps(self) -> list[str]:
        return [] if self.name == CLEAN else self.name.split("+")

    def _natural_steps(self) -> list[str]:
        return [step for step in self._steps() if is_natural(step, self.plugins) or step == DISTRACTOR]

    def _need_function_words(self) -> list[str]:
        natural = [step for step in self._natural_steps() if step != "del_answer"]
        return [step for step in self._steps() if step in ("del_func", *natural)]

    @cached_property
    def _stock(self) -> Stock:
        if not self.others:
            raise PerturbQAError(f"{self.name} takes names and numbers from a file's questions: give them as `others`")
        return stock_of(self.others, self.language)

    def _apply(self, step: str, example: Example, rng: Random) -> Perturbed:
        if step == DISTRACTOR:
            return add_distractor(example, rng, self._stock, self.others, self.language)
        if is_natural(step, self.plugins):
            if step in _SWAPPING:
                return cast(Perturbed, NATURAL[step](example, rng, self._stock, self.language))
            if step == "mlm_question" and self.mlm:
                return mlm_question(example, rng, self.mlm, self.language)
            return del_answer(example, rng, self.language)
        if step == "shuf_word":
            return shuf_word(example, rng, self.keep_answer, self.language)
        if step in ("del_func", "shuf_sent"):
            return (del_func if step == "del_func" else shuf_sent)(example, rng, self.language)
        function = registered(self.plugins)[step]
        extra = {"others": Others(self.others, less=example)} if takes_others(function) else {}
        if extra and not extra["others"]:
            raise PerturbQAError(f"Perturbation {step!r} draws on `others`, and there is no other example")
        try:
            result = function(example, rng, **extra)
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise PerturbQAError(f"Perturbation {step!r} failed on question {example.id!r}: {cause}") from error
        match result:
            case Perturbed():
                return result
            case str(context):
                question = example.question
            case (str(question), str(context)) | Example(question=question, context=context):
                pass
            case _:
                raise PerturbQAError(
                    f"Perturbation {step!r} returned {type(result).__name__}; "
                    "return the new context, or a (question, context) pair"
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
    return replace(second, original=first.original, char_map=char_map)


def perturb(
    example: Example,
    name: str,
    seed: int = 0,
    *,
    keep_answer: KeepAnswer = True,
    spacing: str = "natural",
    language: str = "en",
    function_words: Sequence[str] = (),
    others: Sequence[Example] = (),
    mlm: Guesser | None = None,
) -> Perturbed:
    """Apply a perturbation by name.

    `others` are the examples of the same file, for one that draws on them. `mlm` is the model for `mlm_question`.
    """
    plugins = tuple(PERTURBATIONS.by_plugin)  # with no study to say which count, all that were loaded do
    view = View(name, keep_answer, spacing, Language.of(language, function_words), plugins, mlm=mlm)
    return view.drawing_on(others)(example, seed)
