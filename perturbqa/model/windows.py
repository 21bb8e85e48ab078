"""Cut a question and its context into overlapping windows of tokens."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from perturbqa.data.example import Span
from perturbqa.errors import PerturbQAError
from perturbqa.model.recipe import Recipe

NO_ANSWER = (0, 0)
"""The label of a window that does not hold the whole answer: the first position, twice."""

_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # Unicode's last space is U+3000
_REMEMBERED_CHARACTERS = 4_000_000  # holds SQuAD's dev set twice, in about 15 MB

_Tokens = tuple[NDArray[np.int32], NDArray[np.int32]]  # a context's ids and offsets


@dataclass(frozen=True, eq=False)
class Window:
    input_ids: list[int]
    type_ids: list[int]
    context_start: int  # position of the first context token
    offsets: NDArray[np.int32]  # each context token's characters; empty for a token of white space
    bounds: Span  # the characters that lie wholly in this window

    def positions(self, span: Span) -> tuple[int, int] | None:
        """The first and last token that overlap the characters, if the window holds them all."""
        if span[0] < self.bounds[0] or span[1] > self.bounds[1]:
            return None
        starts, ends = self.offsets.T
        touched = np.flatnonzero((starts < span[1]) & (ends > span[0]) & (starts < ends))
        if not len(touched):
            return None
        return self.context_start + int(touched[0]), self.context_start + int(touched[-1])

    def characters(self, first: int, last: int) -> Span:
        return int(self.offsets[first - self.context_start, 0]), int(self.offsets[last - self.context_start, 1])


class Windower:
    """Tokenizes without truncation and cuts the windows itself: some tokenizers releases lose overflowing ones."""

    def __init__(self, tokenizer: Any, config: Recipe) -> None:
        self._config = config
        self._remembered: dict[str, _Tokens] = {}
        self._remembered_characters = 0
        description = tokenizer.backend_tokenizer.to_str()
        sizes = config.max_length, config.max_question_length, config.overlap
        self.identity = (hashlib.sha256(description.encode()).hexdigest(), *sizes)  # all that its windows depend on
        self._tokenizer = Tokenizer.from_str(description)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a literal [SEP] in a passage stays text
        pair = self._tokenizer.encode("a", "b")
        question = [index for index, part in enumerate(pair.sequence_ids) if part == 0]
        context = [index for index, part in enumerate(pair.sequence_ids) if part == 1]
        frame = (slice(question[0]), slice(question[-1] + 1, context[0]), slice(context[-1] + 1, None))
        self._frame_ids = [pair.ids[part] for part in frame]
        self._frame_types = [pair.type_ids[part] for part in frame]
        self._question_type, self._context_type = pair.type_ids[question[0]], pair.type_ids[context[0]]
        self._specials = sum(map(len, self._frame_ids))
        # RoBERTa's post-processor shifts offsets, at times past a letter. We trim white space ourselves.
        self._tokenizer.post_processor = None
        room = config.max_length - config.max_question_length - self._specials
        if room <= config.overlap:
            raise PerturbQAError(
                f"max_length={config.max_length}, less {config.max_question_length} question tokens and "
                f"{self._specials} special ones, leaves {room} for the context: too few for overlap={config.overlap}"
            )

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[list[Window]]:
        """The windows of each (question, context) pair."""
        questions = self._tokenizer.encode_batch([question.strip() for question, _ in pairs], add_special_tokens=False)
        tokenized = self._tokenize([context for _, context in pairs])
        return [
            self._cut(question.ids[: self._config.max_question_length], *tokenized[context], len(context))
            for question, (_, context) in zip(questions, pairs, strict=True)
        ]

    def _tokenize(self, contexts: Sequence[str]) -> dict[str, _Tokens]:
        """Recent contexts are remembered, since several questions and views share each."""
        if self._remembered_characters > _REMEMBERED_CHARACTERS:
            self._remembered = {}
            self._remembered_characters = 0
        tokenized = self._remembered
        new = [text for text in dict.fromkeys(contexts) if text not in tokenized]
        for text, encoding in zip(new, self._tokenizer.encode_batch(new, add_special_tokens=False), strict=True):
            tokenized[text] = np.array(encoding.ids, dtype=np.int32), _offsets(text, encoding.offsets)
            self._remembered_characters += len(text)
        return tokenized

    def _cut(
        self, question: list[int], context: NDArray[np.int32], offsets: NDArray[np.int32], length: int
    ) -> list[Window]:
        (opening, middle, closing), (opening_types, middle_types, closing_types) = self._frame_ids, self._frame_types
        head = opening + question + middle
        head_types = opening_types + [self._question_type] * len(question) + middle_types
        room = self._config.max_length - len(question) - self._specials
        overlap = self._config.overlap
        windows = []
        for start in range(0, max(len(context) - overlap, 1), room - overlap):
            end = min(start + room, len(context))
            bounds = (
                int(offsets[start - 1, 1]) if start else 0,
                int(offsets[end, 0]) if end < len(context) else length,
            )
            input_ids = head + context[start:end].tolist() + closing
            type_ids = head_types + [self._context_type] * (end - start) + closing_types
            windows.append(Window(input_ids, type_ids, len(head), offsets[start:end], bounds))
        return windows


def _offsets(text: str, raw: list[Span]) -> NDArray[np.int32]:
    """Each token's characters, without white space at either end."""
    starts, ends = np.fromiter(chain.from_iterable(raw), np.int32, 2 * len(raw)).reshape(-1, 2).T
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    is_visible = ~_IS_SPACE.take(codes, mode="clip")
    # The places of the visible characters, between two that stand for the text's ends.
    visible = np.concatenate([[-1], is_visible.nonzero()[0], [len(text)]])
    visible_before = np.concatenate([[0], is_visible.cumsum()])
    spans = np.empty((len(raw), 2), dtype=np.int32)
    spans[:, 0] = np.minimum(visible[visible_before[starts] + 1], ends)
    spans[:, 1] = np.maximum(visible[visible_before[ends]] + 1, spans[:, 0])
    if not text.isascii() and any(map(_is_accent, set(text))):
        # An uncased tokenizer drops a decomposed accent. It still belongs to the letter before it.
        limits = [*spans[1:, 0].tolist(), len(text)]
        for index, (start, end) in enumerate(spans.tolist()):
            while start < end < limits[index] and _is_accent(text[end]):
                end += 1
            spans[index, 1] = end
    return spans


def _is_accent(character: str) -> bool:
    return unicodedata.category(character).startswith("M")
