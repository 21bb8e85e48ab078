"""Scores as a table of ready-made strings, for the terminal and the notebook alike."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from perturbqa.human.scoring import Bounds, ViewScore
from perturbqa.perturbations.natural import OLD_ANSWER
from perturbqa.perturbations.registry import natural_names

if TYPE_CHECKING:
    import pandas as pd

LEGEND = (
    "Brackets hold 95% intervals over tasks. Agreement is given with the number of tasks that enough people answered."
)
_NO_VALUE = "-"


def score_frame(scores: Mapping[str, ViewScore]) -> "pd.DataFrame":
    """Lay the scores out with a row for each measure and a column for each perturbation."""
    import pandas as pd  # it would slow the start of every command

    by_view = pd.DataFrame([_cells(view, score) for view, score in scores.items()], index=list(scores))
    return by_view.T.fillna(_NO_VALUE).rename_axis("measure")


def _cells(view: str, score: ViewScore) -> dict[str, str]:
    f1_title = OLD_ANSWER if view in natural_names() else "F1"
    cells = {
        "tasks answered": f"{score['n']} of {score['exported']}",
        "answers": str(score["answers"]),
        "people": str(score["people"]),
        f"{f1_title} of people": _number(score["f1"], score["f1_interval"]),
        "empty answers, %": _number(score["empty"]),
        "F1 between two people": f"{_number(score['pair_f1'])} ({score['n_with_two']})",
        "all three agree, %": f"{_number(score['three_agree'])} ({score['n_with_three']})",
    }
    if score["model_f1"] is not None:
        cells[f"{f1_title} of the model"] = _number(score["model_f1"], score["model_f1_interval"])
        cells["model minus people"] = _number(score["model_lead"], score["model_lead_interval"])
    return cells


def _number(value: float | None, bounds: Bounds | None = None) -> str:
    if value is None:
        return _NO_VALUE
    if bounds is None:
        return f"{value:.1f}"
    low, high = bounds
    return f"{value:.1f} [{low:.1f}, {high:.1f}]"
