"""What a perturbation may draw on besides the example that it perturbs."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import overload

from perturbqa.data.example import Example

by_id = attrgetter("id")


def takes_others(function: Callable[..., object]) -> bool:
    """Whether a user's function has a parameter `others`. One with a default is not ours to fill."""
    parameter = inspect.signature(function).parameters.get("others")
    return parameter is not None and parameter.default is parameter.empty


class Others(Sequence[Example]):
    """All of `examples`, which are sorted by id, but one. It copies nothing, since one is made for every example."""

    def __init__(self, examples: Sequence[Example], less: Example) -> None:
        self._examples = examples
        place = bisect_left(examples, less.id, key=by_id)
        if place < len(examples) and examples[place].id == less.id:
            self._left_out = place
            self._indices = range(len(examples) - 1)
        else:
            self._left_out = len(examples)
            self._indices = range(len(examples))

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(index, slice):
            return [self[place] for place in self._indices[index]]
        place = self._indices[index]  # which resolves a negative index, and refuses one out of range
        return self._examples[place if place < self._left_out else place + 1]
