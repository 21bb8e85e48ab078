import csv
import json
import re

import pytest

from perturbqa import PerturbQAError
from perturbqa.human.answers import read_answers

SCRIPT = [(1, "ann", "black cat"), (2, "ann", "007"), (2, "bo", "NA"), (3, "ann", "Zoë"), (4, "ann", None)]


def read(kit, *paths):
    answers, notes = read_answers(kit, paths)
    return [(kit.tasks.index(a.task) + 1, a.person, a.text or None) for a in answers], "\n".join(notes)


RESAVED = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode("mac_roman"),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "cp1252 and semicolons": lambda text: text.replace(",", ";").encode("cp1252"),
    "empty rows and columns": lambda text: ("\n" + text.replace("\n", ",,\n,,,,,\n\n")).encode(),
    "header case": lambda text: text.replace("task_id,person,span", "Task ID, PERSON ,Span").encode(),
    "one column": lambda text: "".join(f'"{line}"\n' for line in text.splitlines()).encode(),
    "only some lines in one column": lambda text: re.sub(r"(.*,007)", r'"\1"', text).encode(),
    "columns moved": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_reads_the_same(kit, scripted, resave):
    path = scripted(*SCRIPT)
    path.write_bytes(resave(path.read_text(encoding="utf-8")))
    assert read(kit, path) == (SCRIPT, "")


def test_titles_and_mangled_text_are_reported_and_change_nothing(kit, scripted):
    path = scripted(*SCRIPT)
    text = path.read_text(encoding="utf-8").replace("],007", "],7")
    path.write_text(f'sep=,\n"Our study\n{text}Total,5\n', encoding="utf-8")
    answers, notes = read(kit, path)
    assert answers == SCRIPT
    assert f"such as titles, left out: 3 (first at {path}, line 1)" in notes
    assert f"scored by the span: 1 (first at {path}, line 5)" in notes


def test_a_file_given_twice_or_saved_again_later_counts_once(kit, scripted):
    early, late = scripted(*SCRIPT[:2], name="early.csv"), scripted(*SCRIPT)
    assert "nobody answered, left out: 2 of 4" in read(kit, early)[1]
    answers, notes = read(kit, early, late, late)
    assert answers == SCRIPT and "counted once: 7" in notes


def test_a_name_is_one_person_however_its_accents_are_coded(kit, scripted):
    answers, _ = read(kit, scripted((1, "Zo\u00eb", "cat"), (2, "Zoe\u0308", "007")))
    assert {person for _, person, _ in answers} == {"zo\u00eb"}


def test_a_changed_answer_is_not_guessed_at(kit, scripted):
    early, late = scripted((1, "ann", "cat"), name="early.csv"), scripted((1, "Ann", "mat"))
    with pytest.raises(PerturbQAError, match=r"answers.csv, line 2: ann answered .* differently at .*early.csv"):
        read(kit, early, late)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0123456789ab_0002", "ba9876543210_0002", "line 3: this answer is from another export"),
        ("_0003", "_0009", "line 5: 'task_0123456789ab_0009' is not a task"),
        ("chars[4:13]", "chars[4:99]", "line 2: .* passage of 31 characters"),
        ("chars[4:13]", "chars[4:4]", "line 2: .* is not a span"),
        ("chars[4:13]", "cat", "line 2: the span 'cat' should be"),
        (",bo,", ",,", "line 4: the row does not say who"),
        (",black cat", ',"black cat', "line 2: a quotation mark"),
        ("span,text", "span,span", "line 1: two columns are named span"),
        ("task_id,", "id,", "no line names the columns task_id, person, span"),
        ("task_id,", "PK\x03\x04", "damaged or cut-off zip or workbook"),
    ],
)
def test_damage_is_named_with_its_place(kit, scripted, old, new, message):
    path = scripted(*SCRIPT)
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(PerturbQAError, match=f"answers.csv.*{message}"):
        read(kit, path)


def turk_results(path, kit, rows, as_json=False):
    """Like Turk's, these rows stop before the last two columns unless a requester has filled them."""
    fields = ["Answer.taskAnswers"] if as_json else ["Answer.span", "Answer.text"]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["HITId", "WorkerId", "AssignmentStatus", "Input.task_id", *fields, "Approve", "Reject"])
        for worker, status, span, *review in rows:
            answer = [json.dumps([{"span": span}])] if as_json else [span, "{}"]
            writer.writerow(["3E7", worker, status, kit.tasks[0].id, *answer, *review])
    return path


@pytest.mark.parametrize("as_json", [False, True])
def test_turks_results_without_the_rejected_and_the_blank(kit, tmp_path, as_json):
    rows = [
        ("A1", "Approved", "chars[10:13]"),
        ("A2", "Submitted", "no_answer", "x", ""),
        ("A3", "Rejected", "chars[0:3]"),
        ("A4", "Submitted", "chars[0:3]", "", "Did not read"),
        ("A5", "Submitted", ""),
    ]
    earlier = turk_results(tmp_path / "earlier.csv", kit, [("A3", "Submitted", "chars[0:3]")], as_json)
    answers, notes = read(kit, earlier, turk_results(tmp_path / "later.csv", kit, rows, as_json))
    assert answers == [(1, "a1", "cat"), (1, "a2", None)]
    assert "rejected assignments, left out: 3" in notes and "nor no_answer, left out: 1" in notes


def test_nothing_left_to_score_is_an_error(kit, scripted, tmp_path):
    with pytest.raises(PerturbQAError, match="no answer to score; rejected assignments"):
        read(kit, turk_results(tmp_path / "turk.csv", kit, [("A1", "Rejected", "no_answer")]))
    with pytest.raises(PerturbQAError, match="a header but no answers"):
        read(kit, scripted())
