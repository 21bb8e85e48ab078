"""Our own predictions, each with the rule that its protocol fixed before the runs."""

from collections.abc import Callable
from operator import gt, lt

import pandas as pd

from perturbqa.results.estimation import estimates, gain
from perturbqa.results.pooled import untouched
from perturbqa.results.rules import FAILS, HOLDS, NOT_TESTED, OPEN, judge
from perturbqa.results.selective import mean_risk
from perturbqa.study.study import Study

# A prediction, one of its parts, that part's estimate for each model, and what the estimate has to meet.
Part = tuple[str, str, pd.DataFrame, Callable[[float, float], bool], float]


def predictions(rows: pd.DataFrame | Study) -> pd.DataFrame:
    """The two of book/protocol.md. The columns are as in `claims`, with a `case` for each part of a prediction."""
    rows = untouched(rows)
    mix, alarms = _even_mix(rows), rows.query("condition == 'all'")
    return judge_predictions(
        rows,
        ("mixed_traffic", "", gain(mix, mean_risk, "all"), lt, 0),
        ("false_alarms", "SearchQA", estimates(alarms.query("data == 'searchqa'"), "alarm", ["model"]), gt, 50),
        ("false_alarms", "familiar text", estimates(alarms.query("kind == 'familiar'"), "alarm", ["model"]), lt, 5),
    )


def _even_mix(rows: pd.DataFrame) -> pd.DataFrame:
    """Half familiar text and half other domains, of which each counts alike. With no other domain there is no mix."""
    rows = rows.query("kind != 'adversarial'")
    sets = rows.groupby("kind")["data"].transform("nunique")
    questions = rows.groupby(["model", "condition", "seed", "data"])["unit"].transform("size")
    return rows.assign(share=0.5 / sets / questions) if rows["kind"].nunique() == 2 else rows[:0]


def judge_predictions(rows: pd.DataFrame, *parts: Part) -> pd.DataFrame:
    """`overall` is the verdict on all parts of a prediction together: one that does not hold is enough to fail it."""
    found = []
    for name, case, estimated, meets, bound in parts:
        own = estimated.set_index("model")[["value", "low", "high"]]
        own["verdict"] = [judge(low, high, meets, bound) for _, low, high in own.to_numpy()]
        found.append(own.reindex(rows["model"].unique()).reset_index().assign(claim=name, case=case))
    table = pd.concat(found, ignore_index=True)[["model", "claim", "case", "value", "low", "high", "verdict"]]
    table["verdict"] = table["verdict"].astype(object).fillna(NOT_TESTED)
    weakest_first = [FAILS, NOT_TESTED, OPEN, HOLDS].index
    overall = table.groupby(["model", "claim"])["verdict"].transform(lambda own: min(own, key=weakest_first))
    return table.assign(overall=overall)
