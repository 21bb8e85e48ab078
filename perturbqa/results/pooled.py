"""Rows of a study, to which other studies of the same recipe lend the conditions that it lacks."""

import pandas as pd

from perturbqa.config import RECIPE
from perturbqa.study.jobs import adversarial_tests
from perturbqa.study.study import Study

ALARM = 0.9  # of the entropy ceiling
_KINDS = {"familiar": "cross_perturbation", "foreign": "other_domains", "adversarial": "adversarial"}


def untouched(study: Study, *beside: Study) -> pd.DataFrame:
    """Every test set as it is, with its `kind`. `alarm` is 100 where the entropy is close to its ceiling."""
    frames = [_pooled(experiment, study, *beside).assign(kind=kind) for kind, experiment in _KINDS.items()]
    rows = pd.concat([own for own in frames if len(own)], ignore_index=True).query("view == 'clean'")
    return rows.assign(alarm=100.0 * (rows["entropy"] > ALARM * rows["ceiling"]))


def distracted(study: Study, *beside: Study) -> pd.DataFrame:
    """For each run and question, the % of its distracting sentences in which the answer starts. AddSent has several."""
    tests = adversarial_tests(study.config)
    starts = {(test.data, name): start for test in tests for name, start in study.distractors(test).starts.items()}
    rows = _pooled("adversarial_variants", study, *beside)
    start = pd.Series(map(starts.get, zip(rows["data"], rows["id"], strict=True)), rows.index, float)
    rows = rows.assign(distracted=100.0 * (rows["start"] >= start))[start.notna()]
    keys = ["model", "condition", "seed", "data", "test", "unit"]
    return rows.groupby(keys, sort=False)["distracted"].mean().reset_index()


def _pooled(experiment: str, study: Study, *beside: Study) -> pd.DataFrame:
    """Under another recipe, a difference between two conditions would also be one between the recipes."""
    rows, shared = study.frame(experiment, extra=True), (*RECIPE, "train_data")
    for other in beside:
        if other.config.select(*shared) == study.config.select(*shared):
            lent = other.frame(experiment, extra=True)
            lent = lent[lent["model"].isin(rows["model"]) & ~lent["condition"].isin(rows["condition"])]
            rows = pd.concat([rows, lent], ignore_index=True) if len(lent) else rows
    return rows
