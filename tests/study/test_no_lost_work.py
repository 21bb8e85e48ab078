"""Runs that are interrupted, repeated at once, or spread over two processes, against one plain run."""

import errno
import json
import shutil
import signal
import socket
import time

import pytest
import torch
from safetensors.torch import load_file
from support import as_options, cli, dev_job, finish, start

from perturbqa import Study
from perturbqa.model import training
from perturbqa.model.reader import Reader
from perturbqa.runs import checkpoints
from perturbqa.study import evaluation

STEPS = 24


@pytest.fixture(scope="module")
def settings(tiny_settings, tiny_model):
    """BERT, so that random stand-ins are in play beside dropout and shuffles."""
    recipe = {"train_size": 24, "batch_size": 2, "epochs": 2, "checkpoint_steps": 2, "search": "[]"}
    return tiny_settings | recipe | {"models": str(tiny_model("bert"))}


@pytest.fixture(scope="module")
def command(settings):
    return lambda out: ["train", "--condition", "all", "--out", out, *as_options(settings)]


def weights(out):
    (path,) = out.glob("checkpoints/*/*/model.safetensors")
    return path.read_bytes()


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """As in the processes that the tests start: the number of threads changes the order of sums."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, command, _one_thread):
    out = tmp_path_factory.mktemp("plain")
    cli(*command(out))
    return weights(out)


def fail_at(monkeypatch, owner, name, call, error):
    original, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == call:
            raise error
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)
    return calls


def test_kill_9_and_ctrl_c_lose_only_the_steps_since_a_checkpoint(tmp_path, command, uninterrupted):
    for stop, step in ((signal.SIGKILL, 4), (signal.SIGINT, 10)):
        # A test runner that was started in the background passes on its deafness to Ctrl-C.
        process = start(*command(tmp_path), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while not list(tmp_path.glob(f"resume/*/*/step-{step:08d}.safetensors")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(stop)
        errors = process.communicate()[1]
        assert "Traceback" not in errors and ("Interrupted" in errors) == (stop == signal.SIGINT)
        assert (
            1 <= len(list(tmp_path.glob("resume/*/*/*.safetensors"))) <= 3
        )  # the oldest goes only after the newest is there
    assert "Resuming after step" in cli(*command(tmp_path)).stderr
    assert weights(tmp_path) == uninterrupted
    assert not list(tmp_path.glob("resume/*/*")) and not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(
    ("owner", "name", "call", "resumed"), [(checkpoints, "save_file", 7, 12), (Reader, "save", 1, STEPS)]
)
def test_a_full_disk_is_an_error_and_the_run_goes_on_later(
    tmp_path, command, uninterrupted, monkeypatch, owner, name, call, resumed
):
    fail_at(monkeypatch, owner, name, call, OSError(errno.ENOSPC, "No space left on device"))
    failed = cli(*command(tmp_path))
    assert failed.exit_code == 1 and "No space left on device" in failed.stderr.splitlines()[-1]
    assert f"Resuming after step {resumed}\n" in cli(*command(tmp_path)).stderr
    assert weights(tmp_path) == uninterrupted


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, command, uninterrupted, monkeypatch):
    fail_at(monkeypatch, training.Trainer, "step", 16, KeyboardInterrupt())
    assert cli(*command(tmp_path)).exit_code == 130
    (newest,) = tmp_path.glob("resume/*/*/step-00000014.safetensors")
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    errors = cli(*command(tmp_path)).stderr
    assert f"{newest} is damaged" in errors and "Resuming after step 12\n" in errors
    assert weights(tmp_path) == uninterrupted


def test_checkpoints_by_time_resume_the_loss_scale_too(tmp_path, command, monkeypatch):
    changes = as_options({"checkpoint_steps": "null", "checkpoint_minutes": 1e-9, "precision": "fp16", "train_size": 6})
    cli(*command(tmp_path / "plain"), *changes, "--no-evaluate")
    fail_at(monkeypatch, training.Trainer, "step", 5, KeyboardInterrupt())
    cli(*command(tmp_path), *changes, "--no-evaluate")
    assert "Resuming after step 4\n" in cli(*command(tmp_path), *changes, "--no-evaluate").stderr
    assert weights(tmp_path) == weights(tmp_path / "plain")


def test_evaluation_resumes_with_the_next_test_set(tmp_path, command, monkeypatch):
    calls = fail_at(monkeypatch, evaluation, "evaluate", 4, KeyboardInterrupt())
    cli(*command(tmp_path))
    assert "Training" not in cli(*command(tmp_path)).stderr
    assert len(calls) == 8 + 1  # five dev views and three other sets, and the one that was cut off


def test_two_commands_on_one_folder_train_once(tmp_path, command, uninterrupted):
    results = [finish(process) for process in [start(*command(tmp_path)), start(*command(tmp_path))]]
    assert results[0][0] == results[1][0]
    assert sum(errors.count("Training tiny-bert") for _, errors in results) == 1
    assert weights(tmp_path) == uninterrupted


def test_two_processes_match_one(tmp_path, settings, tiny_model):
    model = shutil.copytree(tiny_model("bert"), tmp_path / "no-dropout")
    shape = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(
        json.dumps(shape | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0})
    )
    # The last batch has one example, so one process has nothing to do. Five questions do not split evenly either.
    own = settings | {"models": str(model), "train_size": 7, "batch_size": 3, "eval_size": 5}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without a GPU, accelerate starts several processes only under this flag.
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2", f"--main_process_port={port}"]
    arguments = ["train", "--condition", "all", "--out", tmp_path / "two", *as_options(own)]
    output, _ = finish(start(*arguments, launcher=[*launcher, "-m", "perturbqa"]))

    one, two = (Study(out=tmp_path / name, **own) for name in ("one", "two"))
    run = one.run("all")
    assert two.training(run).provenance.hardware.startswith("2 x") and output == f"{two.checkpoint(run)}\n"
    assert two.training(run).counts == one.training(run).counts
    assert two.training(run).curves["learning_rate"] == one.training(run).curves["learning_rate"]
    assert two.training(run).curves["loss"] == pytest.approx(one.training(run).curves["loss"], abs=1e-4)
    first, second = (load_file(study.checkpoint(run) / "model.safetensors") for study in (one, two))
    name = "bert.encoder.layer.0.output.dense.weight"
    torch.testing.assert_close(second[name], first[name], rtol=0, atol=1e-6)
    for test in dev_job(one, "all").tests:
        rows, expected = two.evaluation(run, test).rows, one.evaluation(run, test).rows
        assert (rows.id, rows.start, rows.end) == (expected.id, expected.start, expected.end)
