import os
import stat

import pytest
from huggingface_hub import ModelCard
from support import sample

from perturbqa import PerturbQAError, Reader, train

SETTINGS = {"batch_size": 2, "epochs": 1, "checkpoint_steps": 1}


@pytest.fixture
def trained(load_reader):
    reader = load_reader(**SETTINGS)
    train(reader, sample("train")[:3], {"del_que": 0.25}, seed=7)
    return reader


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_every_file_is_as_readable_as_the_umask_allows(load_reader, tmp_path, umask, mode):
    reader, before = load_reader(**SETTINGS), os.umask(umask)
    try:
        train(reader, sample("train")[:2], {}, checkpoint_folder=tmp_path / "resume")
        reader.save(str(tmp_path / "final"))
    finally:
        assert os.umask(before) == umask
    assert len(list(tmp_path.glob("*/*.safetensors"))) == 2
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("*/*")} == {mode}


def test_the_card_says_how_the_model_was_made_and_no_file_names_a_folder(trained, tmp_path, tmp_path_factory):
    trained.save(tmp_path, data=str(tmp_path / "private" / "questions.csv"))
    card = ModelCard.load(tmp_path / "README.md")
    for fact in ("base_model: tiny-roberta", "data: questions.csv", "examples: 3", "del_que: 0.25", "seed: 7"):
        assert f"{fact}\n" in card.text
    assert (card.data.pipeline_tag, card.data.base_model) == ("question-answering", None)
    folder = str(tmp_path_factory.getbasetemp()).encode()
    assert [file.name for file in tmp_path.iterdir() if folder in file.read_bytes()] == []


def test_names_on_the_hub_stay_whole_and_a_path_that_looks_like_one_does_not(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained.model.name_or_path = "someone/tiny"
    trained.save("hub", data="someone/questions:train")
    card = ModelCard.load(tmp_path / "hub" / "README.md")
    assert card.data.base_model == "someone/tiny" and "data: someone/questions:train\n" in card.text
    (tmp_path / "someone" / "tiny").mkdir(parents=True)
    trained.save("local")
    assert "someone" not in (tmp_path / "local" / "README.md").read_text()


def test_our_own_card_is_replaced_and_lists_each_training(trained, tmp_path):
    trained.save(tmp_path)
    train(trained, sample("train")[:2], {"shuf_word": 3})
    trained.save(tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert card.index("del_que: 0.25") < card.index("shuf_word: 3")
    Reader.load(tmp_path, trained.config).save(tmp_path)
    assert (tmp_path / "README.md").read_text() == card


@pytest.mark.parametrize("edit", [lambda _: b"Mine, in Latin-1: \xe9", lambda card: card.replace(b"# An", b"# My")])
def test_a_readme_that_the_user_wrote_or_edited_stays(trained, tmp_path, capsys, edit):
    trained.save(tmp_path)
    (tmp_path / "README.md").write_bytes(theirs := edit((tmp_path / "README.md").read_bytes()))
    (tmp_path / "model.safetensors").unlink()
    trained.save(tmp_path)
    assert (tmp_path / "README.md").read_bytes() == theirs and (tmp_path / "model.safetensors").exists()
    assert "no model card is written" in capsys.readouterr().err


def test_a_file_in_the_folders_place_is_named(trained, tmp_path):
    (tmp_path / "model").write_text("mine")
    with pytest.raises(PerturbQAError, match="model: it is a file, not a folder"):
        trained.save(tmp_path / "model")
