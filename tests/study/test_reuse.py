import gzip
import json
import shutil
from contextlib import ExitStack

import pandas as pd
import pytest
from support import all_jobs, all_rows, dev_job, qa, sample, squad, write

from perturbqa import PerturbQAError, register
from perturbqa.study import search, worker
from perturbqa.study.locks import claim
from perturbqa.study.search import search_jobs


def files(study):
    return {path: path.read_bytes() for path in study.store.folder.rglob("*.gz")}


def test_an_identical_study_does_nothing(reopen, trained):
    study = reopen()
    before = files(study)
    study.complete_all()
    assert (trained, files(study)) == ([], before)
    assert "worker" not in vars(study.folder)


def test_a_new_lambda_retrains_only_the_runs_that_use_it(reopen, trained):
    reopen(lambdas={"del_que": 5}).complete_all()
    assert [(len(terms), terms["del_que"]) for terms in trained] == [(1, 5), (4, 5)]


def test_keep_answer_retrains_only_the_runs_that_shuffle_words(reopen, trained):
    reopen(keep_answer=False).complete_all()
    assert [len(terms) for terms in trained if "shuf_word" in terms] == [1, 4] and len(trained) == 2


@pytest.mark.parametrize("change", [{"eval_size": 3}, {"ood_data": "sample_train"}, {"max_answer_length": 5}])
def test_a_new_test_evaluates_and_never_retrains(reopen, trained, change):
    study = reopen(**change, conditions="none,del_que")
    before = files(study)
    study.complete_all()
    assert trained == [] and len(files(study)) > len(before)


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": 1},
        {"epochs": 2},
        {"learning_rate": 1e-3},
        {"train_size": 7},
        {"train_data": "sample_ood"},
        {"overlap": 9},
    ],
)
def test_what_determines_training_is_in_its_key(reopen, change):
    old, new = reopen(), reopen(**change)
    assert old.key(old.run("none")).name != new.key(new.run("none")).name


def test_edited_data_and_weights_change_the_key_but_a_moved_or_gzipped_file_does_not(reopen, tmp_path, tiny_model):
    def key(**change):
        study = reopen(**change)
        return study.key(study.run("none")).name

    data = write(tmp_path / "a.json", squad(qa()))
    (tmp_path / "b.gz").write_bytes(gzip.compress(data.read_bytes()))
    assert key(train_data=data) == key(train_data=tmp_path / "b.gz") != key(train_data=write(data, squad(qa("other"))))
    model = shutil.copytree(tiny_model("roberta"), tmp_path / "tiny-roberta")
    assert key(models=model) == key()
    (model / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:-1] + b"?")
    assert key(models=model) != key()


def test_a_deleted_run_comes_back_with_the_same_figures(reopen, trained):
    study = reopen()
    before = all_rows(study)
    shutil.rmtree(study.store.folder / study.key(study.run("all")).folder)
    pd.testing.assert_frame_equal(all_rows(reopen()), before, check_exact=True)
    assert len(trained) == 1


@pytest.mark.parametrize("pattern", ["training.json.gz", "sample_ood-*"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-20], lambda b: b[:60] + bytes([b[60] ^ 1]) + b[61:], lambda b: gzip.compress(b"{}")],
    ids=["empty", "cut", "flipped", "hollow"],
)
def test_a_damaged_record_is_named_and_recomputed(reopen, capsys, pattern, damage):
    study = reopen(conditions="del_que")
    before = all_rows(study)
    (path,) = study.store.folder.glob(f"*/del_que-*/{pattern}")
    path.write_bytes(damage(path.read_bytes()))
    pd.testing.assert_frame_equal(all_rows(reopen(conditions="del_que")), before, check_exact=True)
    assert f"{path} is damaged" in capsys.readouterr().err


def test_a_newer_record_is_refused_and_kept(reopen):
    study = reopen()
    path = study.store.folder / study.key(study.run("none")).name
    path.write_bytes(newer := gzip.compress(b'{"format": 99}'))
    with pytest.raises(PerturbQAError, match="format 99, from a newer perturbqa"):
        study.complete_all()
    assert path.read_bytes() == newer


def test_results_of_lost_weights_are_not_mixed_with_those_of_new_ones(reopen, monkeypatch):
    study = reopen(conditions="none", ood_data="sample_train")
    old = study.training(study.run("none")).weights
    shutil.rmtree(study.out / "checkpoints")
    train = worker.train
    monkeypatch.setattr(worker, "train", lambda reader, examples, *rest: train(reader, examples[1:], *rest))
    (job,) = all_jobs(study)
    study.complete([job])
    assert {study.evaluation(job.run, test).weights for test in job.tests} == {study.training(job.run).weights} != {old}


