"""Perturbations of ours. They leave the grammar whole, and aim at a question that has no answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Protocol, TypeVar

import regex

from perturbqa.data.example import Example, Span
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.perturbed import Perturbed, rearrange
from perturbqa.perturbations.text import sentence_spans, space_between, tokens

T = TypeVar("T")

Stock = Mapping[str, Sequence[str]]
"""A file's names and numbers, by their shape."""

Blank = tuple[str, str]
"""The text before and after a missing word."""

OLD_ANSWER = "old-answer F1"  # what tables call F1 under these perturbations
OLD_ANSWER_LEGEND = "Old-answer F1 is the overlap with an answer that should no longer be given, so lower is better."

_POSSESSIVE = regex.compile(r"['’]s$")
_ASKING = regex.compile(r"\b(how (many|much|long)|(what|which) year|who|whom|when|where|what|which)\b", regex.I)
_STEM = 5  # letters; words that share them, as "invented" and "inventor" do, are hardly a change


class Guesser(Protocol):
    """A masked language model. Ours is `perturbqa.masked_model.MaskedModel`."""

    @property
    def name(self) -> str: ...
    @property
    def revision(self) -> str: ...
    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        """For each blank, whole words that could fill it, the likeliest first."""


def near_miss(example: Example, rng: Random, stock: Stock, language: Language = ENGLISH) -> Perturbed:
    """Swap each of the question's names and numbers that the passage holds for one of its shape that it lacks."""
    return _swap(example, rng, stock, language, within=example.context)


def near_miss_local(example: Example, rng: Random, stock: Stock, language: Language = ENGLISH) -> Perturbed:
    """As `near_miss`, but only for those that the answer's sentence holds."""
    return _swap(example, rng, stock, language, within="\n".join(_answer_sentences(example, language)))


def add_distractor(
    example: Example, rng: Random, stock: Stock, others: Sequence[Example], language: Language = ENGLISH
) -> Perturbed:
    """A test, to choose lambdas on: end the passage with a near miss of the question, answered as another question is.

    "Who built Oslo?" may add "Li Wei built Lima." The words keep their order, so the grammar is often bad.
    """
    missed = near_miss(example, rng, stock, language)
    asking = _ASKING.search(missed.question) if missed.changed else None
    answer = asking and _answer_to_another(asking[0], _from_anywhere(others, rng), missed.example)
    if not asking or not answer:
        return Perturbed.unchanged(example)
    told = missed.question[: asking.start()] + answer + missed.question[asking.end() :]
    context = f"{example.context} {told[0].upper()}{told[1:].rstrip('? ')}."
    return replace(Perturbed.unchanged(example), context=context)


def stock_of(examples: Iterable[Example], language: Language = ENGLISH) -> Stock:
    by_shape = defaultdict(set)
    for example in examples:
        for start, end in _names_and_numbers(example.question, language):
            by_shape[_shape(example.question[start:end])].add(example.question[start:end])
    return {shape: sorted(found) for shape, found in by_shape.items()}


def mlm_question(example: Example, rng: Random, mlm: Guesser, language: Language = ENGLISH) -> Perturbed:
    """Replace a content word that the question shares with the answer's sentence by a likely one that neither has."""
    taken = {word[:_STEM] for word in _words(f"{example.question} {example.context}")}
    for before, after in blanks(example, rng, language):
        for word in mlm.guesses([(before, after)])[0]:
            is_content = not language.is_function_word(word.lower(), starts_sentence=True)
            if is_content and word.casefold()[:_STEM] not in taken:
                cased = word[0].upper() + word[1:] if example.question[len(before)].isupper() else word
                return replace(Perturbed.unchanged(example), question=before + cased + after)
    return Perturbed.unchanged(example)


def blanks(example: Example, rng: Random, language: Language = ENGLISH) -> list[Blank]:
    """The question without each word that `mlm_question` may replace, in the order in which it tries them."""
    question, found = example.question, []
    shared = {word for sentence in _answer_sentences(example, language) for word in _words(sentence)}
    for start, end in _word_spans(question):
        word = question[start:end]
        is_content = word.isalpha() and not language.is_function_word(word, starts_sentence=start == 0)
        if is_content and word.casefold() in shared:
            found.append((question[:start], question[end:]))
    return rng.sample(found, len(found))


