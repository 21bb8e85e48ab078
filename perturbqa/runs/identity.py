"""What a checkpoint must share with a run to belong to it: the settings, the text and the first weights."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from perturbqa.config import TRAINING_SETTINGS, Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.model.reader import Reader
from perturbqa.privacy import public
from perturbqa.progress import say

# After Ctrl-C in a notebook, the same reader comes back with its weights half trained. This says how it had started.
_FIRST_WEIGHT_SUMS: WeakKeyDictionary[Reader, list[float]] = WeakKeyDictionary()


@dataclass
class RunIdentity:
    """One run. `begin` or `resume` fills its `notes`, which each of its checkpoints then holds."""

    reader: Reader
    config: Config
    examples: Sequence[Example]
    lambdas: Mapping[str, float]
    seed: int
    notes: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # for trackers: a resumed run keeps it

    def begin(self) -> None:
        """Note the inputs and the weights with which a new run starts."""
        self._note(self._input_digests(), self._weight_sums())

    def resume(self, stored_notes: Mapping[str, str], path: Path) -> None:
        """Take over the notes of the checkpoint at `path`, or refuse it if they are another run's."""
        if stored_notes["run"] != self._settings_digest():
            raise PerturbQAError(f"{path} belongs to a run with other data or settings; give each run its own folder")
        self.id = stored_notes.get("id", self.id)
        if "inputs" not in stored_notes:  # early releases noted nothing more
            say(f"{path} does not record its text or its model, so it is trusted to be this run's")
            self.begin()
            return

        digests = self._input_digests()
        stored_digests = json.loads(stored_notes["inputs"])
        differences = [wording for wording, value in digests.items() if stored_digests.get(wording) != value]
        stored_sums = json.loads(stored_notes["start"])
        possible_sums = (self._weight_sums(), _FIRST_WEIGHT_SUMS.get(self.reader, []))
        if not any(_are_close(stored_sums, sums) for sums in possible_sums):
            differences.append("another model")
        if differences:
            raise PerturbQAError(f"{path} belongs to a run with {differences[0]}; give each run its own folder")
        self._note(digests, stored_sums)

    def settings(self) -> dict[str, Any]:
        """The run's settings as a tracker may show them to others, with no folder in them."""
        run = {
            "model": self.reader.model.name_or_path,
            "examples": len(self.examples),
            "seed": self.seed,
            "lambdas": {name: float(weight) for name, weight in self.lambdas.items()},
        }
        return public(self.config.model_dump(mode="json") | run)

    def _note(self, input_digests: dict[str, str], weight_sums: list[float]) -> None:
        self.notes = {
            "run": self._settings_digest(),
            "inputs": json.dumps(input_digests),
            "start": json.dumps(weight_sums),
            "id": self.id,
        }
        _FIRST_WEIGHT_SUMS[self.reader] = weight_sums

    def _settings_digest(self) -> str:
        ids = [example.id for example in self.examples]
        return digest([self.seed, dict(self.lambdas), ids, self.config.select(*TRAINING_SETTINGS)])

    def _input_digests(self) -> dict[str, str]:
        """A digest of each input of the run, keyed by what an error says if it differs.

        Checkpoints store those keys, so they must not change.
        """
        texts = hashlib.sha256()
        for example in self.examples:
            label = list(map(int, example.spans[0]))
            texts.update(json.dumps([example.question, example.context, label]).encode())
        views = [self.config.view(name).drawing_on(self.examples) for name in self.lambdas]
        perturbations = [
            view.behaviour(self.examples) if view.users_functions else view.fingerprint() for view in views
        ]
        return {
            "other examples": texts.hexdigest(),
            "another tokenizer": digest(self.reader.tokenizer.get_vocab()),
            "other perturbations": digest(perturbations),
            "another penalty or entropy_share": digest(self.config.entropy_term_changes() if views else {}),
        }

    def _weight_sums(self) -> list[float]:
        """Each parameter's sum. A checksum would not do: a new head's last bits differ between machines."""
        return [
            parameter.detach().cpu().sum(dtype=torch.float64).item() for parameter in self.reader.model.parameters()
        ]


def _are_close(first: Sequence[float], second: Sequence[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-10, atol=1e-6)
