"""Commands that repeat the paper's human evaluation."""

import json
from pathlib import Path
from typing import Any

import click

from perturbqa.commands.options import PATH, data_dir_option, json_option, set_as_config_option, set_option
from perturbqa.config import Config
from perturbqa.errors import PerturbQAError
from perturbqa.human.answers import read_answers
from perturbqa.human.folder import KEY, MODEL_INPUTS, PAGE, read_kit, write_kit
from perturbqa.human.model_answers import answers_in_file, answers_of_model
from perturbqa.human.scoring import answered_tasks, score_answers
from perturbqa.human.tables import LEGEND, score_frame
from perturbqa.human.tasks import draw_kit
from perturbqa.presets import load_config
from perturbqa.privacy import without_folder
from perturbqa.progress import say
from perturbqa.study.datasets import Datasets


@click.group()
def human() -> None:
    """Ask people the perturbed questions, and score their answers."""


@human.command()
@click.argument("file")
@click.option("--out", type=PATH, required=True, help="The study's folder. One that holds another study is refused.")
@click.option("--per-perturbation", type=int, default=200, show_default=True, help="Tasks for each perturbation.")
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the draw, the shuffles and the order.")
@set_as_config_option
@data_dir_option
def export(file: str, out: Path, per_perturbation: int, seed: int, config: Config, data_dir: Path | None) -> None:
    """Draw tasks from FILE, and make the page on which volunteers answer them.

    The settings that matter here are keep_answer, spacing, language, function_words, perturbations and plugins.
    """
    examples = Datasets(config, data_dir).reading(file).examples
    if examples[0].options:
        raise PerturbQAError(f"{file} has options, and volunteers can only mark an answer in a passage")
    kit = draw_kit(examples, without_folder(file), config, per_perturbation, seed)
    for note in write_kit(kit, out):
        say(f"Note: {note}")
    say(f"Study {kit.study}: {len(kit.tasks)} tasks in {out}")
    say(f"Send volunteers {PAGE}. Keep {KEY} to yourself.")


@human.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("files", metavar="ANSWERS...", type=PATH, nargs=-1, required=True)
@click.option("--model", metavar="NAME_OR_FOLDER", help="Also score this QA model on the answered tasks.")
@click.option("--predictions", type=PATH, help=f"Or score these: a JSON object of answers to {MODEL_INPUTS}, by id.")
@set_option
@json_option
def score(
    folder: Path,
    files: tuple[Path, ...],
    model: str | None,
    predictions: Path | None,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Score ANSWERS, saved by the volunteer page, against the export in DIR.

    Result files from Mechanical Turk, which has closed, are still read. Settings such as max_length apply to --model.
    """
    if model and predictions:
        raise PerturbQAError("Give either --model or --predictions, not both")
    if settings and not model:
        raise PerturbQAError("--set applies only to --model here; the tasks' settings were fixed by the export")
    kit = read_kit(folder)
    answers, notes = read_answers(kit, files)
    for note in notes:
        say(f"Note: {note}")
    model_answers = None
    if model:
        model_answers = answers_of_model(model, load_config("paper", **settings), answered_tasks(answers))
    elif predictions:
        model_answers = answers_in_file(predictions, answered_tasks(answers))
    scores = score_answers(kit, answers, model_answers)
    if as_json:
        click.echo(json.dumps(scores))
    else:
        click.echo(f"{score_frame(scores).to_string(index_names=False)}\n{LEGEND}")
