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


def del_func(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Delete function words and marks. A sentence's final mark stays."""

    def content_words(text: str, sentence: Sentence, _: Sequence[Span]) -> Sentence:
        words = [(a + language.elided(text[a:b]), b) for a, b in sentence.body if not is_mark(text[a:b])]
        kept = [s for s in words if not language.is_function_word(text[slice(*s)], starts_sentence=s == words[0])]
        return Sentence(kept, sentence.final_mark)

    return _rewrite_sentences(example, content_words, language)


def del_que(example: Example, rng: Random) -> Perturbed:
    """Delete the question."""
    return replace(Perturbed.unchanged(example), question="")


def shuf_word(example: Example, rng: Random, keep_answer: KeepAnswer = True, language: Language = ENGLISH) -> Perturbed:
    """Shuffle the words and marks within each sentence. With `keep_answer`, a gold span moves as one unit.

    "first" keeps only the first gold span whole, a milder reading of the caption of the paper's Table 1.
    """

    def shuffle(text: str, sentence: Sentence, gold: Sequence[Span]) -> Sentence:
        units = _fuse(sentence, gold[:1] if keep_answer == "first" else gold) if keep_answer and gold else sentence
        return Sentence(_shuffled(text, units.body, rng), units.final_mark)

    return _rewrite_sentences(example, shuffle, language)


def shuf_sent(example: Example, rng: Random, language: Language = ENGLISH) -> Perturbed:
    """Shuffle the sentences of the context, each verbatim."""
    spans = sentence_spans(example.context, example.spans, language.code)
    order = _shuffled(example.context, spans, rng)
    if order == spans:
        return Perturbed.unchanged(example)
    space = space_between(spans)
    return Perturbed(example, example.question, *rearrange(example.context, ((space, span) for span in order)))


def _shuffled(text: str, spans: list[Span], rng: Random) -> list[Span]:
    """A random order that reads differently from the original, where one exists."""
    order = list(spans)
    if _reads_as(text, spans, spans[:1] * len(spans)):
        return order
    rng.shuffle(order)
    while _reads_as(text, order, spans):
        rng.shuffle(order)
    return order


def _reads_as(text: str, one: list[Span], other: list[Span]) -> bool:
    for (a, b), (c, d) in zip(one, other, strict=True):  # noqa: SIM110  # `all` takes longer to start than this runs
        if text[a:b] != text[c:d]:
            return False
    return True


def _fuse(sentence: Sentence, gold: Sequence[Span]) -> Sentence:
    """Join the words that a gold span touches into one unit. A span that reaches the final mark takes it along."""
    final_mark, body = sentence.final_mark, sentence.body
    if final_mark and any(start < final_mark[1] and final_mark[0] < end for start, end in gold):
        body, final_mark = [*body, final_mark], None
    units = list(body)
    for start, end in gold:
        first, after = bisect_right(units, start, key=itemgetter(1)), bisect_left(units, end, key=itemgetter(0))
        if first < after:
            units[first:after] = [(units[first][0], units[after - 1][1])]
    return Sentence(units, final_mark)


def _rewrite_sentences(
    example: Example, rewrite: Callable[[str, Sentence, Sequence[Span]], Sentence], language: Language
) -> Perturbed:
    """Rewrite each sentence of the question and the context. One space joins the parts; none precedes a final mark."""

    def rewritten(text: str, gold: Sequence[Span]) -> tuple[str, list[str], list[Span]]:
        spaces: list[str] = []
        spans: list[Span] = []
        for old in sentences(text, gold, language.code):
            new = rewrite(text, old, gold)
            ending = [new.final_mark] if new.final_mark else []
            spaces += [" "] * len(new.body) + [""] * len(ending)
            spans += new.body + ending
        result = joined(text, spaces, spans)
        return (text, [""], [(0, len(text))]) if same_but_for_spaces(result, text) else (result, spaces, spans)

    question, *_ = rewritten(example.question, ())
    context, spaces, spans = rewritten(example.context, example.spans)
    return Perturbed(example, question, context, char_map_of(example.context, spaces, spans))
