"""Rows as pandas and `datasets` themselves write them, and their objects."""

import json
import os
import socket

import pandas as pd
import pytest
from support import as_rows, cli, example, qa, squad, write

from perturbqa import Example, PerturbQAError, Study, load_config, locate, read

os.environ["HF_DATASETS_OFFLINE"] = "1"  # read on import; it would otherwise count our loads as downloads
import datasets  # noqa: E402

QUESTIONS = [
    Example("1", "Who's there?", 'It\'s "Zoë" / NA,\nor 007.', ("NA", "007"), ((13, 15), (20, 23))),
    example("A [cat] sat.", "[cat]", id="02"),
]
ROWS = as_rows(QUESTIONS)
WRITERS = {
    **{
        f"pandas {orient}": lambda path, orient=orient: pd.DataFrame(ROWS).to_json(path, orient=orient)
        for orient in ("columns", "records", "split", "index", "table")
    },
    "pandas lines": lambda path: pd.DataFrame(ROWS).to_json(path, orient="records", lines=True),
    "pandas csv": lambda path: pd.DataFrame(ROWS).to_csv(path),
    "pandas parquet": lambda path: pd.DataFrame(ROWS).set_index("id").to_parquet(path),
    "pandas normalized": lambda path: pd.json_normalize(ROWS).to_csv(path, sep="\t"),
    "datasets json": lambda path: datasets.Dataset.from_list(ROWS).to_json(path),
    "datasets csv": lambda path: datasets.Dataset.from_list(ROWS).to_csv(path),
    "datasets flattened": lambda path: datasets.Dataset.from_list(ROWS).flatten().to_csv(path),
    "datasets parquet": lambda path: datasets.Dataset.from_list(ROWS).to_parquet(path),
    "datasets dict": lambda path: write(path, datasets.Dataset.from_list(ROWS).to_dict()),
    "under data": lambda path: write(path, {"version": 1.1, "data": ROWS}),
    "indented, one after another": lambda path: path.write_text("\n".join(json.dumps(r, indent=2) for r in ROWS)),
    "windows": lambda path: path.write_bytes(json.dumps(ROWS, ensure_ascii=False).encode("cp1252")),
}


@pytest.mark.parametrize("save", WRITERS.values(), ids=WRITERS)
def test_every_export_reads_back_the_same(tmp_path, save):
    save(tmp_path / "f")
    reading = read(tmp_path / "f")
    assert (reading.examples, reading.findings) == (QUESTIONS, {})


