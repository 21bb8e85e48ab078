import json

from support import REAL_DATA, cli, finish, needs_real_data, qa, squad, start, write


def test_check_reports_counts_reasons_and_first_ids(tmp_path):
    questions = [qa(), *(qa(f"off{n}", start=5) for n in range(7)), qa("\x1b[2J") | {"answers": []}]
    file = write(tmp_path / "f", squad(*questions))
    text = cli("check", file).stdout
    assert "SQuAD JSON\nQuestions read: 8. Answers repaired: 7. Skipped: 1." in text
    assert "nearest exact match: 7 (first: off0, off1, off2, off3, off4)" in text
    assert "without an answer, skipped: 1 (first: '\\x1b[2J')" in text
    result = json.loads(cli("check", file, "--json").stdout)
    assert (result["questions"], result["repaired"], result["skipped"]) == (8, 7, 1)
    assert result["findings"][0]["ids"][-1] == "off6"


def test_check_says_which_column_it_took_for_what(tmp_path):
    (tmp_path / "f").write_text("Query;Passage;answer\nWho?;A cat;cat")
    text = cli("check", tmp_path / "f").stdout
    assert "semicolons\nColumns: question (from Query), context (from Passage), answer\n" in text


def test_a_terminal_that_lacks_a_character_gets_its_code(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert "\\u732b" in finish(start("check", write(tmp_path / "f", squad(qa(question="猫?")))))[0]


@needs_real_data
def test_covid_qa_is_read_whole():
    result = json.loads(cli("check", REAL_DATA / "other" / "200423_covidQA.json.gz", "--json").stdout)
    assert (result["questions"], result["repaired"], result["skipped"], result["warnings"]) == (1380, 234, 0, [])
