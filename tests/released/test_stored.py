"""What the releases a54b8a0 and 698afae wrote still opens, whole."""

import gzip
import json
import re
from pathlib import Path

import pytest
from support import cli
from write_stored import SETTINGS, frame_digests, train_directly

from perturbqa import Study

# The steps of the changelog, for a study that counted on the defaults of its time.
AS_IT_WAS = {
    "plugins": "mine.py",
    "lambdas.backwards": 1,
    "perturbations": "del_func,del_que,shuf_word,shuf_sent,backwards",
}
PARAMETERS = {"parameters": {"reference_models": "model", "tokenizers": "model"}}
only_the_first = pytest.mark.parametrize("release", ["a54b8a0"], indirect=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "place"),
    [("published", "results"), ("published/minilm", "studies/minilm"), ("published/natural", "studies/natural")],
)
def test_a_folder_that_a_release_published_gives_the_same_rows(frames, from_history, preset, place):
    folder = from_history("698afae", "book") / "book" / place
    changed = {"headline": None} if preset == "published/natural" else {}  # it had one of the three treatments
    assert frame_digests(folder) | changed == frames[preset] | changed


def test_a_stored_study_gives_the_same_rows_from_every_record_without_its_plugin_or_model(release, frames):
    Path("mine.py").unlink()
    Path("model").rename("moved")
    assert frame_digests("study/records") == frames[release]
    study = Study("study/records")
    study.complete_all()
    assert study.store.names_read == set(study.manifest.records)


@only_the_first
def test_an_output_folder_goes_on_with_no_new_work_and_its_records_are_left_as_they_were(frames, release):
    before = {path: path.read_bytes() for path in Path("study").rglob("*.gz")}
    study = Study(out="study", **SETTINGS | AS_IT_WAS | PARAMETERS)
    study.complete_all()
    assert "worker" not in vars(study.folder) and len(study.store.names_read) == len(before)
    assert {path: path.read_bytes() for path in Path("study").rglob("*.gz")} == before
    assert frame_digests("study/records") == frames[release]  # now through a new manifest


def test_a_half_done_checkpoint_goes_on_to_the_same_end(expected, capsys):
    curves = train_directly(Path("half_done")).curves
    assert "Resuming after step 4\n" in capsys.readouterr().err
    assert curves.keys() == expected["curves"].keys()
    for name, values in expected["curves"].items():
        assert curves[name][:4] == values[:4] and curves[name] == pytest.approx(values, abs=1e-4)


def test_a_run_from_the_start_has_the_same_curves(expected):
    """To 1e-4, as CPUs round differently. `test_same_weights.py` compares bits on one machine."""
    curves = train_directly(None).curves
    for name, values in expected["curves"].items():
        assert curves[name] == pytest.approx(values, abs=1e-4)


def test_an_interrupted_study_resumes(expected, capsys):
    study = Study(out="interrupted", **SETTINGS)
    assert len(study.training(study.run("del_func")).curves["loss"]) == 6
    assert "Resuming after step 4\n" in capsys.readouterr().err


def test_a_human_evaluation_folder_gives_the_same_scores_and_is_the_same_study(expected):
    scores = json.loads(cli("human", "score", "human", "human/answers.csv", "--json").stdout)
    for view, own in expected["human"].items():  # two tasks now get the wide interval that they justify
        assert scores[view].items() >= {key: value for key, value in own.items() if "interval" not in key}.items()
    assert cli("human", "export", "sample_dev", "--out", "human", "--per-perturbation", "2").exit_code == 0


@only_the_first
def test_a_stored_run_is_bound_to_what_its_plugin_did_when_first_met(release, capsys):
    def is_done():
        study = Study(out="study", **SETTINGS | AS_IT_WAS)
        return study.is_done(study.job("backwards"))

    plugin = Path("mine.py")
    original = plugin.read_text()
    assert is_done() and "Trusting that backwards is as it was" in capsys.readouterr().err
    plugin.write_text(original.replace("split()))", "split())) + '!' * ('probe' not in example.id)"))
    assert not is_done()
    plugin.write_text(original.replace("@perturbqa.register", "@perturbqa.register(version=2)"))
    assert not is_done()
    plugin.write_text(original)
    assert is_done()


def test_a_stored_study_that_names_folders_is_published_without_them(release):
    for path in Path("study/records").rglob("*.json*"):  # as if its model and its data had been given by their paths
        codec = gzip.open if path.suffix == ".gz" else open
        with codec(path, "rt") as file:
            text = file.read()
        text = re.sub(r'(?<=[" ])(?=sample_ood[",])', "/secret/", text)
        with codec(path, "wt") as file:
            file.write(text)
    assert "/secret/" in Path("study/records/manifest.json").read_text()
    assert cli("publish", "study", "--to", "shared").exit_code == 0
    packed = b"".join(gzip.decompress(path.read_bytes()) for path in Path("shared").rglob("*.gz"))
    assert b"secret" not in packed + Path("shared/manifest.json").read_bytes()
    before, after = (
        Study(folder).frame("other_domains").drop(columns="data") for folder in ("study/records", "shared")
    )
    assert len(after) and after.equals(before)
