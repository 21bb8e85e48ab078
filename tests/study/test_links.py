"""Output folders often hold links to a larger disk."""

import shutil

from support import cli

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
    folder = study.ledger.resume_folder(study.key(run))
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(elsewhere)
    study.training(run)
    assert (elsewhere / "notes.txt").read_text() == "precious"
