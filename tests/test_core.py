"""The core stands alone: it imports nothing that stands on it, and the method can be run with it alone."""

import ast
import subprocess
import sys
from functools import partial
from graphlib import TopologicalSorter

import pytest
from support import ROOT, sample
from tiny_models import same_weights

import perturbqa
from perturbqa import Perturbed, PerturbQAError, Reader, Recipe
from perturbqa.model.terms import EntropyTerm
from perturbqa.model.training import train
from perturbqa.perturbations.paper import del_que, shuf_word

CORE = {
    *(f"perturbqa.model.{path.stem}" for path in ROOT.glob("perturbqa/model/[!_]*.py")),
    *(f"perturbqa.perturbations.{name}" for name in ("paper", "perturbed", "text", "language", "function_words")),
    "perturbqa.data.example",
    "perturbqa.data.scripts",
    "perturbqa.metrics",
}
# Errors, progress, and the writing of files, which keeps a user's folders out of what is written.
SUPPORT = {"perturbqa.errors", "perturbqa.progress", "perturbqa.files", "perturbqa.privacy"}
PACKAGES = {"perturbqa", "perturbqa.data", "perturbqa.model", "perturbqa.perturbations"}

RECIPE = {"batch_size": 2, "epochs": 1, "learning_rate": 1e-3, "precision": "fp32"}
EXAMPLES = sample("train")[:4]


def imported_by(module):
    """The names that a module imports from us, also inside functions and under TYPE_CHECKING."""
    tree = ast.parse((ROOT / f"{module.replace('.', '/')}.py").read_bytes())
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names.add(node.module)
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name for name in names if name.partition(".")[0] == "perturbqa"}


def test_the_core_imports_only_itself_and_never_in_a_circle():
    graph = {module: imported_by(module) for module in CORE | SUPPORT}
    assert {module: outside for module, names in graph.items() if (outside := names - graph.keys())} == {}
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()  # a CycleError names the circle


def test_the_method_runs_and_loads_nothing_but_the_core(tiny_model):
    script = f"""
import sys
from perturbqa import Example, Reader, Recipe
from perturbqa.metrics import f1
from perturbqa.model.prediction import predict
from perturbqa.model.terms import EntropyTerm
from perturbqa.model.training import train
from perturbqa.perturbations.paper import del_que, shuf_word

examples = [Example("1", "Who built the mill?", "Ana built the mill in 1931.", ("Ana",), ((0, 3),))]
reader = Reader.load({str(tiny_model("bert"))!r}, Recipe(epochs=30, learning_rate=3e-3))
history = train(reader, examples, [EntropyTerm(del_que, 1.0), EntropyTerm(shuf_word, 0.1)])
(prediction,) = predict(reader, examples)
assert f1(examples[0].context[slice(*prediction.span)], ["Ana"]) == 1
assert history.curves["entropy/del_que"][-1] > history.curves["cross_entropy"][-1]
print(*(name for name in sys.modules if name.partition(".")[0] == "perturbqa"))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.split()) == CORE | SUPPORT | PACKAGES


def test_functions_train_as_their_names_do(tiny_model):
    by_function, by_name = (Reader.load(tiny_model("bert"), Recipe(**RECIPE)) for _ in range(2))
    history = train(by_function, EXAMPLES, [EntropyTerm(del_que, 1.0), EntropyTerm(shuf_word, 0.1)], seed=3)
    assert perturbqa.train(by_name, EXAMPLES, {"del_que": 1.0, "shuf_word": 0.1}, seed=3).curves == history.curves
    assert same_weights(by_function, by_name) and history.steps == 2


def test_a_perturbation_and_a_penalty_need_no_registering(tiny_model, tmp_path):
    def backwards(example, rng):
        return Perturbed(example, example.question, example.context[::-1])

    def peak(start_logits, end_logits, mask):
        return start_logits.max(dim=1).values

    reader = Reader.load(tiny_model("bert"), Recipe(**RECIPE))
    curves = train(reader, EXAMPLES, [EntropyTerm(backwards, 2.0)], penalty=peak).curves
    assert curves["loss"][0] == pytest.approx(curves["cross_entropy"][0] + 2 * curves["penalty/backwards"][0])
    reader.save(tmp_path)
    assert "backwards: 2.0\n  penalty: peak\n" in (tmp_path / "README.md").read_text()


def test_each_term_needs_a_name_of_its_own(load_reader):
    with pytest.raises(PerturbQAError, match="has no name, so give its EntropyTerm one"):
        EntropyTerm(partial(shuf_word, keep_answer=False), 1.0)
    with pytest.raises(PerturbQAError, match="Two entropy terms are called 'del_que'"):
        train(load_reader(), EXAMPLES, [EntropyTerm(del_que, 1.0), EntropyTerm(del_que, 2.0)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epochs": 0}, "Setting 'epochs' cannot be 0"), ({"seeds": 1}, "Setting 'seeds'"), ({"overlap": 320}, "no room")],
)
def test_a_bad_recipe_is_named(settings, message):
    with pytest.raises(PerturbQAError, match=message):
        Recipe(**settings)


def test_every_public_name_can_be_imported():
    assert [getattr(perturbqa, name).__name__ for name in perturbqa.__all__] == perturbqa.__all__
    assert set(perturbqa.__all__) <= set(dir(perturbqa))


@pytest.mark.slow
def test_the_readmes_example_ends_sure_of_the_intact_passage_and_unsure_of_the_shuffled_one(capsys):
    method = (ROOT / "README.md").read_text("utf-8").partition("## The method")[2]
    exec(method.partition("```python\n")[2].partition("```")[0], {})
    on_intact, on_shuffled = ast.literal_eval(capsys.readouterr().out.splitlines()[-1])
    assert on_intact < 2 and on_shuffled > 5  # in nats
