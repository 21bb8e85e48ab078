"""What a user's perturbation does to a study's own examples, which joins the key of every record made with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest, write_bytes
from perturbqa.perturbations.view import View
from perturbqa.progress import is_main_process, say

_SPOT = 256  # examples that are perturbed again whenever results are asked for


@dataclass(frozen=True)
class _Seen:
    view: View
    functions: tuple[object, ...]
    behaviour: str
    spot: Sequence[Example]
    on_spot: str

    def is_registered(self) -> bool:
        return self.functions == _functions(self.view)


class OwnFunctions:
    """A pass over all examples may be slow, so it is repeated only when something hints at a change."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._probed: dict[View, tuple[tuple[object, ...], str]] = {}

    def behaviour(self, what: str, shown: Callable[[], tuple[View, Sequence[Example]]]) -> str:
        if what not in self._seen or not self._seen[what].is_registered():
            view, examples = shown()
            spot = examples[:_SPOT]
            behaviour = view.behaviour(examples)
            on_spot = behaviour if len(spot) == len(examples) else view.behaviour(spot)
            self._seen[what] = _Seen(view, _functions(view), behaviour, spot, on_spot)
        return self._seen[what].behaviour

    def fingerprint(self, view: View) -> str:
        """On the four probes, by which early records know it. Empty if it cannot take them, as when it looks ids up."""
        if view not in self._probed or self._probed[view][0] != _functions(view):
            try:
                self._probed[view] = _functions(view), view.fingerprint()
            except PerturbQAError:
                self._probed[view] = _functions(view), ""
        return self._probed[view][1]

    def check(self) -> None:
        """The same function may do something else by now, as when a table that it reads was replaced."""
        if any(
            not seen.is_registered() or seen.view.behaviour(seen.spot) != seen.on_spot for seen in self._seen.values()
        ):
            self.forget()

    def forget(self) -> None:
        self._seen.clear()
        self._probed.clear()


def _functions(view: View) -> tuple[object, ...]:
    return (*view.users_functions.values(), *view.versions)


def adopts(record: Path, behaviours: dict[str, str]) -> bool:
    """Whether to reuse a record whose key knows a user's function only by the four probes, as early ones do.

    Nothing can tell what the function did then. So the record is bound to what it does when it is first met.
    """
    if not record.is_file():
        return False
    binding = record.with_name(f"{record.name}.function")
    if binding.is_file():
        return binding.read_text(encoding="ascii") == digest(behaviours)
    if record.name.startswith("training"):
        say(f"Trusting that {', '.join(behaviours)} is as it was for {record.parent}; if not, give it a new version=")
    if is_main_process():
        write_bytes(binding, digest(behaviours).encode())
    return True
