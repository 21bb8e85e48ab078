"""A chapter's written findings. They stand in a file of their own, so that a copy run on other runs has none."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import regex
from IPython.display import Markdown, display
from pandas.io.formats.style import Styler

from perturbqa.display.origin import about
from perturbqa.display.tables import interval_table
from perturbqa.files import digest
from perturbqa.presets import sources_folder
from perturbqa.results import changes, estimates
from perturbqa.study.job import Job
from perturbqa.study.study import Study


class Findings:
    """The file `book/findings/CHAPTER.md` begins with the `stamp` of what it was written for, and has named sections.

    That stamp covers the runs' weights, their tests, the settings and the page's other `parameters`.
    """

    def __init__(self, chapter: str, study: Study, jobs: Sequence[Job], *parameters: Any) -> None:
        text = (sources_folder() / "book" / "findings" / f"{chapter}.md").read_text(encoding="utf-8")
        head, *parts = regex.split(r"(?m)^## (\w+)\n", text)
        self._sections = dict(zip(parts[::2], parts[1::2], strict=True))
        self._study, self._jobs = study, study.complete(jobs)
        shown: set[tuple[str, ...]] = set()
        for job in self._jobs:
            run = study.key(job.run)
            names = [run.name, *(study.keys.evaluation(run, test).name for test in job.tests)]
            shown |= {(name, study.ledger.weights_of(run), job.label) for name in names}
        self.stamp = digest([sorted(shown), study.overrides(), list(map(str, parameters))])
        self.apply = self.stamp in head

    def __call__(self, section: str) -> Markdown | None:
        return Markdown(self._sections[section].strip()) if self.apply else None

    def opening(self, own: Any) -> None:
        """Show what we found, or for other runs their `own` result, and what made it."""
        display(self("opening") or own, about(self._study, self._jobs))


def own_result(rows: pd.DataFrame, measure: str, by: Sequence[str] = ()) -> Styler:
    """Each condition minus `none`, or the plain means where there is nothing to compare."""
    name = measure.upper() if measure in ("f1", "em") else measure
    is_change = "none" in set(rows["condition"]) and rows["condition"].nunique() > 1
    labels = ["model", "condition", *by, "test"]
    found = changes(rows, measure, labels) if is_change else estimates(rows, measure, labels)
    caption = f"This run: {name} minus that of none" if is_change else f"This run: mean {name}"
    across = "test" if rows["test"].nunique() > 1 else "condition"
    spec = "+" * is_change + (".1f" if measure in ("f1", "em") else ".2f")
    down = [label for label in labels if label != across and (label != "model" or rows["model"].nunique() > 1)]
    return interval_table(found, down, across, caption, spec)
