"""What an output folder already holds of each run."""

import re
from pathlib import Path
from typing import TypeVar

from perturbqa.files import digest, file_sha256
from perturbqa.progress import say
from perturbqa.study.job import Job, Questions
from perturbqa.study.keys import Key, Keys
from perturbqa.study.processes import from_main
from perturbqa.study.records import DistributionsRecord, EvaluationRecord, RunRecord, TrainingRecord
from perturbqa.study.store import Store

R = TypeVar("R", bound=RunRecord)

# What transformers saves. A user may put other files beside them.
WEIGHT_FILES = re.compile(
    r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"
    r"|(config|tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab|entity_vocab)\.json"
)


class Ledger:
    """Every method takes the key of a run's training."""

    def __init__(self, out: Path, store: Store, keys: Keys) -> None:
        self.out, self.store, self._keys = out, store, keys

    def weights_folder(self, run: Key) -> Path:
        return self.out / "checkpoints" / run.folder

    def resume_folder(self, run: Key) -> Path:
        return self.out / "resume" / run.folder

    def log_folder(self, run: Key) -> Path:
        return self.out / "logs" / run.folder

    def steps_checkpointed(self, run: Key) -> int:
        files = self.resume_folder(run).glob("step-*.safetensors")
        return max((int(file.stem.removeprefix("step-")) for file in files), default=0)

    def training(self, run: Key) -> TrainingRecord | None:
        return self.store.read(run.name, TrainingRecord)

    def evaluation(self, run: Key, test: Questions) -> EvaluationRecord | None:
        return self._current(run, self._keys.evaluation(run, test), EvaluationRecord)

    def distributions(self, run: Key) -> DistributionsRecord | None:
        return self._current(run, self._keys.distributions(run), DistributionsRecord)

    def weights_of(self, run: Key) -> str:
        """What names the run's weights, or "" before it has been trained."""
        if not run.is_trained:
            return run.inputs["revision"]
        record = self.training(run)
        return record.weights if record else ""

    def is_done(self, job: Job, run: Key) -> bool:
        return bool(
            self.weights_of(run)
            and all(self.evaluation(run, test) for test in job.tests)
            and (not job.distributions or self.distributions(run))
        )

    def has_weights(self, run: Key) -> bool:
        expected, folder = self.weights_of(run), self.weights_folder(run)
        if not expected:
            return False
        if from_main(lambda: weights_digest(folder)) != expected:
            say(f"{folder} is missing or damaged, so its run is trained again")
            return False
        return True

    def _current(self, run: Key, key: Key, kind: type[R]) -> R | None:
        # Training again on another machine gives other weights, and results of two must not be mixed.
        record = self.store.read(key.name, kind)
        return record if record and record.weights == self.weights_of(run) else None


def weights_digest(folder: Path) -> str:
    return digest({file.name: file_sha256(file) for file in folder.glob("*") if WEIGHT_FILES.fullmatch(file.name)})
