"""CSV and TSV, in the forms that people and spreadsheets save."""

import bz2
import gzip
import lzma
import zipfile

import pytest
from support import example, write_csv

from perturbqa import Example, PerturbQAError, read

QUESTIONS = [
    example('Agent 007, the "café spy", left; he was naïve.\nHe came back.', "came back", "What did Zoë do?", "007"),
    example("The code for Namibia is NA, not 007.", "NA", "Which code?", "b"),
    example(" The code for Namibia is NA, not 007.", "007", "Which is not?", "c"),
    example("See [1] or\t{'a': 1} for 3.50 €.", "[1]", "=1+1", "d"),
]
HEADER = "id,question,context,answer,answer_start\n"


def read_text(folder, text):
    (folder / "f.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(folder / "f.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "mac_roman"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_any_encoding_and_separator(tmp_path, encoding, delimiter):
    reading = read(write_csv(tmp_path / "f", QUESTIONS, encoding, delimiter=delimiter))
    assert (reading.examples, reading.findings) == (QUESTIONS, {})
    assert [encoding in remark.replace("-", "_") for remark in reading.remarks] == [True] * (
        not encoding.startswith("utf")
    )


@pytest.mark.parametrize(
    ("encoding", "context"),
    [
        ("cp1251", "Москва является столицей России и крупнейшим городом страны."),
        ("cp1250", "Największym miastem Polski jest Warszawa, położona nad Wisłą, w środkowej części kraju."),
        ("cp932", "東京は日本の首都であり、最も人口の多い都市です。"),
        ("cp1252", "It’s “fine” – the Müller café costs £3, señor."),
        ("cp1252", "One café."),
        ("cp1254", "Türkiye'nin başkenti Ankara'dır ve en büyük şehri İstanbul'dur."),
    ],
)
def test_a_code_page_is_recognized(tmp_path, encoding, context):
    questions = [example(context, context[:3])]
    assert read(write_csv(tmp_path / "f", questions, encoding)).examples == questions


def test_a_guess_is_named_with_a_word_to_check_it_by_however_late_that_comes(tmp_path):
    text = (
        "question,context,answer\n"
        + f"Who?,{'The ferry leaves at noon and returns when it is dark. ' * 200},noon\n" * 100
        + "Who?,It’s a crêpe,crêpe"
    )
    reading = read_text(tmp_path, text.encode("cp1252"))
    assert reading.examples[-1].context == "It’s a crêpe"
    assert reading.remarks == [
        "not UTF-8, so read as cp1252; if 'It’s' on line 102 looks wrong, save the file as UTF-8"
    ]


@pytest.mark.parametrize("context", ["A +AGE-old cat", "A ~{<:Ky2;S{~} cat", "<meta charset=cp864> 5% cat", "A \0 cat"])
def test_ascii_is_never_taken_for_something_else(tmp_path, context):
    reading = read(write_csv(tmp_path / "f", [example(context, "cat")]))
    assert (reading.examples[0].context, reading.remarks) == (context, [])


@pytest.mark.parametrize("line_end", ["\r\n", "\r", "\r\r\n"])
def test_converted_line_ends_inside_cells_move_no_answer(tmp_path, line_end):
    text = write_csv(tmp_path / "f", QUESTIONS, lineterminator="\n").read_text("utf-8")
    reading = read_text(tmp_path, text.replace("\n", line_end))
    assert (reading.examples, reading.repaired) == (QUESTIONS, [])
    assert "line breaks inside a cell" in reading.notes()[0]


def test_an_offset_that_counted_carriage_returns_keeps_its_mention(tmp_path):
    counted = Example("q", "Which?", "\r\n\r\n\r\na a", ("a",), ((6, 7),))
    assert read(write_csv(tmp_path / "f", [counted])).examples[0].spans == ((3, 4),)


def test_packed_files(tmp_path):
    content = write_csv(tmp_path / "f", QUESTIONS).read_bytes()
    for library in (gzip, bz2, lzma):
        assert read_text(tmp_path, library.compress(content)).examples == QUESTIONS
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/f.csv", content)
        archive.writestr("__MACOSX/data/._f.csv", "")
    assert read(tmp_path / "a.zip").examples == QUESTIONS
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("[Content_Types].xml", "")
    with pytest.raises(PerturbQAError, match="a.zip: an unreadable workbook: .*; save the sheet as CSV"):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize(
    "text",
    [
        "[Draft] My questions,,\n\nID;Question;Context;Answer;Answer Start\n\n;;;;\nq;Who?;The cat.;cat;4\nTotal: 1\n",
        "sep=,\n,ANSWER_TEXT,notes,Passage,qid,question,,\n0,cat,x,The cat.,q,Who?,,\n",
        'id , question , context , answer\nq  , Who?     , "The cat." , cat\n',
        HEADER + '="q",Who?,The cat.,="cat",\'4\n\ufeff' + HEADER + "\x1a",
        HEADER + 'q,Who?,The cat.,cat,"4,0"',
        HEADER + "q,Who?,The cat.,cat,NA",
        HEADER + "q,Who?,The cat.,cat",
        HEADER + "q,Who?,The cat.,cat,#VALUE!",
        "id,question,context,answers\nq,Who?,The cat.,\"{'text': ['cat'], 'answer_start': [np.int64(4)]}\"",
        'id,question,context,answers\nq,Who?,The cat.,"[{""text"": ""cat"", ""answer_start"": 4}]"',
        '"id,question,context,answer"\n"q,Who?,""The cat."",cat"\n',
    ],
)
def test_forms_of_one_question(tmp_path, text):
    reading = read_text(tmp_path, text)
    assert (reading.examples, reading.repaired, reading.skipped) == ([example("The cat.", "cat", "Who?")], [], [])


@pytest.mark.parametrize("offset", ["1,000", "1.000", "1 000", "1'000", "1000.0", "1,000.00", "1.00E+03"])
def test_offsets_as_spreadsheets_format_them(tmp_path, offset):
    reading = read_text(tmp_path, HEADER + f'q,Which?,{"x " * 600},x,"{offset}"')
    assert (reading.examples[0].spans, reading.repaired) == (((1000, 1001),), [])


@pytest.mark.parametrize("text", ['q\tWho?\t"No" said the cat\tcat\n', 'q\tWho?\t"\\"No\\" said the cat"\tcat\n'])
def test_other_ways_of_quoting_are_read_and_reported(tmp_path, text):
    reading = read_text(tmp_path, "id\tquestion\tcontext\tanswer\n" + text)
    assert reading.examples == [example('"No" said the cat', "cat", "Who?")]
    assert "quotation marks" in reading.remarks[0]


def test_an_answer_that_only_looks_the_same_takes_the_contexts_spelling(tmp_path):
    reading = read_text(tmp_path, "question,context,answer\nWho?,By Zo\u00eb\u00a0Ng.,Zoe\u0308 Ng")
    assert (reading.examples[0].answers, reading.examples[0].spans) == (("Zo\u00eb\u00a0Ng",), ((3, 9),))
    assert "spelt as there: 1" in reading.notes()[0]


@pytest.mark.parametrize("answer", ["[2]", "{}", "[see above]", "1975.0"])
def test_an_answer_that_is_not_in_the_context_still_stays_as_typed(tmp_path, answer):
    assert read_text(tmp_path, f"question,context,answer\nWho?,2 in 1975,{answer}").examples[0].answers == (answer,)


def test_numpys_lists_have_no_commas(tmp_path):
    reading = read_text(tmp_path, "question,context,answers.text,answers.answer_start\nWho?,a b,['a' 'b'],[0 2]")
    assert reading.examples == [Example("row1", "Who?", "a b", ("a", "b"), ((0, 1), (2, 3)))]


def test_everything_that_is_left_out_or_guessed_is_reported(tmp_path):
    rows = [
        "My title",
        "id,question,context,answer",
        "a,When?,In 1975 on day 7.,7",
        "a,When?,In 1975 on day 7.,day 7",
        "b,Year?,,1975",
        "c,Who?,,Ann",
        "d,,Text.,Text",
        "e,Who?,Text.,",
        ",Who?,x or x,x",
        "f,Who?,Text.,Bob",
    ]
    reading = read_text(tmp_path, "\n".join(rows))
    spans = {e.id: e.spans for e in reading.examples}
    assert spans == {"a": ((15, 16), (11, 16)), "b": ((3, 7),), "row7": ((0, 1),), "f": ()}
    assert list(reading.findings.values()) == [["line 1"], ["a"], ["b"], ["c"], ["d"], ["e"], ["row7"], ["f"]]
    assert sorted(reading.skipped) == ["c", "d", "e"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,question,body\n1,a,b", r"line 1: no 'context' among \['id', 'question', 'body'\]; expected question"),
        ("1,Who?,The cat.,cat", "no line is a header that names question, context and answer"),
        ("question,context,answer,Answer\na,b,b,c", "line 1: two columns are named 'answer'"),
        (HEADER + "q,Who?,Well, the cat.,cat,10", "line 2: 6 cells under a header of 5; put quotation marks"),
        (HEADER + "q,Who?,Well, the cat.,cat", "line 2: .*offset should be a whole number; found 'cat'"),
        (HEADER + 'q,Who?,"The cat.,cat,4\nr,Who?,The cat.,cat,4', "line 2: a quotation mark opens a cell"),
        (HEADER.replace(",", ", ") + 'q, Who?, "A cat, cat, 2\nr, Who?, A cat, cat, 2', "line 2: a quotation mark"),
        (HEADER + "q,Who?,A cat,cat,2\nq,What?,A cat,A,0", "line 3: id 'q' is already used at line 2"),
        ('```json\n{"answers": []}\n```', "JSON seems to begin on line 2"),
        (HEADER, "no question with an answer"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff", "not text, JSON or Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save the sheet as CSV"),
        (HEADER.encode("utf-16")[:-1], "cut-off UTF-16"),
    ],
)
def test_a_bad_table_is_named_with_place_and_cause(tmp_path, text, message):
    with pytest.raises(PerturbQAError, match=f"f.csv.*{message}"):
        read_text(tmp_path, text)
