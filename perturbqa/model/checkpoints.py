"""The state from which an interrupted run goes on. Files are safetensors: nothing is ever unpickled."""

import json
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, file_sha256, remove, replacing, write_bytes
from perturbqa.model.engine import Engine
from perturbqa.model.run_identity import RunIdentity
from perturbqa.model.saving import follow_umask
from perturbqa.progress import is_main_process, say

FORMAT = "1"
KEPT = 2  # the previous one too, in case the newest never reached the disk, or Drive
STEP_FILES = re.compile(r"\.?step-\d{8}\.(safetensors|sha256)(\.\w+\.partial)?")  # also what a killed writer left


@dataclass
class History:
    """One value per step in each curve (None where a step had no window for the term), and totals over the run."""

    curves: dict[str, list[float | None]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def steps(self) -> int:
        return len(self.curves.get("loss", ()))

    def add(self, values: Mapping[str, float | None], counts: Counter[str], seconds: float) -> None:
        for name, value in values.items():
            self.curves.setdefault(name, []).append(value)
        for name, count in counts.items():
            self.counts[name] = self.counts.get(name, 0) + count
        self.seconds += seconds


class Checkpoints:
    """Saves by time or steps into `folder`, or never if that is None."""

    def __init__(self, folder: Path | None, engine: Engine, run: RunIdentity) -> None:
        self._folder, self._run, self._config = Path(folder) if folder else None, run, run.reader.config
        self._optimizer, self._scaler, self._accelerator = engine.optimizer, engine.scaler, engine.accelerator
        self._parameters = {name: p for name, p in run.reader.model.named_parameters() if p.requires_grad}
        self._last_save = time.monotonic()
        self._whole: list[Path] = []

    def resume(self) -> History:
        """Restore the newest whole checkpoint, if there is one."""
        if self._folder is None:
            return History()
        for path in sorted(self._folder.glob("step-*.safetensors"), reverse=True):
            checksum = _checksum_file(path)
            if checksum.exists() and checksum.read_bytes() == file_sha256(path).encode():
                history = self._load(path)
                self._whole = [path]
                say(f"Resuming after step {history.steps}")
                self._accelerator.wait_for_everyone()  # before the main process prunes what others are reading
                return history
            say(f"{path} is damaged or incomplete; going back to the checkpoint before it")
        self._run.begin()
        return History()

    def is_due(self, steps: int) -> bool:
        """Whether this process should save now, after so many steps."""
        by_steps = self._config.checkpoint_steps and steps % self._config.checkpoint_steps == 0
        by_time = time.monotonic() - self._last_save >= 60 * self._config.checkpoint_minutes
        return is_main_process() and self._folder is not None and bool(by_steps or by_time)

    def save(self, history: History) -> None:
        """Store the weights, the optimizer and the history, and delete all but the newest checkpoints."""
        if self._folder is not None:
            self._save(self._folder, history)
            self._last_save = time.monotonic()

    def _save(self, folder: Path, history: History) -> None:
        tensors = {f"weights/{name}": parameter.detach() for name, parameter in self._parameters.items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{key}": value for key, value in state.items()}
        notes = {
            "format": FORMAT,
            "history": json.dumps(asdict(history)),
            "scaler": json.dumps(self._scaler.state_dict() if self._scaler else {}),
            **self._run.notes,
        }
        path = folder / f"step-{history.steps:08d}.safetensors"
        with replacing(path, by_its_name) as temporary:
            save_file(tensors, temporary, notes)
            follow_umask(temporary)
            write_bytes(_checksum_file(path), file_sha256(temporary).encode(), by_its_name)
        self._whole.append(path)
        self._prune(folder)

    def _prune(self, folder: Path) -> None:
        self._whole = self._whole[-KEPT:]
        kept = {*self._whole, *map(_checksum_file, self._whole)}
        for path in set(folder.glob("*")) - kept:
            if STEP_FILES.fullmatch(path.name):
                remove(path)

    def _load(self, path: Path) -> History:
        with safe_open(path, "pt") as file:
            notes = file.metadata()
        if notes["format"] != FORMAT:
            raise PerturbQAError(f"{path} has format {notes['format']}, from a newer perturbqa; upgrade to resume it")
        self._run.resume(notes, path)
        states: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in load_file(path).items():
            kind, _, name = key.partition("/")
            if kind == "weights":
                self._parameters[name].data.copy_(tensor)
            else:
                index, _, entry = name.partition("/")
                states.setdefault(int(index), {})[entry] = tensor.clone()  # not a view of a file that will be pruned
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": states})
        if self._scaler and (scaler := json.loads(notes["scaler"])):
            self._scaler.load_state_dict(scaler)
        return History(**json.loads(notes["history"]))


def _checksum_file(path: Path) -> Path:
    return path.with_suffix(".sha256")
