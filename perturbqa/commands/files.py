"""Commands that work on data files and need no model."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from perturbqa import api
from perturbqa.commands.options import PATH, data_dir_option, json_option, set_as_config_option
from perturbqa.config import Config
from perturbqa.data.choices import chosen_options
from perturbqa.data.content import starts_with
from perturbqa.data.readers import read, read_predictions
from perturbqa.data.reading import Reading
from perturbqa.data.values import printable
from perturbqa.errors import PerturbQAError
from perturbqa.files import write_bytes
from perturbqa.perturbations.export import opening, squad_json
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.progress import say
from perturbqa.study.datasets import Datasets


@click.command()
@click.argument("file")
@set_as_config_option
@data_dir_option
@json_option
def check(file: str, config: Config, data_dir: Path | None, as_json: bool) -> None:
    """Say what is read from FILE, and what is repaired or skipped, and why.

    The settings that matter here are language, function_words and gold_as.
    """
    reading = read(file, data_dir, config.gold_as)
    language_warning = config.text_language.warning_for(reading.examples)
    warnings = [language_warning] if language_warning else []
    click.echo(_check_as_json(reading, warnings) if as_json else _check_as_text(file, reading, warnings))


def _check_as_json(reading: Reading, warnings: list[str]) -> str:
    report = {
        "questions": len(reading.examples),
        "repaired": len(reading.repaired),
        "skipped": len(reading.skipped),
        "format": reading.format,
        "columns": reading.columns,
        "findings": [{"what": what, "count": len(ids), "ids": ids} for what, ids in reading.findings.items()],
        "warnings": reading.remarks + warnings,
    }
    return json.dumps(report)


def _check_as_text(file: str, reading: Reading, warnings: list[str]) -> str:
    lines = [f"{file}: {reading.format}"]
    if reading.columns:
        columns = (
            column if column == name else f"{column} (from {printable(name)})"
            for column, name in reading.columns.items()
        )
        lines.append(f"Columns: {', '.join(columns)}")
    first = reading.examples[0]
    lines += [
        f"Questions read: {len(reading.examples):,}. Answers repaired: {len(reading.repaired):,}. "
        f"Skipped: {len(reading.skipped):,}.",
        f"The first, {printable(first.id)}, asks {first.question[:100]!r} and is answered {first.answers[0][:100]!r}.",
    ]
    lines += [f"- {note}" for note in reading.notes(shown=5)]
    lines += [f"Warning: {warning}." for warning in warnings]
    return "\n".join(lines)


@click.command()
@click.argument("file")
@click.option("--with", "name", required=True, help="The perturbation, such as del_func.")
@click.option("--seed", type=int, default=0, show_default=True, help="0 gives the inputs that evaluation uses.")
@set_as_config_option
@data_dir_option
@click.option("-o", "--output", type=PATH, help="Write here instead of standard output; gzipped if it ends in .gz.")
@click.option("--overwrite", is_flag=True, help="Replace the output file, if it exists and differs.")
def perturb(
    file: str, name: str, seed: int, config: Config, data_dir: Path | None, output: Path | None, overwrite: bool
) -> None:
    """Perturb the questions of FILE, and write them as SQuAD JSON.

    The settings that matter here are keep_answer, spacing, language, function_words, mlm_model and plugins.
    """
    view = config.view(name)
    datasets = Datasets(config, data_dir)
    if output and output.exists() and output.samefile(datasets.path(file)):
        raise PerturbQAError(f"{output} is the input file; choose another name, or the original would be lost")

    def require_overwrite(existing: Path) -> bool:
        if not overwrite:
            raise PerturbQAError(f"{existing} exists and would be lost; choose another name, or give --overwrite")
        return True

    # Refuse before the work, unless the file is an earlier output of this perturbation and may turn out identical.
    if output and not overwrite and _holds_something_else(output, name):
        require_overwrite(output)

    examples = datasets.reading(file).examples
    view = view.drawing_on(examples)
    view.require_repeatable(examples)
    view.prepare(examples, seed)
    unchanged = 0

    def perturbed_examples() -> Iterator[Perturbed]:  # one at a time: each has a map four times the size of its context
        nonlocal unchanged
        for example in examples:
            perturbed, changed = view.show(example, seed)
            if not changed:
                unchanged += 1
            yield perturbed

    content = squad_json(perturbed_examples(), title=name)
    if output:
        if output.suffix == ".gz":
            content = gzip.compress(content, mtime=0)
        write_bytes(output, content, require_overwrite)
    else:
        click.echo(content)
    say(f"{len(examples)} questions, of which {name} could not change {unchanged}")


def _holds_something_else(path: Path, perturbation: str) -> bool:
    """Whether the file has content, and is no output of this perturbation."""
    is_filled = path.is_file() and path.stat().st_size > 0
    return is_filled and not starts_with(path, opening(perturbation))


@click.command()
@click.argument("file")
@click.argument("predictions", type=PATH)
@click.option("--adversarial", is_flag=True, help="Score each group of variants by its worst one.")
@set_as_config_option
@data_dir_option
@json_option
def score(
    file: str, predictions: Path, adversarial: bool, config: Config, data_dir: Path | None, as_json: bool
) -> None:
    """Score PREDICTIONS against FILE.

    They are a JSON object of answers by id, or a list of objects with id and prediction_text.
    Where a question has options, the answer is an option's text or letter.
    The settings that matter here are language and gold_as.
    """
    reading = Datasets(config, data_dir).reading(file)
    answers = read_predictions(predictions)
    examples = reading.examples
    result = api.score(examples, answers, adversarial)
    if result.missing:
        say(f"Warning: {result.missing} of {len(examples)} questions have no prediction and score 0")
    known_ids = {example.id for example in examples} | set(reading.skipped)
    if unknown_ids := answers.keys() - known_ids:
        say(f"Warning: {len(unknown_ids)} predictions belong to no question of {file}")
    choices = list(chosen_options(examples, answers).values())
    if None in choices:
        say(f"Warning: {choices.count(None)} predictions are neither an option's text nor its letter, and score 0")
    unit = "groups" if adversarial else "questions"
    summary = f"exact match {result.exact_match:.2f}, F1 {result.f1:.2f}, over {result.n} {unit}"
    click.echo(json.dumps(asdict(result)) if as_json else summary)
