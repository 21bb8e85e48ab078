"""What a notebook may ask for, and what a study does with it."""

import json
import shutil
from dataclasses import replace

import pytest
from support import as_options, cli, sample, write_csv

from perturbqa import PerturbQAError, Study, Test, results
from perturbqa.data import sources
from perturbqa.notebook import about
from perturbqa.perturbations.view import View
from perturbqa.study import datasets

DEV = [Test("sample_dev")]


@pytest.fixture
def opened(tmp_path, tiny_settings):
    return lambda **own: Study(out=tmp_path / "out", **tiny_settings | {"search": []} | own)


@pytest.mark.parametrize(
    "setting",
    [
        {"epochs": 2},
        {"train_data": "sample_ood"},
        {"max_answer_length": 2},
        {"max_length": 200, "overlap": 9},
        {"precision": "bf16"},
        {"keep_answer": False},
        {"entropy_share": 0.5},
        {"eval_size": 3},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_job_with_a_setting_gives_the_records_of_a_study_with_it(opened, tiny_settings, tmp_path, setting):
    study, twin = opened(), Study(out=tmp_path / "twin", **tiny_settings | setting)
    tests = [Test("sample_dev", "shuf_word")]
    job, plain = study.job("shuf_word", tests=tests, **setting), twin.job("shuf_word", tests=tests)
    rows, expected = study.rows([job]), twin.rows([plain])
    assert study.key(job.run) == twin.key(plain.run) and rows[expected.columns].equals(expected)
    assert study.store.names_read == twin.store.names_read
    assert all(set(rows[name]) == {value} for name, value in setting.items())


@pytest.mark.parametrize(
    ("usual", "other", "labels"),
    [
        (
            {"view": "shuf_sent"},
            {"view": View("shuf_sent", spacing="tokenized")},
            ["shuf_sent", "shuf_sent, tokenized"],
        ),
        ({}, {"size": None}, ["clean", "clean, whole"]),
        ({"size": 2}, {"size": 3}, ["clean, 2 questions", "clean, 3 questions"]),
        ({}, {"kind": "held_out"}, ["clean", "clean, held out"]),
        (
            {"data": "sample_adversarial"},
            {"data": "sample_adversarial", "every_variant": True},
            ["sample_adversarial", "sample_adversarial, every variant"],
        ),
        (
            {"view": "shuf_word+del_que"},
            {"view": View("shuf_word+del_que", keep_answer=False)},
            ["shuf_word+del_que", "shuf_word+del_que, answers free"],
        ),
    ],
)
def test_two_tests_of_one_run_never_share_a_label(opened, usual, other, labels):
    study = opened(search_size=2)
    usual, other = (Test(**{"data": "sample_dev"} | test) for test in (usual, other))
    rows = study.rows([study.job("untrained", tests=[usual]), study.job("untrained", tests=[other])])
    assert list(rows["test"].unique()) == labels
    apart = study.rows([study.job("untrained", tests=[usual]), study.job("untrained", tests=[other], label="other")])
    assert apart["test"].nunique() == 1


def test_one_mix_is_one_run_however_it_is_written(opened):
    study = opened(lambdas={"del_func": 1, "del_que": 0, "shuf_word": 2, "shuf_sent": 0})
    mixes = [{"del_func": 1, "shuf_word": 2}, {"shuf_word": 2.0, "del_func": "1"}, "shuf_word=2,del_func=1"]
    assert {study.key(study.job("mine", lambdas=mix).run).name for mix in mixes} == {study.key(study.run("all")).name}


def test_a_label_stands_for_the_condition_and_a_run_is_trained_once(opened, trained):
    study = opened()
    jobs = [study.job(name, tests=DEV, lambdas=weight) for weight in (0.1, 1) for name in ("none", "del_que")]
    found = results.changes(study.rows(jobs), "entropy", by=["model", "lambda"])
    assert list(found["lambda"]) == [0.1, 1] and trained == [{}, {"del_que": 0.1}, {"del_que": 1}]
    labelled = study.rows([jobs[0], study.job("del_que", tests=DEV, lambdas=1, label="strong")])
    assert results.changes(labelled, "entropy")[["condition", "value"]].values.tolist() == [
        ["strong", found["value"][1]]
    ]


@pytest.mark.parametrize(
    ("condition", "options", "message"),
    [
        ("mild", {}, "Unknown condition 'mild'.*needs a mapping of `lambdas`"),
        ("mild", {"lambdas": {"del_fun": 1}}, "did you mean 'del_func'"),
        ("del_que", {"lambdas": {"del_func": 1}}, "has no term 'del_func'"),
        ("del_que", {"lambdas": -1}, "'lambdas' cannot be -1"),
        ("none", {"epoch": 2}, "did you mean 'epochs'"),
        ("none", {"epochs": 0}, "'epochs' cannot be 0"),
        ("none", {"seeds": 1}, "a setting of the whole study"),
        ("none", {"seed": "1"}, "whole number"),
        ("none", {"tests": ["sample_dev"]}, "'sample_dev' is not one"),
        ("none", {"tests": [Test("sample_dev", "del_fun")]}, "did you mean 'del_func'"),
    ],
)
def test_a_mistake_in_a_job_is_named(opened, condition, options, message):
    with pytest.raises(PerturbQAError, match=message):
        opened().job(condition, **options)


def test_a_frame_never_passes_over_a_setting_that_its_notebook_was_given(opened):
    with pytest.raises(PerturbQAError, match="sets 'seeds' otherwise than the study"):
        opened().frame("adversarial", seeds="1")
    assert set(opened(seeds=1, conditions="none").frame("adversarial", seeds="1")["seed"]) == {1}


def test_plan_puts_the_papers_search_first_and_prints_the_ranges(monkeypatch):
    monkeypatch.setattr("perturbqa.study.plan._state", lambda *_: "to do")  # which would need the data
    assert "search: --array=0-33\nrest: --array=34-77\n" in cli("plan", "--preset", "paper", "--no-estimate").stdout


def test_after_each_task_of_an_array_the_last_step_trains_nothing_and_leaves_a_manifest(
    opened, tiny_settings, trained, monkeypatch
):
    monkeypatch.setattr("perturbqa.reproduce.render_book", lambda study: study.out)
    out = opened().out
    options = ["--out", out, *as_options(tiny_settings | {"conditions": "none,shuf_sent"})]
    for run in reversed(json.loads(cli("plan", "--json", "--no-estimate", *options).stdout)["runs"]):
        assert cli("reproduce", "--read-only", *options).exit_code == 1 or run["number"] < 3
        assert cli("train", "--run", run["number"], *options).exit_code == 0
    trained.clear()
    assert cli("reproduce", "--read-only", *options).exit_code == 0 and not trained
    assert len(Study(out / "records").frame("spacing"))


def test_a_manifest_states_every_lambda_and_lists_no_exploratory_run(opened):
    study = opened(conditions="none,del_que", ood_data=[], adversarial_data=[])
    study.rows([study.job("shuf_word", 7, [Test("sample_ood")])])
    study.complete_all()
    text = (study.store.folder / "manifest.json").read_text()
    assert "seed7" not in text and "sample_ood" not in text
    manifest = json.loads(text)
    assert manifest["settings"]["lambdas"] == {"del_func": 5, "del_que": 0.1, "shuf_word": 5, "shuf_sent": 0.1}
    assert list(manifest["lambdas"].values()) == [{}, {"del_que": 0.1}]


@pytest.mark.parametrize("condition", ["none", "untrained"])
def test_a_model_that_changes_under_an_open_study_is_refused(opened, tiny_model, tmp_path, condition):
    folder = shutil.copytree(tiny_model("roberta"), tmp_path / "model")
    study = opened(models=folder)
    study.rows([study.job(condition, tests=DEV)])
    before = list(study.out.rglob("*.gz"))
    shutil.copytree(tiny_model("bert"), folder, dirs_exist_ok=True)
    with pytest.raises(PerturbQAError, match="model has changed since this study first read it"):
        study.rows([study.job(condition, 1, [Test("sample_ood")])])
    assert list(study.out.rglob("*.gz")) == before


def test_questions_that_were_trained_on_are_counted_wherever_scores_are_shown(opened, tmp_path, tiny_settings, capsys):
    asked = sample("dev")[:6]
    copies = [replace(own, id=f"copy{own.id}", question=own.question.upper()) for own in asked[:2]]
    files = {"train_data": copies + sample("train")[:4], "dev_data": asked}
    own = {name: write_csv(tmp_path / f"{name}.csv", examples) for name, examples in files.items()}
    own |= {"conditions": "none", "search_size": 0}
    note = "The training data holds 2 of the questions asked of dev_data.csv, out of 6, so its scores are too high"
    opened(**own).complete_all()
    for study in (opened(**own), Study(tmp_path / "out" / "records")):
        capsys.readouterr()
        study.frame("cross_perturbation")
        assert note in capsys.readouterr().err
        assert about(study, study.grid("index").jobs).markup.count(note) == 1
    assert (
        note in cli("train", "--condition", "none", "--out", tmp_path / "out", *as_options(tiny_settings | own)).stderr
    )


def test_a_set_that_cannot_be_downloaded_stops_nothing_else(opened, monkeypatch, trained, tmp_path):
    def locate(name, folder):
        if name == "nq":
            raise sources.Unavailable("Cannot download NQ.")
        return sources.locate(name, folder)

    own = {"conditions": "none,del_que", "ood_data": "nq,sample_ood"}
    with monkeypatch.context() as patch, pytest.raises(PerturbQAError, match="Cannot download NQ. All else is done"):
        patch.setattr(datasets, "locate", locate)
        opened(**own).complete_all()
    assert len(trained) == 2 and len(list(tmp_path.rglob("sample_ood-*"))) == 2
    shutil.copy(sources.locate("sample_ood"), tmp_path / sources.SOURCES["nq"].file_name)
    opened(**own, data_dir=tmp_path).complete_all()
    assert len(trained) == 2 and len(list(tmp_path.rglob("nq-*"))) == 2


def test_two_files_of_one_name_stay_apart_when_published_without_their_folders(opened, tmp_path):
    for name, size in (("secret_a", 2), ("secret_b", 3)):
        (tmp_path / name).mkdir()
        write_csv(tmp_path / name / "test.csv", sample("ood")[:size])
    study = opened(conditions="none", ood_data=sorted(tmp_path.glob("secret_*/test.csv")))
    study.complete_all()
    assert "secret" not in (study.store.folder / "manifest.json").read_text()
    for own in (study, Study(study.store.folder)):
        assert own.frame("other_domains").groupby("test").size().to_dict() == {"test.csv": 2, "2/test.csv": 3}


def test_a_book_is_not_rendered_over_another(tmp_path, tiny_settings):
    (tmp_path / "_build" / "html").mkdir(parents=True)
    (tmp_path / "_build" / "html" / "index.html").write_text("precious")
    refused = cli("reproduce", "--out", tmp_path, *as_options(tiny_settings))
    assert "_build is not ours" in refused.stderr and "Training" not in refused.stderr
    assert (tmp_path / "_build" / "html" / "index.html").read_text() == "precious"
