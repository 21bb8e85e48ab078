"""Files as annotation tools, other data sets and spreadsheets leave them."""

import csv
import json
import zipfile
from itertools import permutations
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd
import pytest
from support import REAL_DATA, cli, example, needs_real_data, qa, squad, write, write_csv

from perturbqa import Example, PerturbQAError, Study, read
from perturbqa.data.readers import read_predictions
from perturbqa.data.sources import SAMPLES, SOURCES, content_sha256
from perturbqa.files import file_sha256
from perturbqa.human.answers import TASK_ID
from perturbqa.human.sheet import read_sheet

CASES = Path(__file__).parent / "cases"
FERRY = (
    "The ferry to Orla leaves at noon. It was built in 1975 and it carries 7 cars. The ferry returns to Orla at dusk."
)
HEADER = ["id", "question", "context", "answer", "answer_start"]


def rows_of(name):
    with (CASES / name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **{"delimiter": "\t", "quoting": csv.QUOTE_NONE} if "tsv" in name else {}))


def write_rows(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_workbook(path, hidden=(), **sheets):
    """The least that makes an .xlsx file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
        return "<c/>" if value is None else f"<c><v>{value}</v></c>"

    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="{{0}}" Type="{relations}/{{1}}" Target="{{2}}"/>'.format
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("[Content_Types].xml", "<Types/>")
        book.writestr("_rels/.rels", f"<Relationships>{link('w', 'officeDocument', 'xl/workbook.xml')}</Relationships>")
        listed = links = ""
        for name, rows in sheets.items():
            listed += f'<sheet name="{name}" r:id="{name}" state="{"hidden" if name in hidden else "visible"}"/>'
            links += link(name, "worksheet", f"worksheets/{name}.xml")
            cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{relations}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
    return path


def test_annotators_rows_merge_in_any_order_blank_ones_too(tmp_path):
    header, *rows = rows_of("annotators-agree.csv")
    assert read(CASES / "annotators-agree.csv").examples[0].answers == ("noon", "noon", "at noon")
    for order in permutations([*rows, ["12", "4", "", *rows[0][3:]]]):
        reading = read(write_rows(tmp_path / "f", [header, *order]))
        (question,) = reading.examples
        assert set(zip(question.answers, question.spans, strict=True)) == {("noon", (28, 32)), ("at noon", (25, 32))}
        assert reading.skipped == []


def test_annotators_merge_in_squads_layout_too_and_despite_a_stray_space(tmp_path):
    file = write(tmp_path / "f", squad(qa("a"), qa("a", "The cat", 0, question="Who sat? ")))
    assert [(e.question, e.answers) for e in read(file).examples] == [("Who sat?", ("cat", "The cat"))]


def test_a_repaired_offset_prefers_a_whole_word():
    reading = read(CASES / "offset-zero.json")
    assert (reading.examples[0].spans, reading.repaired) == (((70, 71),), ["a"])


@pytest.mark.parametrize(
    ("context", "text", "given", "expected"),
    [
        ("In 1975, 7 cars", "7", 4, 9),
        ("A catalogue of cats and a cat", "cat", 0, 26),
        ("In 1975", "7", 0, 5),  # there is no whole word
        ("The Japanese left Japan", "Japan", 5, 4),  # off by one, so that mention was meant
        ("他从很远的地方来到北京市。北京。", "北京", 2, 9),  # Chinese does not mark its words
    ],
)
def test_which_mention_a_repair_takes_in_squad_and_mrqa(tmp_path, context, text, given, expected):
    detected = [{"text": text, "char_spans": [[given, given + len(text) - 1]]}]
    for question in (qa("q", text, given), qa("q") | {"answers": [text], "detected_answers": detected}):
        reading = read(write(tmp_path / "f", squad(question, context=context)))
        assert reading.examples[0].spans == ((expected, expected + len(text)),)


@pytest.mark.parametrize(
    ("name", "ids", "skipped"),
    [
        ("blank-question.json", ["a"], ["b", "c"]),
        ("no-ids.json", ["row1", "row2"], []),
        ("labelstudio-min-first-blank.json", ["1"], ["2"]),
        ("cannotanswer.json", ["d_q#0"], ["d_q#1", "d_q#2"]),
    ],
)
def test_what_is_read_and_what_is_skipped(name, ids, skipped):
    reading = read(CASES / name)
    assert ([e.id for e in reading.examples], reading.skipped) == (ids, skipped)
    assert {e.context for e in reading.examples} == {FERRY}


@pytest.mark.parametrize("gap", ["", "  ", None, "no key"])
@pytest.mark.parametrize("column", ["id", "question", "context", "answers"])
@pytest.mark.parametrize("is_first", [True, False])
def test_every_format_treats_a_gap_alike(tmp_path, gap, column, is_first):
    whole = {"id": "a", "question": "Who?", "context": "A cat.", "answers": "cat"}
    holed = {"id": "b", "question": "What?", "context": "A dog.", "answers": "dog"} | {column: gap}
    rows = [whole, {key: value for key, value in holed.items() if value != "no key"}][:: -1 if is_first else 1]
    paragraphs = [
        {"qas": [{k: v for k, v in row.items() if k != "context"}]} | {k: v for k, v in row.items() if k == "context"}
        for row in rows
    ]
    table = [list(whole), *([row.get(key) for key in whole] for row in rows)]
    sources = [
        write(tmp_path / "flat", rows),
        write(tmp_path / "squad", {"data": [{"paragraphs": paragraphs}]}),
        write_rows(tmp_path / "csv", table),
        write_workbook(tmp_path / "xlsx", questions=table),
        pd.DataFrame(rows),
    ]
    expected = {example("A cat.", "cat", "Who?", "a")}
    expected |= {example("A dog.", "dog", "What?", "row1" if is_first else "row2")} if column == "id" else set()
    for reading in map(read, sources):
        assert (set(reading.examples), reading.skipped) == (expected, [] if column == "id" else ["b"])


@pytest.mark.parametrize("name", ["del_que", "del_func"])
def test_a_question_that_a_perturbation_emptied_is_no_gap(tmp_path, name):
    file = write(tmp_path / "f", squad(qa("a"), qa("b", question="What is it")))
    cli("perturb", file, "--with", name, "-o", tmp_path / "out")
    reading = read(tmp_path / "out")
    assert (reading.examples[1].question, reading.skipped, reading.revision) == ("", [], "")
    assert len(read(write(tmp_path / "f", squad(qa("a", question=""), qa("b", question="")))).examples) == 2


def test_label_studios_full_export(tmp_path):
    assert read(CASES / "labelstudio-full.json").examples == [
        Example("1", "Where does it return to?", FERRY, ("Orla",), ((99, 103),))
    ]
    (task,) = json.loads((CASES / "labelstudio-full.json").read_text())
    dusk = {"result": [{"value": {"choices": ["easy"]}}, {"value": {"start": 107, "end": 111, "text": "dusk"}}]}
    task["annotations"] += [dusk, dusk | {"was_cancelled": True}]
    reading = read(write(tmp_path / "f", [task | {"id": 2, "annotations": []}, task]))
    assert (reading.examples[0].answers, reading.skipped) == (("Orla", "dusk"), ["2"])


@pytest.mark.parametrize(
    ("context", "given", "expected"),
    [
        ("A cat. CANNOTANSWER", ["CANNOTANSWER", "cat", "cat"], ("cat", "cat")),
        ("A cat. CANNOTANSWER", ["cat", "CANNOTANSWER"], None),
        ("A cat.", ["<No Answer>"], None),
        ("A cat.", ["unanswerable"], None),
        ("He got no answer.", ["no answer"], ("no answer",)),
    ],
)
def test_a_marker_for_no_answer_is_not_an_answer(tmp_path, context, given, expected):
    rows = [{"question": "Who?", "context": c, "answers": a} for c, a in ((context, given), ("A dog.", ["dog"]))]
    reading = read(write(tmp_path / "f", rows))
    assert {e.id: e.answers for e in reading.examples}.get("row1") == expected
    assert ("unanswerable, skipped: 1" in "".join(reading.notes())) == (expected is None)


def test_stray_quotation_marks_never_join_two_rows(tmp_path):
    reading = read(CASES / "stray-quotes.tsv")
    assert [(e.context, e.answers) for e in reading.examples] == [
        ('"Yes, said Ana Ruiz.', ("Ana Ruiz",)),
        ('The nail was 5"', ("5",)),
    ]
    for separator in ",;|":
        text = (CASES / "stray-quotes.tsv").read_text().replace(",", "").replace("\t", separator)
        (tmp_path / "f").write_text(text)
        with pytest.raises(PerturbQAError, match="line 2: a quotation mark opens a cell .* takes in the next row"):
            read(tmp_path / "f")


def test_lines_of_a_passage_are_not_mistaken_for_rows(tmp_path):
    poem = [example("Red, green, blue\nand black, white, grey", "grey")]  # each of its lines makes five cells
    assert read(write_csv(tmp_path / "f", poem)).examples == poem


def test_predictions_as_hugging_faces_metric_takes_them(tmp_path):
    result = cli("score", CASES / "base.json", CASES / "pred-list.json", "--json")
    assert json.loads(result.stdout) == {"exact_match": 100, "f1": 100, "n": 4, "missing": 0}
    row = {"id": 7, "prediction_text": "", "no_answer_probability": 0.9}
    (tmp_path / "lines").write_text(f"{json.dumps(row)}\n" * 2)
    assert read_predictions(tmp_path / "lines") == read_predictions(write(tmp_path / "one", row)) == {"7": ""}
    with pytest.raises(PerturbQAError, match="two different predictions for the id '7'"):
        read_predictions(write(tmp_path / "p", [row, row | {"prediction_text": "x"}]))
    for wrong in ([], ["noon"], [{"id": "a", "guess": "noon"}]):
        with pytest.raises(PerturbQAError, match="expected one JSON object .* or rows with 'id' and 'prediction_text'"):
            read_predictions(write(tmp_path / "p", wrong))


def test_a_prediction_for_a_skipped_question_is_not_foreign():
    (note,) = cli("score", CASES / "squad2.json", CASES / "squad2-pred.json").stderr.splitlines()
    assert note.endswith("skipped: 1 (first: b)")


@pytest.mark.parametrize("name", ["annotators-agree.csv", "stray-quotes.tsv"])
def test_a_workbook_gives_the_same_examples_as_its_table(tmp_path, name):
    rows = [[int(cell) if cell.isdecimal() else cell for cell in row] for row in rows_of(name)]
    assert read(write_workbook(tmp_path / "f", questions=rows)).examples == read(CASES / name).examples


def test_the_first_shown_sheet_of_questions_is_read_and_the_others_are_named(tmp_path):
    rows = [["My title"], [], HEADER, [7, "When?", 'In "1975",\nat 3.5', 1975, 4], ["007", "How?", "At 3.5", 3.5, 3]]
    other = [HEADER, ["x", "Who?", "A cat", "cat", 2]]
    file = write_workbook(tmp_path / "f", ["old"], notes=[["Read me"]], empty=[], old=other, train=rows, dev=other)
    reading = read(file)
    assert reading.examples == [
        example('In "1975",\nat 3.5', "1975", "When?", "7"),
        example("At 3.5", "3.5", "How?", "007"),
    ]
    assert (reading.format, [remark[-11:] for remark in reading.remarks]) == ("workbook", ["sheet 'dev'"])
    assert content_sha256(file) == file_sha256(file)
    with pytest.raises(PerturbQAError, match="f, sheet 'train', line 6: id '7' is already used"):
        read(write_workbook(file, train=[*rows, [7, "Who?", "A cat", "cat", 2]]))


def test_peoples_answers_may_be_a_workbook(tmp_path):
    rows, layouts = [["person", "span"], ["ann", "no_answer"]], [("person", "span")]
    assert read_sheet(write_workbook(tmp_path / "f", a=rows), layouts, TASK_ID)[1][0]["span"] == "no_answer"
    with pytest.raises(PerturbQAError, match="sheet 'b': a second sheet of answers"):
        read_sheet(write_workbook(tmp_path / "f", a=rows, b=rows), layouts, TASK_ID)


def test_only_a_file_whose_examples_were_corrected_gets_a_revision(tmp_path):
    corrected = {"offset-zero.json", "blank-question.json", "cannotanswer.json", "stray-quotes.tsv"}
    files = [*SAMPLES.values(), *(CASES / name for name in [*corrected, "base.json", "squad2.json"])]
    assert {file.name for file in files if read(file).revision} == corrected
    assert read(write(tmp_path / "f", squad(qa(start=5)))).revision == ""
    assert (
        read(write_rows(tmp_path / "f", [HEADER, ["a", "", "A cat", "cat"], ["b", "Who?", "A cat", "A"]])).revision
        == ""
    )
    assert read(write_csv(tmp_path / "f", [example("A café", "A")], "cp1252")).revision


@pytest.mark.parametrize(("name", "is_kept"), [("base.json", True), ("offset-zero.json", False)])
def test_a_record_of_examples_that_were_corrected_since_is_not_reused(tmp_path, tiny_settings, name, is_kept):
    study = Study(out=tmp_path, **tiny_settings, train_data=CASES / name)
    assert (study.key(study.run("none")).inputs["data"] == file_sha256(CASES / name)) == is_kept


@pytest.mark.slow
@needs_real_data
@pytest.mark.parametrize("name", SOURCES)
def test_the_named_sets_keep_their_records(name):
    assert read(name, REAL_DATA).revision == ""


@pytest.mark.slow
@needs_real_data
def test_squad_dev_with_a_row_for_each_answer_and_with_its_offsets_zeroed(tmp_path):
    dev = read("squad_dev", REAL_DATA).examples
    rows = [[e.id, e.question, e.context, a, span[0]] for e in dev for a, span in zip(e.answers, e.spans, strict=True)]
    assert read(write_rows(tmp_path / "f", [HEADER, *rows], lineterminator="\n")).examples == dev
    zeroed = read(write_rows(tmp_path / "f", [HEADER, *([*row[:4], 0] for row in rows)], lineterminator="\n"))

    def cuts_a_word(question):
        return any(end and question.context[end - 1 : end + 1].isalnum() for end in question.spans[0])

    worse = [new for new, old in zip(zeroed.examples, dev, strict=True) if cuts_a_word(new) and not cuts_a_word(old)]
    assert all(question.spans[0][0] == 0 for question in worse)  # there 0 is an exact match, so nothing is repaired
