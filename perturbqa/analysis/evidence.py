from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import pandas as pd

from perturbqa.intervals import DRAWS, Array
from perturbqa.results.estimation import resample, shared
from perturbqa.results.paper import READERS, paper_rows
from perturbqa.results.rules import Evidence as Rules
from perturbqa.study.frame import model_names
from perturbqa.study.study import Study

Kind = Literal["dev", "ood", "adversarial"]
_EXPERIMENTS = {"dev": "cross_perturbation", "ood": "other_domains", "adversarial": "adversarial"}


class NotTested(Exception):
    """The study lacks what a claim needs."""


class Evidence:
    """One model's means and gains, each followed by its draws. The paper's have none."""

    def __init__(self, model: str, rows_of: Callable[[str], pd.DataFrame], has_intervals: bool) -> None:
        self.rules, self._has_intervals = Rules(model, cache(rows_of), has_intervals), has_intervals

    def tests(self, kind: Kind) -> list[str]:
        return list(self.rules.rows(_EXPERIMENTS[kind])["test"].unique())

    def mean(self, metric: str, condition: str, view: str, among: Sequence[str] = ()) -> Array:
        rows = self._cell("dev", condition, view)
        for other in among:
            rows, _ = shared(rows, self._cell("dev", other, view))
        return resample(rows, metric, DRAWS * self._has_intervals)

    def gain(self, condition: str, kind: Kind, test: str, draws: int = DRAWS) -> Array:
        sides = shared(self._cell(kind, condition, test), self._cell(kind, "none", test))
        treated, control = (resample(side, "f1", draws * self._has_intervals) for side in sides)
        return treated - control

    def _cell(self, kind: Kind, condition: str, test: str) -> pd.DataFrame:
        rows = self.rules.rows(_EXPERIMENTS[kind])
        if (rows := rows[(rows["condition"] == condition) & (rows["test"] == test)]).empty:
            raise NotTested(f"needs the condition {condition} on {test}")
        return rows


class RunEvidence(Evidence):
    def __init__(self, study: Study, model: str) -> None:
        super().__init__(model_names(study.config)[model], lambda name: study.frame(name, extra=True), True)
        self.model = model


class PaperEvidence(Evidence):
    def __init__(self, model: str) -> None:
        super().__init__(READERS[model], paper_rows, False)
        self.model = model


evidence_of = RunEvidence
