"""A record made with a user's function is reused exactly while that function does the same."""

import shutil
from dataclasses import replace

import pytest
from support import all_jobs, dev_job, sample, write_csv

from perturbqa import PerturbQAError, Study, Test, load_config, register, register_penalty
from perturbqa.penalties import PENALTIES
from perturbqa.perturbations.registry import PERTURBATIONS
from perturbqa.results.runs import distributions
from perturbqa.study.publish import publish_records

BACKWARDS = """import perturbqa

@perturbqa.register
def mine(example, rng):
    return " ".join(reversed(example.context.split()))
"""


@pytest.fixture
def study(tmp_path, tiny_settings):
    """Opens a study of one run, which trains against `mine`."""
    own = {"perturbations": "mine", "conditions": "mine", "search": "[]"}
    return lambda **changes: Study(out=tmp_path / "out", **tiny_settings | own | changes)


def entropies(study):
    return study.rows([dev_job(study, "mine")]).query("view == 'mine'").entropy.tolist()


def define(edit, **options):
    def mine(example, rng):
        return edit(example)

    return register(mine, **options)


def backwards(example):
    return " ".join(reversed(example.context.split()))


def first_half(example):
    return example.context[: len(example.context) // 2]


def test_an_open_study_follows_a_function_that_is_registered_again(study, trained):
    define(backwards)
    opened = study()
    old, old_key = entropies(opened), opened.key(opened.run("mine"))
    define(first_half)
    new = entropies(opened)
    assert new != old and len(trained) == 2 and opened.key(opened.run("mine")) != old_key
    assert entropies(study()) == new, "the new run is stored under the new function's key"
    define(backwards)
    assert entropies(opened) == old and len(trained) == 2


def test_a_rewrite_that_does_the_same_costs_no_run(study, trained):
    define(backwards)
    old = entropies(study())
    define(lambda example: " ".join(example.context.split()[::-1]))
    assert entropies(study()) == old and len(trained) == 1


@pytest.mark.parametrize(("split", "runs"), [("train", 2), ("dev", 1)])
def test_an_edit_that_shows_on_one_of_the_studys_examples_is_noticed(study, trained, split, runs):
    define(backwards)
    before = study()
    old, data = entropies(before), before.datasets
    last = (data.for_training(before.config) if split == "train" else data.for_test(dev_job(before, "mine").tests[0]))[
        -1
    ]
    define(lambda example: first_half(example) if example.id == last.id else backwards(example))
    assert entropies(study()) != old and len(trained) == runs


@pytest.mark.parametrize("is_reopened", [False, True])
def test_a_function_may_look_ids_up_and_its_table_may_be_replaced(study, trained, is_reopened):
    examples = sample("train") + sample("dev")
    table = {example.id: backwards(example) for example in examples}
    define(lambda example: table[example.id])
    opened = study()
    old = entropies(opened)
    table.update({example.id: first_half(example) for example in examples})
    assert entropies(study() if is_reopened else opened) != old and len(trained) == 2


def test_a_whole_study_runs_with_a_table_that_lacks_the_samples_ids(study, tmp_path):
    own = [replace(example, id=f"own-{example.id}") for example in sample("dev")[:12]]
    table = {example.id: backwards(example) for example in own}
    define(lambda example: table[example.id])
    data = {name: write_csv(tmp_path / f"{name}.csv", own) for name in ("train_data", "dev_data")}
    opened = study(**data)
    opened.complete_all()
    assert {shown.view for shown in distributions(opened, opened.run("mine"))} == {"clean"}


def test_a_missing_id_stops_the_study_before_it_trains(study, trained):
    table = {example.id: backwards(example) for example in sample("train")}
    define(lambda example: table[example.id])
    with pytest.raises(PerturbQAError, match="Perturbation 'mine' failed on question '(?!probe).*': KeyError"):
        entropies(study())
    assert trained == []


def test_a_new_version_retrains_and_the_old_one_is_still_there(study, trained):
    for version, runs in ((None, 1), (1, 2), (1, 2), ("2", 3), (None, 3)):
        define(backwards, version=version)
        entropies(study())
        assert len(trained) == runs


def test_an_edited_plugin_file_is_noticed(study, trained, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(BACKWARDS)
    old = entropies(study(plugins=plugin))
    assert entropies(study(plugins=plugin)) == old and len(trained) == 1
    plugin.write_text(BACKWARDS.replace("reversed", "sorted"))
    assert entropies(study(plugins=plugin)) != old and len(trained) == 2


def test_a_plugin_belongs_to_the_study_that_lists_it(reopen, trained, tmp_path):
    (tmp_path / "mine.py").write_text(BACKWARDS)
    with_plugin, plain = reopen(plugins=tmp_path / "mine.py"), reopen()
    assert "mine" in with_plugin.config.conditions and "mine" not in plain.config.conditions
    plain.complete_all()
    assert trained == [] and len(plain.lambdas(plain.run("all"))) == 4


def test_two_plugins_may_use_one_name(study, tmp_path):
    (tmp_path / "a.py").write_text(BACKWARDS)
    (tmp_path / "b.py").write_text(BACKWARDS.replace("reversed", "sorted"))
    first, second = (study(plugins=tmp_path / name) for name in ("a.py", "b.py"))
    item = sample("dev")[0]
    assert first.config.view("mine")(item).context == backwards(item) != second.config.view("mine")(item).context
    assert first.key(first.run("mine")) != second.key(second.run("mine"))


def test_a_plugin_keeps_what_a_module_that_it_imports_registers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "imported_by_a_plugin.py").write_text(BACKWARDS)
    (tmp_path / "plugin.py").write_text("import imported_by_a_plugin")
    assert ["mine" in load_config(plugins=tmp_path / "plugin.py").perturbations for _ in range(2)] == [True, True]


def test_a_published_study_with_a_plugin_is_read_without_its_data_or_its_code(study, tmp_path):
    (tmp_path / "mine.py").write_text(BACKWARDS)
    made = study(plugins=tmp_path / "mine.py")
    made.complete_all()
    expected = entropies(made)
    publish_records(made.store.folder, tmp_path / "published", "")
    shutil.rmtree(made.out)
    PERTURBATIONS.by_plugin.clear()
    published = Study(tmp_path / "published")
    published.complete_all()
    assert entropies(published) == expected and published.datasets.reading.cache_info().currsize == 0
    with pytest.raises(PerturbQAError, match="holds no code; name its file in the setting `plugins`"):
        published.frame("cross_perturbation", text=True)
    assert len(Study(tmp_path / "published", plugins=tmp_path / "mine.py").frame("cross_perturbation", text=True)) == 12


def test_others_come_from_the_same_file_and_never_hold_the_example_itself(study):
    offered = {}

    @register
    def mine(example, rng, others):
        offered.setdefault(example.id, set()).update(other.id for other in others)
        return rng.choice(others).context

    opened = study()
    opened.complete([*all_jobs(opened), opened.job("mine", tests=[Test("sample_ood", "mine", 3)])])
    training = {example.id for example in opened.datasets.for_training(opened.config)}
    files = [training, *({example.id for example in sample(part)} for part in ("dev", "ood"))]
    assert all(ids & offered.keys() for ids in files)
    for name, others in offered.items():
        assert name not in others and others | {name} in files


def test_the_size_of_a_sample_does_not_change_what_others_give(study):
    @register
    def mine(example, rng, others):
        return rng.choice(others).context

    few, many = entropies(study(eval_size=3)), entropies(study(eval_size=6))
    assert few == pytest.approx(many[:3], abs=1e-4)


def define_penalty(scale, **options):
    def flat(start_logits, end_logits, mask):
        return scale * ((start_logits * mask).square() + (end_logits * mask).square()).mean(dim=1)

    register_penalty(flat, **options)


def test_a_penalty_joins_the_key_by_what_it_does_and_by_its_version(tmp_path, tiny_settings):
    def keys(**settings):
        opened = Study(out=tmp_path, **tiny_settings, **settings)
        return [opened.key(opened.run(condition)).name for condition in ("none", "del_que")]

    papers, seen = keys(), []
    for scale, version in ((1, None), (2, None), (1, 2), (1, None)):
        define_penalty(scale, version=version)
        seen.append(keys(penalty="flat"))
    assert keys() == papers, "registering a penalty does not choose it"
    assert {none for none, _ in seen} == {papers[0]}
    assert len({papers[1], *(own for _, own in seen)}) == 4 and seen[0] == seen[3]


def test_an_open_study_follows_a_penalty_that_is_registered_again(tmp_path, tiny_settings, trained):
    define_penalty(1)
    opened = Study(out=tmp_path, **tiny_settings, penalty="flat")
    old = opened.training(opened.run("del_que"))
    define_penalty(3)
    new = opened.training(opened.run("del_que"))
    assert new.curves["penalty/del_que"][0] == pytest.approx(3 * old.curves["penalty/del_que"][0], rel=1e-4)
    assert len(trained) == 2 and new.settings["penalty"] == "flat"


def test_a_published_study_is_read_without_its_penalty(tmp_path, tiny_settings):
    define_penalty(1)
    made = Study(out=tmp_path, **tiny_settings, penalty="flat", conditions="del_que", search=[])
    made.complete_all()
    expected = made.frame("cross_perturbation")
    PENALTIES.direct.clear()
    assert Study(tmp_path / "records").frame("cross_perturbation").equals(expected)