FRAMES = {
    "pandas": lambda: pd.DataFrame(ROWS),
    "indexed": lambda: pd.DataFrame(ROWS).set_index("id"),
    "from arrow": lambda: datasets.Dataset.from_list(ROWS).to_pandas(),
    "dataset": lambda: datasets.Dataset.from_list(ROWS),
    "reordered": lambda: datasets.Dataset.from_list(ROWS[::-1]).select([1, 0]).with_format("numpy"),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frame_is_accepted_wherever_data_is_named(cache_folder, make):
    assert read(make()).examples == QUESTIONS
    config = load_config(train_data=make(), dev_data=make(), ood_data=make(), adversarial_data=[make(), "nq"])
    assert config.train_data == config.dev_data == config.ood_data[0] == config.adversarial_data[0]
    assert read(config.dev_data).examples == QUESTIONS


def test_a_changed_frame_gets_new_records(cache_folder, tiny_settings, tmp_path):
    keys = [
        (study := Study(out=tmp_path, **tiny_settings, train_data=pd.DataFrame(rows))).key(study.run("none")).name
        for rows in (ROWS, ROWS, ROWS[:1])
    ]
    assert keys[0] == keys[1] != keys[2]


def test_numbers_and_gaps_in_frames_and_json(tmp_path):
    frame = pd.DataFrame({"id": [7, None], "question": "When?", "context": "In 1975.", "answer": [1975, None]})
    frame.to_json(tmp_path / "f", orient="records")
    assert read(frame).examples == [example("In 1975.", "1975", "When?", "7")] == read(tmp_path / "f").examples
    assert read(frame).skipped == ["row2"]
    (tmp_path / "f").write_text('{"question": "Cost?", "context": "3.5 or 3.50", "answer": 3.50}')
    assert read(tmp_path / "f").examples[0].spans == ((7, 11),)


def test_squad_2_and_squad_without_its_usual_wrapping(tmp_path):
    impossible = {"id": "no", "question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": [1]}
    document = squad(qa(), impossible)
    shouted = json.loads(json.dumps(document).replace('"data"', '"Data"').replace('"qas"', '"QAS"'))
    for value in (document, document["data"], document["data"][0]["paragraphs"], shouted):
        reading = read(write(tmp_path / "f", value))
        assert ([e.spans for e in reading.examples], reading.skipped) == ([((4, 7),)], ["no"])


def test_a_name_with_a_split_is_loaded_by_datasets(cache_folder, tmp_path, monkeypatch):
    """`datasets` takes a local folder of the same name before the hub."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the test used the network"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "arrow")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "owner" / "set").mkdir(parents=True)
    pd.DataFrame(ROWS).to_parquet(tmp_path / "owner" / "set" / "validation.parquet")
    assert read("owner/set:validation").examples == read("owner/set:default:validation").examples == QUESTIONS
    assert read(load_config(ood_data="owner/set:validation[:1]").ood_data[0]).examples == QUESTIONS[:1]
    assert "Unknown split" in cli("check", "owner/set:test").stderr
    with pytest.raises(PerturbQAError, match="add a split: owner/other:validation"):
        locate("owner/other")


@pytest.mark.parametrize("has_cache", [False, True])
def test_a_folder_of_save_to_disk_gives_its_questions_once(cache_folder, tmp_path, monkeypatch, has_cache):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the test used the network"))
    monkeypatch.chdir(tmp_path)
    whole = datasets.Dataset.from_list(ROWS)
    whole.save_to_disk("one")
    datasets.DatasetDict(train=whole.select([0]), dev=whole).save_to_disk("two")
    for name in ("one", "two") if has_cache else ():
        datasets.load_from_disk(name).map(lambda row: {"question": "Changed?"})
    before = set(tmp_path.glob("[ot]*/**/*"))
    assert any(path.name.startswith("cache-") for path in before) == has_cache
    for name in (
        "one",
        tmp_path / "one",
        "one:train",
        "one:default:train",
        "two/dev",
        "two:dev",
        f"{tmp_path}/two:dev",
    ):
        assert read(name).examples == QUESTIONS
    assert read("two:dev[:1]").examples == QUESTIONS[:1]
    assert set(tmp_path.glob("[ot]*/**/*")) == before
    with pytest.raises(PerturbQAError, match=r"splits \['train', 'dev'\]; name one, as in two.train"):
        read("two")
    with pytest.raises(PerturbQAError, match='Cannot load two: Unknown split "test"'):
        read("two:test")


def test_bad_frames_are_named(tmp_path):
    with pytest.raises(PerturbQAError, match=r"the DataFrame: no 'answer' among \['question', 'context'\]"):
        read(pd.DataFrame({"question": ["a"], "context": ["b"]}))
    with pytest.raises(PerturbQAError, match=r"splits \['train'\]; pass one"):
        read(datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS)))
    (tmp_path / "cut").write_bytes(pd.DataFrame(ROWS).to_parquet()[:-20])
    with pytest.raises(PerturbQAError, match="cut: damaged or cut-off Parquet"):
        read(tmp_path / "cut")
    pd.DataFrame(ROWS).to_pickle(tmp_path / "pickled")
    with pytest.raises(PerturbQAError, match="a pickle, which could run code"):
        read(tmp_path / "pickled")
