"""Files that are too large are refused within a fixed amount of memory."""

import gzip
import resource
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import example, finish, qa, squad, start, write, write_csv

from perturbqa import PerturbQAError, read
from perturbqa.data import limits

MEGABYTE = 1_000_000
HEADER = b"question,context,answer\n"


def repeated(first, part, megabytes):
    """Joined gzip members make a huge file out of nothing."""
    return gzip.compress(first) + gzip.compress(part * (MEGABYTE // len(part))) * megabytes


BOMBS = {
    "times its size when unpacked": lambda: repeated(b"[", b" ", 500) + b"not reached",
    "commas and brackets in one JSON value": lambda: repeated(b"[", b"[],", 90),
    "characters in one line": lambda: repeated(HEADER, b"x", 90),
    "nested too deeply": lambda: repeated(b"", b"[", 5),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
@pytest.mark.parametrize("message", BOMBS)
def test_a_bomb_is_refused_under_a_memory_cap(tmp_path, message):
    (tmp_path / "bomb").write_bytes(BOMBS[message]())
    cap = (1000 * MEGABYTE,) * 2
    process = start("check", tmp_path / "bomb", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap))
    errors = process.communicate()[1]
    assert (process.returncode, len(errors.splitlines())) == (1, 1) and message in errors


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
def test_a_long_context_with_many_questions_is_perturbed_under_a_memory_cap(tmp_path):
    file = write(tmp_path / "f", squad(*map(qa, range(600)), context="The cat sat on the mat. " * 41_000))
    arguments, cap = ("perturb", file, "--with", "del_que", "-o", tmp_path / "out"), (1000 * MEGABYTE,) * 2
    finish(start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap)))
    assert [(e.question, e.spans) for e in read(tmp_path / "out").examples] == [("", ((4, 7),))] * 600


@pytest.mark.slow
def test_a_million_and_one_rows_are_refused_before_any_becomes_a_question(tmp_path, monkeypatch):
    monkeypatch.setattr("perturbqa.data.collector.Collector.add", lambda *_: pytest.fail("that takes long"))
    (tmp_path / "f").write_bytes(HEADER + b"Who?,A cat,cat\n" * 1_000_001)
    with pytest.raises(PerturbQAError, match="more than 1,000,000 rows"):
        read(tmp_path / "f")


def test_a_context_may_be_long_but_not_endless(tmp_path):
    context = "The cat" + " sat" * 249_998
    assert read(write_csv(tmp_path / "f", [example(context, "cat")])).examples[0].context == context
    with pytest.raises(PerturbQAError, match=r"paragraphs\[0\], 'context': more than 1,000,000 characters"):
        read(write(tmp_path / "f", squad(qa(), context=context + " on")))


def test_parquet_cannot_hide_its_size(tmp_path):
    def save(context, rows, **options):
        repeats = pa.DictionaryArray.from_arrays([0] * rows, [context])
        table = pa.table({"question": ["Who?"] * rows, "context": repeats, "answer": ["cat"] * rows})
        pq.write_table(table, tmp_path / "f", compression="zstd", store_schema=False, **options)
        return tmp_path / "f"

    with pytest.raises(PerturbQAError, match="times its size when unpacked"):
        read(save("x" * 101 * MEGABYTE, 1))
    with pytest.raises(PerturbQAError, match="row 1, context: more than 1,000,000 characters"):
        read(save("x" * 2 * MEGABYTE, 5000, dictionary_pagesize_limit=10 * MEGABYTE))


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("FILE_BYTES", gzip.compress(b"[" + b" " * 200), "100 bytes when unpacked"),
        ("DOCUMENT_CHARACTERS", b"[\n" + b" \n" * 200, "100 characters in one JSON value"),
        ("ROWS", HEADER + b"Who?,A cat,cat\n" * 101, "100 rows"),
        ("ROWS", HEADER + b",,\n" * 101, "100 rows"),
        ("ROWS", b"[" + b'{"id": 1},' * 101 + b"{}]", "100 questions"),
        ("ROWS", b"\n" * 101, "100 empty lines"),
        ("ROWS", b"[]" * 200, "100 JSON values"),
    ],
    ids=range(7),
)
def test_each_other_limit(tmp_path, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 100)
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(PerturbQAError, match=f"more than {message}, which is the limit"):
        read(tmp_path / "f")
