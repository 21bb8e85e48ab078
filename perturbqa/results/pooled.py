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
    """A study stands for the rows on which the book's first page judges it."""
    return given.frame(listed_notebooks()[0], extra=True) if isinstance(given, Study) else given


def untouched(given: pd.DataFrame | Study, *beside: Study) -> pd.DataFrame:
    """Every test set as it is. `alarm` is 100 where the entropy is close to its ceiling."""
    if beside and not isinstance(given, Study):
        raise PerturbQAError("Only a study can borrow rows, since rows do not tell their recipe")
    rows = pooled(judged_rows(given), given, beside).query("view == 'clean'")
    return rows.assign(alarm=100.0 * (rows["entropy"] > ALARM * rows["ceiling"]))


def pooled(
    rows: pd.DataFrame, study: Study, beside: Sequence[Study], rows_of: Callable[[Study], pd.DataFrame] = judged_rows
) -> pd.DataFrame:
    """A study's rows, with the conditions that they lack from any study `beside` it that is alike."""
    for lent in (rows_of(other) for other in beside if are_alike(study, other)):
        is_new = lent["model"].isin(rows["model"]) & ~lent["condition"].isin(rows["condition"])
        rows = pd.concat([rows, lent[is_new & lent["test"].isin(rows["test"])]], ignore_index=True)
    return rows


def are_alike(study: Study, other: Study) -> bool:
    """Whether a run would be trained and tested the same in both. If not, this says what differs."""
    ours, theirs = (_recipe(own) for own in (study, other))
    differences = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    differences += [] if any(name.startswith("the model") for name in ours.keys() & theirs.keys()) else ["the model"]
    if differences:
        say(f"{other.preset} lends no rows to {study.preset}, as they differ in {', '.join(differences)}")
    return not differences


def _recipe(study: Study) -> dict[str, object]:
    """By content, since two files or models of one name may differ."""
    config = study.config
    recipe = config.select(
        *TRAINING_SETTINGS, "max_answer_length", "entropy_share", "penalty", "spacing", "keep_answer", "language"
    )
    recipe |= {f"the model {Path(model).name}": study.keys.revision(model) for model in config.models}
    recipe |= {"the training data": study.keys.data(config.train_data), "the dev set": study.keys.data(config.dev_data)}
    for name in (config.dev_data, *config.ood_data, *config.adversarial_data):
        recipe[f"the questions of {title_of(name)}"] = study.keys.questions(Questions.of(Test(name), config))
    return recipe
