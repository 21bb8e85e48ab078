"""The guide's walk-through, run as it is printed, with a tiny model in place of DistilBERT."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, example_audit, sample, write_csv

from perturbqa.auditing.report import summary

GUIDE = ROOT / "book" / "guide" / "own.md"


def test_the_quoted_line_is_the_stored_examples():
    page, audit = GUIDE.read_text("utf-8"), example_audit()
    assert f"```text\n{summary(audit).splitlines()[3]}\n```" in page
    sure, same = (audit.views["del_func"].count(share) for share in ("sure", "repeats_confidently"))
    assert f"kept {same} answers" in page and f"sure of {sure - same} new ones" in page


def test_the_walk_through_ends_in_an_audit_that_shows_the_difference(tmp_path, tiny_model):
    import torch
    import transformers

    # A random model is unsure of everything already. A larger head makes it sure, which leaves something to learn.
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_model("distilbert"))
    with torch.no_grad():
        model.qa_outputs.weight *= 10
    model.save_pretrained(tmp_path / "model")
    transformers.AutoTokenizer.from_pretrained(tiny_model("distilbert")).save_pretrained(tmp_path / "model")

    page = GUIDE.read_text("utf-8")
    page = page.replace("distilbert/distilbert-base-cased-distilled-squad", "model").replace("layers: 3", "layers: 2")
    for text, name in re.findall(r"```\w+\n(# (mine\.\w+)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    write_csv(tmp_path / "train.csv", sample("train")[:40], "utf-8-sig", delimiter=";")
    write_csv(tmp_path / "test.csv", sample("dev")[:16])
    script = "\n".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "smudge x 0.3" in done.stderr
    changes = done.stdout.split("Minus model:")[1]
    entropy_low = re.search(r"smudge +\S+ \[.*?\] +\S+ \[(\S+),", changes)[1]
    assert float(entropy_low) > 0
    pages = [(tmp_path / folder / "audit.html").read_text("utf-8") for folder in ("before", "after")]
    assert ["This model minus" in text for text in pages] == [False, True]
