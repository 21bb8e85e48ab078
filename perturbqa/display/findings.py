"""A chapter's written findings. They stand in a file of their own, so that a copy run on other runs has none."""

from collections.abc import Sequence

import regex
from IPython.display import Markdown, display

from perturbqa.display.html import Html
from perturbqa.display.links import for_reader
from perturbqa.display.origin import about
from perturbqa.display.summary import OwnResult, learnt_nothing
from perturbqa.display.tables import Table
from perturbqa.files import digest
from perturbqa.presets import sources_folder
from perturbqa.study.job import Job
from perturbqa.study.study import Study


class Findings:
    """The file `book/findings/CHAPTER.md` begins with the `stamp` of what it was written for, and has named sections.

    That stamp covers the runs' weights, their tests, the settings and the page's other `parameters`.
    """

    def __init__(self, chapter: str, study: Study, jobs: Sequence[Job], *parameters: object) -> None:
        text = (sources_folder() / "book" / "findings" / f"{chapter}.md").read_text(encoding="utf-8")
        head, *names_and_texts = regex.split(r"(?m)^## (\w+)\n", text)
        self._sections = dict(zip(names_and_texts[::2], names_and_texts[1::2], strict=True))
        self._study = study
        self._jobs = study.complete(jobs)
        self.stamp = digest([_records_shown(study, self._jobs), study.overrides(), list(map(str, parameters))])
        self.apply = self.stamp in head  # whether the findings were written for these runs

    def __call__(self, section: str) -> Markdown | None:
        """Return a section of the findings, or None if they were written for other runs."""
        return Markdown(for_reader(self._sections[section].strip())) if self.apply else None

    def opening(self, result: OwnResult | Table | Html) -> None:
        """Show what we found and what made it. Over other runs, their `result` takes the place of our findings."""
        origin = about(self._study, self._jobs)
        if self.apply:
            display(self("opening"), origin)
            return
        warning = learnt_nothing(self._study, self._jobs)
        if isinstance(result, OwnResult):
            display(warning + result.in_words() + origin, result.table())
        else:
            display(warning + origin, result)


def _records_shown(study: Study, jobs: Sequence[Job]) -> list[tuple[str, ...]]:
    """Return the name of each record of these jobs, with the weights behind it and the label that it is shown under."""
    records: set[tuple[str, ...]] = set()
    for job in jobs:
        run_key = study.key(job.run)
        names = [run_key.name, *(study.keys.evaluation(run_key, test).name for test in job.tests)]
        records |= {(name, study.folder.weights_of(run_key), job.label) for name in names}
    return sorted(records)
