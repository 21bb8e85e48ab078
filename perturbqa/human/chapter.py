"""What the notebook on human evaluation displays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from perturbqa.config import Config
from perturbqa.data.frames import frame_kind
from perturbqa.data.readers import read
from perturbqa.display.html import Html, join, paragraph, table
from perturbqa.errors import PerturbQAError
from perturbqa.human.answers import read_answers
from perturbqa.human.folder import KEY, read_kit, write_kit
from perturbqa.human.model_answers import answers_of_model
from perturbqa.human.pages import try_it_markup
from perturbqa.human.scoring import answered_tasks, score_answers
from perturbqa.human.tables import LEGEND, score_frame
from perturbqa.human.tasks import draw_kit
from perturbqa.results.paper import MODELS, paper_table

_SAMPLE = "sample_dev"


def paper_scores() -> Html:
    readers = {"human": "People"} | MODELS
    frame = pd.DataFrame({label: paper_table(4, name).loc["none"] for name, label in readers.items()}).T
    return table(
        frame.map("{:.1f}".format).rename_axis("reader"),
        "F1 on SQuAD dev, as the paper reports it (Table 4)",
        "None of these numbers is ours. The models were trained without the entropy term. "
        "The paper copies the people's clean score from the SQuAD 1.1 leaderboard.",
    )


def try_it(config: Config, per_perturbation: int, seed: int) -> Html:
    """A few tasks from the embedded sample, which the reader answers and scores in the browser."""
    examples = read(_SAMPLE).examples
    kit = draw_kit(examples, _SAMPLE, config, per_perturbation, seed)
    return Html(try_it_markup(kit.tasks, {example.id: example.question for example in examples}))


def export_study(
    config: Config, file: Any, folder: str, per_perturbation: int, seed: int, data_dir: str | Path | None = None
) -> Html:
    """`perturbqa human export`, if there is a `file`."""
    if not frame_kind(file) and not file:
        return paragraph("Nothing is exported: the parameter export_from is empty.")
    target, reading = _folder(folder, "export_from"), read(file, data_dir)
    kit = draw_kit(reading.examples, frame_kind(file) or Path(file).name, config, per_perturbation, seed)
    notes = [*reading.notes(), config.text_language.warning_for(reading.examples), *write_kit(kit, target)]
    return paragraph(f"Study {kit.study}: {len(kit.tasks)} tasks in {folder}. Keep {KEY} to yourself.") + _notes(notes)


def score_study(config: Config, folder: str, files: str | Sequence[str], model: str = "") -> Html:
    """`perturbqa human score`, if there are `files`. As one string, their names are separated by commas."""
    names = [name.strip() for name in files.split(",") if name.strip()] if isinstance(files, str) else files
    if not names:
        return paragraph("Nothing is scored: we have no human results of our own, and answer_files is empty.")
    kit = read_kit(_folder(folder, "answer_files"))
    answers, notes = read_answers(kit, [Path(name).expanduser() for name in names])
    predictions = answers_of_model(model, config, answered_tasks(answers)) if model else None
    frame = score_frame(score_answers(kit, answers, predictions))
    return table(frame, f"The answers to study {kit.study}, drawn from {kit.source}", LEGEND) + _notes(notes)


def _folder(folder: str, needed_by: str) -> Path:
    if not folder:
        raise PerturbQAError(f"Parameter {needed_by!r} needs 'kit_folder', the folder of the export")
    return Path(str(folder)).expanduser()


def _notes(notes: Sequence[str]) -> Html:
    return join(paragraph(note, lead="Note:") for note in notes if note)
