"""Write the README's findings and figure from the published records: `python -m perturbqa.analysis.readme`."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

from perturbqa.analysis.headline import HEIGHT, draw_headline, findings_in_words
from perturbqa.analysis.plots import WIDTH, use_book_style
from perturbqa.config import PUBLISHED, sources_folder
from perturbqa.files import write_bytes
from perturbqa.study.study import Study

FIGURE = "book/headline.svg"
_BLOCK = re.compile(r"(?<=<!-- findings -->\n).*?(?=<!-- /findings -->)", re.DOTALL)


def with_findings(readme: str, study: Study) -> str:
    label = f"**{study.manifest.label}** " if study.manifest and study.manifest.label else ""
    words = textwrap.fill(label + " ".join(findings_in_words(study)), 120, break_on_hyphens=False)
    figure = f"![Change in F1 on each test set, in our run and in the paper]({FIGURE})"
    return _BLOCK.sub(lambda _: f"{figure}\n\n{words}\n", readme)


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
