"""The figures of "Natural perturbations", held to the labels and to what the perturbations give."""

import pandas as pd
import pytest
from support import REAL_DATA, ROOT, needs_real_data, sample

from perturbqa import load_config, read
from perturbqa.data.example import subsample
from perturbqa.files import digest

PAGE = (ROOT / "book" / "guide" / "natural.md").read_text("utf-8")
LABELS = pd.read_csv(ROOT / "book" / "guide" / "natural_labels.csv", dtype={"output_digest": str}).groupby(
    "perturbation"
)
NAMES = ("near_miss", "mlm_question", "del_answer")
REVISIONS = load_config("cpu").revisions


@pytest.mark.parametrize("name", NAMES)
def test_the_counts_are_those_of_the_labels(name):
    labels = LABELS.get_group(name)["answerable_by_a_models_label"]
    (line,) = (line for line in PAGE.splitlines() if line.startswith(f"| `{name}`") and "%" in line)
    assert line.endswith(f"| {labels.sum()} of {len(labels)} |")


@needs_real_data
@pytest.mark.usefixtures("cache_folder")
@pytest.mark.parametrize("name", NAMES)
def test_the_labels_and_examples_are_of_todays_outputs(name):
    dev, view = read("squad_dev", REAL_DATA).examples, load_config(revisions=REVISIONS).view(name)
    locks = view.drawing_on(sample("dev"))(sample("dev")[2])
    assert locks.question in PAGE and ("14" in locks.context) == (name != "del_answer")

    view, drawn = view.drawing_on(dev), subsample(dev, 500)
    view.prepare(drawn)
    changed = {own.original.id: digest([own.question, own.context]) for own in map(view, drawn) if own.changed}
    assert f"| `{name}` | {len(changed) / len(drawn):.0%} |" in PAGE
    labels = LABELS.get_group(name)
    assert [changed[id] for id in labels["id"]] == list(labels["output_digest"])
