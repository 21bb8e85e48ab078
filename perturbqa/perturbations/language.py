"""What the perturbations assume about a text's language, and whether a file seems to be in English."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from perturbqa.data.example import Example
from perturbqa.data.text_file import TextFile
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.function_words import FUNCTION_WORDS, is_function_word, normalized
from perturbqa.progress import say

# English prose has 30 to 45% and its neighbours, which share words such as "in" and "was", under 15%.
_ENGLISH_SHARE = 0.18
_ENOUGH_CHARACTERS = 100


@dataclass(frozen=True)
class Language:
    code: str = "en"  # chooses the rules for sentence boundaries
    function_words: frozenset[str] | None = None  # None is our English list

    @classmethod
    def of(cls, code: str, function_words: Sequence[str] = ()) -> "Language":
        return cls(code, frozenset(map(normalized, function_words)) or None)

    def is_function_word(self, word: str, *, starts_sentence: bool) -> bool:
        if self.function_words is None:
            return is_function_word(word, starts_sentence=starts_sentence)
        return normalized(word) in self.function_words

    def warning_for(self, examples: Sequence[Example]) -> str:
        """Empty, unless English is assumed and the contexts seem to be something else."""
        spread = examples[:: max(len(examples) // 200, 1)]
        text = " ".join(dict.fromkeys(example.context[:2000] for example in spread))
        words = regex.findall(r"[\p{L}\p{M}'’]+", text)
        if self != ENGLISH or not words or len(text) < _ENOUGH_CHARACTERS:
            return ""
        share = sum(normalized(word) in FUNCTION_WORDS for word in words) / len(words)
        if share >= _ENGLISH_SHARE:
            return ""
        return (
            f"this does not seem to be English: {share:.0%} of its words are English function words, so del_func "
            "will delete little. Give the settings 'language' and 'function_words'"
        )


ENGLISH = Language()


def read_word_list(path: str) -> list[str]:
    """Words separated by white space, commas or semicolons. A `#` begins a comment."""
    if not Path(path).expanduser().is_file():
        raise PerturbQAError(f"{path}: no such file of function words")
    file = TextFile.of(Path(path).expanduser())
    if file.remark:
        say(f"{path}: {file.remark}")
    with file.open() as text:
        words = regex.findall(r'[^\s,;"]+', regex.sub(r"#[^\r\n]*", "", text.read()))
    if not words:
        raise PerturbQAError(f"{path}: the file lists no function words")
    return list(dict.fromkeys(words))
