"""Nothing old is harmed until its replacement is whole, and no link is followed to empty what it points to."""

import os
import shutil
from pathlib import Path

import pytest

from perturbqa import PerturbQAError
from perturbqa.files import remove, replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "a").write_text("precious")
    return tmp_path / "old"


def test_removing_leaves_whatever_is_linked(tmp_path, old):
    folder = tmp_path / "doomed"
    folder.mkdir()
    (folder / "to_folder").symlink_to(old)
    (folder / "to_file").symlink_to(old / "a")
    (folder / "hard").hardlink_to(old / "a")
    (tmp_path / "link").symlink_to(old)
    remove(folder)
    remove(tmp_path / "link")
    assert list(tmp_path.iterdir()) == [old] and (old / "a").read_text() == "precious"


def test_a_linked_folder_is_replaced_where_it_lies(tmp_path, old):
    (tmp_path / "link").symlink_to(old)
    with replacing(tmp_path / "link") as new:
        new.mkdir()
        (new / "b").write_text("new")
        assert (old / "a").read_text() == "precious"
    assert (tmp_path / "link").is_symlink() and list(old.iterdir()) == [old / "b"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "old"]


@pytest.mark.parametrize("failing", [(os, "fsync"), (Path, "replace")])
def test_a_replacement_that_fails_leaves_the_old_folder(tmp_path, old, monkeypatch, failing):
    def fail(*_):
        raise OSError(28, "No space left on device")

    with pytest.raises(PerturbQAError, match="Cannot write .*old: No space left"), replacing(old) as new:
        shutil.copytree(old, new)
        monkeypatch.setattr(*failing, fail)
    assert list(tmp_path.iterdir()) == [old] and (old / "a").read_text() == "precious"
