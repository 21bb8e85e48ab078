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
    label = f"**{study.manifest.label}**\n\n" if study.manifest and study.manifest.label else ""
    lead, *sentences = findings_in_words(study)
    items = [textwrap.fill(sentence, 120, initial_indent="- ", subsequent_indent="  ") for sentence in sentences]
    words = "\n".join([lead, "", *items])
    figure = f"![Change in F1 on each test set, in our run and in the paper]({FIGURE})"
    return _BLOCK.sub(lambda _: f"{label}{figure}\n\n{words}\n", readme)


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
