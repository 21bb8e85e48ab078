"""What the loop leaves to accelerate, and what it does beside it."""

import gc
import sys
import threading
import weakref
from contextlib import suppress
from unittest.mock import Mock

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import LoggerType
from support import as_options, cli, sample
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_models import gradient, same_weights

from perturbqa import PerturbQAError, Study, register, train
from perturbqa.model import training
from perturbqa.model.training import Trainer
from perturbqa.runs import trackers
from perturbqa.runs.by_name import trainer_for

SETTINGS = {"batch_size": 2, "epochs": 1, "learning_rate": 1e-3, "dropout": True}
EXAMPLES = sample("train")[:6]
LAMBDAS = {"shuf_word": 1.0}


def test_the_next_step_is_prepared_while_this_one_runs(load_reader, monkeypatch):
    ready, prepare, take = [threading.Event() for _ in range(3)], Trainer.prepare, Trainer.step
    prepared, ahead = [], []

    def noting(self, examples, epoch, number):
        step = prepare(self, examples, epoch, number)
        prepared.append(number)
        ready[number].set()
        return step

    def waiting(self, step, rate):
        number = len(ahead)
        assert ready[min(number + 1, 2)].wait(60)
        ahead.append(max(prepared) - number)
        return take(self, step, rate)

    monkeypatch.setattr(Trainer, "prepare", noting)
    monkeypatch.setattr(Trainer, "step", waiting)
    train(load_reader(**SETTINGS), EXAMPLES, LAMBDAS)
    assert (prepared, ahead) == ([0, 1, 2], [1, 1, 0])


@pytest.mark.parametrize("workers", [0, 2])
def test_preparing_ahead_changes_no_weight(load_reader, monkeypatch, workers):
    ahead, in_turn = load_reader("bert", **SETTINGS), load_reader("bert", **SETTINGS)
    ahead.hardware.workers = workers
    train(ahead, EXAMPLES, LAMBDAS)
    monkeypatch.setattr(training, "ahead", lambda prepare, steps, *_: (prepare(step) for step in steps))
    train(in_turn, EXAMPLES, LAMBDAS)
    assert same_weights(ahead, in_turn)


def test_an_error_in_the_next_step_is_raised_in_its_turn_and_leaves_no_thread(load_reader, monkeypatch, tmp_path):
    perturb, calls = training.perturb, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise PerturbQAError("the second step")
        return perturb(*arguments)

    monkeypatch.setattr(training, "perturb", failing)
    with pytest.raises(PerturbQAError, match="the second step"):
        train(load_reader(**SETTINGS, checkpoint_steps=1), EXAMPLES, LAMBDAS, 0, tmp_path)
    gc.collect()
    assert [path.stem for path in tmp_path.glob("*.safetensors")] == ["step-00000001"]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")]


def test_a_users_function_stays_on_the_main_thread(load_reader):
    threads = set()

    @register
    def mine(example, rng):
        threads.add(threading.current_thread())
        return example.context[5:]

    train(load_reader(**SETTINGS), EXAMPLES, {"mine": 1.0, **LAMBDAS})
    assert threads == {threading.current_thread()}


def scalars(folder):
    events = EventAccumulator(str(folder / "perturbqa")).Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def test_tensorboard_has_each_step_while_the_run_goes(load_reader, tmp_path, monkeypatch):
    step, logged = Trainer.step, []

    def peeking(*arguments):
        logged.append(len(scalars(tmp_path).get("loss", ())))
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", peeking)
    history = train(load_reader(**SETTINGS, report_to="tensorboard"), EXAMPLES, LAMBDAS, log_folder=tmp_path)
    assert logged == [0, 1, 2] and scalars(tmp_path).keys() == history.curves.keys()
    for name, curve in history.curves.items():
        assert scalars(tmp_path)[name] == pytest.approx(dict(enumerate(curve, 1)))


def test_a_study_logs_each_run_apart_and_under_the_same_key(tmp_path, tiny_settings):
    study, quiet = (Study(out=tmp_path, **tiny_settings, report_to=names) for names in ("tensorboard", "[]"))
    run = study.run("del_que")
    curve = study.training(run).curves["entropy/del_que"]
    logged = scalars(tmp_path / "logs" / quiet.key(run).folder)["entropy/del_que"]
    assert list(logged.values()) == pytest.approx(curve)


