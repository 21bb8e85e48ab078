"""The kit for repeating the paper's human evaluation (Section 3.2). The rest of the library does not depend on it."""

from perturbqa.human.answers import read_answers
from perturbqa.human.folder import KEY, read_kit, write_kit
from perturbqa.human.model_answers import answers_of_model
from perturbqa.human.pages import try_it_markup
from perturbqa.human.scoring import answered_tasks, score_answers
from perturbqa.human.tables import LEGEND, score_frame
from perturbqa.human.tasks import draw_kit

__all__ = [
    "KEY",
    "LEGEND",
    "answered_tasks",
    "answers_of_model",
    "draw_kit",
    "read_answers",
    "read_kit",
    "score_answers",
    "score_frame",
    "try_it_markup",
    "write_kit",
]
