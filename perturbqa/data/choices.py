"""Which of a question's options a reply chooses."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase as LETTERS

from perturbqa.data.example import Example

SAME_TRUTH = {"true": "yes", "yes": "true", "false": "no", "no": "false"}

_MARKUP = "*_`\"'“” \t\r\n"
_LEAD_IN = re.compile(
    r"(?i)\A(?:(?:the\s+)?(?:(?:correct|final|best)\s+)?(?:answer|option|choice)\b[\s*]*(?:is\b)?[\s*:]*)+"
)
# A line or sentence that states the answer, as the end of a longer reply does.
_STATEMENT = re.compile(
    r"(?im)(?:^|(?<=[.!] ))[ *#]*(?:(?:so|thus|therefore),?\s+)?(?:the\s+)?(?:(?:correct|final|best)\s+)?"
    r"answer[\s*]*(?:is\b|:)[\s*:]*(?P<answer>.+)"
)
# A letter alone, or closed by a mark and followed by text. Without the mark, "A cat" would be option A.
_LETTER = re.compile(
    r"""
    [(\[]? (?P<letter>[A-Za-z]) [*_`]*
    (?: [)\].:]*                                        # B, (b) or B.
      | [)\]] [.:]? \s* (?P<after_bracket>.+)           # (B) slow
      | (?:[.:]|\s[-–—]) [*_`]* \s+ (?P<after_mark>.+)  # B. slow, or B - slow
      | \s+ \( (?P<in_brackets>.+) \) \.?               # B (slow)
    )""",
    re.DOTALL | re.VERBOSE,
)


def chosen_option(reply: str, options: Sequence[str]) -> int | None:
    """Return the index of the option that a reply names by its text or else by its letter, or None.

    Among "fast" and "slow", these all give 1: "Slow.", "B", "(b)", "**B**", "B. slow" and "Answer: B".
    Signs and symbols count, so "5" is not "-5". A longer reply is known by its last "Answer:", or by how it begins.
    """
    if (by_text := option_with_text(reply, options)) is not None:
        return by_text
    statements = _STATEMENT.findall(reply)
    first_line = reply.strip().partition("\n")[0]
    for part in (*statements[-1:], reply, first_line):
        if (index := _named_option(part, options)) is not None:
            return index
    return None


def _named_option(reply: str, options: Sequence[str]) -> int | None:
    bare = _LEAD_IN.sub("", reply.strip(_MARKUP)).strip(_MARKUP)
    for text in (reply, bare, bare.removesuffix(".").strip(_MARKUP)):
        if (by_text := option_with_text(text, options)) is not None:
            return by_text
    lettered = _LETTER.fullmatch(bare)
    if not lettered:
        return None
    index = LETTERS.index(lettered["letter"].upper())
    if index >= len(options):
        return None
    description = lettered["after_bracket"] or lettered["after_mark"] or lettered["in_brackets"] or ""
    described = option_with_text(description.partition("\n")[0], options)
    contradicts = described is not None and options[described] != options[index]
    return None if contradicts else index


def chosen_options(examples: Sequence[Example], replies: Mapping[str, str]) -> dict[str, str | None]:
    """Return the option that each reply chooses, by question id. Questions without options are left out.

    An option may itself be a letter. If all replies are letters, and some are no option's text, all count as labels.
    """
    asked = [(example, replies[example.id]) for example in examples if example.options and example.id in replies]
    are_letters = all(reply in list(LETTERS[: len(example.options)]) for example, reply in asked)
    are_labels = are_letters and any(reply not in example.options for example, reply in asked)
    chosen: dict[str, str | None] = {}
    for example, reply in asked:
        index = LETTERS.index(reply) if are_labels else chosen_option(reply, example.options)
        chosen[example.id] = None if index is None else example.options[index]
    return chosen


def option_with_text(text: str, options: Sequence[str]) -> int | None:
    """Return the index of the option with this text. Failing that, case and spacing may differ, or yes be true."""
    forms: list[Callable[[str], str]] = [str.strip, _plain, _without_full_stop]
    for form in forms:
        spelt = [form(option) for option in options]
        if form(text) and form(text) in spelt:
            return spelt.index(form(text))
    spelt = [_without_full_stop(option) for option in options]
    synonym = SAME_TRUTH.get(_without_full_stop(text))
    return spelt.index(synonym) if synonym and synonym in spelt else None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _without_full_stop(text: str) -> str:
    return _plain(text).removesuffix(".")
