"""Each entropy term may see a share of a step's examples. On average, the gradient is then the exact one."""

import copy
import math
from collections import Counter
from dataclasses import replace

import pytest
import torch
from baseline import Baseline
from support import sample
from tiny_models import WINDOWS, gradient, mixed_examples, relative_error, same_weights

from perturbqa import PerturbQAError, Study, load_config, train
from perturbqa.runs.by_name import trainer_for

LAMBDAS = {"del_que": 1.0, "shuf_word": 0.5}


def seen(trainer, examples, step, term):
    """The windows of one term, which tell its examples apart."""
    rows = trainer.prepare(examples, 0, step).rows
    return frozenset(tuple(row.window.input_ids) for row in rows if row.term == term)


@pytest.mark.parametrize(("share", "size"), [(0.25, 1), (0.4, 2), (0.01, 1)])
@pytest.mark.parametrize("name", ["shuf_word", "shuf_sent"])
def test_the_mean_over_every_possible_draw_is_the_exact_gradient(load_reader, name, share, size):
    """With a passage of several windows, one that `shuf_sent` leaves out, and shares that do not divide the step."""
    reader, examples = load_reader(entropy_share=share, **WINDOWS), mixed_examples()[-4:]
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    reference.backward(examples, {name: 5.0}, seed=2, epoch=0)
    trainer, gradients = trainer_for(reader, {name: 5.0}, seed=2), []
    for step in {seen(trainer, examples, step, 1): step for step in range(40)}.values():
        trainer.backward(examples, 0, step)
        gradients.append(gradient(reader.model))
    assert len(gradients) == math.comb(4, size)
    assert relative_error(torch.stack(gradients).mean(0), gradient(reference.model)) < 1e-4
    assert min(relative_error(single, gradient(reference.model)) for single in gradients) > 1e-2


def test_draws_are_even_and_follow_from_the_seed_the_step_and_the_term(load_reader):
    reader = load_reader("bert", entropy_share=0.25)
    # Each has a length of its own, which neither perturbation below changes.
    examples = [replace(e, context="the " * n + "end", spans=((0, 3),)) for n, e in enumerate(sample("train")[:4], 1)]

    def draws(seed):
        trainer = trainer_for(reader, LAMBDAS, seed)
        rows = (trainer.prepare(examples, 0, step).rows for step in range(400))
        return [tuple(len(row.window.offsets) for row in own if row.term) for own in rows]

    first = draws(0)
    assert first == draws(0) != draws(1)
    for term in zip(*first, strict=True):
        assert all(70 < times < 130 for times in Counter(term).values()) and len(set(term)) == 4
    assert len(set(first)) == 16


def test_the_cross_entropy_sees_every_example(load_reader):
    examples = sample("train")[:8]
    exact, sampled = (trainer_for(load_reader(entropy_share=share), LAMBDAS, 0) for share in (1, 0.25))
    assert Counter(row.term for row in sampled.prepare(examples, 0, 0).rows) == {0: 8, 1: 2, 2: 2}
    values = [trainer.backward(examples, 0, 0)[0] for trainer in (exact, sampled)]
    assert values[1]["cross_entropy"] == pytest.approx(values[0]["cross_entropy"], abs=1e-5)
    assert values[1]["entropy/del_que"] == pytest.approx(values[0]["entropy/del_que"], abs=0.1)


def test_a_sampled_run_resumes_to_the_same_weights_and_only_with_its_own_share(load_reader, tmp_path, capsys):
    settings = {"batch_size": 4, "epochs": 2, "checkpoint_steps": 4, "dropout": True, "learning_rate": 1e-3}
    whole, resumed = (load_reader("bert", entropy_share=0.25, **settings) for _ in range(2))
    examples = sample("train")[:12]
    curves = train(whole, examples, LAMBDAS, 1, tmp_path).curves
    assert train(resumed, examples, LAMBDAS, 1, tmp_path).curves == curves
    assert "Resuming after step 4\n" in capsys.readouterr().err and same_weights(whole, resumed)
    with pytest.raises(PerturbQAError, match="another penalty or entropy_share"):
        train(load_reader("bert", entropy_share=0.5, **settings), examples, LAMBDAS, 1, tmp_path)


def test_the_share_joins_only_the_keys_that_it_changes(tmp_path, tiny_settings):
    def keys(**share):
        study = Study(out=tmp_path, **tiny_settings, **share)
        return [study.key(study.run(condition)) for condition in ("none", "del_que")]

    default, sampled = keys(), keys(entropy_share=0.25)
    assert default == keys(entropy_share=1) and "entropy_share" not in default[1].inputs
    assert sampled[0] == default[0] and sampled[1].inputs == default[1].inputs | {"entropy_share": 0.25}
    assert sampled[1].name != default[1].name


@pytest.mark.parametrize("share", [0, 1.5, -1, True])
def test_a_share_lies_above_0_and_up_to_1(share):
    with pytest.raises(PerturbQAError, match="'entropy_share' cannot be"):
        load_config("paper", entropy_share=share)
