"""We delete or replace only what we wrote, and nothing old is harmed until its replacement is whole."""

import os
import re
from pathlib import Path

import pytest

from perturbqa import PerturbQAError
from perturbqa.files import by_its_name, filling, remove_matching, write_bytes


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "a").write_text("precious")
    return tmp_path / "old"


def test_a_file_is_replaced_only_if_its_writer_knows_it(old):
    for is_ours in (None, lambda path: path.read_text() == "ours"):
        with pytest.raises(PerturbQAError, match="a exists and would be lost"):
            write_bytes(old / "a", b"new", is_ours)
    write_bytes(old / "a", b"precious")  # loses nothing
    assert list(old.iterdir()) == [old / "a"] and (old / "a").read_text() == "precious"
    write_bytes(old / "a", b"new", by_its_name)
    assert (old / "a").read_text() == "new"


def test_removing_leaves_other_files_and_whatever_is_linked(tmp_path, old):
    folder = tmp_path / "mixed"
    folder.mkdir()
    (folder / "our_folder").symlink_to(old)
    (folder / "our_file").symlink_to(old / "a")
    (folder / "our_hard").hardlink_to(old / "a")
    (folder / "notes").write_text("mine")
    remove_matching(folder, re.compile("our_.*"))
    assert list(folder.iterdir()) == [folder / "notes"] and (old / "a").read_text() == "precious"


def test_filling_a_linked_folder_keeps_what_was_in_the_way(tmp_path, old):
    (tmp_path / "link").symlink_to(old)
    with filling(tmp_path / "link") as new:
        (new / "a").write_text("new")
        assert (old / "a").read_text() == "precious"
    assert (tmp_path / "link").is_symlink() and (old / "a").read_text() == "new"
    assert [path.read_text() for path in old.glob("a.*.kept")] == ["precious"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "old"]


@pytest.mark.parametrize("failing", [(os, "fsync"), (Path, "replace")])
def test_a_replacement_that_fails_leaves_the_old_file(old, monkeypatch, failing):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(*failing, fail)
    with pytest.raises(PerturbQAError, match="Cannot write .*a: No space left"):
        write_bytes(old / "a", b"new", by_its_name)
    assert list(old.iterdir()) == [old / "a"] and (old / "a").read_text() == "precious"
