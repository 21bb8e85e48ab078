"""A checkpoint folder goes on only with the run that wrote it."""

import os
import shutil
from dataclasses import replace

import pytest
import torch
from support import sample
from tiny_models import same_weights

from perturbqa import PerturbQAError, read, register, train
from perturbqa.model.training import Trainer
from perturbqa.runs import checkpoints

SETTINGS = {"batch_size": 1, "epochs": 1, "checkpoint_steps": 1, "learning_rate": 1e-3}
EXAMPLES = sample("train")[:4]


def test_another_table_of_the_same_length_without_ids_is_refused(load_reader, tmp_path):
    def table(name, answers):
        rows = "".join(f"Who built it?,{answer} built the mill.,{answer}\n" for answer in answers)
        (tmp_path / name).write_text(f"question,context,answer\n{rows}")
        return read(tmp_path / name).examples

    first, second = table("a.csv", ["Ana", "Tom"]), table("b.csv", ["Eve", "Raj"])
    second = [replace(own, id=other.id) for own, other in zip(second, first, strict=True)]  # whatever ids are made up
    train(load_reader(**SETTINGS), first, {}, checkpoint_folder=tmp_path / "run")
    with pytest.raises(PerturbQAError, match="belongs to a run with other examples"):
        train(load_reader(**SETTINGS), second, {}, checkpoint_folder=tmp_path / "run")


def test_the_same_text_with_another_label_is_refused(load_reader, tmp_path):
    train(load_reader(**SETTINGS), EXAMPLES, {}, checkpoint_folder=tmp_path)
    with pytest.raises(PerturbQAError, match="belongs to a run with other examples"):
        train(load_reader(**SETTINGS), [*EXAMPLES[:3], replace(EXAMPLES[3], spans=((0, 2),))], {}, 0, tmp_path)


@pytest.mark.parametrize("layers", [None, 1])
def test_another_model_of_the_same_shape_is_refused_and_left_as_it_is(load_reader, tmp_path, layers):
    train(load_reader(**SETTINGS, trainable_layers=layers), EXAMPLES, {}, checkpoint_folder=tmp_path)
    other, untouched = (load_reader(**SETTINGS, trainable_layers=layers) for _ in range(2))
    with torch.no_grad():
        for reader in (other, untouched):
            reader.model.roberta.encoder.layer[0].output.dense.weight[0, 0] += 1e-3
    with pytest.raises(PerturbQAError, match="belongs to a run with another model"):
        train(other, EXAMPLES, {}, checkpoint_folder=tmp_path)
    assert same_weights(other, untouched)


def test_an_edited_perturbation_or_another_setting_of_one_is_refused(load_reader, tmp_path):
    for cut in (10, 11):

        @register
        def mine(example, rng, cut=cut):
            return example.context[cut:]

        if cut == 10:
            train(load_reader(**SETTINGS), EXAMPLES, {"mine": 1.0}, 0, tmp_path / "own")
    with pytest.raises(PerturbQAError, match="belongs to a run with other perturbations"):
        train(load_reader(**SETTINGS), EXAMPLES, {"mine": 1.0}, 0, tmp_path / "own")
    train(load_reader(**SETTINGS), EXAMPLES, {"shuf_word": 1.0}, 0, tmp_path / "papers")
    with pytest.raises(PerturbQAError, match="belongs to a run with other perturbations"):
        train(load_reader(**SETTINGS, keep_answer=False), EXAMPLES, {"shuf_word": 1.0}, 0, tmp_path / "papers")


def test_after_ctrl_c_the_same_half_trained_reader_goes_on(load_reader, tmp_path, monkeypatch):
    whole, interrupted, step = load_reader(**SETTINGS), load_reader(**SETTINGS), Trainer.step
    train(whole, EXAMPLES, {"del_que": 1.0})

    def stop_after_the_third(self, prepared, rate):
        result = step(self, prepared, rate)
        if prepared.number == 2:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stop_after_the_third)
        train(interrupted, EXAMPLES, {"del_que": 1.0}, 0, tmp_path)
    train(interrupted, EXAMPLES, {"del_que": 1.0}, 0, tmp_path)
    assert same_weights(interrupted, whole)


def test_a_checkpoint_goes_only_once_two_later_ones_are_on_disk(load_reader, tmp_path, monkeypatch):
    """Drive uploads late, so the newest may be lost with the machine. The one before it has had an interval."""
    synced, pruned, fsync, remove = set(), [], os.fsync, checkpoints.remove
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), synced.add(os.fstat(file).st_ino)))

    def checked_remove(path):
        later = [file for file in tmp_path.glob("step-*") if file.stem > path.stem]
        assert len(later) == 4 and {file.stat().st_ino for file in later} <= synced
        pruned.append(path.stem)
        synced.discard(path.stat().st_ino)
        remove(path)

    monkeypatch.setattr(checkpoints, "remove", checked_remove)
    train(load_reader(**SETTINGS), EXAMPLES, {}, checkpoint_folder=tmp_path)
    assert pruned == ["step-00000001"] * 2 + ["step-00000002"] * 2


@pytest.mark.parametrize("lost", ["step-00000004.safetensors", "step-00000004.sha256"])
def test_a_checkpoint_of_which_only_one_file_arrived_gives_way(load_reader, tmp_path, capsys, lost):
    whole, resumed = load_reader(**SETTINGS), load_reader(**SETTINGS)
    train(whole, EXAMPLES, {}, checkpoint_folder=tmp_path / "local")
    shutil.copytree(tmp_path / "local", tmp_path / "drive", ignore=shutil.ignore_patterns(lost))
    train(resumed, EXAMPLES, {}, checkpoint_folder=tmp_path / "drive")
    assert "Resuming after step 3\n" in capsys.readouterr().err and same_weights(resumed, whole)
