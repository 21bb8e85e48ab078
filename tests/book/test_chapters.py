"""Every chapter runs on studies of other shapes, and under the changes that it invites."""

import re
import shlex
from html import unescape
from pathlib import Path

import pytest
from support import ROOT, sample, with_options, write_choices, write_csv

from perturbqa import PerturbQAError, load_config
from perturbqa.presets import parse_assignments

NAMES = sorted({path.stem for path in (ROOT / "notebooks").glob("*.ipynb")} - {"tutorial"})
WITHOUT_RESULTS = {"perturbations", "human_evaluation"}
SHAPES = {
    "only none": {"conditions": "none"},
    "no none": {"conditions": "del_que"},
    "untrained": {"conditions": "untrained"},
    "untrained beside others": {"conditions": "untrained,none,del_que", "seeds": "0,1"},
    "one perturbation": {"perturbations": "del_que", "conditions": "none,all"},
    "no other data": {"conditions": "none,all", "ood_data": [], "adversarial_data": [], "parameters.spacing_data": []},
}


@pytest.fixture(scope="module")
def own_parameters(tiny_writer, tmp_path_factory):
    choices = write_choices(tmp_path_factory.mktemp("data") / "choices.json", with_options(sample("dev")[:8:2]))
    own = {"learning_curve": {"curve_sizes": [2]}, "natural_doubt": {"yours": "del_answer"}}
    own["written_answers"] = {"writers": str(tiny_writer("chat")), "choice_data": str(choices)}
    own["taught_writer"] = {"writers": str(tiny_writer("t5")), "max_answer_length": 3, "precision": "fp32"}
    return lambda name: own.get(name, {})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, tiny_settings):
    """The studies share a folder, and so their records."""
    own = {"preset": "demo", "out": str(tmp_path_factory.mktemp("out")), "eval_size": 4, "train_size": 4}
    return tiny_settings | own


@pytest.mark.parametrize("name", NAMES)
def test_on_the_demo_a_chapter_says_that_it_is_not_evidence(run_notebook, tiny, own_parameters, name):
    page = run_notebook(name, **tiny | {"parameters.reference_models": tiny["models"]} | own_parameters(name))
    seen = page["shown"] + page["drawn"]
    assert ("not evidence" in page["shown"]) == (name not in WITHOUT_RESULTS)
    assert not re.search(r"Nothing more to show|\bnan\b|MiniLM|tinyroberta|roberta-base-squad2", seen)
    assert not page["said"] and str(Path(tiny["models"]).parent) not in seen


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("adversarial", {"sample_adversarial-clean"}),
        ("other_domains", {"sample_dev-clean", "sample_ood-clean", "sample_tokenized-clean"}),
        ("training", set()),
    ],
)
def test_a_chapter_evaluates_only_what_it_shows(run_notebook, tiny, tmp_path, name, shown):
    run_notebook(name, **tiny | {"out": "own", "conditions": "none,del_que"})
    assert {path.name.rpartition("-")[0] for path in tmp_path.glob("own/records/*/*/*-*")} == shown


@pytest.mark.slow
@pytest.mark.parametrize("shape", [*SHAPES, "two models"])
@pytest.mark.parametrize("name", NAMES)
def test_a_chapter_shows_what_a_study_has(run_notebook, tiny, tiny_model, own_parameters, name, shape):
    two = {"models": [tiny["models"], str(tiny_model("bert"))], "conditions": "none,shuf_sent,all"}
    page = run_notebook(name, **tiny | {"search": []} | SHAPES.get(shape, two) | own_parameters(name))
    assert page["shown"] and not re.search(r"\bnan\b", page["shown"] + page["drawn"])


