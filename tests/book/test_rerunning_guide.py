"""Two everyday jobs of "Re-running", run as they are printed, from a wheel and with a tiny model."""

import os
import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
import yaml
from support import ROOT

PAGE = (ROOT / "book" / "guide" / "rerunning.md").read_text("utf-8")
TABLES, SHARING = "The paper's tables for your model", "Sending a result to a co-author"


def section(title):
    return PAGE.partition(f"## {title}\n")[2].partition("\n## ")[0].strip()


@pytest.fixture(scope="module")
def follow(tmp_path_factory, tiny_settings):
    """Run a section's commands in a folder that holds only what the wheel does. Returns that folder."""
    folder = tmp_path_factory.mktemp("researcher")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "installed", "zip")
    shutil.copytree(folder / "installed" / "perturbqa" / "_sources" / "notebooks", folder / "notebooks")
    small = tiny_settings | {"seeds": [0, 1], "conditions": ["none", "all"], "search": []}
    (folder / "small.yaml").write_text(yaml.safe_dump(small))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PYTHONPATH": str(folder / "installed"), "PATH": path}

    def run(script):
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("python -c 'import perturbqa; print(perturbqa.__file__)'").startswith(str(folder / "installed"))

    def follow(title):
        (script,) = re.findall(r"(?s)```bash\n(.*?)```", section(title))
        run(script.replace("t4", "demo -p config small.yaml").replace("MY/MODEL", tiny_settings["models"]))
        return folder

    return follow


@pytest.mark.parametrize("title", [TABLES, SHARING])
def test_a_job_is_a_section_of_under_20_lines(title):
    assert 3 < len(section(title).splitlines()) < 20


def test_the_readme_shows_the_line_for_the_tables():
    assert section(TABLES).splitlines()[1] in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.slow
def test_one_line_gives_the_papers_tables_for_a_model(follow):
    (saved,) = (follow(TABLES) / "out" / "demo" / "tables").iterdir()
    assert len(list(saved.glob("table[3-6].*"))) == 8 and (saved / "figure.pdf").is_file()
    assert re.search(r"tiny-roberta,none,[\d.]+ ± [\d.]+,", (saved / "table4.csv").read_text("utf-8-sig"))


@pytest.mark.slow
def test_two_lines_give_a_page_that_opens_with_the_result_and_names_no_folder(follow):
    folder = follow(SHARING)
    markup = (folder / "mine.html").read_text("utf-8")
    text = " ".join(unescape(re.sub("(?s)<(style|script).*?</\\1>|<.*?>", " ", markup)).split())
    order = ["Your result.", "The paper's claim", "This run trained tiny-roberta", "This run: F1", "What doubt changes"]
    places = [text.index(part) for part in order]
    assert places == sorted(places) and "What we found" not in text
    assert str(folder.parent) not in markup and not re.search(r'(src|href)="https?:[^"]+\.(js|css)', markup)
    assert not re.search("Training tiny-roberta|Warning: ", (folder / "mine.ipynb").read_text("utf-8"))
