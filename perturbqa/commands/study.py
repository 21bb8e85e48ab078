"""Commands that run a study. Each imports the heavy parts itself, so that `--help` and the other commands are quick."""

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

_PRESETS = f"{', '.join(TRAINING_PRESETS)}, {PUBLISHED}, {PUBLISHED}/NAME, or a folder that `publish` wrote"
_LITERAL = re.compile(r"True|False|None|-?(0|[1-9]\d*)(\.\d*)?(e-?\d+)?")


def with_study(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that define a study, and pass it that study and a function that returns its grid."""

    @click.argument("notebook", required=False)
    @click.option("-p", "--parameter", "pairs", type=(str, str), multiple=True, help="NAME VALUE, for the NOTEBOOK.")
    @click.option("--preset", help=f"{_PRESETS} [default: the notebook's, or demo].")
    @config_option
    @set_option
    @data_dir_option
    @click.option("--out", type=PATH, help="Where records, checkpoints and the book go [default: out/PRESET].")
    @functools.wraps(command)
    def wrapper(
        notebook: str | None, pairs: tuple[tuple[str, str], ...], settings: dict[str, str], **options: object
    ) -> None:
        from perturbqa.study.study import Study

        study_options: dict[str, Any] = {}
        for name in ("preset", "config", "data_dir", "out"):
            if value := options.pop(name):
                study_options[name] = str(value)
        if notebook:
            opened = Notebook.named(notebook)
            parameters = {name: _as_papermill_reads(text) for name, text in pairs} | study_options
            grid = opened.grid(opened.with_settings(settings, parameters))
            command(grid.study, lambda: grid, **options)
        elif pairs:
            raise PerturbQAError(f"-p needs a notebook. For a whole study, write --set parameters.{pairs[0][0]}=VALUE")
        else:
            arguments: dict[str, Any] = study_options | settings
            study = Study(**arguments)
            command(study, study.grid, **options)

    return wrapper


@click.command()
@click.option("--read-only", is_flag=True, help="Train nothing: a missing record is an error.")
@with_study
def reproduce(study: "Study", get_grid: Callable[[], Grid], read_only: bool) -> None:
    """Train and evaluate what has no record yet, and execute NOTEBOOK, or else all notebooks and render the book."""
    from perturbqa.reproduce import execute_one, render_book, require_own_build_folder

    if process_count() > 1:
        raise PerturbQAError(
            "`reproduce` runs in one process; start `perturbqa train` under `accelerate launch` instead"
        )
    grid = get_grid()
    if read_only:
        undone = [str(job.run) for job in study.in_order(grid.jobs) if not study.is_done(job)]
        undone += grid.loop_runs_left()
        if undone:
            raise PerturbQAError(f"{len(undone)} runs are not done, such as {undone[0]}; `perturbqa plan` lists them")
    require_own_build_folder(study.out, grid.notebook)
    study.complete_all(grid)
    if grid.notebook:
        executed = execute_one(study, grid.notebook, grid.parameters, read_only)
        click.echo(f"The executed notebook is at {executed}")
    else:
        book = render_book(study)
        click.echo(f"The book is at {book}")


@click.command()
@click.option("--condition", help="none, all, untrained or a perturbation.")
@click.option("--seed", type=click.IntRange(0), help="[default: the study's first]")
@click.option("--model", help="[default: the study's first]")
@click.option("--run", "number", type=click.IntRange(0), help="A number from `plan`, in place of those three.")
@click.option("--evaluate/--no-evaluate", default=True, show_default=True, help="Also score the run on its test sets.")
@with_study
def train(
    study: "Study",
    get_grid: Callable[[], Grid],
    condition: str | None,
    seed: int | None,
    model: str | None,
    number: int | None,
    evaluate: bool,
) -> None:
    """Do one run, and print the folder of its Hugging Face checkpoint."""
    if condition and number is None:
        job = study.job(condition, seed, _every_test(study), model=model, distributions=True)
    elif number is not None and condition is None and seed is None and model is None:
        jobs = study.in_order(get_grid().jobs)
        if number >= len(jobs):
            raise PerturbQAError(f"--run {number}: this study has the runs 0 to {len(jobs) - 1}")
        job = jobs[number]
    else:
        raise PerturbQAError("Name the run either by --condition, with --seed and --model, or by --run")

    if study.is_done(job if evaluate else Job(job.run)):
        say(f"Reusing the records of {job.run}")
    if evaluate:
        completed = study.complete([job])
        for overlap in study.folder.overlaps(completed):
            say(overlap.note)
    if job.run.is_trained:
        folder = study.checkpoint(job.run)
        if is_main_process():
            click.echo(folder)


@click.command()
@click.option("--estimate/--no-estimate", default=True, show_default=True, help="Time a few steps on this machine.")
@json_option
@with_study
def plan(study: "Study", get_grid: Callable[[], Grid], estimate: bool, as_json: bool) -> None:
    """List the runs of NOTEBOOK or of the book, which of them are done, and how long the rest will take here."""
    from perturbqa.study.plan import array_ranges, describe_plan, make_plan

    grid = get_grid()
    entries = make_plan(study, grid, estimate)
    if loop_runs := grid.loop_runs_left():
        say(f"Not counted or timed below, as a notebook's own loop makes them: {'; '.join(loop_runs)}")
    if as_json:
        click.echo(json.dumps({"runs": [asdict(entry) for entry in entries], "ranges": array_ranges(entries)}))
    else:
        click.echo(describe_plan(entries))


@click.command()
@with_study
def fetch(study: "Study", get_grid: Callable[[], Grid]) -> None:
    """Download every model, tokenizer and data file that NOTEBOOK or the book needs, for a machine with no network."""
    if study.manifest:
        raise PerturbQAError(f"The {study.preset!r} preset only reads stored records, so there is nothing to fetch")
    from perturbqa.study.fetch import fetch

    for line in fetch(study, get_grid()):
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

    count = publish_records(out / "records", target, label)
    click.echo(f"Published {count} records to {target}")


def _as_papermill_reads(text: str) -> object:
    """papermill's `-p` turns flags, None and numbers into values, and leaves all else as text."""
    return ast.literal_eval(text) if _LITERAL.fullmatch(text) else text


def _every_test(study: "Study") -> list[Test]:
    config = study.config
    tests = [Test(config.dev_data, view) for view in (CLEAN, *config.perturbations)]
    tests += [Test(data, kind="foreign") for data in config.ood_data]
    tests += [Test(data, kind="adversarial") for data in config.adversarial_data]
    return tests
