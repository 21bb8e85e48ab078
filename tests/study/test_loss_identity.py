"""An edit of the loss gives new keys to just the records that it shapes."""

import subprocess
import sys

import pytest

from perturbqa import Study, Test
from perturbqa.model import losses, training
from perturbqa.study import loss_identity
from perturbqa.study.grid import Grid

LOSSES, TRAINING = (file.read_text("utf-8") for file in loss_identity.SOURCE_FILES)


def edit_losses(monkeypatch, old, new):
    assert old in LOSSES + TRAINING
    exec(LOSSES.replace(old, new), equations := {})
    for name in ("cross_entropy", "entropy", "objective"):
        monkeypatch.setattr(losses, name, equations[name])
    exec(TRAINING.replace(old, new), loop := {})
    monkeypatch.setattr(training, "loss", loop["loss"])


def keys_of(study):
    jobs = {name: study.job(name, tests=[Test("sample_dev")]) for name in ("none", "all", "untrained")}
    runs = {name: study.keys.training(job.run, {"del_que": 0.1} if name == "all" else {}) for name, job in jobs.items()}
    scores = {f"scores of {name}": study.keys.evaluation(run, jobs[name].tests[0]) for name, run in runs.items()}
    return runs | scores


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("means[0] - (", "means[0] + (", {"all", "scores of all"}),
        ("lambdas * means[1:]", "lambdas * means[1:].detach()", {"all", "scores of all"}),
        ("return -log_p.gather", "return -0.5 * log_p.gather", {"none", "all", "scores of none", "scores of all"}),
        ("return -(weights", "return (weights", {"all", "scores of none", "scores of all", "scores of untrained"}),
        ("doubts = entropies", "doubts = entropies.clamp(max=5)", {"all", "scores of all"}),
        ("objective(term_means", "objective(2 * term_means", {"none", "all", "scores of none", "scores of all"}),
        ("(lambdas * means[1:]).sum()", "means[1:] @ lambdas", set()),
    ],
)
def test_an_edit_changes_the_keys_of_what_it_shapes(tiny_settings, tmp_path, monkeypatch, old, new, changed):
    study = Study(out=tmp_path, **tiny_settings)
    before = keys_of(study)
    assert not any("loss" in key.inputs for key in before.values())
    edit_losses(monkeypatch, old, new)
    assert {name for name, key in keys_of(study).items() if key.name != before[name].name} == changed


def test_a_published_study_is_read_as_it_was_made_whatever_the_loss_is_now(tiny_settings, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        edit_losses(patch, "means[0] - (", "means[0] + (")
        study = Study(out=tmp_path, **tiny_settings | {"search": [], "seeds": 0})
        job = study.job("del_que", tests=[Test("sample_dev")])
        study.complete_all(Grid(study, [job]))
        assert Study("published").is_done(Study("published").job("all"))
    stored = Study(study.store.folder)
    assert stored.is_done(stored.job("del_que", tests=[Test("sample_dev")])) and not study.is_done(job)


def test_todays_loss_is_known_without_torch(tiny_model, tmp_path):
    assert loss_identity.loss_departures() == {}
    assert loss_identity.source_digest() == loss_identity.PAPERS_SOURCE, "after tidying, give it the new digest"
    study = f"perturbqa.Study(out={str(tmp_path)!r}, models={str(tiny_model('bert'))!r})"
    code = f"import perturbqa, sys; study = {study}; study.key(study.run('none')); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
