"""Commands that run a study."""

import ast
import functools
import json
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perturbqa.commands.options import PATH, config_option, data_dir_option, json_option, set_option
from perturbqa.errors import PerturbQAError
from perturbqa.perturbations.view import CLEAN
from perturbqa.presets import PUBLISHED, TRAINING_PRESETS
from perturbqa.progress import is_main_process, process_count, say
from perturbqa.study.grid import Grid, Notebook
from perturbqa.study.job import Job, Test

if TYPE_CHECKING:
    from perturbqa.study.study import Study


def with_study(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that define a study, and pass it that study and a function that gives its grid."""
    presets = f"{', '.join(TRAINING_PRESETS)}, {PUBLISHED}, {PUBLISHED}/NAME, or a folder that `publish` wrote"

    @click.argument("notebook", required=False)
    @click.option("-p", "--parameter", "given", type=(str, str), multiple=True, help="NAME VALUE, for the NOTEBOOK.")
    @click.option("--preset", help=f"{presets} [default: the notebook's, or demo].")
    @config_option
    @set_option
    @data_dir_option
    @click.option("--out", type=PATH, help="Where records, checkpoints and the book go [default: out/PRESET].")
    @functools.wraps(command)
    def wrapper(notebook: str | None, given: tuple[tuple[str, str], ...], settings: dict[str, Any], **own: Any) -> None:
        from perturbqa.study.study import Study

        options = {name: str(value) for name in ("preset", "config", "data_dir", "out") if (value := own.pop(name))}
        if notebook:
            named = Notebook.named(notebook)
            parameters = {name: _as_papermill_does(value) for name, value in given} | options
            grid = named.grid(named.with_settings(settings, parameters))
            return command(grid.study, lambda: grid, **own)
        if given:
            raise PerturbQAError(f"-p needs a notebook. For a whole study, write --set parameters.{given[0][0]}=VALUE")
        study = Study(**dict[str, Any](options) | settings)
        return command(study, study.grid, **own)

    return wrapper


def _as_papermill_does(text: str) -> Any:
    return ast.literal_eval(text) if re.fullmatch(r"True|False|None|-?(0|[1-9]\d*)(\.\d*)?(e-?\d+)?", text) else text


@click.command()
@click.option("--read-only", is_flag=True, help="Train nothing: a missing record is an error.")
@with_study
def reproduce(study: "Study", declared: Callable[[], Grid], read_only: bool) -> None:
    """Train and evaluate what has no record yet, and execute NOTEBOOK, or else all notebooks and render the book."""
    from perturbqa.reproduce import execute_own, render_book, require_own_build_folder

    if process_count() > 1:
        raise PerturbQAError(
            "`reproduce` runs in one process; start `perturbqa train` under `accelerate launch` instead"
        )
    grid = declared()
    if read_only:
        undone = [job.run for job in study.in_order(grid.jobs) if not study.is_done(job)]
        if left := [*undone, *grid.own_runs_left()]:
            raise PerturbQAError(f"{len(left)} runs are not done, such as {left[0]}; `perturbqa plan` lists them")
    require_own_build_folder(study.out, grid.notebook)
    study.complete_all(grid)
    if grid.notebook:
        click.echo(f"The executed notebook is at {execute_own(study, grid.notebook, grid.parameters, read_only)}")
    else:
        click.echo(f"The book is at {render_book(study)}")


@click.command()
@click.option("--condition", help="none, all, untrained or a perturbation.")
@click.option("--seed", type=click.IntRange(0), help="[default: the study's first]")
@click.option("--model", help="[default: the study's first]")
@click.option("--run", "number", type=click.IntRange(0), help="A number from `plan`, in place of those three.")
@click.option("--evaluate/--no-evaluate", default=True, show_default=True, help="Also score the run on its test sets.")
@with_study
def train(study: "Study", declared: Callable[[], Grid], number: int | None, evaluate: bool, **run: Any) -> None:
    """Do one run, and print the folder of its Hugging Face checkpoint."""
    config = study.config
    if number is None and run["condition"]:
        tests = [Test(config.dev_data, view) for view in (CLEAN, *config.perturbations)]
        tests += [Test(data, kind="foreign") for data in config.ood_data]
        tests += [Test(data, kind="adversarial") for data in config.adversarial_data]
        job = study.job(**run, tests=tests, distributions=True)
    elif number is None or any(given is not None for given in run.values()):
        raise PerturbQAError("Name the run either by --condition, with --seed and --model, or by --run")
    elif number < len(jobs := study.in_order(declared().jobs)):
        job = jobs[number]
    else:
        raise PerturbQAError(f"--run {number}: this study has the runs 0 to {len(jobs) - 1}")
    if study.is_done(job if evaluate else Job(job.run)):
        say(f"Reusing the records of {job.run}")
    if evaluate:
        for overlap in study.overlaps(study.complete([job])):
            say(overlap.note)
    if job.run.is_trained:
        folder = study.checkpoint(job.run)
        if is_main_process():
            click.echo(folder)


@click.command()
@click.option("--estimate/--no-estimate", default=True, show_default=True, help="Time a few steps on this machine.")
@json_option
@with_study
def plan(study: "Study", declared: Callable[[], Grid], estimate: bool, as_json: bool) -> None:
    """List the runs of NOTEBOOK or of the book, which of them are done, and how long the rest will take here."""
    from perturbqa.study.plan import array_ranges, describe_plan, make_plan

    entries = make_plan(study, grid := declared(), estimate)
    found = {"runs": [asdict(entry) for entry in entries], "ranges": array_ranges(entries)}
    if left := grid.own_runs_left():
        say(f"Not counted or timed below, as a notebook's own loop makes them: {', '.join(left)}")
    click.echo(json.dumps(found) if as_json else describe_plan(entries))


@click.command()
@with_study
def fetch(study: "Study", declared: Callable[[], Grid]) -> None:
    """Download every model, tokenizer and data file that NOTEBOOK or the book needs, for a machine with no network."""
    if study.manifest:
        raise PerturbQAError(f"The {study.preset!r} preset only reads stored records, so there is nothing to fetch")
    from perturbqa.study.fetch import fetch

    for line in fetch(study, declared()):
        click.echo(line)


@click.command()
@click.argument("notebook", type=PATH)
@click.option("--to", "target", type=PATH, help="The page's file [default: the notebook's name, with .html].")
def page(notebook: Path, target: Path | None) -> None:
    """Turn an executed NOTEBOOK into one HTML file that needs no network, with its code folded."""
    from perturbqa.rendering.page import write_page

    target = target or notebook.with_suffix(".html")
    write_page(notebook, target)
    click.echo(f"The page is at {target}")


@click.command()
@click.argument("out", type=PATH)
@click.option("--to", "target", type=PATH, default=Path("book/results"), show_default=True)
@click.option("--label", default="", help="A sentence that every results page shows, such as that this is a pilot.")
def publish(out: Path, target: Path, label: str) -> None:
    """Make the study that `reproduce` finished in OUT a preset that only reads.

    In a checkout, book/results is the preset `published`, and book/studies/NAME is `published/NAME`. Any other folder
    is named by its path.
    """
    from perturbqa.study.publish import publish_records

    click.echo(f"Published {publish_records(out / 'records', target, label)} records to {target}")
