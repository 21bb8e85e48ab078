"""Test questions that the training data holds too."""

from collections.abc import Iterable
from dataclasses import dataclass

ALARMING_SHARE = 0.01  # fewer can raise a score by less than one point


@dataclass(frozen=True)
class Overlap:
    """How many questions of a data set were `asked`, and how many of those the training data `shared`."""

    data: str
    shared: int
    asked: int

    @property
    def is_alarming(self) -> bool:
        """Whether there are enough to raise the scores."""
        return self.shared / self.asked >= ALARMING_SHARE

    @property
    def note(self) -> str:
        """The count in a sentence, which warns only if the count is alarming."""
        count = f"The training data holds {self.shared:,} of the questions asked of {self.data}, out of {self.asked:,}"
        return f"{count}, so its scores are too high." if self.is_alarming else f"{count}."


def worst_of_each_set(overlaps: Iterable[Overlap]) -> list[Overlap]:
    """Return one overlap for each data set, where its runs and tests give several."""
    worst_last = sorted(overlaps, key=lambda overlap: (overlap.is_alarming, overlap.shared, -overlap.asked))
    return list({overlap.data: overlap for overlap in worst_last}.values())
