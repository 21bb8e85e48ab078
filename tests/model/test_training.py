import copy
import math
from dataclasses import replace

import pytest
import torch
from baseline import Baseline
from support import example, sample
from tiny_models import WINDOWS, gradient, mixed_examples, relative_error

from perturbqa import PerturbQAError, predict, train
from perturbqa.perturbations.view import View
from perturbqa.runs.by_name import trainer_for

LAMBDAS = {"del_func": 1.0, "del_que": 5.0, "shuf_word": 0.5, "shuf_sent": 0.1}


@pytest.mark.parametrize(("kind", "stand_ins"), [("roberta", 8), ("bert", None), ("distilbert", None), ("mpnet", 8)])
@pytest.mark.parametrize("budget", [1, 400, 100_000])
def test_loss_and_gradient_equal_one_padded_batch_per_term(load_reader, kind, stand_ins, budget):
    reader = load_reader(kind, pad_stand_ins=stand_ins, token_budget=budget, **WINDOWS)
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    expected = reference.backward(mixed_examples(), LAMBDAS, seed=3, epoch=1)
    values, counts = trainer_for(reader, LAMBDAS, seed=3).backward(mixed_examples(), epoch=1, number=0)
    assert values["loss"] == pytest.approx(expected, abs=1e-4)
    assert relative_error(gradient(reader.model), gradient(reference.model)) < 1e-4
    assert (counts["unchanged/shuf_sent"], counts["unchanged/del_que"]) == (1, 0)


def test_random_stand_ins_estimate_berts_gradient_without_a_fixed_bias(load_reader):
    reader = load_reader("bert")
    examples, lambdas = sample("train")[:2], {"del_que": 1.0}
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    reference.backward(examples, lambdas, 0, 0)
    trainer, draws = trainer_for(reader, lambdas, 0), []
    for epoch in range(60):
        trainer.backward(examples, epoch, 0)
        draws.append(gradient(reader.model))
    single, mean = (relative_error(g, gradient(reference.model)) for g in (draws[0], torch.stack(draws).mean(0)))
    assert mean < single / 3


def test_a_whole_run_follows_the_papers_recipe(load_reader):
    """Two epochs with a short last batch, against AdamW with transformers' linear schedule."""
    from random import Random

    from transformers import get_linear_schedule_with_warmup

    reader = load_reader(batch_size=3, epochs=2, learning_rate=1e-3, **WINDOWS)
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    schedule = get_linear_schedule_with_warmup(reference.optimizer, 0, 6)
    examples, losses, rates = mixed_examples(), [], []
    for epoch in range(2):
        order = Random(f"7/{epoch}").sample(examples, len(examples))
        for first in (0, 3, 6):
            rates.append(schedule.get_last_lr()[0])
            losses.append(reference.step(order[first : first + 3], LAMBDAS, 7, epoch))
            schedule.step()
    history = train(reader, examples, LAMBDAS, seed=7)
    assert history.curves["learning_rate"] == pytest.approx(rates)
    assert history.curves["loss"] == pytest.approx(losses, abs=1e-3)


def test_the_entropy_term_raises_entropy_on_its_perturbation(load_reader):
    examples, entropies = sample("train")[:8], {}
    for name, lambdas in (("none", {}), ("del_que", {"del_que": 5.0})):
        reader = load_reader(batch_size=8, epochs=25, learning_rate=5e-3)
        train(reader, examples, lambdas)
        perturbed = [View("del_que")(e).example for e in examples]
        entropies[name] = sum(p.output.entropy for p in predict(reader, perturbed)) / len(examples)
    assert entropies["del_que"] > entropies["none"] + 2


def test_entropy_over_context_covers_context_tokens_only(load_reader):
    reader, item = load_reader(entropy_over="context"), sample("train")[0]
    encoded = reader.tokenizer([""], [item.context], return_tensors="pt")
    inside = [index for index, part in enumerate(encoded.sequence_ids(0)) if part == 1]
    output = reader.model(**encoded)
    expected = sum(torch.distributions.Categorical(logits=x[0, inside]).entropy() for x in output[:2])
    values, _ = trainer_for(reader, {"del_que": 1.0}, 0).backward([item], 0, 0)
    assert values["entropy/del_que"] == pytest.approx(expected.item(), abs=1e-4)
    assert next(predict(reader, [replace(item, question="")])).output.ceiling == pytest.approx(
        2 * math.log(len(inside))
    )