def test_wandb_gets_the_settings_and_one_run_across_a_resume(load_reader, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := Mock())
    monkeypatch.setattr("accelerate.tracking._available_trackers", [LoggerType.WANDB])
    private = {"train_data": str(tmp_path / "mine.csv"), "models": f"{tmp_path / 'mine'},someone/tiny"}

    def run(folder):
        reader = load_reader(**SETTINGS, **private, report_to="wandb", checkpoint_steps=1)
        train(reader, EXAMPLES, LAMBDAS, 5, tmp_path / folder)
        return wandb.init.call_args.kwargs

    log = wandb.init.return_value.log
    log.side_effect = [None, KeyboardInterrupt, *[None] * 5]
    with pytest.raises(KeyboardInterrupt):
        run("first")
    interrupted, resumed, anew = wandb.init.call_args.kwargs, run("first"), run("second")
    assert interrupted["id"] == resumed["id"] != anew["id"] and resumed["resume"] == "allow"
    assert [call.kwargs["step"] for call in log.call_args_list] == [1, 2, 2, 3, 1, 2, 3]
    expected = {"model": "tiny-roberta", "seed": 5, "lambdas": LAMBDAS, "learning_rate": 1e-3, "train_data": "mine.csv"}
    assert resumed["config"].items() >= expected.items() and resumed["config"]["models"] == ["mine", "someone/tiny"]
    assert str(tmp_path.parent) not in str(resumed)


def test_no_tracker_writes_nothing(load_reader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(load_reader(**SETTINGS), EXAMPLES, {})
    assert not list(tmp_path.iterdir())


def test_a_missing_tracker_stops_the_study_before_it_trains(tmp_path, tiny_settings, monkeypatch):
    monkeypatch.setattr(trackers, "get_available_trackers", lambda: ["tensorboard"])
    monkeypatch.setitem(sys.modules, "wandb", None)
    errors = cli("reproduce", "--out", tmp_path, *as_options(tiny_settings), "--set", "report_to=wandb").stderr
    assert errors.endswith("Error: report_to=wandb needs the package wandb: pip install wandb\n")
    assert "Training" not in errors


def dtypes_in_training(reader):
    seen = set()
    reader.model.roberta.encoder.layer[0].output.dense.register_forward_hook(lambda _, __, x: seen.add(x.dtype))
    train(reader, EXAMPLES[:2], {})
    return seen


def test_one_runs_precision_reaches_neither_the_next_nor_its_own_model(load_reader, monkeypatch):
    monkeypatch.setattr(AcceleratorState, "_shared_state", {})  # the tutorial's own accelerator may have run
    before, half, after = (load_reader(**SETTINGS, precision=name) for name in ("fp32", "bf16", "fp32"))
    assert list(map(dtypes_in_training, (before, half, after))) == [{torch.float32}, {torch.bfloat16}, {torch.float32}]
    assert same_weights(before, after)
    assert "forward" not in vars(half.model) and not AcceleratorState._shared_state


def test_a_users_own_accelerator_and_ours_leave_each_other_alone(load_reader, monkeypatch):
    alone, beside = load_reader(**SETTINGS), load_reader(**SETTINGS)
    train(alone, EXAMPLES, LAMBDAS)
    for state in (AcceleratorState, GradientState):
        monkeypatch.setattr(state, "_shared_state", {})
    own = Accelerator(mixed_precision="bf16", gradient_accumulation_steps=4)
    own.sync_gradients = False  # as in the middle of an accumulation, when a prepared optimizer skips its step
    train(beside, EXAMPLES, LAMBDAS)
    assert same_weights(alone, beside)
    assert (own.mixed_precision, own.gradient_accumulation_steps, own.sync_gradients) == ("bf16", 4, False)


def test_a_launchers_precision_and_accumulation_are_not_ours(load_reader, monkeypatch):
    plain = load_reader(**SETTINGS)
    trainer_for(plain, LAMBDAS, 0).backward(EXAMPLES, 0, 0)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    launched = load_reader(**SETTINGS)
    trainer_for(launched, LAMBDAS, 0).backward(EXAMPLES, 0, 0)
    assert gradient(launched.model).equal(gradient(plain.model))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("fails", [False, True])
def test_a_run_leaves_no_weights_to_the_garbage_collector(load_reader, tmp_path, precision, fails):
    """It runs by the number of Python objects, whatever a GPU holds."""
    gc.disable()
    try:
        reader = load_reader(**SETTINGS, precision=precision, checkpoint_steps=1)
        references = [weakref.ref(thing) for thing in (reader.model, *reader.model.parameters())]
        if fails:
            reader.model.qa_outputs.bias.data.fill_(torch.nan)
        with suppress(PerturbQAError):
            train(reader, EXAMPLES[:4], LAMBDAS, 0, tmp_path)
        assert any(tmp_path.iterdir()) != fails
        del reader
        assert not [reference for reference in references if reference() is not None]
    finally:
        gc.enable()
