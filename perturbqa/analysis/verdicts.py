from collections.abc import Sequence

import pandas as pd

from perturbqa.display.html import Html, table, with_interval
from perturbqa.intervals import Interval
from perturbqa.results.rules import CLAIMS, claims, paper_claims
from perturbqa.study.study import Study


def claims_tables(study: Study, names: Sequence[str] = CLAIMS) -> Html:
    papers = paper_claims(names).set_index("claim")[["model", "case", "value"]].round(1)
    return estimates_table(claims(study, names), "This run: the claims") + table(papers, "The same rules on the paper")


def estimates_table(found: pd.DataFrame, title: str, spec: str = "+.1f") -> Html:
    ends = ["value", "low", "high"]
    cells = found.drop(columns=ends).assign(value=[with_interval(Interval(*row), spec) for row in found[ends].values])
    return table(cells.set_index(cells.columns[0]), title, "95% intervals.")
