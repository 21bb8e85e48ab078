"""An output folder also holds the user's own files, other studies, and links to a larger disk."""

import shutil

from support import ROOT, cli, start

from perturbqa.study.store import read_manifest


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_publishing_to_a_link_keeps_the_link_and_every_record(finished, tmp_path):
    cli("publish", finished, "--to", tmp_path / "results")
    (tmp_path / "link").symlink_to(tmp_path / "results")
    assert cli("publish", finished, "--to", tmp_path / "link", "--label", "Again.").exit_code == 0
    manifest = read_manifest(tmp_path / "results")
    assert (tmp_path / "link").is_symlink() and manifest.label == "Again." and len(manifest.records) > 50
    for name in manifest.records:
        assert (tmp_path / "results" / name).read_bytes() == (finished / "records" / name).read_bytes()


def test_publishing_a_damaged_study_leaves_what_was_published(reopen, tmp_path):
    study = reopen()
    cli("publish", study.out, "--to", tmp_path / "results")
    (tmp_path / "link").symlink_to(tmp_path / "results")
    before = contents(tmp_path / "results")
    (study.store.folder / read_manifest(study.store.folder).records[-1]).write_bytes(b"")
    assert "missing or damaged" in cli("publish", study.out, "--to", tmp_path / "link").stderr
    assert contents(tmp_path / "results") == before


def test_training_again_into_a_linked_checkpoint_folder(reopen, trained, tmp_path):
    study = reopen()
    run = study.run("none")
    folder, elsewhere = study.checkpoint(run), tmp_path / "large disk"
    folder.rename(elsewhere)
    folder.symlink_to(elsewhere)
    before = contents(elsewhere)
    shutil.rmtree(study.store.folder / study.key(run).folder)
    assert reopen().checkpoint(run) == folder and len(trained) == 1
    assert folder.is_symlink() and contents(elsewhere) == before


def test_a_linked_resume_folder_does_not_lose_other_files(reopen, tmp_path):
    study = reopen(seeds=1, checkpoint_steps=1)
    run, elsewhere = study.run("none"), tmp_path / "scratch"
    elsewhere.mkdir()
    (elsewhere / "notes.txt").write_text("precious")
    folder = study.folder.resume_folder(study.key(run))
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(elsewhere)
    study.training(run)
    assert (elsewhere / "notes.txt").read_text() == "precious"


def test_files_beside_a_checkpoint_stay_and_the_run_is_reused(reopen, trained):
    study = reopen()
    run = study.run("none")
    folders = [study.checkpoint(run), study.folder.resume_folder(study.key(run))]
    own = [folder / name for folder in folders for name in ("notes.txt", "my_eval.json", "mine.safetensors")]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("precious")
    assert reopen().checkpoint(run) == folders[0] and not trained
    (folders[0] / "config.json").write_text("edited")
    assert reopen().checkpoint(run) == folders[0] and len(trained) == 1
    assert [path.read_text() for path in folders[0].glob("config.json.*.kept")] == ["edited"]
    assert {path.read_text() for path in own} == {"precious"}


def test_publishing_over_another_study_is_refused(finished, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "book/studies/natural", tmp_path / "book/results")
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    refused = cli("publish", finished)
    assert refused.exit_code == 1 and "preset natural" in refused.stderr and "preset demo" in refused.stderr
    assert contents(tmp_path) == before


def test_a_killed_publish_completes_and_leaves_nothing_over(finished, tmp_path):
    die = "import os; from perturbqa.cli import main; n = iter(range(9)); "
    die += "os.fsync = lambda _: next(n, None) is None and os.kill(os.getpid(), 9); main()"
    killed = start("publish", finished, "--to", tmp_path / "killed", launcher=("-c", die))
    killed.communicate()
    assert killed.returncode == -9 and list(tmp_path.rglob("*.partial"))
    for name in ("killed", "plain"):
        assert cli("publish", finished, "--to", tmp_path / name).exit_code == 0
    assert contents(tmp_path / "killed") == contents(tmp_path / "plain") and len(list(tmp_path.iterdir())) == 2
