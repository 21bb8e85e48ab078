import json

import pytest
from support import REAL_DATA, ROOT, cli, example, needs_real_data, sample, write_csv

from perturbqa import PerturbQAError, Study, load_config, perturb, read
from perturbqa.perturbations.language import ENGLISH, Language
from perturbqa.perturbations.view import View
from perturbqa.setting_types import read_word_list

CASES = ROOT / "tests" / "data" / "cases"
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


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("french", "fr", "usine construite architecte village voisin. fermé 1931."),
        ("turkish", "tr", "sözcüğü kısadır. sözcüğü kısadır. Değirmen 1931 yılında kapandı."),
    ],
)
def test_elisions_and_dotted_capitals_go_with_or_without_the_code(name, code, expected):
    (item,), words = read(CASES / f"{name}.json").examples, read_word_list(CASES / f"{name}-words.txt")
    for language in (code, "en"):
        result = perturb(item, "del_func", language=language, function_words=words)
        assert (result.context, result.context[slice(*result.example.spans[0])]) == (expected, "1931")


@pytest.mark.parametrize(
    ("language", "words", "context", "expected"),
    [
        ("fr", "l' qu' c'est", "C'est l’eau qu'l'on a aujourd'hui.", "eau on a aujourd'hui."),
        ("it", "dell' un'", "Un'amica dell'arte d'oro.", "amica arte d'oro."),
        ("tr", "İçin ılık ilik", "için İÇİN I\u0307çin ILIK kal.", "kal."),
        ("tr", "ilik", "ILIK İLİK kal.", "ILIK kal."),
        ("de", "in ihr", "In Ihr Haus.", "Haus."),
        ("en", "the o' it", "The clock at 5 o'clock it's.", "clock at 5 o'clock it's."),
    ],
)
def test_a_list_is_matched_by_its_languages_rules(language, words, context, expected):
    assert perturb(example(context), "del_func", language=language, function_words=words.split()).context == expected


@pytest.mark.parametrize(
    ("body", "mark"),
    [
        ("यह चक्की नदी के किनारे बनी है", "।"),
        ("یہ چکی دریا کے کنارے ہے", "۔"),
        ("أين تقع الطاحونة القديمة", "؟"),
        ("Ջրաղացը գետի մոտ է", "։"),
        ("他说，「磨坊，关闭了", "。」"),
        ("iPhone是，Apple的产品吗", "？！"),
    ],
)
def test_a_final_mark_of_any_script_stays_last(body, mark):
    item = example(body + mark, question=body + mark)
    for seed in range(5):
        result = perturb(item, "shuf_word", seed)
        assert all(text.endswith(mark) and text[-len(mark) - 1] != " " for text in (result.context, result.question))
    assert perturb(item, "del_func").context.endswith(mark)
    assert perturb(item, "respace+despace").context.endswith(body[-1] + mark)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("他说：“好。”", "它在1931年关闭！"),
        ("它关闭了?", "是的。"),
        ("彼は「行く。」と言った。", "幅は３．５です。"),
    ],
)
def test_sentences_without_spaces_are_split_and_joined_without_any(first, second):
    assert perturb(example(first + second), "shuf_sent").context == second + first
    assert perturb(example(first + second, first[0]), "del_answer").context == second


def test_three_chinese_sentences_come_in_another_order():
    (item,) = read(CASES / "chinese.json").examples
    result = perturb(item, "shuf_sent")
    assert result.context != item.context and sorted(result.context.split("。")) == sorted(item.context.split("。"))
    assert result.context[slice(*result.example.spans[0])] == "1931年"


def test_english_that_quotes_another_script_keeps_its_rules_and_its_key(tmp_path):
    item = example("The sign on the door of the mill reads 禁止吸烟。请进。", "mill")
    assert not perturb(item, "shuf_sent").changed
    assert perturb(item, "del_func").context == "sign door mill reads 禁止吸烟 请进"
    assert read(write_csv(tmp_path / "f", [item])).revision == ""


def test_a_file_with_marks_of_its_own_has_another_key_even_if_no_language_is_set():
    assert read(CASES / "hindi.json").revision and read(CASES / "chinese.json").revision


@pytest.mark.parametrize(
    ("name", "code", "words", "text", "stored", "is_kept"),
    [
        ("shuf_word", "en", "", "", "52c52192649b", True),
        ("despace", "en", "", "", "ee833dcda1e9", True),
        ("del_func", "en", "the of", ", in the language en (dd6bd0be6834)", "8a044e109c72", True),
        ("del_que", "hi", "", ", in the language hi (2d9720007a07)", "5e916e283b41", True),
        ("shuf_word", "en", "l' de", "", "52c52192649b", True),
        ("shuf_word", "hi", "", ", in the language hi (2d9720007a07)", "54247bde3bd0", False),
        ("shuf_sent", "zh", "", ", in the language zh (46c587a3fdea)", "3cd429f4d80a", False),
        ("del_func", "fr", "l' de", ", in the language fr (7912f8c03cc3)", "407b8809fa85", False),
        ("del_func", "en", "l' de", ", in the language en (27f8e7581502)", "2513e3b13b72", False),
        ("del_func", "en", "İle de", ", in the language en (2bc574bab75f)", "85333265d1ed", False),
    ],
)
def test_only_views_that_follow_another_language_lose_their_stored_key(name, code, words, text, stored, is_kept):
    """Published studies look their fingerprints up under the description, which therefore stays."""
    view = View(name, language=Language.of(code, words.split()))
    assert (view.describe().partition("natural")[2], view.fingerprint() == stored) == (text, is_kept)
