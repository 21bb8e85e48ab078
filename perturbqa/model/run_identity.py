"""What a checkpoint must share with a run to belong to it: the settings, the text and the first weights."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from perturbqa.config import RECIPE
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.model.reader import Reader
from perturbqa.perturbations.view import View
from perturbqa.privacy import public
from perturbqa.progress import say


@dataclass
class RunIdentity:
    """`begin` or `resume` fills the `notes` that each checkpoint of the run holds."""

    reader: Reader
    examples: Sequence[Example]
    views: Sequence[View]
    lambdas: Mapping[str, float]
    seed: int
    notes: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # for trackers: a resumed run keeps it

    def begin(self) -> None:
        self._note(self._digests(), self._weight_sums())

    def resume(self, stored: Mapping[str, str], path: Path) -> None:
        """Refuse the checkpoint at `path` if its notes are another run's."""
        if stored["run"] != self._recipe():
            raise PerturbQAError(f"{path} belongs to a run with other data or settings; give each run its own folder")
        self.id = stored.get("id", self.id)
        if "inputs" not in stored:
            say(f"{path} does not record its text or its model, so it is trusted to be this run's")
            return self.begin()
        start, theirs, ours = json.loads(stored["start"]), json.loads(stored["inputs"]), self._digests()
        differences = [what for what, own in ours.items() if theirs.get(what) != own]
        # After Ctrl-C in a notebook, the same reader comes back with its weights half trained.
        if not any(_are_close(start, own) for own in (self._weight_sums(), self.reader.last_start)):
            differences.append("another model")
        if differences:
            raise PerturbQAError(f"{path} belongs to a run with {differences[0]}; give each run its own folder")
        return self._note(ours, start)

    def settings(self) -> dict[str, Any]:
        """What a tracker or a model card may tell others."""
        own = {"model": self.reader.model.name_or_path, "examples": len(self.examples), "seed": self.seed}
        lambdas = {name: float(weight) for name, weight in self.lambdas.items()}
        return public(self.reader.config.model_dump(mode="json") | own | {"lambdas": lambdas})

    def _note(self, digests: dict[str, str], start: list[float]) -> None:
        self.notes = {"run": self._recipe(), "inputs": json.dumps(digests), "start": json.dumps(start), "id": self.id}
        self.reader.last_start = start

    def _recipe(self) -> str:
        ids = [example.id for example in self.examples]
        return digest([self.seed, dict(self.lambdas), ids, self.reader.config.select(*RECIPE)])

    def _digests(self) -> dict[str, str]:
        text = hashlib.sha256()
        for example in self.examples:
            text.update(json.dumps([example.question, example.context, list(map(int, example.spans[0]))]).encode())
        return {
            "other examples": text.hexdigest(),
            "another tokenizer": digest(self.reader.tokenizer.get_vocab()),
            "other perturbations": digest(
                [view.behaviour(self.examples) if view.users_functions else view.fingerprint() for view in self.views]
            ),
            "another penalty or entropy_share": digest(self.reader.config.departures() if self.views else {}),
        }

    def _weight_sums(self) -> list[float]:
        """Not a checksum, since a new head's random weights differ in their last bits between machines."""
        return [p.detach().cpu().sum(dtype=torch.float64).item() for p in self.reader.model.parameters()]


def _are_close(one: Sequence[float], other: Sequence[float]) -> bool:
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-10, atol=1e-6)
