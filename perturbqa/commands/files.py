"""Commands that work on data files and need no model."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from perturbqa import api
from perturbqa.commands.options import PATH, data_dir_option, json_option, set_on_defaults
from perturbqa.config import Config
from perturbqa.data.choices import chosen_options
from perturbqa.data.content import starts_with
from perturbqa.data.readers import read, read_predictions
from perturbqa.data.reading import printable
from perturbqa.errors import PerturbQAError
from perturbqa.files import write_bytes
from perturbqa.perturbations.export import opening, squad_json
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.progress import say
from perturbqa.study.datasets import Datasets


@click.command()
@click.argument("file")
@set_on_defaults
@data_dir_option
@json_option
def check(file: str, config: Config, data_dir: Path | None, as_json: bool) -> None:
    """Say what is read from FILE, and what is repaired or skipped, and why.

    The settings that matter here are language, function_words and gold_as.
    """
    reading = read(file, data_dir, config.gold_as)
    warnings = list(filter(None, [config.text_language.warning_for(reading.examples)]))
    counts = {"questions": len(reading.examples), "repaired": len(reading.repaired), "skipped": len(reading.skipped)}
    if as_json:
        findings = [{"what": what, "count": len(ids), "ids": ids} for what, ids in reading.findings.items()]
        details = {"format": reading.format, "columns": reading.columns, "findings": findings}
        click.echo(json.dumps(counts | details | {"warnings": reading.remarks + warnings}))
        return
    first = reading.examples[0]
    lines = [f"{file}: {reading.format}"]
    if reading.columns:
        named = (c if c == name else f"{c} (from {printable(name)})" for c, name in reading.columns.items())
        lines.append(f"Columns: {', '.join(named)}")
    lines += [
        "Questions read: {questions:,}. Answers repaired: {repaired:,}. Skipped: {skipped:,}.".format(**counts),
        f"The first, {printable(first.id)}, asks {first.question[:100]!r} and is answered {first.answers[0][:100]!r}.",
        *(f"- {note}" for note in reading.notes(shown=5)),
        *(f"Warning: {warning}." for warning in warnings),
    ]
    click.echo("\n".join(lines))


@click.command()
@click.argument("file")
@click.option("--with", "name", required=True, help="The perturbation, such as del_func.")
@click.option("--seed", type=int, default=0, show_default=True, help="0 gives the inputs that evaluation uses.")
@set_on_defaults
@data_dir_option
@click.option("-o", "--output", type=PATH, help="Write here instead of standard output; gzipped if it ends in .gz.")
@click.option("--overwrite", is_flag=True, help="Replace the output file, if it exists and differs.")
def perturb(
    file: str, name: str, seed: int, config: Config, data_dir: Path | None, output: Path | None, overwrite: bool
) -> None:
    """Perturb the questions of FILE, and write them as SQuAD JSON.

    The settings that matter here are keep_answer, spacing, language, function_words, mlm_model and plugins.
    """
    view, datasets = config.view(name), Datasets(config, data_dir)
    if output and output.exists() and output.samefile(datasets.path(file)):
        raise PerturbQAError(f"{output} is the input file; choose another name, or the original would be lost")

    def may_replace(existing: Path) -> bool:
        if not overwrite:
            raise PerturbQAError(f"{existing} exists and would be lost; choose another name, or give --overwrite")
        return True

    # Only an earlier output of this perturbation can turn out to be identical, which would be no loss.
    if output and output.is_file() and output.stat().st_size and not (overwrite or starts_with(output, opening(name))):
        may_replace(output)
    examples, unchanged = datasets.reading(file).examples, []
    view = view.drawing_on(examples)
    view.require_repeatable(examples)
    view.prepare(examples, seed)

    def perturbed() -> Iterator[Perturbed]:  # one at a time: each has a map four times the size of its context
        for example in examples:
            result, changed = view.show(example, seed)
            unchanged.append(not changed)
            yield result

    content = squad_json(perturbed(), title=name)
    if output:
        write_bytes(output, gzip.compress(content, mtime=0) if output.suffix == ".gz" else content, may_replace)
    else:
        click.echo(content)
    say(f"{len(examples)} questions, of which {name} could not change {sum(unchanged)}")


@click.command()
@click.argument("file")
@click.argument("predictions", type=PATH)
@click.option("--adversarial", is_flag=True, help="Score each group of variants by its worst one.")
@set_on_defaults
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
    reading, answers = Datasets(config, data_dir).reading(file), read_predictions(predictions)
    examples = reading.examples
    result = api.score(examples, answers, adversarial)
    if result.missing:
        say(f"Warning: {result.missing} of {len(examples)} questions have no prediction and score 0")
    if foreign := len(answers.keys() - {example.id for example in examples} - set(reading.skipped)):
        say(f"Warning: {foreign} predictions belong to no question of {file}")
    choices = list(chosen_options(examples, answers).values())
    if None in choices:
        say(f"Warning: {choices.count(None)} predictions are neither an option's text nor its letter, and score 0")
    unit = "groups" if adversarial else "questions"
    summary = f"exact match {result.exact_match:.2f}, F1 {result.f1:.2f}, over {result.n} {unit}"
    click.echo(json.dumps(asdict(result)) if as_json else summary)
