"""Controls for questions with options: they show what a model's choice rests on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from string import ascii_uppercase as LETTERS

from perturbqa.data.example import Example
from perturbqa.perturbations.perturbed import Perturbed

_SOME_BY_PLACE = re.compile(
    r"(?i)^\W*(?:all|both|any|either|neither|each)\s+(?:of\s+)?(?:the\s+)?(?:(?:options|choices|answers)\s+)?"
    r"(?:above|below|preceding|previous|foregoing)\b|\b(?:first|last)\s+(?:two|three)\s+(?:options|choices)\b"
)
_NONE_ABOVE = re.compile(r"(?i)^\W*none\s+(?:of\s+)?(?:the\s+)?(?:\w+\s+)?(?:above|preceding|previous|foregoing)\b")


def rotate_options(example: Example, rng: Random) -> Perturbed:
    """Move each option on by one letter. A question whose options refer to each other is left as it is."""
    unchanged = Perturbed.unchanged(example)
    if refer_to_each_other(example.options):
        return unchanged
    return replace(unchanged, options=example.options[-1:] + example.options[:-1])


def options_only(example: Example, rng: Random) -> Perturbed:
    """Delete the question and the context, which leaves only the options to choose by."""
    return Perturbed(example, "", "")


def refer_to_each_other(options: Sequence[str]) -> bool:
    """Whether an option names others by their letter or place, as "Both A and B" and "All of the above" do.

    "None of the above" counts only as the last option. Where a data set puts it elsewhere, its place means nothing.
    """
    if not options:
        return False
    letter = rf"\(?\b[A-{LETTERS[len(options) - 1]}]\b\)?"
    # Such as "A and B", and such as "option A" or "only B".
    joined = rf"{letter}\s*(?:,|&|\+|/|\b(?:and|or|nor|but not)\b)\s*{letter}"
    named = rf"\b(?:option|choice|answer|same as)\s+{letter}(?!\s+[a-z])|^only\s+{letter}\W*$|^{letter}\s+only\W*$"
    by_letter = re.compile(f"{joined}|{named}", re.IGNORECASE)
    if any(by_letter.search(option) or _SOME_BY_PLACE.search(option) for option in options):
        return True
    return bool(_NONE_ABOVE.search(options[-1]))
