"""What a model trained against `shuf_sent` detects: the order of sentences, or spaces around marks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perturbqa.analysis.claims import FAILS, HOLDS, OPEN, is_learnt
from perturbqa.analysis.grid import Grid, grids_of, movement
from perturbqa.analysis.origin import unofficial_note
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, bullets, join, paragraph, table, with_interval
from perturbqa.intervals import Array, Interval, difference_interval, resampled_means
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.jobs import cue_tests, spacing_jobs
from perturbqa.study.study import Study

_LEARNT = {HOLDS: "learnt", FAILS: "not learnt", OPEN: "undecided"}


def spacing_grids(study: Study) -> list[Grid]:
    """The two runs against `shuf_sent` go by their spacing."""
    grids = grids_of(study, spacing_jobs(study.config))
    return [replace(grid, rows=grid.rows.assign(condition=grid.rows["spacing"].fillna("none"))) for grid in grids]


def changes_from_untouched(grid: Grid, metric: str) -> pd.DataFrame:
    """Each view minus the same questions untouched, within one condition."""
    tests = grid.rows.drop_duplicates("test").set_index("test")
    untouched = {data: test for test, data in tests.loc[tests["view"] == CLEAN, "data"].items()}

    def change(condition: str, test: str) -> object:
        before = untouched[tests.loc[test, "data"]]
        return difference_interval(grid.values(metric, condition, test), grid.values(metric, condition, before))

    return grid.cells(change, tests=list(tests.index[tests["view"] != CLEAN]))


def learnt_in_words(grid: Grid, spacing: str) -> list[str]:
    """Whether the run with this spacing learnt order, and whether it learnt spaces."""

    def mean(metric: str, condition: str, view: str, among: Sequence[str]) -> Array:
        return resampled_means(grid.values(metric, condition, view, among))

    words = []
    for view, what in (("shuf_sent", "Order alone"), ("respace", "Spaces alone")):
        share = is_learnt(mean, spacing, view)
        words.append(f"{what} ({view}): {_LEARNT[share.verdict]}, at {with_interval(share.interval, '.0f', '%')}.")
    return words


def spacing_findings(grid: Grid) -> Html:
    """What each of the two runs learnt, and what it did on pre-tokenized text. The verbs follow from the intervals."""

    def moved(what: str, change: Interval) -> str:
        return f"{what} {movement(change)} ({with_interval(change, '+.1f')})"

    tests = grid.rows.drop_duplicates("test")
    despaced = tests[tests["view"] == "despace"]
    after_despace = {metric: changes_from_untouched(grid, metric) for metric in ("entropy", "f1")}
    against_none = {metric: grid.differences(metric) for metric in ("entropy", "f1")}
    comparisons = [
        ("On clean questions, against none,", against_none, CLEAN),
        ("On respaced questions, against none,", against_none, "respace"),
    ]
    for test in despaced["test"]:
        title = test.removesuffix(", despace")
        comparisons += [
            (f"On untouched {title}, against none,", against_none, title),
            (f"When {title} is despaced,", after_despace, test),
        ]
    parts = []
    for spacing in grid.treated:
        words = learnt_in_words(grid, spacing)
        for lead, changes, column in comparisons:
            both = (moved(name, changes[name.lower()].loc[spacing, column]) for name in ("entropy", "F1"))
            words.append(f"{lead} {' and '.join(both)}.")
        parts.append(bullets(words, f"{grid.model}, trained with {spacing} spacing:"))
    return join(parts)


def cue_table(study: Study) -> Html:
    rows, used = {}, []
    for tokenizer, test in cue_tests(study.config):
        cue = study.cue(tokenizer, test)
        used.append(cue.data)
        changed = sum(cue.text_changed)
        rows[Path(tokenizer).name, f"{title_of(test.data)}, {test.view.name}"] = {
            "contexts whose text changes": f"{changed:,} of {len(cue.tokens):,}",
            "of those, ids change too": f"{sum(cue.ids_changed) / changed:.1%}" if changed else "–",
            "tokens that are new": f"{sum(cue.new_tokens) / max(sum(cue.tokens), 1):.1%}",
        }
    if not rows:
        return paragraph("This study has no spacing experiment: it needs shuf_sent, spacing_data and tokenizers.")
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["tokenizer", "text"])
    return table(frame, "This run: what each tokenizer sees of the spaces", unofficial_note(used))