def test_a_term_without_windows_is_left_out(load_reader):
    values, _ = trainer_for(load_reader(), {"shuf_sent": 1.0}, 0).backward([example("One sentence.", "One")], 0, 0)
    assert values["entropy/shuf_sent"] is None
    assert values["loss"] == values["cross_entropy"]


def test_an_answer_that_fits_no_window_is_counted(load_reader):
    context = " ".join(e.context for e in sample("train")[:5])
    _, counts = trainer_for(load_reader(**WINDOWS), {}, 0).backward([example(context, context[100:-100].strip())], 0, 0)
    assert counts["answers_in_no_window"] == 1


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_keeps_the_head_in_fp32_and_trains(load_reader, precision):
    settings = {"batch_size": 2, "epochs": 8, "learning_rate": 2e-3}
    exact = train(load_reader(**settings), sample("train")[:2], {"del_que": 1.0})
    reader, seen = load_reader(precision=precision, **settings), set()
    reader.model.qa_outputs.register_forward_hook(lambda _, __, logits: seen.add(("head", logits.dtype)))
    reader.model.roberta.encoder.layer[0].output.dense.register_forward_hook(
        lambda _, __, x: seen.add(("body", x.dtype))
    )
    mixed = train(reader, sample("train")[:2], {"del_que": 1.0})
    assert seen == {("head", torch.float32), ("body", torch.bfloat16 if precision == "bf16" else torch.float16)}
    assert mixed.curves["loss"][0] == pytest.approx(exact.curves["loss"][0], abs=0.05)
    assert mixed.curves["loss"][-1] < mixed.curves["loss"][0] - 1


def test_running_out_of_memory_shrinks_the_budget_and_keeps_the_gradient(load_reader):
    roomy, tight = load_reader(token_budget=4096), load_reader(token_budget=4096)
    calls = []

    def limit(_, __, inputs):
        calls.append(inputs["input_ids"].numel())
        if len(calls) > 1 and calls[-1] > 500:  # the first pass succeeds, so its gradient must be discarded
            raise torch.OutOfMemoryError

    tight.model.register_forward_pre_hook(limit, with_kwargs=True)
    for reader in (roomy, tight):
        trainer_for(reader, LAMBDAS, 0).backward(sample("train")[:12], 0, 0)
    assert tight.hardware.token_budget <= 512
    assert relative_error(gradient(tight.model), gradient(roomy.model)) < 1e-5


def test_too_little_memory_for_one_window_is_an_error(load_reader):
    def fail(*_):
        raise torch.OutOfMemoryError

    reader = load_reader()
    reader.model.register_forward_pre_hook(fail)
    with pytest.raises(PerturbQAError, match="one window at a time"):
        train(reader, sample("train")[:2], {})


def test_a_non_finite_loss_stops_the_run_with_its_step_and_settings(load_reader):
    reader = load_reader(batch_size=1, learning_rate=1e30)
    with pytest.raises(PerturbQAError, match=r"not finite at step 2 .*seed 4.*'del_que': 1.0.*learning_rate 1e\+30"):
        train(reader, sample("train")[:4], {"del_que": 1.0}, seed=4)


def test_only_the_top_layers_and_the_head_train(load_reader):
    reader = load_reader(trainable_layers=1, epochs=1)
    before = copy.deepcopy(reader.model.state_dict())
    train(reader, sample("train")[:4], {})
    changed = {name for name, value in reader.model.state_dict().items() if not value.equal(before[name])}
    assert {"qa_outputs.weight", "roberta.encoder.layer.1.output.dense.weight"} <= changed
    assert all(name.startswith(("qa_outputs", "roberta.encoder.layer.1.")) for name in changed)


def test_a_checkpoint_folder_keeps_other_files_and_refuses_another_run(load_reader, tmp_path):
    (tmp_path / "step-notes.txt").write_text("mine")
    settings, examples = {"batch_size": 1, "epochs": 1, "checkpoint_steps": 1}, sample("train")[:4]
    train(load_reader(**settings), examples, {}, checkpoint_folder=tmp_path)
    assert sorted(path.stem for path in tmp_path.iterdir())[::2] == ["step-00000003", "step-00000004", "step-notes"]
    with pytest.raises(PerturbQAError, match="a run with other data or settings"):
        train(load_reader(**settings), examples, {"del_que": 1.0}, checkpoint_folder=tmp_path)


def test_an_example_without_a_span_is_refused_before_the_first_step(load_reader):
    with pytest.raises(PerturbQAError, match="'q' has no answer span"):
        train(load_reader(), [*sample("train"), example("No answer here.")], {})
