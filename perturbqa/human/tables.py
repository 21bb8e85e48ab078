"""Scores as a table of ready-made strings, for the terminal and the notebook alike."""

from collections.abc import Mapping

import pandas as pd

from perturbqa.human.scoring import ViewScore
from perturbqa.perturbations.natural import OLD_ANSWER
from perturbqa.perturbations.registry import natural_names

LEGEND = (
    "Brackets hold 95% intervals over tasks. Agreement is given with the number of tasks that enough people answered."
)


def score_frame(scores: Mapping[str, ViewScore]) -> pd.DataFrame:
    rows = pd.DataFrame([_column(view, score) for view, score in scores.items()], index=list(scores))
    return rows.T.fillna("-").rename_axis("measure")


def _column(view: str, score: ViewScore) -> dict[str, str]:
    f1 = OLD_ANSWER if view in natural_names() else "F1"
    column = {
        "tasks answered": f"{score.n} of {score.exported}",
        "answers": str(score.answers),
        "people": str(score.people),
        f"{f1} of people": _number(score.f1, score.f1_interval),
        "empty answers, %": _number(score.empty),
        "F1 between two people": f"{_number(score.pair_f1)} ({score.n_with_two})",
        "all three agree, %": f"{_number(score.three_agree)} ({score.n_with_three})",
    }
    if score.model_f1 is not None:
        column[f"{f1} of the model"] = _number(score.model_f1, score.model_f1_interval)
        column["model minus people"] = _number(score.model_lead, score.model_lead_interval)
    return column


def _number(value: float | None, interval: tuple[float, float] | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f} [{interval[0]:.1f}, {interval[1]:.1f}]" if interval else f"{value:.1f}"
