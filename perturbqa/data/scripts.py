"""Whether a text ends its sentences with marks that English does not have."""

import regex

_OWN_FINAL_MARK = regex.compile(r"(?!\p{ASCII})\p{Sentence_Terminal}")
_NOT_LATIN = regex.compile(r"(?!\p{Latin})\p{L}")
_LATIN_PROSE = regex.compile(r"\b[a-z]+\b")  # not names and acronyms, which every script borrows


def has_own_marks(text: str) -> bool:
    """Say whether the text has its own final marks, as Hindi or Chinese does and English that quotes them does not."""
    if text.isascii() or not _OWN_FINAL_MARK.search(text):
        return False
    return len(_NOT_LATIN.findall(text)) > sum(map(len, _LATIN_PROSE.findall(text)))
