"""Commands that work on data files and need no model."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from perturbqa import metrics
from perturbqa.commands.options import PATH, data_dir_option, json_option, set_option
from perturbqa.config import load_config, parse_assignments
from perturbqa.data.example import Example
from perturbqa.data.readers import read, read_predictions
from perturbqa.data.sources import locate
from perturbqa.errors import PerturbQAError
from perturbqa.files import write_json
from perturbqa.perturbations.export import to_squad
from perturbqa.progress import say


def read_examples(path: Path) -> list[Example]:
    reading = read(path)
    for note in reading.notes():
        say(f"{path}: {note}")
    return reading.examples


@click.command()
@click.argument("file")
@click.option("--with", "name", required=True, help="The perturbation, such as del_func.")
@click.option("--seed", type=int, default=0, show_default=True, help="0 gives the inputs that evaluation uses.")
@set_option
@data_dir_option
@click.option("-o", "--output", type=PATH, help="Write here instead of standard output; gzipped if it ends in .gz.")
def perturb(
    file: str, name: str, seed: int, assignments: tuple[str, ...], data_dir: Path | None, output: Path | None
) -> None:
    """Perturb a SQuAD or MRQA FILE, and write it as SQuAD JSON.

    The settings that matter here are keep_answer, spacing and plugins.
    """
    config = load_config("paper", None, **parse_assignments(assignments))
    view = config.view(name)
    path = locate(file, data_dir)
    if output and output.exists() and output.samefile(path):
        raise PerturbQAError(f"{output} is the input file; choose another name, or the original would be lost")
    shown = [view.show(example, seed) for example in read_examples(path)]
    document = to_squad((perturbed for perturbed, _ in shown), title=name)
    if output:
        write_json(output, document)
    else:
        click.echo(json.dumps(document))
    say(f"{len(shown)} questions, of which {name} could not change {sum(not changed for _, changed in shown)}")


@click.command()
@click.argument("file")
@click.argument("predictions", type=PATH)
@click.option("--adversarial", is_flag=True, help="Score each group of variants by its worst one.")
@data_dir_option
@json_option
def score(file: str, predictions: Path, adversarial: bool, data_dir: Path | None, as_json: bool) -> None:
    """Score PREDICTIONS, a JSON object of answers by id, against a SQuAD or MRQA FILE."""
    examples, answers = read_examples(locate(file, data_dir)), read_predictions(predictions)
    result = metrics.score(examples, answers, adversarial)
    if result.missing:
        say(f"Warning: {result.missing} of {len(examples)} questions have no prediction and score 0")
    if foreign := len(answers.keys() - {example.id for example in examples}):
        say(f"Warning: {foreign} predictions belong to no question of {file}")
    unit = "groups" if adversarial else "questions"
    summary = f"exact match {result.exact_match:.2f}, F1 {result.f1:.2f}, over {result.n} {unit}"
    click.echo(json.dumps(asdict(result)) if as_json else summary)
