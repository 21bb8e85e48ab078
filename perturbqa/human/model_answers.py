"""A model's answers to the tasks that people answered, by task id."""

from collections.abc import Sequence
from pathlib import Path

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.data.readers import read_predictions
from perturbqa.errors import PerturbQAError
from perturbqa.human.folder import MODEL_INPUTS
from perturbqa.human.tasks import Task
from perturbqa.progress import progress_bar


def answers_of_model(model: str, config: Config, tasks: Sequence[Task]) -> dict[str, str]:
    """Ask a span model, which is a hub name or a folder, each of the tasks."""
    # Imported here, so that scoring people alone never waits for torch.
    from perturbqa.model.prediction import predict
    from perturbqa.model.reader import Reader

    examples = [Example(task.id, task.question, task.context) for task in tasks]
    predictions = predict(Reader.load(model, config), examples)
    answers = {}
    with progress_bar("Predicting", len(tasks), "task") as bar:
        for task, prediction in zip(tasks, predictions, strict=True):
            answers[task.id] = task.answer_text(prediction.span)
            bar.update()
    return answers


def answers_in_file(path: Path, tasks: Sequence[Task]) -> dict[str, str]:
    """Read a model's answers from a file of predictions, which must cover every one of the tasks."""
    predictions = read_predictions(path)
    if missing := [task.id for task in tasks if task.id not in predictions]:
        raise PerturbQAError(
            f"{path}: no prediction for {len(missing)} of the {len(tasks)} answered tasks (first {missing[0]}); "
            f"predict on this export's {MODEL_INPUTS}"
        )
    return {task.id: _without_added_spaces(task, predictions[task.id]) for task in tasks}


def _without_added_spaces(task: Task, text: str) -> str:
    """The text as it was before `spacing: tokenized`, if it stands in the passage."""
    start = task.context.find(text)
    return task.answer_text((start, start + len(text))) if start >= 0 else text
