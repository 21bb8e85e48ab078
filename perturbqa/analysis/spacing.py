"""What a model trained against `shuf_sent` detects: the order of sentences, or spaces around marks."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from perturbqa.analysis.grid import Grid, grids_of
from perturbqa.analysis.html import Html, paragraph, table
from perturbqa.analysis.origin import unofficial_note
from perturbqa.data.sources import title_of
from perturbqa.intervals import difference_interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.jobs import cue_tests, spacing_jobs
from perturbqa.study.study import Study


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
