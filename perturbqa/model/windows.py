"""Cut a question and its context into overlapping windows of tokens."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase

from perturbqa.data.example import Span
from perturbqa.errors import PerturbQAError
from perturbqa.model.recipe import Recipe

NO_ANSWER = (0, 0)
"""The label of a window that does not hold the whole answer: the first position, twice."""

_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # Unicode's last space is U+3000
_REMEMBERED_CHARACTERS = 4_000_000  # holds SQuAD's dev set twice, in about 15 MB


@dataclass(frozen=True, eq=False)
class Window:
    """What the model reads at once: the question, and as much of the context as fits."""

    input_ids: list[int]
    type_ids: list[int]
    context_start: int  # position of the first context token
    offsets: NDArray[np.int32]  # (context tokens, 2): each one's characters, which are none if it is white space
    bounds: Span  # the characters that lie wholly in this window

    @property
    def context_positions(self) -> slice:
        """The positions of the context's tokens."""
        return slice(self.context_start, self.context_start + len(self.offsets))

    def positions(self, span: Span) -> tuple[int, int] | None:
        """The first and last token that overlap these characters of the context, if the window holds them all."""
        if span[0] < self.bounds[0] or span[1] > self.bounds[1]:
            return None
        starts, ends = self.offsets.T
        touched = np.flatnonzero((starts < span[1]) & (ends > span[0]) & (starts < ends))
        if not len(touched):
            return None
        return self.context_start + int(touched[0]), self.context_start + int(touched[-1])

    def characters(self, first: int, last: int) -> Span:
        """The characters of the context from the token at position `first` through that at `last`."""
        return int(self.offsets[first - self.context_start, 0]), int(self.offsets[last - self.context_start, 1])


class _Tokens(NamedTuple):
    """A whole context, tokenized."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]


class _Separator(NamedTuple):
    """The special tokens at one place of a window, such as [CLS] before the question."""

    ids: list[int]
    type_ids: list[int]


class Windower:
    """Tokenizes without truncation and cuts the windows itself: some tokenizers releases lose overflowing ones."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, recipe: Recipe) -> None:
        self._recipe = recipe
        self._remembered: dict[str, _Tokens] = {}
        self._remembered_characters = 0

        description = tokenizer.backend_tokenizer.to_str()
        checksum = hashlib.sha256(description.encode()).hexdigest()
        # Two windowers of the same identity give the same windows.
        self.identity = (checksum, recipe.max_length, recipe.max_question_length, recipe.overlap)
        self._tokenizer = Tokenizer.from_str(description)  # a copy, so that the user's stays as it is
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a literal [SEP] in a passage stays text

        # A pair of one letter each shows what the tokenizer puts around a question and a context.
        pair = self._tokenizer.encode("a", "b")
        question = [position for position, text in enumerate(pair.sequence_ids) if text == 0]
        context = [position for position, text in enumerate(pair.sequence_ids) if text == 1]
        places = (slice(question[0]), slice(question[-1] + 1, context[0]), slice(context[-1] + 1, None))
        self._separators = [_Separator(pair.ids[place], pair.type_ids[place]) for place in places]
        self._special_count = sum(len(separator.ids) for separator in self._separators)
        self._question_type = pair.type_ids[question[0]]
        self._context_type = pair.type_ids[context[0]]
        # RoBERTa's post-processor shifts offsets, at times past a letter. We trim white space ourselves.
        self._tokenizer.post_processor = None

        room = recipe.max_length - recipe.max_question_length - self._special_count
        if room <= recipe.overlap:
            raise PerturbQAError(
                f"max_length={recipe.max_length}, less {recipe.max_question_length} question tokens and "
                f"{self._special_count} special ones, leaves {room} for the context: too few for "
                f"overlap={recipe.overlap}"
            )

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[list[Window]]:
        """Cut each (question, context) pair into its windows."""
        questions = self._tokenizer.encode_batch([question.strip() for question, _ in pairs], add_special_tokens=False)
        tokenized = self._tokenize([context for _, context in pairs])
        return [
            self._cut(question.ids[: self._recipe.max_question_length], tokenized[context], len(context))
            for question, (_, context) in zip(questions, pairs, strict=True)
        ]

    def _tokenize(self, contexts: Sequence[str]) -> dict[str, _Tokens]:
        """The tokens of these contexts and of recent ones, which are remembered since several questions share each."""
        if self._remembered_characters > _REMEMBERED_CHARACTERS:
            self._remembered = {}
            self._remembered_characters = 0
        tokenized = self._remembered
        new = [text for text in dict.fromkeys(contexts) if text not in tokenized]
        for text, encoding in zip(new, self._tokenizer.encode_batch(new, add_special_tokens=False), strict=True):
            tokenized[text] = _Tokens(np.array(encoding.ids, dtype=np.int32), _trimmed(text, encoding.offsets))
            self._remembered_characters += len(text)
        return tokenized

    def _cut(self, question: list[int], context: _Tokens, character_count: int) -> list[Window]:
        opening, middle, closing = self._separators
        head_ids = opening.ids + question + middle.ids
        head_types = opening.type_ids + [self._question_type] * len(question) + middle.type_ids
        room = self._recipe.max_length - len(question) - self._special_count
        overlap = self._recipe.overlap
        token_count = len(context.ids)
        windows = []
        for start in range(0, max(token_count - overlap, 1), room - overlap):
            end = min(start + room, token_count)
            first_character = int(context.offsets[start - 1, 1]) if start else 0
            end_character = int(context.offsets[end, 0]) if end < token_count else character_count
            window = Window(
                input_ids=head_ids + context.ids[start:end].tolist() + closing.ids,
                type_ids=head_types + [self._context_type] * (end - start) + closing.type_ids,
                context_start=len(head_ids),
                offsets=context.offsets[start:end],
                bounds=(first_character, end_character),
            )
            windows.append(window)
        return windows


def _trimmed(text: str, offsets: list[Span]) -> NDArray[np.int32]:
    """Each token's characters, without white space at either end."""
    starts, ends = np.fromiter(chain.from_iterable(offsets), np.int32, 2 * len(offsets)).reshape(-1, 2).T
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    is_visible = ~_IS_SPACE.take(codes, mode="clip")
    # The places of the visible characters, between two that stand for the text's ends.
    visible = np.concatenate([[-1], is_visible.nonzero()[0], [len(text)]])
    visible_before = np.concatenate([[0], is_visible.cumsum()])  # for each place, how many come before it
    spans = np.empty((len(offsets), 2), dtype=np.int32)
    spans[:, 0] = np.minimum(visible[visible_before[starts] + 1], ends)
    spans[:, 1] = np.maximum(visible[visible_before[ends]] + 1, spans[:, 0])
    if not text.isascii() and any(map(_is_accent, set(text))):
        _take_in_accents(text, spans)
    return spans


def _take_in_accents(text: str, spans: NDArray[np.int32]) -> None:
    """Extend each token over the accents after it. An uncased tokenizer drops one that is a separate character."""
    next_starts = [*spans[1:, 0].tolist(), len(text)]
    for index, (start, end) in enumerate(spans.tolist()):
        while start < end < next_starts[index] and _is_accent(text[end]):
            end += 1
        spans[index, 1] = end


def _is_accent(character: str) -> bool:
    return unicodedata.category(character).startswith("M")
