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
    def number(name: str) -> str:
        interval = " [{:.1f}, {:.1f}]".format(*ends) if (ends := score.get(f"{name}_interval")) else ""
        return "-" if score[name] is None else f"{score[name]:.1f}{interval}"

    f1 = OLD_ANSWER if view in natural_names() else "F1"
    column = {
        "tasks answered": f"{score['n']} of {score['exported']}",
        "answers": str(score["answers"]),
        "people": str(score["people"]),
        f"{f1} of people": number("f1"),
        "empty answers, %": number("empty"),
        "F1 between two people": f"{number('pair_f1')} ({score['n_with_two']})",
        "all three agree, %": f"{number('three_agree')} ({score['n_with_three']})",
    }
    of_model = {f"{f1} of the model": number("model_f1"), "model minus people": number("model_lead")}
    return column if score["model_f1"] is None else column | of_model
