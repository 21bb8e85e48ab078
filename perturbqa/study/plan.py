"""The runs of a study, what is done, and how long the rest will take."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from perturbqa.study.grid import Grid
from perturbqa.study.job import Job
from perturbqa.study.output import OutputFolder
from perturbqa.study.study import Study

State = Literal["done", "trained", "started", "to do"]
"""A run that is `trained` has tests left, and one that is `started` has a checkpoint to resume from."""


@dataclass(frozen=True)
class Entry:
    """One run of a plan. Its `number` is what `perturbqa train --run` takes."""

    number: int
    run: str
    state: State
    seconds_left: float | None
    is_search: bool


def make_plan(study: Study, grid: Grid, estimate: bool = True) -> list[Entry]:
    """List a grid's runs in the order in which they are made. `estimate` times a few steps of each unfinished model."""
    jobs = study.in_order(grid.jobs)
    states = [_state(study, job) for job in jobs]
    seconds: dict[Job, float] = {job: 0.0 for job, state in zip(jobs, states, strict=True) if state == "done"}
    unfinished = [job for job in jobs if job not in seconds]
    if estimate and unfinished:
        from perturbqa.study.timing import seconds_left  # here, since it needs torch

        seconds |= seconds_left(study.folder.for_making(), unfinished)
    searches = {search for job in jobs for search in study.searches(job.run)}
    search_runs = {job.run for search in searches for job in study.folder.search.jobs(search)}
    return [
        Entry(number, str(job.run), states[number], seconds.get(job), job.run in search_runs)
        for number, job in enumerate(jobs)
    ]


def array_ranges(entries: Sequence[Entry]) -> dict[str, str]:
    """Return the runs' numbers as Slurm takes them. The search comes first, because the other runs use its winners."""
    stages = {
        "search": [entry.number for entry in entries if entry.is_search],
        "rest": [entry.number for entry in entries if not entry.is_search],
    }
    return {name: f"{numbers[0]}-{numbers[-1]}" for name, numbers in stages.items() if numbers}


def describe_plan(entries: Sequence[Entry]) -> str:
    """Return a plan as text: a line for each run, the ranges, and a summary."""
    width = max((len(entry.run) for entry in entries), default=0)
    lines = [
        f"{entry.number:>3}  {entry.run:<{width}}  {entry.state:<8} {_duration(entry.seconds_left)}".rstrip()
        for entry in entries
    ]
    lines += [f"{name}: --array={numbers}" for name, numbers in array_ranges(entries).items()]
    summary = f"{sum(entry.state == 'done' for entry in entries)} of {len(entries)} runs are done."
    if total := sum(entry.seconds_left or 0 for entry in entries):
        summary += f" The rest takes about {_duration(total)} (h:mm:ss) on this machine."
    return "\n".join([*lines, summary])


def _duration(seconds: float | None) -> str:
    return str(timedelta(seconds=round(seconds))) if seconds else ""


def _state(study: Study, job: Job) -> State:
    folder = study.folder
    if folder.is_done(job):
        return "done"
    if not job.run.is_trained or not folder.search.is_finished_for(job.run):
        return "to do"
    run_key = folder.key(job.run)
    if folder.training(run_key):
        return "trained"
    if isinstance(folder, OutputFolder) and folder.steps_checkpointed(run_key):
        return "started"
    return "to do"
