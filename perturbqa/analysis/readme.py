"""Write the README's findings and figure from the published records: `python -m perturbqa.analysis.readme`."""

import re
import textwrap
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

from perturbqa.analysis.headline import HEIGHT, draw_headline, findings_in_words
from perturbqa.analysis.kept_answer import readings_in_words, reference_grids
from perturbqa.analysis.plots import WIDTH, use_book_style
from perturbqa.analysis.spacing import learnt_in_words, spacing_grids
from perturbqa.config import PUBLISHED, sources_folder
from perturbqa.display.html import listing
from perturbqa.files import write_bytes
from perturbqa.study.study import Study

FIGURE = "book/headline.svg"
_BLOCK = re.compile(r"(?<=<!-- findings -->\n).*?(?=<!-- /findings -->)", re.DOTALL)


def with_findings(readme: str, study: Study) -> str:
    label = f"**{study.manifest.label}**\n\n" if study.manifest and study.manifest.label else ""
    lead, *sentences = findings_in_words(study)
    words = _listed(lead, sentences)
    grids = reference_grids(study)
    if readings := readings_in_words(study, grids):
        models, asked = listing([grid.model for grid in grids]), grids[0].rows["id"].nunique()
        lead = f"The paper says that shuffling words keeps the answer whole. {models}, as they are, on {asked:,}"
        words += "\n\n" + _listed(f"{lead} shuffled dev questions:", readings)
    for grid in spacing_grids(study)[:1]:
        lead = (
            f"The paper's RoBERTa learns to detect shuffled sentences. We trained {grid.model} against them, with the "
            "text's own spaces (natural), and with a cue that we planted, spaces around punctuation (tokenized):"
        )
        runs = [" ".join([f"{name.capitalize()}.", *learnt_in_words(grid, name)]) for name in grid.treated]
        words += "\n\n" + _listed(lead, runs)
    figure = f"![Change in F1 on each test set, in our run and in the paper]({FIGURE})"
    return _BLOCK.sub(lambda _: f"{label}{figure}\n\n{words}\n", readme)


def _listed(lead: str, sentences: list[str]) -> str:
    wrap = partial(textwrap.fill, width=120, break_on_hyphens=False)
    return "\n".join([wrap(lead), "", *(wrap(f"- {sentence}", subsequent_indent="  ") for sentence in sentences)])


def save_figure(study: Study, path: Path) -> None:
    use_book_style()
    figure = plt.figure(figsize=(2 * WIDTH, HEIGHT))
    grid = figure.add_gridspec(1, 2)
    ours, papers = (figure.add_subfigure(half).subplots() for half in (grid[0], grid[1]))
    draw_headline(study, ours, papers)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    plt.close(figure)


if __name__ == "__main__":
    published, readme = Study(PUBLISHED), sources_folder() / "README.md"
    write_bytes(readme, with_findings(readme.read_text(encoding="utf-8"), published).encode())
    save_figure(published, sources_folder() / FIGURE)
