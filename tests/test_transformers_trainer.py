"""`EntropyTrainer`, against our own loop and against the equations on padded batches."""

import json
import shutil
import socket
from dataclasses import replace

import datasets
import pandas as pd
import pytest
import torch
from baseline import Baseline
from safetensors.torch import load_file
from support import as_rows, finish, sample, start
from trainer import measure
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, TrainingArguments

from perturbqa import EntropyTrainer, PerturbQAError, locate, predict, register, score
from perturbqa.runs.by_name import trainer_for

EXAMPLES = sample("train")[::9][:7]
ROWS = as_rows(EXAMPLES)
LAMBDAS = {"del_func": 0.3, "del_que": 1.0, "shuf_word": 0.2, "shuf_sent": 0.5, "intact": 0.1}
WINDOWS = {"max_length": 64, "overlap": 8, "max_question_length": 16}  # so that passages need several
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
# One step then subtracts the gradient from the weights.
PLAIN_DESCENT = {"optim": "sgd", "learning_rate": 1.0, "lr_scheduler_type": "constant", "max_grad_norm": 0}


@pytest.fixture
def make_trainer(tiny_model, tmp_path):
    def make(kind="roberta", rows=ROWS, lambdas=LAMBDAS, settings=WINDOWS, options=(), **arguments):
        defaults = {"num_train_epochs": 1, "use_cpu": True, "save_strategy": "no", "disable_tqdm": True, "seed": 3}
        return EntropyTrainer(
            model=AutoModelForQuestionAnswering.from_pretrained(tiny_model(kind), **NO_DROPOUT),
            args=TrainingArguments(str(tmp_path / "out"), **defaults | arguments),
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(tiny_model(kind)),
            lambdas=lambdas,
            settings=settings,
            **dict(options),
        )

    return make


def assert_descended(before, after):
    """`after` holds the weights of `before` less their gradients."""
    gradients = {name: weight.grad for name, weight in before.named_parameters() if weight.grad is not None}
    assert max(gradient.abs().max() for gradient in gradients.values()) > 0.01
    for name, gradient in gradients.items():
        torch.testing.assert_close(before.get_parameter(name) - after[name], gradient, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("kind", "batch", "accumulated"), [("roberta", 7, 1), ("bert", 2, 4), ("roberta", 3, 5)])
def test_its_gradient_and_its_log_are_those_of_our_loop(make_trainer, load_reader, kind, batch, accumulated):
    sizes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulated}
    trainer = make_trainer(kind, logging_steps=1, **sizes, **PLAIN_DESCENT)
    trainer.train()
    reader = load_reader(kind, **WINDOWS)
    assert max(map(len, reader.windows([(x.question, x.context) for x in EXAMPLES]))) > 1
    values, _ = trainer_for(reader, LAMBDAS, 3).backward(EXAMPLES, 0, 0)
    assert_descended(reader.model, trainer.model.state_dict())
    logged = trainer.state.log_history[0]
    assert len(values) == 7 and {name: logged[name] for name in values} == pytest.approx(values, abs=1e-4)


def test_its_gradient_is_that_of_the_equations_on_padded_batches(make_trainer, load_reader):
    lambdas, reader = {"del_que": 1.0, "shuf_word": 0.2}, load_reader()
    trainer = make_trainer(lambdas=lambdas, settings={}, **PLAIN_DESCENT)
    trainer.train()
    Baseline(reader.model, reader.tokenizer, reader.config).backward(EXAMPLES, lambdas, 3, 0)
    assert_descended(reader.model, trainer.model.state_dict())


