"""The state from which an interrupted run goes on. Files are safetensors: nothing is ever unpickled."""

import json
import re
import time
from dataclasses import asdict
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, file_sha256, remove, replacing, write_bytes
from perturbqa.model.curves import History
from perturbqa.model.engine import Engine
from perturbqa.model.saving import follow_umask
from perturbqa.progress import is_main_process, say
from perturbqa.runs.identity import RunIdentity

FORMAT = "1"
KEPT = 2  # checkpoints: the previous one stays, in case the newest never reached the disk or Google Drive
STEP_FILES = re.compile(r"\.?step-\d{8}\.(safetensors|sha256)(\.\w+\.partial)?")  # also what a killed writer left


class CheckpointFolder:
    """The core's `Checkpointer` for one run, which saves into a folder by time or by steps."""

    def __init__(self, folder: Path, run: RunIdentity) -> None:
        self._folder = folder
        self._run = run
        self._last_save = time.monotonic()
        self._whole_checkpoints: list[Path] = []  # the oldest first

    def resume(self, engine: Engine) -> History:
        """Restore the newest whole checkpoint, if there is one."""
        for path in sorted(self._folder.glob("step-*.safetensors"), reverse=True):
            if not _is_whole(path):
                say(f"{path} is damaged or incomplete; going back to the checkpoint before it")
                continue
            history = self._load(path, engine)
            self._whole_checkpoints = [path]
            say(f"Resuming after step {history.steps}")
            engine.accelerator.wait_for_everyone()  # before the main process prunes what others are reading
            return history
        self._run.begin()
        return History()

    def is_due(self, steps: int) -> bool:
        """Whether this process should save now, after so many steps."""
        config = self._run.config
        by_steps = config.checkpoint_steps is not None and steps % config.checkpoint_steps == 0
        by_time = time.monotonic() - self._last_save >= 60 * config.checkpoint_minutes
        return is_main_process() and (by_steps or by_time)

    def save(self, engine: Engine, history: History) -> None:
        """Store the weights, the optimizer and the history, and delete all but the newest checkpoints."""
        tensors = {f"weights/{name}": parameter.detach() for name, parameter in _trained_parameters(engine).items()}
        for index, state in engine.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{entry}": value for entry, value in state.items()}
        notes = {
            "format": FORMAT,
            "history": json.dumps(asdict(history)),
            "scaler": json.dumps(engine.scaler.state_dict() if engine.scaler else {}),
            **self._run.notes,
        }
        path = self._folder / f"step-{history.steps:08d}.safetensors"
        with replacing(path, by_its_name) as temporary:
            save_file(tensors, temporary, notes)
            follow_umask(temporary)
            write_bytes(_checksum_file(path), file_sha256(temporary).encode(), by_its_name)
        self._whole_checkpoints = [*self._whole_checkpoints, path][-KEPT:]
        self._prune()
        self._last_save = time.monotonic()

    def _prune(self) -> None:
        """Delete older checkpoints and partial files, and nothing else that is in the folder."""
        kept = {*self._whole_checkpoints, *map(_checksum_file, self._whole_checkpoints)}
        for path in set(self._folder.glob("*")) - kept:
            if STEP_FILES.fullmatch(path.name):
                remove(path)

    def _load(self, path: Path, engine: Engine) -> History:
        with safe_open(path, "pt") as file:
            notes = file.metadata()
        if notes["format"] != FORMAT:
            raise PerturbQAError(f"{path} has format {notes['format']}, from a newer perturbqa; upgrade to resume it")
        self._run.resume(notes, path)

        parameters = _trained_parameters(engine)
        states: dict[int, dict[str, Tensor]] = {}
        for key, tensor in load_file(path).items():
            kind, _, name = key.partition("/")
            if kind == "weights":
                parameters[name].data.copy_(tensor)
            else:
                index, _, entry = name.partition("/")
                states.setdefault(int(index), {})[entry] = tensor.clone()  # not a view of a file that will be pruned
        engine.optimizer.load_state_dict({**engine.optimizer.state_dict(), "state": states})
        scaler_state = json.loads(notes["scaler"])
        if engine.scaler and scaler_state:
            engine.scaler.load_state_dict(scaler_state)
        return History(**json.loads(notes["history"]))


def _trained_parameters(engine: Engine) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in engine.reader.model.named_parameters() if parameter.requires_grad}


def _is_whole(checkpoint: Path) -> bool:
    """Whether the file matches its checksum, which a write that was cut short does not."""
    checksum = _checksum_file(checkpoint)
    return checksum.exists() and checksum.read_bytes() == file_sha256(checkpoint).encode()


def _checksum_file(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".sha256")
