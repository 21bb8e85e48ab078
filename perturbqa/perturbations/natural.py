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

Item = TypeVar("Item")

Stock = Mapping[str, Sequence[str]]
"""The names and numbers in a file's questions, by their shape, such as "Aa Aa" or "0000"."""

Blank = tuple[str, str]
"""The text before and after a missing word."""

OLD_ANSWER = "old-answer F1"  # what tables call F1 under these perturbations
OLD_ANSWER_LEGEND = "Old-answer F1 is the overlap with an answer that should no longer be given, so lower is better."

_POSSESSIVE = regex.compile(r"['’]s$")
_ASKING_WORDS = regex.compile(r"\b(how (many|much|long)|(what|which) year|who|whom|when|where|what|which)\b", regex.I)
_STEM_LETTERS = 5  # words that share so many, as "invented" and "inventor" do, are hardly a change


class Guesser(Protocol):
    """A masked language model. Ours is `perturbqa.MaskedModel`."""

    @property
    def name(self) -> str:
        """Its name on the hub, or its folder."""

    @property
    def revision(self) -> str:
        """What tells its weights from any others of that name."""

    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        """For each blank, whole words that could fill it, the likeliest first."""


def near_miss(example: Example, rng: Random, stock: Stock, language: Language = ENGLISH) -> Perturbed:
    """Swap the question's names and numbers for others of the same shape, which the passage lacks.

    Only those that the passage mentions are swapped.
    """
    return _swap(example, rng, stock, language, mentioned_in=example.context)


def near_miss_local(example: Example, rng: Random, stock: Stock, language: Language = ENGLISH) -> Perturbed:
    """As `near_miss`, but only for the names and numbers that the answer's sentence mentions."""
    return _swap(example, rng, stock, language, mentioned_in="\n".join(_answer_sentences(example, language)))


def add_distractor(
    example: Example, rng: Random, stock: Stock, others: Sequence[Example], language: Language = ENGLISH
) -> Perturbed:
    """End the passage with a sentence that resembles the question and does not answer it. This is a test only.

    The sentence is a near miss of the question, with another question's answer in place of its asking words:
    "Who built Oslo?" may add "Li Wei built Lima." The words keep their order, so the grammar is often bad.
    """
    missed = near_miss(example, rng, stock, language)
    asking_words = _ASKING_WORDS.search(missed.question)
    if not missed.changed or not asking_words:
        return Perturbed.unchanged(example)
    answer = _answer_to_another(asking_words[0], _from_random_start(others, rng), missed.example)
    if not answer:
        return Perturbed.unchanged(example)
    statement = missed.question[: asking_words.start()] + answer + missed.question[asking_words.end() :]
    sentence = f"{statement[0].upper()}{statement[1:].rstrip('? ')}."
    return replace(Perturbed.unchanged(example), context=f"{example.context} {sentence}")


def stock_of(examples: Iterable[Example], language: Language = ENGLISH) -> Stock:
    """Collect the names and numbers in these examples' questions."""
    by_shape = defaultdict(set)
    for example in examples:
        for start, end in _names_and_numbers(example.question, language):
            text = example.question[start:end]
            by_shape[_shape(text)].add(text)
    return {shape: sorted(texts) for shape, texts in by_shape.items()}


def mlm_question(example: Example, rng: Random, mlm: Guesser, language: Language = ENGLISH) -> Perturbed:
    """Replace one content word of the question by a masked language model's guess.

    The old word is one that the answer's sentence has too. The new one is in neither the question nor the passage.
    """
    used_stems = {word[:_STEM_LETTERS] for word in _words(f"{example.question} {example.context}")}
    for before, after in blanks(example, rng, language):
        (guesses,) = mlm.guesses([(before, after)])
        for word in guesses:
            is_function_word = language.is_function_word(word.lower(), starts_sentence=True)
            if is_function_word or word.casefold()[:_STEM_LETTERS] in used_stems:
                continue
            if example.question[len(before)].isupper():
                word = word[0].upper() + word[1:]
            return replace(Perturbed.unchanged(example), question=before + word + after)
    return Perturbed.unchanged(example)


def blanks(example: Example, rng: Random, language: Language = ENGLISH) -> list[Blank]:
    """The question without each word that `mlm_question` may replace, in the order in which it tries them."""
    question = example.question
    answer_sentence_words = {word for sentence in _answer_sentences(example, language) for word in _words(sentence)}
    candidates = []
    for start, end in _word_spans(question):
        word = question[start:end]
        is_content = word.isalpha() and not language.is_function_word(word, starts_sentence=start == 0)
        if is_content and word.casefold() in answer_sentence_words:
            candidates.append((question[:start], question[end:]))
    return rng.sample(candidates, len(candidates))


