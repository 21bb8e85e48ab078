"""Rows of a study, to which other studies of the same recipe lend the conditions that it lacks."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from perturbqa.config import TRAINING_SETTINGS
from perturbqa.data.sources import title_of
from perturbqa.errors import PerturbQAError
from perturbqa.progress import say
from perturbqa.study.grid import listed_notebooks
from perturbqa.study.job import Questions, Test
from perturbqa.study.study import Study

ALARM = 0.9  # of the entropy ceiling


def judged_rows(given: pd.DataFrame | Study) -> pd.DataFrame:
    """Return the rows on which the book's first page judges a study. Rows are returned as they are."""
    if isinstance(given, Study):
        return given.frame(listed_notebooks()[0], extra=True)
    return given


def untouched(given: pd.DataFrame | Study, *beside: Study) -> pd.DataFrame:
    """Return the rows of every test set with no perturbation, and those that the studies `beside` it can lend.

    The added column `alarm` is 100 where the entropy is close to its ceiling, and 0 elsewhere.
    """
    if beside and not isinstance(given, Study):
        raise PerturbQAError("Only a study can borrow rows, since rows do not tell their recipe")
    rows = pooled(judged_rows(given), given, beside).query("view == 'clean'")
    return rows.assign(alarm=100.0 * (rows["entropy"] > ALARM * rows["ceiling"]))


def pooled(
    rows: pd.DataFrame, study: Study, beside: Sequence[Study], rows_of: Callable[[Study], pd.DataFrame] = judged_rows
) -> pd.DataFrame:
    """Add to a study's rows the conditions that they lack, from any study `beside` it that is alike."""
    for other in beside:
        if not are_alike(study, other):
            continue
        offered = rows_of(other)
        is_comparable = offered["model"].isin(rows["model"]) & offered["test"].isin(rows["test"])
        is_new = ~offered["condition"].isin(rows["condition"])
        rows = pd.concat([rows, offered[is_comparable & is_new]], ignore_index=True)
    return rows


def are_alike(study: Study, other: Study) -> bool:
    """Return whether a run would be trained and tested the same in both studies. If not, say what differs."""
    ours = _recipe(study)
    theirs = _recipe(other)
    shared = [name for name in ours if name in theirs]
    differences = [name for name in shared if ours[name] != theirs[name]]
    if not any(name.startswith("the model") for name in shared):
        differences.append("the model")
    if differences:
        say(f"{other.preset} lends no rows to {study.preset}, as they differ in {', '.join(differences)}")
    return not differences


def _recipe(study: Study) -> dict[str, object]:
    """Return what determines a study's rows. Files and models go by their content, as two of one name may differ."""
    config = study.config
    recipe = config.select(
        *TRAINING_SETTINGS, "max_answer_length", "entropy_share", "penalty", "spacing", "keep_answer", "language"
    )
    for model in config.models:
        recipe[f"the model {Path(model).name}"] = study.keys.revision(model)
    recipe["the training data"] = study.keys.data(config.train_data)
    recipe["the dev set"] = study.keys.data(config.dev_data)
    for name in (config.dev_data, *config.ood_data, *config.adversarial_data):
        recipe[f"the questions of {title_of(name)}"] = study.keys.questions(Questions.of(Test(name), config))
    return recipe
