"""What a checkpoint must share with a run to belong to it: the text, the perturbations and the first weights."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.model.reader import Reader
from perturbqa.perturbations.view import View
from perturbqa.progress import say


class RunIdentity:
    def __init__(self, reader: Reader, examples: Sequence[Example], views: Sequence[View]) -> None:
        text = hashlib.sha256()
        for example in examples:
            text.update(json.dumps([example.question, example.context, list(map(int, example.spans[0]))]).encode())
        self._digests = {
            "other examples": text.hexdigest(),
            "another tokenizer": digest(reader.tokenizer.get_vocab()),
            "other perturbations": digest(
                [view.behaviour(examples) if view.users_functions else view.fingerprint() for view in views]
            ),
            "another penalty or entropy_share": digest(reader.config.departures() if views else {}),
        }
        self._reader = reader
        # Sums and not a checksum, since a new head's random weights differ in their last bits between machines.
        self._start = [p.detach().cpu().sum(dtype=torch.float64).item() for p in reader.model.parameters()]

    def notes(self) -> dict[str, str]:
        return {"inputs": json.dumps(self._digests), "start": json.dumps(self._start)}

    def begin(self) -> None:
        self._reader.last_start = self._start

    def resume(self, notes: Mapping[str, str], path: Path) -> None:
        """Refuse the checkpoint at `path` if its `notes` are another run's."""
        if "inputs" not in notes:
            say(f"{path} does not record its text or its model, so it is trusted to be this run's")
            return self.begin()
        start, digests = json.loads(notes["start"]), json.loads(notes["inputs"])
        differences = [what for what, own in self._digests.items() if digests.get(what) != own]
        # After Ctrl-C in a notebook, the same reader comes back with its weights half trained.
        if not any(_are_close(start, own) for own in (self._start, self._reader.last_start)):
            differences.append("another model")
        if differences:
            raise PerturbQAError(f"{path} belongs to a run with {differences[0]}; give each run its own folder")
        self._start = start
        return self.begin()


def _are_close(one: Sequence[float], other: Sequence[float]) -> bool:
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-10, atol=1e-6)
