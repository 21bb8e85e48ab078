import pandas as pd

from perturbqa.analysis.verdicts import estimates_table
from perturbqa.display.figures import plot_intervals
from perturbqa.display.html import Html
from perturbqa.results import changes, paper_rows
from perturbqa.study.study import Study


def show_headline(study: Study) -> Html:
    rows = study.frame("headline").query("condition in ('none', 'all')")
    found = changes(rows, "f1")
    plot_intervals(pd.concat([found, changes(paper_rows("headline"), "f1")]), "test", "model", "F1, all minus none")
    return estimates_table(found, "This run: F1 under all minus F1 under none")
