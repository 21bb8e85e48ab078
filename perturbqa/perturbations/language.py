"""What the perturbations assume about a text's language, and whether a file seems to be in English."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from perturbqa.data.example import Example
from perturbqa.data.scripts import has_own_marks
from perturbqa.perturbations.function_words import FUNCTION_WORDS, normalized

# English prose has 30 to 45% and its neighbours, which share words such as "in" and "was", under 15%.
_ENGLISH_SHARE = 0.18
_ENOUGH_CHARACTERS = 70
_APOSTROPHE = regex.compile("['’]")
_DOTTED = ("tr", "az")  # Unicode's special casing: there the capital of i is İ, and I is that of ı


@dataclass(frozen=True)
class Language:
    code: str = "en"  # chooses the rules for sentence boundaries
    function_words: frozenset[str] | None = None  # None is our English list

    @classmethod
    def of(cls, code: str, function_words: Sequence[str] = ()) -> "Language":
        return cls(code, frozenset(map(normalized, function_words)) or None)

    @cached_property
    def is_english(self) -> bool:
        """A list of another language's words may come without its code."""
        words = self.function_words or FUNCTION_WORDS
        return self.code == "en" and ("the" in words or words <= FUNCTION_WORDS)

    def is_function_word(self, word: str, *, starts_sentence: bool) -> bool:
        if self.function_words is None:
            is_name = (len(word) > 1 and word.isupper()) or (word in ("May", "Will") and not starts_sentence)  # US, WHO
            return not is_name and normalized(word) in FUNCTION_WORDS
        if self.is_english:
            return normalized(word) in self.function_words
        dotted = normalized(unicodedata.normalize("NFC", word).replace("İ", "i").replace("I", "ı"))
        return dotted in self._undotted or (self.code not in _DOTTED and normalized(word) in self.function_words)

    def elided(self, word: str) -> int:
        """How many of its first characters are function words that end in an apostrophe, as in "l'usine"."""
        if self.is_english or self.is_function_word(word, starts_sentence=False):
            return 0
        start = 0
        for mark in _APOSTROPHE.finditer(word):
            if not self.is_function_word(word[start : mark.end()], starts_sentence=False):
                break
            start = mark.end()
        return start

    @cached_property
    def _undotted(self) -> frozenset[str]:
        """Python's lower case of a listed İ is an i with a second dot."""
        return frozenset(word.replace("i\u0307", "i") for word in self.function_words or ())

    def warning_for(self, examples: Sequence[Example]) -> str:
        """Empty, unless English is assumed and the contexts seem to be something else."""
        spread = examples[:: max(len(examples) // 200, 1)]
        text = " ".join(dict.fromkeys(example.context[:2000] for example in spread))
        words = regex.findall(r"[\p{L}\p{M}'’]+", text)
        if self != ENGLISH or not words or (len(text) < _ENOUGH_CHARACTERS and not has_own_marks(text)):
            return ""
        share = sum(normalized(word) in FUNCTION_WORDS for word in words) / len(words)
        if share >= _ENGLISH_SHARE:
            return ""
        return (
            f"this does not seem to be English: {share:.0%} of its words are English function words, so del_func "
            "will delete little, and F1 compares words by English rules. "
            "Give the settings 'language' and 'function_words'"
        )


ENGLISH = Language()
