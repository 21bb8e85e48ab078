"""The tutorial writes the method out a second time, so it is held to the library, and its prose to its numbers."""

import copy

import nbformat
import pytest
from support import ROOT, sample
from tiny_models import gradient, relative_error

from perturbqa.runs.by_name import trainer_for

NOTEBOOK = nbformat.read(ROOT / "notebooks" / "tutorial.ipynb", 4)
THREE = ["del_func", "del_que", "shuf_word"]


def test_it_is_committed_with_the_outputs_of_one_clean_run():
    code = [cell for cell in NOTEBOOK.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert outputs and not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)


def test_its_gradient_is_the_librarys(run_notebook, tiny_model, load_reader):
    def on_few_examples(source):
        return source.replace(".examples\n", ".examples[:8]\n").replace("[::2]", "[:2]")

    page = run_notebook("tutorial", on_few_examples, checkpoint=str(tiny_model("bert")), positions=384)
    reader, examples = load_reader("bert", pad_stand_ins=None), sample("train")[:4]
    model = copy.deepcopy(reader.model)
    loss, terms = page["loss_of"](model, examples, page["lambdas"])
    loss.backward()
    values, _ = trainer_for(reader, page["lambdas"], page["seed"]).backward(examples, 0, 0)
    assert len(terms) == 5 and loss.item() == pytest.approx(values["loss"], abs=1e-4)
    assert relative_error(gradient(model), gradient(reader.model)) < 1e-4


@pytest.mark.slow
def test_run_all_shows_what_its_prose_says(run_notebook):
    """With the real model, which this downloads."""
    page = run_notebook("tutorial")
    (before, after), f1 = (
        (page["means"]["doubt"][when] / page["CEILING"] for when in page["models"]),
        page["means"]["F1"],
    )
    assert len(page["curves"]) == len(page["test_set"]) == 32 and len(page["training_set"]) == 128
    assert (after[THREE] > 0.85).all() and before["shuf_word"] < 0.25
    assert after["clean"] < 0.25 and abs(after["shuf_sent"] - after["clean"]) < 0.05
    assert f1["After"]["clean"] > 85 and f1["After"]["shuf_word"] > f1["Before"]["shuf_word"] - 10
    assert "Who paid for the canal?" in page["shown"]
