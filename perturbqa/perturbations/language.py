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
_ENOUGH_CHARACTERS = 70  # to judge a language by
_APOSTROPHE = regex.compile("['’]")
_WITH_DOTLESS_I = ("tr", "az")  # Unicode's special casing: there the capital of i is İ, and I is that of ı


@dataclass(frozen=True)
class Language:
    """The settings `language` and `function_words`."""

    code: str = "en"  # chooses the rules for sentence boundaries
    function_words: frozenset[str] | None = None  # None is our English list

    @classmethod
    def of(cls, code: str, function_words: Sequence[str] = ()) -> "Language":
        """The language with this code. With no `function_words`, it has our English list."""
        return cls(code, frozenset(map(normalized, function_words)) or None)

    @cached_property
    def is_english(self) -> bool:
        """Whether both the code and the words are English. A user may give foreign words and forget the code."""
        words = self.function_words or FUNCTION_WORDS
        return self.code == "en" and ("the" in words or words <= FUNCTION_WORDS)

    def is_function_word(self, word: str, *, starts_sentence: bool) -> bool:
        """Whether the word is on the list. Under our English list, US, WHO and the name May are not."""
        if self.function_words is None:
            is_acronym = len(word) > 1 and word.isupper()
            is_name = word in ("May", "Will") and not starts_sentence
            return not is_acronym and not is_name and normalized(word) in FUNCTION_WORDS
        if self.is_english:
            return normalized(word) in self.function_words
        # A Turkish list may come without its code, so Turkish lower case is tried for every language.
        turkish_lower_case = normalized(unicodedata.normalize("NFC", word).replace("İ", "i").replace("I", "ı"))
        if turkish_lower_case in self._words_with_single_dots:
            return True
        return self.code not in _WITH_DOTLESS_I and normalized(word) in self.function_words

    def elided(self, word: str) -> int:
        """How many of the word's first characters are function words that end in an apostrophe, as in "l'usine"."""
        if self.is_english or self.is_function_word(word, starts_sentence=False):
            return 0
        start = 0
        for mark in _APOSTROPHE.finditer(word):
            if not self.is_function_word(word[start : mark.end()], starts_sentence=False):
                break
            start = mark.end()
        return start

    @cached_property
    def _words_with_single_dots(self) -> frozenset[str]:
        """The function words, with a plain i where Python's lower case of İ gave one with a second dot."""
        return frozenset(word.replace("i\u0307", "i") for word in self.function_words or ())

    def warning_for(self, examples: Sequence[Example]) -> str:
        """A warning if English is assumed and the contexts seem to be something else. Otherwise it is empty."""
        sample = examples[:: max(len(examples) // 200, 1)]
        text = " ".join(dict.fromkeys(example.context[:2000] for example in sample))
        words = regex.findall(r"[\p{L}\p{M}'’]+", text)
        is_too_short = len(text) < _ENOUGH_CHARACTERS and not has_own_marks(text)
        if self != ENGLISH or not words or is_too_short:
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