@pytest.mark.parametrize("name", ["cross_perturbation", "other_domains", "adversarial", "kept_answer", "spacing"])
def test_exact_match_is_labelled_and_never_stands_beside_the_papers_f1(run_notebook, tiny, name):
    page = run_notebook(name, **tiny | {"parameters.reference_models": tiny["models"]}, metric="em")
    tables = [table for table in re.findall("<table.*?</table>", page["shown"], re.DOTALL) if "EM" in table]
    assert tables and not any("paper&#39;s" in table or "paper's" in table for table in tables)
    assert "F1" not in page["drawn"]


def test_a_table_leaves_as_latex_and_csv_and_a_figure_as_a_pdf_with_real_fonts(run_notebook, tiny, tmp_path, capsys):
    run_notebook("other_domains", edit=lambda source: re.sub(r"(?m)^# (?=scores|axes)", "", source), **tiny)
    assert re.search(r"del\\_func & \S+ \{\[\}", capsys.readouterr().out.partition(r"\begin{tabular}")[2])
    assert "paper's RoBERTa,shuf_sent" in (tmp_path / "table5.csv").read_text()
    pdf = (tmp_path / "table5.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_the_search_shows_the_scales_of_all_apart_from_the_lambdas(run_notebook, tiny):
    page = run_notebook("lambda_search", **tiny, search_rule="smallest", conditions="none,all")
    assert list(page["scales"].index.get_level_values("scale")) == ["0", "0.25", "0.5", "1"]
    assert set(page["tried"]["perturbation"]) == {"shuf_sent"} and "multiplied by each scale" in page["shown"]


def test_the_length_of_training_gets_a_verdict_only_where_there_are_two(run_notebook, tiny):
    for sizes, claims in {"4": 2, "2,4": 3}.items():
        page = run_notebook("spacing", **tiny, spacing_sizes=sizes)
        assert len(page["verdicts"]) == claims and set(page["rows"]["spacing"]) == {"natural", "tokenized"}


def test_one_parameter_sets_a_readers_perturbation_beside_the_others(run_notebook, tiny, tmp_path):
    source = "import perturbqa\n@perturbqa.register\ndef shout(example, rng):\n    return example.context.upper()"
    (tmp_path / "mine.py").write_text(source)
    page = run_notebook("natural_doubt", **tiny, yours="mine.py:shout")
    mine = page["study"]
    assert mine.lambdas(mine.run("shout")) == {"shout": page["your_lambda"]}
    assert list(page["changes"]["condition"].unique()) == [
        "shout",
        "del_func",
        "del_que",
        "shuf_word",
        "shuf_sent",
        "all",
    ]
    assert list(page["doubt"].index.get_level_values("view")) == ["clean", "shout"]
    assert "shout" in set(page["wins"]["condition"]) and list(page["verdicts"]["claim"]) == [
        "distraction",
        "intact",
        "gentler",
    ]


def test_a_typed_example_is_shown_with_no_model(run_notebook):
    page = run_notebook("perturbations", question="When?", context="Work began in 1794. It ended.", answer=1794)
    assert page["shown"].count("<mark>1794</mark>") == 5


def test_a_typed_answer_must_be_in_its_context(run_notebook):
    with pytest.raises(PerturbQAError, match="'1800' does not occur"):
        run_notebook("perturbations", question="When?", context="In 1794.", answer=1800)


def test_a_repeated_command_keeps_a_name_with_a_comma_whole(run_notebook, tiny, tmp_path):
    names = [str(write_csv(tmp_path / name, sample("ood")[:2])) for name in ("a, b's.csv", "c.csv")]
    page = run_notebook("provenance", **tiny | {"ood_data": names, "conditions": "none"})
    words = shlex.split(unescape(re.search("<code>(.*?)</code>", page["shown"])[1]))
    assert load_config(**parse_assignments(w for w in words if w.startswith("ood_"))).ood_data == (
        "a, b's.csv",
        "c.csv",
    )


@pytest.mark.parametrize("share", [-0.1, 50, "half"])
def test_a_mix_needs_a_share(run_notebook, tiny, share):
    with pytest.raises(ValueError, match="foreign_share"):
        run_notebook("selective_prediction", **tiny, foreign_share=share)