@pytest.fixture
def moved_after_the_search(reopen, monkeypatch):
    """A study whose search chose 2 on another machine. Here the same run comes out different, and loses to 0.2."""
    settings = {"conditions": "none,del_que", "search": "del_que", "lambda_grid": "0.2,2", "seeds": "0,1"}
    study, train, trained_here = reopen(**settings), worker.train, []
    monkeypatch.setattr(search, "_choose", lambda *_: 0.2 if (0, {"del_que": 2}) in trained_here else 2.0)
    assert study.lambdas(study.run("del_que")) == {"del_que": 2}
    shutil.rmtree(study.out / "checkpoints" / study.key(study.run("del_que")).folder)

    def train_differently(reader, examples, lambdas, seed, *folders):
        trained_here.append((seed, dict(lambdas)))
        return train(reader, examples[1:], lambdas, seed, *folders)

    monkeypatch.setattr(worker, "train", train_differently)
    return lambda: reopen(**settings), trained_here


def test_a_winner_that_is_trained_again_must_win_again(moved_after_the_search):
    open_study, trained_here = moved_after_the_search
    open_study().complete_all()
    assert trained_here == [(0, {"del_que": 2}), (1, {}), (1, {"del_que": 0.2})]
    later = open_study()
    assert all(later.is_done(job) for job in all_jobs(later))


def test_the_checkpoint_is_that_of_the_run_that_wins_in_the_end(moved_after_the_search):
    open_study, _ = moved_after_the_search
    study, later = open_study(), open_study()
    folder = study.checkpoint(study.run("del_que"))
    assert folder == later.checkpoint(study.job("del_que", lambdas=0.2).run)


def test_a_users_perturbation_is_a_condition_and_a_column_and_joins_all_only_if_listed(reopen, trained):
    @register
    def backwards(example, rng):
        return " ".join(reversed(example.context.split()))

    entropy = reopen().frame("cross_perturbation").pivot_table("entropy", "condition", "view")
    assert trained == [{"backwards": 0.1}] and 0 < entropy.loc["backwards", "backwards"] < 11.91
    for listed in ({"perturbations": "del_que,backwards"}, {"terms_of_all": "del_que,backwards"}):
        study = reopen(**listed)
        assert study.lambdas(study.run("all")) == {"del_que": 0.1, "backwards": 0.1}


def test_an_untrained_checkpoint_is_evaluated_as_it_is(reopen, trained, tmp_path, tiny_model):
    study = reopen(conditions="untrained", seeds="0,1")
    study.complete_all()
    assert trained == [] and len(study.frame("cross_perturbation")) == 5 * 6

    from transformers import AutoModel

    headless = shutil.copytree(tiny_model("bert"), tmp_path / "headless")
    AutoModel.from_pretrained(tiny_model("bert")).save_pretrained(headless)
    with pytest.raises(PerturbQAError, match="no trained QA head"):
        reopen(conditions="untrained", models=headless).complete_all()


@pytest.mark.parametrize("eval_size", [6, None])
def test_the_search_sees_no_question_that_is_reported(reopen, eval_size):
    study = reopen(eval_size=eval_size)
    held_out = study.datasets.for_test(search_jobs(study.config, "any", "shuf_sent")[0].tests[0])
    reported = study.datasets.for_test(dev_job(study, "none").tests[0])
    assert (len(held_out), len(reported), set(held_out) & set(reported)) == (6, eval_size or 58, set())


def test_records_hold_no_passage_text_and_the_manifest_lists_them_all(finished):
    manifest = json.loads((finished / "records" / "manifest.json").read_text())
    paths = sorted((finished / "records").rglob("*.gz"))
    assert [finished / "records" / name for name in manifest["records"]] == paths
    text = "".join(gzip.decompress(p.read_bytes()).decode() for p in paths if "distributions" not in p.name)
    assert not any(item.question in text or item.context[:30] in text for item in sample("dev"))


def test_a_run_that_another_command_holds_is_left_for_last(reopen, monkeypatch):
    study = reopen(conditions="none,del_que", seeds=1)
    first, second = study.job("none"), study.job("del_que")
    order, complete = [], study.folder.worker.complete
    with ExitStack() as other_command:
        other_command.enter_context(claim(study.out, study.key(first.run).folder, ""))
        monkeypatch.setattr(
            study.folder.worker,
            "complete",
            lambda job, *rest: (order.append(job), other_command.close(), complete(job, *rest)),
        )
        study.complete([first, second])
    assert order == [second, first]


def test_a_read_only_study_reads_what_is_there_and_makes_nothing(reopen, trained):
    before = files(reopen())
    study = reopen(read_only=True)
    study.complete_all()
    assert len(study.frame("cross_perturbation")) == 6 * 5 * 6
    for change in ({"seeds": 1}, {"eval_size": 5}, {"parameters.spacing_data": "sample_ood"}):
        with pytest.raises(PerturbQAError, match="nothing is trained here. Finish the study first"):
            reopen(read_only=True, **change).complete_all()
    assert (trained, files(study)) == ([], before)
