"""What a user's perturbation does to a study's own examples, which joins the key of every record made with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.view import View

_SPOT_CHECK = 256  # examples that are perturbed again whenever results are asked for

Registration = tuple[object, ...]
"""The functions and versions that a view's name stands for at one moment."""


@dataclass(frozen=True)
class _Observation:
    """What a view did to all examples of a sample, and to the first few of them."""

    view: View
    registration: Registration
    on_all: str
    first_examples: Sequence[Example]
    on_first_examples: str

    def is_of_registered_function(self) -> bool:
        return self.registration == _registration(self.view)

    def passes_spot_check(self) -> bool:
        return self.is_of_registered_function() and self.view.behaviour(self.first_examples) == self.on_first_examples


class OwnFunctions:
    """Remembers what users' functions do. A pass over all examples may be slow, so only a sign of change repeats it."""

    def __init__(self) -> None:
        self._observations: dict[str, _Observation] = {}
        self._fingerprints: dict[View, tuple[Registration, str]] = {}

    def behaviour(self, name: str, load_sample: Callable[[], tuple[View, Sequence[Example]]]) -> str:
        """Return a digest of what a view does to a sample. `name` stands for that pair."""
        if name not in self._observations or not self._observations[name].is_of_registered_function():
            self._observations[name] = _observe(*load_sample())
        return self._observations[name].on_all

    def fingerprint(self, view: View) -> str:
        """Return a digest of what a view does to the four probes, or "" if it fails on them, as by looking ids up."""
        registration = _registration(view)
        if view not in self._fingerprints or self._fingerprints[view][0] != registration:
            try:
                fingerprint = view.fingerprint()
            except PerturbQAError:
                fingerprint = ""
            self._fingerprints[view] = (registration, fingerprint)
        return self._fingerprints[view][1]

    def spot_check(self) -> None:
        """Forget everything if a function does something else by now, as when a table that it reads was replaced."""
        if not all(observation.passes_spot_check() for observation in self._observations.values()):
            self.forget()

    def forget(self) -> None:
        """Have every function run on all examples again, when it is next asked for."""
        self._observations.clear()
        self._fingerprints.clear()


def _observe(view: View, examples: Sequence[Example]) -> _Observation:
    on_all = view.behaviour(examples)
    first_examples = examples[:_SPOT_CHECK]
    on_first_examples = on_all if len(first_examples) == len(examples) else view.behaviour(first_examples)
    return _Observation(view, _registration(view), on_all, first_examples, on_first_examples)


def _registration(view: View) -> Registration:
    return (*view.users_functions.values(), *view.versions)
