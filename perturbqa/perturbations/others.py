"""What a perturbation may draw on besides its own example."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from perturbqa.data.example import Example

by_id = attrgetter("id")


def takes_others(function: Callable[..., Any]) -> bool:
    """A parameter with a default is the function's own business."""
    parameter = inspect.signature(function).parameters.get("others")
    return parameter is not None and parameter.default is parameter.empty


class Others(Sequence[Example]):
    """`examples`, which are sorted by id, less one. Nothing is copied, since every example gets its own."""

    def __init__(self, examples: Sequence[Example], less: Example) -> None:
        place = bisect_left(examples, less.id, key=by_id)
        is_there = place < len(examples) and examples[place].id == less.id
        self._examples, self._gap = examples, place if is_there else len(examples)
        self._places = range(len(examples) - is_there)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in self._places[index]]
        place = self._places[index]
        return self._examples[place + (place >= self._gap)]
