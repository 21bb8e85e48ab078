"""The four perturbations of the paper's Table 2. Each is a pure function of an example and a random generator."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from random import Random
from typing import Literal

from perturbqa.data.example import Example, Span
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.perturbed import Perturbed, char_map_of, joined, rearrange, same_but_for_spaces
from perturbqa.perturbations.text import Sentence, is_mark, sentence_spans, sentences, space_between

KeepAnswer = bool | Literal["first"]

Rewrite = Callable[[str, Sentence, Sequence[Span]], Sentence]
"""Gets a text, one of its sentences and its gold spans, and returns what is to be written of that sentence."""


def del_func(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Delete function words and marks. A sentence's final mark stays."""

    def keep_content_words(text: str, sentence: Sentence, gold: Sequence[Span]) -> Sentence:
        words = [(start, end) for start, end in sentence.body if not is_mark(text[start:end])]
        kept = []
        for index, (start, end) in enumerate(words):
            start += language.elided(text[start:end])
            if not language.is_function_word(text[start:end], starts_sentence=index == 0):
                kept.append((start, end))
        return Sentence(kept, sentence.final_mark)

    return _rewrite_sentences(example, keep_content_words, language)


def del_que(example: Example, rng: Random) -> Perturbed:
    """Delete the question."""
    return replace(Perturbed.unchanged(example), question="")


def shuf_word(example: Example, rng: Random, keep_answer: KeepAnswer = True, language: Language = ENGLISH) -> Perturbed:
    """Shuffle the words and marks within each sentence. With `keep_answer`, a gold span moves as one unit.

    "first" keeps only the first gold span whole, a milder way to understand the caption of the paper's Table 1.
    """

    def shuffle(text: str, sentence: Sentence, gold: Sequence[Span]) -> Sentence:
        if keep_answer and gold:
            sentence = _fuse(sentence, gold[:1] if keep_answer == "first" else gold)
        return Sentence(_shuffled(text, sentence.body, rng), sentence.final_mark)

    return _rewrite_sentences(example, shuffle, language)


def shuf_sent(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Shuffle the sentences of the context, each verbatim."""
    spans = sentence_spans(example.context, example.spans, language.code)
    order = _shuffled(example.context, spans, rng)
    if order == spans:
        return Perturbed.unchanged(example)
    space = space_between(spans)
    context, char_map = rearrange(example.context, [(space, span) for span in order])
    return Perturbed(example, example.question, context, char_map)


def _shuffled(text: str, spans: list[Span], rng: Random) -> list[Span]:
    """A random order that reads differently from the original, where one exists."""
    order = list(spans)
    are_all_alike = _reads_as(text, spans, spans[:1] * len(spans))
    if are_all_alike:
        return order
    rng.shuffle(order)
    while _reads_as(text, order, spans):
        rng.shuffle(order)
    return order


def _reads_as(text: str, one: list[Span], other: list[Span]) -> bool:
    # A loop, since `all` takes longer to start than this takes to end.
    for (start, end), (other_start, other_end) in zip(one, other, strict=True):  # noqa: SIM110
        if text[start:end] != text[other_start:other_end]:
            return False
    return True


def _fuse(sentence: Sentence, gold: Sequence[Span]) -> Sentence:
    """Join the words that a gold span touches into one unit. A span that reaches the final mark takes it along."""
    units = list(sentence.body)
    final_mark = sentence.final_mark
    if final_mark and any(start < final_mark[1] and final_mark[0] < end for start, end in gold):
        units.append(final_mark)
        final_mark = None
    for start, end in gold:
        first = bisect_right(units, start, key=itemgetter(1))
        after_last = bisect_left(units, end, key=itemgetter(0))
        if first < after_last:
            units[first:after_last] = [(units[first][0], units[after_last - 1][1])]
    return Sentence(units, final_mark)


def _rewrite_sentences(example: Example, rewrite: Rewrite, language: Language) -> Perturbed:
    """Rewrite each sentence of the question and the context. One space joins the parts; none precedes a final mark."""

    def rewritten(text: str, gold: Sequence[Span]) -> tuple[str, list[str], list[Span]]:
        """The new text, and the spaces and spans that it is joined from."""
        spaces: list[str] = []
        spans: list[Span] = []
        for old in sentences(text, gold, language.code):
            new = rewrite(text, old, gold)
            spaces += [" "] * len(new.body)
            spans += new.body
            if new.final_mark:
                spaces.append("")
                spans.append(new.final_mark)
        new_text = joined(text, spaces, spans)
        if same_but_for_spaces(new_text, text):  # other spacing alone is no perturbation
            return text, [""], [(0, len(text))]
        return new_text, spaces, spans

    question, _, _ = rewritten(example.question, ())
    context, spaces, spans = rewritten(example.context, example.spans)
    return Perturbed(example, question, context, char_map_of(example.context, spaces, spans))
