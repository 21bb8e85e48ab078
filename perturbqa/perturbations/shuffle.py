"""The order that `Random.shuffle` gives, without its function call for each item."""

from random import Random
from typing import Any


def shuffle_in_place(items: list[Any], rng: Random) -> None:
    draw = rng.getrandbits
    for last in range(len(items) - 1, 0, -1):
        bits = (last + 1).bit_length()
        while (other := draw(bits)) > last:
            pass
        items[last], items[other] = items[other], items[last]
