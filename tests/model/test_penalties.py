"""A user's penalty in place of the entropy."""

import copy
import math

import pytest
import torch
from baseline import Baseline
from support import sample
from tiny_models import WINDOWS, gradient, mixed_examples, relative_error

from perturbqa import Example, PerturbQAError, load_config, perturb, register_penalty
from perturbqa.runs.by_name import trainer_for


def kl_from_uniform(start_logits, end_logits, mask):
    total = 0
    for logits in (start_logits, end_logits):
        log_p = logits.masked_fill(~mask, -math.inf).log_softmax(dim=1).masked_fill(~mask, 0)
        total = total - log_p.sum(dim=1) / mask.sum(dim=1) - mask.sum(dim=1).log()
    return total


@pytest.mark.parametrize("over", ["padded", "context"])
@pytest.mark.parametrize(("kind", "stand_ins"), [("roberta", 8), ("bert", None)])
def test_its_gradient_is_that_of_one_fully_padded_batch(load_reader, kind, stand_ins, over):
    register_penalty(kl_from_uniform)
    settings = {"penalty": "kl_from_uniform", "pad_stand_ins": stand_ins, "entropy_over": over, "token_budget": 400}
    reader, examples = load_reader(kind, **settings, **WINDOWS), mixed_examples()
    reference = Baseline(copy.deepcopy(reader.model), reader.tokenizer, reader.config)
    cross_entropy = reference.backward(examples, {}, 0, 0)
    encoded = reference.encode([Example(e.id, "", perturb(e, "del_que").context) for e in examples])
    windows = range(len(encoded["input_ids"]))
    mask = torch.tensor([[over == "padded" or part == 1 for part in encoded.sequence_ids(w)] for w in windows])
    penalty = kl_from_uniform(*reference.logits(encoded), mask).mean()
    (2 * penalty).backward()

    values, _ = trainer_for(reader, {"del_que": 2.0}, 0).backward(examples, 0, 0)
    assert relative_error(gradient(reader.model), gradient(reference.model)) < 1e-4
    assert values["penalty/del_que"] == pytest.approx(penalty.item(), abs=1e-4)
    assert values["loss"] == pytest.approx(cross_entropy + 2 * penalty.item(), abs=1e-4)


def test_the_curves_still_hold_the_entropy(load_reader):
    register_penalty(kl_from_uniform)
    readers = load_reader(), load_reader(penalty="kl_from_uniform")
    papers, own = (
        trainer_for(reader, {"del_que": 1.0}, 0).backward(sample("train")[:3], 0, 0)[0] for reader in readers
    )
    assert own["entropy/del_que"] == papers["entropy/del_que"] and own.keys() - papers.keys() == {"penalty/del_que"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda start: start.mean(), r"returned the shape \(\); return one number for each window"),
        (lambda start: 0.5, "returned float"),
        (lambda start: start.detach().mean(dim=1), "have a gradient"),
        (lambda start: start.log().mean(dim=1), "must be finite"),
        (lambda start: start.nothing, "failed: AttributeError"),
    ],
)
def test_a_faulty_penalty_is_named(body, message):
    @register_penalty
    def mine(start_logits, end_logits, mask):
        return body(start_logits)

    with pytest.raises(PerturbQAError, match=f"Penalty 'mine' .*{message}"):
        load_config("paper", penalty="mine").entropy_term_changes()


def test_a_name_must_be_registered_and_of_its_own():
    register_penalty(kl_from_uniform)
    with pytest.raises(PerturbQAError, match="did you mean 'kl_from_uniform'"):
        load_config("paper", penalty="kl_uniform")
    with pytest.raises(PerturbQAError, match="Cannot register a penalty as '<lambda>'"):
        register_penalty(lambda start, end, mask: start)
