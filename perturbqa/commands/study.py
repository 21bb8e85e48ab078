"""Commands that run a study."""

import functools
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perturbqa.commands.options import PATH, config_option, data_dir_option, json_option, set_option
from perturbqa.config import MAIN_STUDY, PUBLISHED, TRAINING_PRESETS, parse_assignments
from perturbqa.errors import PerturbQAError
from perturbqa.progress import is_main_process, process_count, say
from perturbqa.study.jobs import all_jobs, full_job

if TYPE_CHECKING:
    from perturbqa.study.study import Study


def with_study(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that define a study, and pass it that study."""
    presets = ", ".join([*TRAINING_PRESETS, MAIN_STUDY, PUBLISHED])

    @click.option("--preset", default="demo", show_default=True, help=f"{presets}, or a folder that `publish` wrote.")
    @config_option
    @set_option
    @data_dir_option
    @click.option("--out", type=PATH, help="Where records, checkpoints and the book go [default: out/PRESET].")
    @functools.wraps(command)
    def wrapper(
        preset: str,
        config: Path | None,
        assignments: tuple[str, ...],
        data_dir: Path | None,
        out: Path | None,
        **own: Any,
    ) -> None:
        from perturbqa.study.study import Study

        settings: dict[str, Any] = parse_assignments(assignments)
        command(Study(preset, config=config, out=out, data_dir=data_dir, **settings), **own)

    return wrapper


@click.command()
@with_study
def reproduce(study: "Study") -> None:
    """Train and evaluate what has no record yet, execute the notebooks, and render the book."""
    from perturbqa.reproduce import render_book

    if process_count() > 1:
        raise PerturbQAError(
            "`reproduce` runs in one process; start `perturbqa train` under `accelerate launch` instead"
        )
    study.complete_all()
    click.echo(f"The book is at {render_book(study)}")


@click.command()
@click.option("--condition", help="none, all, untrained or a perturbation.")
@click.option("--seed", type=click.IntRange(0), help="[default: the study's first]")
@click.option("--model", help="[default: the study's first]")
@click.option("--run", "number", type=click.IntRange(0), help="A number from `plan`, in place of those three.")
@click.option("--evaluate/--no-evaluate", default=True, show_default=True, help="Also score the run on its test sets.")
@with_study
def train(
    study: "Study", condition: str | None, seed: int | None, model: str | None, number: int | None, evaluate: bool
) -> None:
    """Do one run, and print the folder of its Hugging Face checkpoint."""
    jobs = all_jobs(study.config)
    if number is None and condition:
        job = full_job(study.config, study.run(condition, seed, model))
    elif number is None or condition or model or seed is not None:
        raise PerturbQAError("Name the run either by --condition, with --seed and --model, or by --run")
    elif number < len(jobs):
        job = jobs[number]
    else:
        raise PerturbQAError(f"--run {number}: this study has the runs 0 to {len(jobs) - 1}")
    if study.is_done(job):
        say(f"Reusing the records of {job.run}")
    elif evaluate:
        study.complete([job])
    if job.run.is_trained:
        folder = study.checkpoint(job.run)
        if is_main_process():
            click.echo(folder)


@click.command()
@click.option("--estimate/--no-estimate", default=True, show_default=True, help="Time a few steps on this machine.")
@json_option
@with_study
def plan(study: "Study", estimate: bool, as_json: bool) -> None:
    """List the runs, which of them are done, and how long the rest will take here."""
    from perturbqa.study.plan import describe_plan, make_plan

    entries = make_plan(study, estimate)
    click.echo(json.dumps({"runs": [asdict(entry) for entry in entries]}) if as_json else describe_plan(entries))


@click.command()
@with_study
def fetch(study: "Study") -> None:
    """Download every model, tokenizer and data file of a study, for a run on a machine with no network."""
    if study.manifest:
        raise PerturbQAError(f"The {study.preset!r} preset only reads stored records, so there is nothing to fetch")
    from perturbqa.study.fetch import fetch

    for line in fetch(study):
        click.echo(line)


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