def del_answer(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Delete each sentence that holds an accepted answer, unless none would be left."""
    holding, others = _sentences_touching(example.context, [*example.spans, *_answer_mentions(example)], language)
    if not holding or not others:
        return Perturbed.unchanged(example)
    space = space_between(holding + others)
    return Perturbed(example, example.question, *rearrange(example.context, ((space, span) for span in others)))


def _swap(example: Example, rng: Random, stock: Stock, language: Language, within: str) -> Perturbed:
    question, swaps = example.question, {}
    taken = set(_words(f"{question} {example.context}"))
    for start, end in reversed(_names_and_numbers(question, language)):
        old = question[start:end]
        if old not in swaps and _mentions(within, old):
            offered = stock.get(_shape(old), ())
            fitting = (new for new in _from_anywhere(offered, rng) if taken.isdisjoint(_words(new)))
            swaps[old] = next(fitting, old)
            taken.update(_words(swaps[old]))
        question = question[:start] + swaps.get(old, old) + question[end:]
    return replace(Perturbed.unchanged(example), question=question)


def _answer_to_another(asking: str, others: Iterable[Example], example: Example) -> str | None:
    """That of the first question that asks in the same words, such as "how many", and whose answer is new here."""
    taken = set(_words(f"{example.question} {example.context}"))
    for other in others:
        alike = _ASKING.search(other.question)
        words = _words(other.answers[0]) if alike and alike[0].lower() == asking.lower() and other.answers else []
        if words and taken.isdisjoint(words):
            return other.answers[0]
    return None


def _names_and_numbers(question: str, language: Language) -> list[Span]:
    """A number is a word with a digit. A name is a run of capitalized words after the first, which always is one."""
    found: list[Span] = []
    name_end = None
    for start, end in _word_spans(question)[1:]:
        word = question[start:end]
        if any(map(str.isdigit, word)):
            found.append((start, end))
        elif word[0].isupper() and not language.is_function_word(word, starts_sentence=False):
            continues = name_end is not None and question[name_end:start].isspace()
            found.append((found.pop()[0] if continues else start, end))
            name_end = end
    return found


def _shape(text: str) -> str:
    """1,250 is 0,000 and 19th is 00th. New York is Aa Aa, and NASA is A."""
    if any(map(str.isdigit, text)):
        return regex.sub(r"\d", "0", text)
    return " ".join("A" if word.isupper() else "Aa" for word in text.split())


def _from_anywhere(items: Sequence[T], rng: Random) -> Iterable[T]:
    """Every item once, from a random one on. A shuffle would take time for items that are never looked at."""
    first = rng.randrange(len(items)) if items else 0
    return (items[(first + step) % len(items)] for step in range(len(items)))


def _word_spans(text: str) -> list[Span]:
    """Without marks, and without the ending of a possessive."""
    spans = ((start, end - 2 * bool(_POSSESSIVE.search(text[start:end]))) for start, end in tokens(text))
    return [(start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]


def _words(text: str) -> list[str]:
    return [text[start:end].casefold() for start, end in _word_spans(text)]


def _mentions(text: str, phrase: str) -> list[Span]:
    pattern = r"\s+".join(map(regex.escape, phrase.split()))
    return [match.span() for match in regex.finditer(rf"(?<!\w){pattern}(?!\w)", text, regex.IGNORECASE)]


def _answer_mentions(example: Example) -> list[Span]:
    return [span for answer in example.answers if answer.strip() for span in _mentions(example.context, answer)]


def _answer_sentences(example: Example, language: Language) -> list[str]:
    spans, _ = _sentences_touching(example.context, example.spans or _answer_mentions(example), language)
    return [example.context[start:end] for start, end in spans]


def _sentences_touching(text: str, spans: Sequence[Span], language: Language) -> tuple[list[Span], list[Span]]:
    """Those that overlap one of the spans, and the rest."""
    touching: list[Span] = []
    others: list[Span] = []
    for start, end in sentence_spans(text, spans, language.code):
        (touching if any(start < last and first < end for first, last in spans) else others).append((start, end))
    return touching, others
