"""Files as annotation tools, other data sets and spreadsheets leave them."""

import csv
import json
import zipfile
from itertools import permutations
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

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
    """The least that makes an .xlsx file. A tuple is a number and its format."""
    codes = ["General"]

    def cell(value):
        if isinstance(value, tuple):
            codes.append(value[1])
            return f'<c s="{len(codes) - 1}"><v>{value[0]}</v></c>'
        if isinstance(value, bool):
            return f'<c t="b"><v>{int(value)}</v></c>'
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
        own = "".join(f'<numFmt numFmtId="{164 + n}" formatCode={quoteattr(code)}/>' for n, code in enumerate(codes))
        used = "".join(f'<xf numFmtId="{164 + n}"/>' for n in range(len(codes)))
        book.writestr("xl/styles.xml", f"<styleSheet><numFmts>{own}</numFmts><cellXfs>{used}</cellXfs></styleSheet>")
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
        ("In 1975", "7", 0, None),
        ("In 1975", "19", 4, None),
        ("In 1975", "7", 5, 5),  # an exact offset is trusted
        ("The Japanese left Japan", "Japan", 5, 18),
        ("Pay 5.00 or 1,250", "5", 3, None),
        ("Pay 5.00 or 1,250", "250", 13, None),
        ("So the mill was built", "the mill wa", 4, 3),  # no chance match
        ("On 3 May 1975 or 3 May 19", "3 May 19", 4, 17),
        ("他从很远的地方来到北京市。北京。", "北京", 2, 9),  # Chinese does not mark its words
    ],
)
def test_which_mention_a_repair_takes_in_squad_and_mrqa(tmp_path, context, text, given, expected):
    detected = [{"text": text, "char_spans": [[given, given + len(text) - 1]]}]
    for question in (qa("q", text, given), qa("q") | {"answers": [text], "detected_answers": detected}):
        reading = read(write(tmp_path / "f", squad(question, context=context)))
        assert reading.examples[0].spans == (() if expected is None else ((expected, expected + len(text)),))


def test_an_answer_is_never_a_piece_of_another_word():
    reading = read(CASES / "inside-word.csv")
    assert ([(e.answers, e.spans) for e in reading.examples], reading.unlocated) == (
        [(("no",), ()), (("7",), ())],
        ["row1", "row2"],
    )
    assert read(CASES / "near-offset.json").examples[0].spans == ((13, 15),)


@pytest.mark.parametrize(
    ("context", "answer", "start"),
    [
        ("It costs 5.00, or 5 euros", "5", 18),
        ("A cafe\u0301 opened", "cafe", None),
        ("यह कमल है", "कम", None),
        ("वह नदी है", "नद", None),
        ("هذا كتاب", "تاب", None),
        ("它在1975年关闭", "7", None),
        ("它在1975年关闭", "1975", 2),
        ("他来到北京市", "北京", 3),
        ("コーヒーカップです", "コーヒー", 0),
        ("เขาอยู่ที่กรุงเทพมานาน", "กรุงเทพ", 10),
        ("그는 서울에서 산다", "서울", 3),
    ],
)
def test_without_an_offset_words_are_whole_in_every_script_that_has_spaces(context, answer, start):
    reading = read(pd.DataFrame([{"question": "What?", "context": context, "answer": answer}]))
    assert reading.examples[0].spans == (() if start is None else ((start, start + len(answer)),))
    assert bool(reading.revision) == (start != context.find(answer))


def test_only_a_table_lends_the_passage_above_and_only_to_an_answer_that_fits_it(tmp_path):
    rows = [["a", "Who?", "A cat sat.", "cat", 2], ["b", "Did what?", "", "sat", 6], ["c", "What?", "", "cat", 0]]
    for table in (write_rows(tmp_path / "csv", [HEADER, *rows]), write_workbook(tmp_path / "xlsx", a=[HEADER, *rows])):
        assert ([e.id for e in read(table).examples], read(table).skipped) == (["a", "b"], ["c"])
    frame = pd.DataFrame(rows, columns=HEADER)
    for source in (frame, write(tmp_path / "json", frame.to_dict("records"))):
        assert (read(source).skipped, bool(read(source).revision)) == (["b", "c"], True)
    nested = read(CASES / "blank-context.json")
    assert ([e.id for e in nested.examples], nested.skipped) == (["00"], ["10"])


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


def test_a_null_prediction_is_the_empty_answer(tmp_path):
    rows = [{"id": "a", "prediction_text": None}, {"id": "b", "prediction_text": "noon"}]
    for predictions in ({"a": None, "b": "noon"}, rows):
        assert read_predictions(write(tmp_path / "p", predictions)) == {"a": "", "b": "noon"}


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
    assert reading.format == "workbook"
    assert reading.remarks == ["only the first sheet of questions is read, not sheet 'dev'"]  # and names no folder
    assert content_sha256(file) == file_sha256(file)
    with pytest.raises(PerturbQAError, match="f, sheet 'train', line 6: id '7' is already used"):
        read(write_workbook(file, train=[*rows, [7, "Who?", "A cat", "cat", 2]]))


def write_ods(path, answer, below=""):
    """The table begins at B3. `answer` is the attributes and the shown text of its cell."""

    def row(*cells):
        cells = (cell if isinstance(cell, tuple) else ('office:value-type="string"', cell) for cell in cells)
        written = "".join(f"<table:table-cell {a}><text:p>{text}</text:p></table:table-cell>" for a, text in cells)
        return f"<table:table-row><table:table-cell/>{written}</table:table-row>"

    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text"))
    rows = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    rows += row("question", "context", "answer") + row("What?", "5 cost $5.00", answer) + below
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="S">{rows}</table:table>'
        book.writestr("content.xml", f"<office:document-content {spaces}>{table}</office:document-content>")
    return path


