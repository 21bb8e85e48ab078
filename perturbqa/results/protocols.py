"""Our own predictions, each with the rule that its protocol fixed before the runs."""

from collections.abc import Callable
from operator import gt, lt

import pandas as pd

from perturbqa.results.estimation import estimates, gain
from perturbqa.results.pooled import untouched
from perturbqa.results.rules import FAILS, HOLDS, NOT_TESTED, OPEN, VERDICT_COLUMNS, judge
from perturbqa.results.selective import mean_risk
from perturbqa.study.study import Study

# One part of a prediction: the prediction's name, the part's name, its estimate for each model, and the comparison
# and the bound that the estimate has to meet.
Part = tuple[str, str, pd.DataFrame, Callable[[float, float], bool], float]

_WEAKEST_FIRST = [FAILS, NOT_TESTED, OPEN, HOLDS]


def predictions(rows: pd.DataFrame | Study) -> pd.DataFrame:
    """Judge the two predictions that book/protocol.md makes for MiniLM.

    The columns are as in `claims`, with a `case` for each part of a prediction.
    """
    rows = untouched(rows)
    change_in_risk = gain(_even_mix(rows), mean_risk, "all")
    doubting = rows.query("condition == 'all'")
    searchqa_alarms = estimates(doubting.query("data == 'searchqa'"), "alarm", ["model"])
    familiar_alarms = estimates(doubting.query("kind == 'familiar'"), "alarm", ["model"])
    return judge_predictions(
        rows,
        ("mixed_traffic", "", change_in_risk, lt, 0),
        ("false_alarms", "SearchQA", searchqa_alarms, gt, 50),
        ("false_alarms", "familiar text", familiar_alarms, lt, 5),
    )


def _even_mix(rows: pd.DataFrame) -> pd.DataFrame:
    """Weigh the rows so that half is familiar text and half is other domains, of which each counts alike."""
    rows = rows.query("kind != 'adversarial'")
    if rows["kind"].nunique() != 2:  # with no other domain there is no mix
        return rows[:0]
    sets_of_kind = rows.groupby("kind")["data"].transform("nunique")
    questions_of_set = rows.groupby(["model", "condition", "seed", "data"])["unit"].transform("size")
    return rows.assign(share=0.5 / sets_of_kind / questions_of_set)


def judge_predictions(rows: pd.DataFrame, *parts: Part) -> pd.DataFrame:
    """Return a verdict on each part, for each model of the rows.

    `overall` is the verdict on a whole prediction, which is the weakest of those on its parts.
    """
    frames = []
    for name, case, estimated, meets, bound in parts:
        by_model = estimated.set_index("model")[["value", "low", "high"]]
        by_model["verdict"] = [judge(low, high, meets, bound) for _, low, high in by_model.to_numpy()]
        every_model = by_model.reindex(rows["model"].unique()).reset_index()
        frames.append(every_model.assign(claim=name, case=case))
    table = pd.concat(frames, ignore_index=True)[VERDICT_COLUMNS]
    table["verdict"] = table["verdict"].astype(object).fillna(NOT_TESTED)
    return table.assign(overall=table.groupby(["model", "claim"])["verdict"].transform(_weakest))


def _weakest(verdicts: pd.Series) -> str:
    return min(verdicts, key=_WEAKEST_FIRST.index)