def del_answer(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Delete each sentence that holds an accepted answer, unless none would be left."""
    deleted, kept = _split_sentences(example.context, [*example.spans, *_answer_mentions(example)], language)
    if not deleted or not kept:
        return Perturbed.unchanged(example)
    space = space_between(deleted + kept)
    context, char_map = rearrange(example.context, [(space, span) for span in kept])
    return Perturbed(example, example.question, context, char_map)


def _swap(example: Example, rng: Random, stock: Stock, language: Language, mentioned_in: str) -> Perturbed:
    question = example.question
    used_words = set(_words(f"{question} {example.context}"))
    swaps: dict[str, str] = {}
    for start, end in reversed(_names_and_numbers(question, language)):  # backwards, so that earlier spans stay right
        old = question[start:end]
        if old not in swaps and _mentions(mentioned_in, old):
            offered = _from_random_start(stock.get(_shape(old), ()), rng)
            swaps[old] = next((new for new in offered if used_words.isdisjoint(_words(new))), old)
            used_words.update(_words(swaps[old]))
        question = question[:start] + swaps.get(old, old) + question[end:]
    return replace(Perturbed.unchanged(example), question=question)


def _answer_to_another(asking_words: str, others: Iterable[Example], example: Example) -> str | None:
    """The first answer that shares no word with `example`, among the questions that ask with the same words."""
    used_words = set(_words(f"{example.question} {example.context}"))
    for other in others:
        its_asking_words = _ASKING_WORDS.search(other.question)
        if other.answers and its_asking_words and its_asking_words[0].lower() == asking_words.lower():
            words = _words(other.answers[0])
            if words and used_words.isdisjoint(words):
                return other.answers[0]
    return None


def _names_and_numbers(question: str, language: Language) -> list[Span]:
    """A number is a word with a digit. A name is a run of capitalized words, not counting the question's first."""
    spans: list[Span] = []
    name_end = None
    for start, end in _word_spans(question)[1:]:
        word = question[start:end]
        if any(map(str.isdigit, word)):
            spans.append((start, end))
        elif word[0].isupper() and not language.is_function_word(word, starts_sentence=False):
            continues_name = name_end is not None and question[name_end:start].isspace()
            if continues_name:
                start, _ = spans.pop()
            spans.append((start, end))
            name_end = end
    return spans


def _shape(text: str) -> str:
    """1,250 is 0,000 and 19th is 00th. New York is Aa Aa, and NASA is A."""
    if any(map(str.isdigit, text)):
        return regex.sub(r"\d", "0", text)
    return " ".join("A" if word.isupper() else "Aa" for word in text.split())


def _from_random_start(items: Sequence[Item], rng: Random) -> Iterable[Item]:
    """Every item once, from a random one on. A shuffle would take time for items that are never looked at."""
    first = rng.randrange(len(items)) if items else 0
    return (items[(first + offset) % len(items)] for offset in range(len(items)))


def _word_spans(text: str) -> list[Span]:
    """The words of a text, without marks and without the 's of a possessive."""
    spans = []
    for start, end in tokens(text):
        if _POSSESSIVE.search(text[start:end]):
            end -= len("'s")
        if any(map(str.isalnum, text[start:end])):
            spans.append((start, end))
    return spans


def _words(text: str) -> list[str]:
    return [text[start:end].casefold() for start, end in _word_spans(text)]


def _mentions(text: str, phrase: str) -> list[Span]:
    """Where the text has the phrase as whole words, in any case and spacing."""
    pattern = r"\s+".join(map(regex.escape, phrase.split()))
    return [match.span() for match in regex.finditer(rf"(?<!\w){pattern}(?!\w)", text, regex.IGNORECASE)]


def _answer_mentions(example: Example) -> list[Span]:
    return [span for answer in example.answers if answer.strip() for span in _mentions(example.context, answer)]


def _answer_sentences(example: Example, language: Language) -> list[str]:
    spans, _ = _split_sentences(example.context, example.spans or _answer_mentions(example), language)
    return [example.context[start:end] for start, end in spans]


def _split_sentences(text: str, spans: Sequence[Span], language: Language) -> tuple[list[Span], list[Span]]:
    """The sentences that overlap one of the spans, and the rest."""
    overlapping = []
    rest = []
    for start, end in sentence_spans(text, spans, language.code):
        if any(start < span_end and span_start < end for span_start, span_end in spans):
            overlapping.append((start, end))
        else:
            rest.append((start, end))
    return overlapping, rest
