import json

import pytest
from support import REAL_DATA, cli, example, needs_real_data, sample, write_csv

from perturbqa import PerturbQAError, Study, load_config, perturb, read
from perturbqa.perturbations.language import ENGLISH

GERMAN = "Die Brücke wurde am 3. Mai eröffnet. Sie führt über den Fluss und ist die längste in der ganzen Stadt."
OTHERS = [
    GERMAN,
    "Le pont a été ouvert en mai. Il traverse le fleuve et c'est le plus long de toute la ville depuis des années.",
    "De brug werd in mei geopend. Zij loopt over de rivier en is al vele jaren de langste van de hele oude stad.",
    "这座桥于五月开通。它横跨河流，是全市最长的桥。" * 5,
]


@pytest.mark.parametrize("context", OTHERS)
def test_another_language_gets_a_warning(context):
    assert "does not seem to be English" in ENGLISH.warning_for([example(context)])


def test_english_gets_none():
    assert [ENGLISH.warning_for(sample(part)) for part in ("train", "ood", "tokenized")] == [""] * 3


@needs_real_data
def test_no_real_data_set_gets_one():
    assert {ENGLISH.warning_for(read(path).examples) for path in (REAL_DATA / "mrqa").iterdir()} == {""}


def test_the_warning_ends_once_a_list_is_given_and_the_list_is_used(tmp_path):
    file = write_csv(tmp_path / "de.csv", [example(GERMAN, "Fluss", "Worüber führt die Brücke?")])
    (tmp_path / "words.txt").write_bytes("# Artikel\r\nDie, der; den\r\nüber\r\n".encode("utf-16"))
    assert "English" in cli("check", file).stdout and "English" in cli("perturb", file, "--with", "del_func").stderr
    options = ["--set", "language=de", "--set", f"function_words={tmp_path / 'words.txt'}"]
    result = cli("perturb", file, "--with", "del_func", *options)
    assert "English" not in result.stderr
    context = json.loads(result.stdout)["data"][0]["paragraphs"][0]["context"]
    assert context == "Brücke wurde am 3 Mai eröffnet. Sie führt Fluss und ist längste in ganzen Stadt."


def test_the_language_decides_where_sentences_end():
    first, second = GERMAN.split("t. ")
    assert perturb(example(GERMAN), "shuf_sent", language="de").context == f"{second} {first}t."
    assert any("3. Mai" not in perturb(example(GERMAN), "shuf_sent", seed).context for seed in range(9))


def test_english_words_are_never_used_for_another_language_in_silence():
    with pytest.raises(PerturbQAError, match="no function words for the language 'de'"):
        load_config(language="de").view("del_func")
    with pytest.raises(PerturbQAError, match="words.txt: no such file"):
        load_config(function_words="words.txt")


def test_records_depend_on_a_list_even_where_the_probes_cannot_show_it():
    prints = [load_config(function_words=words).view("del_func").fingerprint() for words in ("der,die", ["der"], [])]
    assert len(set(prints)) == 3
    with pytest.raises(PerturbQAError, match="has none for the view del_func"):
        Study("published", function_words="der,die").complete_all()