def test_each_epoch_has_new_draws_and_a_resumed_run_ends_with_the_same_weights(make_trainer, tmp_path):
    drawn = []

    @register
    def numbered(example, rng):
        drawn.append((example.id, rng.random()))
        return f"{drawn[-1][1]} {example.context}"

    arguments = {"num_train_epochs": 2, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    whole = make_trainer(lambdas={"numbered": 1.0}, save_strategy="steps", save_steps=3, **arguments)
    drawn.clear()
    whole.train()
    assert len(set(drawn)) == len(drawn) == 2 * len(EXAMPLES)
    resumed = make_trainer(lambdas={"numbered": 1.0}, **arguments)
    resumed.train(resume_from_checkpoint=str(tmp_path / "out" / "checkpoint-3"))
    assert all(map(torch.equal, whole.model.parameters(), resumed.model.parameters()))


def test_evaluate_gives_exact_match_and_f1_and_predict_needs_no_answers(make_trainer, load_reader):
    reader, asked = load_reader(**WINDOWS), sample("dev")[:4]
    answers = {x.id: x.context[slice(*found.span)] for x, found in zip(asked, predict(reader, asked), strict=True)}
    asked[0] = replace(asked[0], answers=(answers[asked[0].id],), spans=((0, 1),))  # so that the model gets one right
    expected = score(asked, answers)
    sets = {"rows": datasets.Dataset.from_list(as_rows(asked)), "frame": pd.DataFrame(as_rows(asked))}
    trainer = make_trainer(options={"eval_dataset": sets})
    metrics = trainer.evaluate()
    for name in sets:
        assert (metrics[f"eval_{name}_exact_match"], metrics[f"eval_{name}_f1"]) == (25, expected.f1)
    output = trainer.predict(sets["rows"].remove_columns("answers"))
    assert output.predictions == [{"id": name, "prediction_text": text} for name, text in answers.items()]
    assert "test_f1" not in output.metrics


def test_the_best_model_is_chosen_by_f1_in_mixed_precision(make_trainer):
    choosing = {"eval_strategy": "epoch", "save_strategy": "epoch", "metric_for_best_model": "f1"}
    trainer = make_trainer(options={"eval_dataset": ROWS}, bf16=True, load_best_model_at_end=True, **choosing)
    trainer.train()
    assert trainer.reader.hardware.precision == "bf16"
    assert trainer.state.best_metric == trainer.evaluate()["eval_f1"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"options": {"data_collator": print, "eval_examples": ROWS}}, "leave out data_collator, eval_examples"),
        ({"settings": {"learning_rate": 0.1}}, "'learning_rate' is no setting of an EntropyTrainer"),
        ({"lambdas": {"del_qeu": 1}}, "did you mean 'del_que'"),
        ({"rows": [{"input_ids": [1, 2]}]}, "no 'question' among"),
        (
            {"rows": [ROWS[0] | {"context": ROWS[0]["answers"]["text"][0]}]},
            "'shuf_sent' changes none",
        ),
    ],
)
def test_what_it_cannot_honour_is_refused(make_trainer, given, message):
    with pytest.raises(PerturbQAError, match=message):
        make_trainer(**given)


RUN = """
import json, sys, perturbqa, transformers
folder, out, (rows, lambdas, settings, model, arguments) = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
trainer = perturbqa.EntropyTrainer(
    transformers.AutoModelForQuestionAnswering.from_pretrained(folder, **model),
    transformers.TrainingArguments(out, use_cpu=True, ddp_backend="gloo", ddp_timeout=60, **arguments),
    processing_class=transformers.AutoTokenizer.from_pretrained(folder),
    train_dataset=rows, lambdas=lambdas, settings=settings,
)
trainer.train()
trainer.save_model()
print(trainer.accelerator.num_processes, trainer.evaluate(rows)["eval_f1"])
"""


@pytest.mark.slow
def test_two_processes_give_the_gradient_of_one(tiny_model, load_reader, monkeypatch, tmp_path):
    examples = sample("train")[::7][:8]
    arguments = PLAIN_DESCENT | {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    given = json.dumps([as_rows(examples), LAMBDAS, WINDOWS, NO_DROPOUT, arguments | {"max_steps": 1, "seed": 3}])
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], "WORLD_SIZE": 2}
    reader, processes = load_reader("bert", **WINDOWS), []
    trainer_for(reader, LAMBDAS, 3).backward(examples, 0, 0)
    for rank in (0, 1):
        for name, value in (shared | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": 2}).items():
            monkeypatch.setenv(name, str(value))
        processes.append(start(tiny_model("bert"), tmp_path, given, launcher=["-c", RUN]))
    try:
        first, second = (finish(process)[0].split()[-2:] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert first == second and first[0] == "2"
    assert_descended(reader.model, load_file(tmp_path / "model.safetensors"))


def test_the_benchmark_finds_the_positions_that_are_saved(tmp_path, tiny_model):
    computed = []

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 1000:  # of words, not of places
            computed.append(inputs[0].numel())

    shutil.copy(locate("sample_dev"), tmp_path / "dev-v1.1.json")
    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        result = measure(tmp_path, str(tiny_model("roberta")), 1, 1, 4, clock=lambda: sum(computed))
    assert result["trainer_vs_padded"] > 2
