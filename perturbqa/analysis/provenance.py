import pandas as pd

from perturbqa.display.commands import command, runs_list
from perturbqa.display.html import Html, table
from perturbqa.results import records as records_by_job
from perturbqa.study.study import Study

__all__ = ["command", "data_table", "overview", "records_by_job", "runs_list"]


def overview(study: Study, made: pd.DataFrame) -> Html:
    times = made[~made["repeated"]].groupby(["kind", "hardware", "precision", "versions"])["seconds"]
    return table(times.agg(records="size", seconds="sum").round(), "This run")


def data_table(made: pd.DataFrame) -> Html:
    return table(made.groupby("data", sort=False)[["questions", "official", "sha256", "notes"]].first(), "Its data")
