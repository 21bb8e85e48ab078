"""What the release 2e84b6f stored or published gives the rows that its own code reads from it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from write_stored import PLUGIN, SETTINGS, frame_digests

from perturbqa import Study

pytestmark = pytest.mark.slow

STUDY = SETTINGS | {
    "plugins": "mine.py",
    "conditions": "none,shuf_sent,backwards,all",
    "ood_size": 2,
    "parameters": {"reference_models": "model", "tokenizers": "model", "headline": "none,all"},
}


@pytest.fixture
def released(from_history, tmp_path, monkeypatch):
    """The release's files, and a function that runs code with it and returns the JSON that it prints last."""
    folder = from_history("2e84b6f")
    monkeypatch.chdir(tmp_path)

    def run(code):
        imports = f"import json, perturbqa, write_stored\nassert perturbqa.__file__.startswith({str(folder)!r})\n"
        environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parent}"}
        output = subprocess.check_output([sys.executable, "-c", imports + code], env=environment, text=True)
        return json.loads(output.splitlines()[-1])

    return folder, run


def test_its_published_study_gives_the_same_rows(released):
    folder, run = released
    expected = run("print(json.dumps(write_stored.frame_digests('published')))")
    assert frame_digests(folder / "book" / "results") == expected and expected["other_domains"][0] > 0


def test_a_users_study_gives_the_same_rows_and_goes_on_with_no_new_training(released):
    _, run = released
    Path("mine.py").write_text(PLUGIN, encoding="utf-8")
    expected = run(
        "write_stored._save_model()\n"
        f"perturbqa.Study(out='study', **{STUDY!r}).complete_all()\n"
        "print(json.dumps(write_stored.frame_digests('study/records')))"
    )
    assert frame_digests("study/records") == expected
    Study("study/records").complete_all()  # every chapter of today's book finds its records

    before = {path: path.read_bytes() for path in Path("study").rglob("*.gz")}
    Study(out="study", **STUDY).complete_all()
    assert {path: path.read_bytes() for path in Path("study").rglob("*.gz")} == before