@pytest.mark.parametrize(
    "cell",
    [
        (0.45, "0%"),
        (5, '"$"0.00'),
        (5, "0.00"),
        (5, '0" km"'),
        (7, "000"),
        (1250, "#,##0"),
        (3.14159, "0.00"),
        (-5, "0;(0)"),
        (27517, "d mmmm yyyy"),
        (0.4, "h:mm"),
    ],
)
@pytest.mark.parametrize("column", [1, 2, 3])
def test_a_cell_that_shows_something_else_than_it_holds_is_refused_by_name(tmp_path, cell, column):
    row = [None, "What?", "5 cost $5.00", "5"]
    row[column] = cell
    with pytest.raises(PerturbQAError, match=f"sheet 'a', cell {'ABCD'[column]}3: this {HEADER[column]} is a number"):
        read(write_workbook(tmp_path / "f", a=[[], [None, *HEADER[1:4]], row]))


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ((1975, "General"), "1975"),
        ((5, "0"), "5"),
        ((5, "#,##0_);(#,##0)"), "5"),
        ((3.25, "0.00"), "3.25"),
        ((27517, "yyyy\\-mm\\-dd"), "1975-05-03"),
    ],
)
def test_a_cell_that_shows_what_it_holds_is_read_whatever_other_columns_show(tmp_path, cell, shown):
    rows = [[*HEADER[1:4], "price"], ["What?", "It costs $5", cell, (5, '"$"0.00')]]
    assert read(write_workbook(tmp_path / "f", a=rows)).examples[0].answers == (shown,)


def test_formats_count_in_every_kind_of_workbook(tmp_path):
    with pytest.raises(PerturbQAError, match=r"cell C2: .* \(0.45\); save the sheet as CSV"):
        read(CASES / "formatted-cells.xlsx")
    price = write_ods(tmp_path / "price", ('office:value-type="currency" office:value="5"', "$5.00"))
    for file in (price, CASES / "currency.xls"):
        with pytest.raises(PerturbQAError, match="cell D4: this answer"):
            read(file)
    plain = write_ods(tmp_path / "plain", ('office:value-type="float" office:value="5.0000000000000001"', "5"))
    assert [read(file).examples[0].answers for file in (plain, CASES / "plain-number.xls")] == [("5",), ("3.5",)]


def test_a_far_cell_is_named_before_room_is_made_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr("perturbqa.data.workbook.CalamineWorkbook", None)
    with pytest.raises(PerturbQAError, match="sheet 'Sheet': its cells reach ALL100000"):
        read(CASES / "far-cell.xlsx")
    cells = '<table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
    block = f'<table:table-row table:number-rows-repeated="99996">{cells}</table:table-row>'
    with pytest.raises(PerturbQAError, match="sheet 'S': its cells reach ALL100000"):
        read(write_ods(tmp_path / "f", "5", block))


def test_an_old_chardet_that_is_still_imported_gets_one_line(monkeypatch):
    monkeypatch.setattr("chardet.__version__", "5.2.0")
    with pytest.raises(PerturbQAError, match="chardet 5.2.0 is still loaded; restart"):
        read("sample_dev")


def test_peoples_answers_may_be_a_workbook(tmp_path):
    rows, layouts = [["person", "span"], ["ann", "no_answer"]], [("person", "span")]
    assert read_sheet(write_workbook(tmp_path / "f", a=rows), layouts, TASK_ID)[1][0]["span"] == "no_answer"
    with pytest.raises(PerturbQAError, match="sheet 'b': a second sheet of answers"):
        read_sheet(write_workbook(tmp_path / "f", a=rows, b=rows), layouts, TASK_ID)


def test_only_a_file_whose_examples_were_corrected_gets_a_revision(tmp_path):
    corrected = {"offset-zero.json", "blank-question.json", "cannotanswer.json", "stray-quotes.tsv"}
    corrected |= {"inside-word.csv", "near-offset.json", "blank-context.json"}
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
    assert read(name, REAL_DATA).revision == ("997b04fd66ea" if name == "cosmosqa" else "")


@pytest.mark.slow
@needs_real_data
def test_squad_dev_with_a_row_for_each_answer_and_with_its_offsets_zeroed(tmp_path):
    dev = read("squad_dev", REAL_DATA).examples
    rows = [[e.id, e.question, e.context, a, span[0]] for e in dev for a, span in zip(e.answers, e.spans, strict=True)]
    assert read(write_rows(tmp_path / "f", [HEADER, *rows], lineterminator="\n")).examples == dev
    zeroed = read(write_rows(tmp_path / "f", [HEADER, *([*row[:4], 0] for row in rows)], lineterminator="\n"))

    def cuts_a_word(question):
        return any(end and question.context[end - 1 : end + 1].isalnum() for span in question.spans[:1] for end in span)

    worse = [new for new, old in zip(zeroed.examples, dev, strict=True) if cuts_a_word(new) and not cuts_a_word(old)]
    assert all(question.spans[0][0] == 0 for question in worse)  # there 0 is an exact match, so nothing is repaired
    assert len(zeroed.unlocated) < len(dev) / 200  # those whose annotators marked a piece of a word


def test_a_workbooks_true_and_false_are_read_as_they_are_shown(tmp_path):
    path = write_workbook(tmp_path / "f", a=[["question", "passage", "answer"], ["Does it sail?", FERRY, True]])
    assert read(path).examples[0].answers == ("True", "yes")
