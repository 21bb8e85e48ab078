"""Test questions that the training data holds too."""

from dataclasses import dataclass

ALARMING_SHARE = 0.01  # fewer can raise a score by less than one point


@dataclass(frozen=True)
class Overlap:
    """Of the questions `asked` of a data set, so many were `shared` with training."""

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
