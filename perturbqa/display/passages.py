"""A passage in each of its views: with its answer marked, or with a model's probabilities shaded on its words."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.display.html import Html, join, marked, paragraph
from perturbqa.files import digest
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.plugins import absent
from perturbqa.results import words
from perturbqa.study.job import UNTRAINED, Job
from perturbqa.study.study import Study

TITLES = {
    CLEAN: "Intact",
    "del_func": "Small words deleted",
    "del_que": "Question deleted",
    "shuf_word": "Words shuffled",
    "shuf_sent": "Sentences shuffled",
}

# Inline, so that the tabs work in JupyterLab and on Colab too.
_TABS = """<style>
.perturbqa .tabs { display: flex; flex-wrap: wrap; position: relative; }
.perturbqa .tabs > input { opacity: 0; position: absolute; }
.perturbqa .tabs > label { border-bottom: 3px solid #8884; cursor: pointer; margin: 0; padding: 0.4em 0.7em; }
.perturbqa .tabs > input:checked + label { border-color: #de8f05; font-weight: bold; }
.perturbqa .tabs > input:focus-visible + label { outline: 2px solid #0173b2; }
.perturbqa .tabs > div { display: none; order: 1; padding-top: 0.8em; width: 100%; }
.perturbqa .tabs > input:checked + label + div { display: block; }
.perturbqa .sides { display: flex; flex-wrap: wrap; gap: 0 1.5em; }
.perturbqa .sides > div { flex: 1 1 16em; }
</style>"""


def views_at_hand(config: Config) -> list[View]:
    """Return the perturbations that can be applied here. A published study names a user's, but holds no code."""
    views = [config.view(name) for name in config.perturbations]
    return [view for view in views if absent not in view.users_functions.values()]


def show_views(config: Config, example: Example, seed: int = 0, others: Sequence[Example] = ()) -> Html:
    """Show the example, intact and through each perturbation, with its gold answer marked wherever that survives."""
    parts = []
    for view in [config.view(CLEAN), *views_at_hand(config)]:
        shown = view.drawing_on(others)(example, seed).example
        answer = shown.spans[0] if shown.spans else (0, 0)
        passage = f"<blockquote>{marked(shown.context, answer)}</blockquote>"
        parts += [paragraph(shown.question or "(no question)", f"{view.name}:"), Html(passage)]
    return join(parts)


def before_and_after(study: Study, jobs: Sequence[Job], first: str = "shuf_word") -> Html:
    """Show the jobs that record distributions side by side, with the tab of the view `first` open."""
    runs = [job.run for job in jobs if job.distributions]
    titles = {"none": "Trained as usual", UNTRAINED: "As it is"}
    sides = {titles.get(run.condition, "After training to doubt"): words(study, run) for run in runs}
    return shaded(sides, first)


def shaded(sides: Mapping[str, pd.DataFrame], first: str = "shuf_word") -> Html:
    """Show a tab for each view, in which the `results.words` of several runs stand side by side, under these titles.

    Of the recorded passages it takes the one on which the first run is surest, so that there is something to shade.
    """
    rows = pd.concat(sides, names=["side", None]).reset_index("side")
    first_side = next(iter(sides.values()))
    rows = rows[rows["id"] == _surest_passage(first_side)]
    views = list(rows["view"].unique())
    opened = first if first in views else views[0]
    group = digest([*sides, first])  # so that two sets of tabs on a page do not share their buttons
    tabs = []
    for index, view in enumerate(views):
        of_view = rows[rows["view"] == view]
        question = paragraph(of_view["question"].iloc[0] or "(none)", "Question:").markup
        passages = "".join(_side(str(title), side) for title, side in of_view.groupby("side", sort=False))
        checked = " checked" if view == opened else ""
        tabs.append(
            f'<input type="radio" name="tabs-{group}" id="tab-{group}-{index}"{checked}>'
            f'<label for="tab-{group}-{index}">{escape(TITLES.get(view, view))}</label>'
            f'<div>{question}<div class="sides">{passages}</div></div>'
        )
    return Html(f'{_TABS}<div class="tabs">{"".join(tabs)}</div>')


def _surest_passage(rows: pd.DataFrame) -> str:
    """Return the id of the passage whose likeliest start has the most probability, summed over the views."""
    highest_by_view = rows.groupby(["id", "view"])["start"].max()
    return highest_by_view.groupby("id").sum().idxmax()


def _side(title: str, rows: pd.DataFrame) -> str:
    heading = f'<p class="title"><strong>{escape(title)}</strong></p>'
    passage = " ".join(_shaded_word(row.word, row.start, row.end) for row in rows.itertuples())
    best = rows.iloc[rows["start"].argmax()]
    note = f"Likeliest start of the answer: “{best['word']}”, {best['start']:.1%}"
    return f'<div>{heading}<p>{passage}</p><p class="note"><small>{escape(note)}</small></p></div>'


def _shaded_word(word: str, start: float, end: float) -> str:
    """Return the markup of a word, shaded by the probability that the answer starts or ends there."""
    probability = min(max(start, end), 1)
    opacity = 0.75 * probability**0.5  # the square root keeps a nearly even distribution visible
    style = f"border-radius:3px;padding:1px;background:rgba(222,143,5,{opacity:.2f})"
    return f'<span title="start {start:.1%}, end {end:.1%}" style="{style}">{escape(word)}</span>'
