"""Send a run's curves to TensorBoard or Weights & Biases, through accelerate."""

from collections.abc import Sequence
from pathlib import Path

from accelerate.tracking import get_available_trackers

from perturbqa.errors import PerturbQAError
from perturbqa.model.curves import Values
from perturbqa.model.hardware import new_accelerator, separate_state
from perturbqa.runs.identity import RunIdentity


class Trackers:
    """The trackers that the setting `report_to` names. TensorBoard's files go to `folder`."""

    def __init__(self, folder: Path, run: RunIdentity) -> None:
        require_trackers(run.config.report_to)
        self._folder = Path(folder)
        self._run = run
        with separate_state():
            self._accelerator = new_accelerator(log_with=list(run.config.report_to), project_dir=str(folder))

    def start(self, first_step: int) -> None:
        """Open the trackers. A resumed run goes on under its earlier id, and replaces what it logged from here on."""
        options = {
            "tensorboard": {"purge_step": first_step},
            "wandb": {"name": self._folder.name, "id": self._run.id, "resume": "allow", "config": self._run.settings()},
        }
        self._accelerator.init_trackers("perturbqa", init_kwargs=options)

    def log(self, step: int, values: Values) -> None:
        """Send the values that the step has."""
        self._accelerator.log({name: value for name, value in values.items() if value is not None}, step)

    def close(self) -> None:
        """Finish the trackers. accelerate's `end_training` would also disband the processes, which go on to test."""
        for tracker in self._accelerator.trackers:
            tracker.finish()


def require_trackers(names: Sequence[str]) -> None:
    """Refuse a tracker that is not installed. accelerate would go on without it."""
    for name in names:
        if name not in map(str, get_available_trackers()):
            raise PerturbQAError(f"report_to={name} needs the package {name}: pip install {name}")
