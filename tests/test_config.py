import pytest
from pydantic import ValidationError
from support import ROOT

from perturbqa import PerturbQAError, Study, load_config
from perturbqa.presets import TRAINING_PRESETS, parse_assignments
from perturbqa.upgrades import REMOVED_SETTINGS

FOUR = ("del_func", "del_que", "shuf_word", "shuf_sent")


def from_command_line(*assignments):
    return load_config("paper", **parse_assignments(assignments))


@pytest.mark.parametrize("preset", sorted({*TRAINING_PRESETS} - {"natural", "spacing", "writers"}))
def test_every_preset_of_the_papers_method_has_the_six_conditions(preset):
    assert load_config(preset).conditions == ("none", *FOUR, "all")


def test_the_paper_preset_is_the_papers_recipe_and_frozen():
    config = load_config("paper")
    assert (config.epochs, config.batch_size, config.learning_rate, config.max_length) == (2, 32, 3e-5, 384)
    assert (config.lambda_grid, len(config.seeds), config.train_size) == ((0.01, 0.1, 1, 5), 3, None)
    with pytest.raises(ValidationError, match="frozen"):
        config.epochs = 3


@pytest.mark.parametrize("name", [*FOUR, "near_miss"])
def test_a_lambda_that_is_not_stated_is_the_one_that_our_search_chose(name):
    study = Study("colab")
    assert study.lambdas(study.run(name)) == {name: 0.1}


def test_a_search_takes_the_place_of_a_presets_lambda_but_not_of_ones_own():
    assert "del_func" in load_config("demo").lambdas and "del_func" not in load_config(search="del_func").lambdas
    assert load_config(search="del_func", lambdas={"del_func": 2}).lambdas["del_func"] == 2


@pytest.mark.parametrize("name", REMOVED_SETTINGS)
def test_a_removed_setting_gets_the_step_that_the_changelog_has(tmp_path, name):
    (tmp_path / "mine.yaml").write_text(f"{name}: 1")
    with pytest.raises(PerturbQAError, match=f"mine.yaml: The setting '{name}' is gone: .*(parameters.{name}|lambdas)"):
        load_config("demo", tmp_path / "mine.yaml")
    assert f"`{name}`" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_no_and_on_are_words_unless_a_setting_is_a_flag(tmp_path):
    (tmp_path / "mine.yaml").write_text("language: no\nfunction_words: [og, on, yes]\nkeep_answer: no")
    config = load_config("demo", tmp_path / "mine.yaml")
    assert (config.language, config.function_words, config.keep_answer) == ("no", ("og", "on", "yes"), False)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("conditions=none", ("none",)),
        ("conditions=none,all", ("none", "all")),
        ("conditions=['none', \"all\"]", ("none", "all")),
        ("seeds=3", (3,)),
        ("seeds=[0, 1]", (0, 1)),
        ("ood_data=[]", ()),
        ("""ood_data="a, \\"b\\".csv",o'brien.csv, 'c,d.csv' """, ('a, "b".csv', "o'brien.csv", "c,d.csv")),
        ("parameters.curve_sizes=1,2", {"curve_sizes": "1,2"}),
        ("train_size=null", None),
        ("keep_answer=false", False),
        ("learning_rate=1e-4", 1e-4),
        ("train_data=007", "007"),
        ("lambdas=1e-2", dict.fromkeys(FOUR, 0.01)),
        ("lambdas={del_que:5, del_func: 0.1}", {"del_que": 5, "del_func": 0.1}),
        ('lambdas={"del_que": 5}', {"del_que": 5}),
        ("lambdas=del_que=5,del_func=0.1", {"del_que": 5, "del_func": 0.1}),
        ("lambdas.del_que=5", {"del_que": 5}),
    ],
)
def test_text_takes_the_settings_type(assignment, expected):
    assert getattr(from_command_line(assignment), assignment.partition("=")[0].partition(".")[0]) == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("lamdas=1", "Unknown setting 'lamdas'; did you mean 'lambdas'"),
        ("conditions=shufword", "did you mean 'shuf_word'"),
        ("lambdas.del_q=1", "did you mean 'del_que'"),
        ("lambdas=-1", "'lambdas' cannot be '-1'"),
        ("lambdas=nan", "'lambdas' cannot be"),
        ("epochs=two", "'epochs' cannot be 'two'"),
        ("batch_size=0", "greater than 0"),
        ("seeds=1,1", "lists a value twice"),
        ("seeds=", "at least 1 item"),
        ("spacing=wide", "'natural' or 'tokenized'"),
        ("plugins=absent.py", "no such plugin file"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(PerturbQAError, match=message):
        from_command_line(assignment)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keywords_override_a_file_which_overrides_the_preset(tmp_path, encoding):
    file = tmp_path / "mine.yaml"
    file.write_bytes("epochs: 5\r\nlearning_rate: 1e-3\r\nlambdas: {del_que: 2, del_func: 3}\r\n".encode(encoding))
    config = load_config("cpu", file, epochs=7, lambdas={"del_que": 4})
    assert (config.epochs, config.learning_rate, config.batch_size) == (7, 1e-3, 8)
    assert config.lambdas == {"del_que": 4, "del_func": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 1", "did you mean 'epochs'"),
        ("a: 1\nb: [", "line 2"),
        ("- 1", "expected"),
        ("epochs: 1\nepochs: 2", "line 2.*twice"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(PerturbQAError, match=f"mine.yaml.*{message}"):
        load_config("demo", tmp_path / "mine.yaml")
