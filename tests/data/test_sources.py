import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from support import REAL_DATA, needs_real_data, qa, sample, squad

from perturbqa import PerturbQAError, locate
from perturbqa.data.sources import SOURCES, Source, Unavailable, content_sha256, is_official

CONTENT = json.dumps(squad(qa())).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the source `toy` on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            self.send_response(503 if httpd.requests <= httpd.outages else httpd.status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(httpd.body)

        def log_message(self, *_):
            pass

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests, httpd.outages, httpd.status, httpd.body = 0, 0, 200, CONTENT
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    url = f"http://127.0.0.1:{httpd.server_port}/toy"
    monkeypatch.setitem(SOURCES, "toy", Source("Toy", "toy.json", url, hashlib.sha256(CONTENT).hexdigest()))
    monkeypatch.setenv("PERTURBQA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("PERTURBQA_DATA_DIR", raising=False)
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_source_is_downloaded_once(server):
    assert locate("toy").read_bytes() == CONTENT
    assert locate("toy") == locate("toy")
    assert server.requests == 1


@pytest.mark.parametrize(("status", "body"), [(404, CONTENT), (200, CONTENT[:20]), (200, CONTENT.upper())])
def test_a_failed_download_says_what_to_put_where_and_leaves_nothing(server, tmp_path, status, body):
    server.status, server.body = status, body
    with pytest.raises(
        Unavailable, match=rf"Cannot download Toy: .* Get http://127.* save it as {tmp_path}.toy\.json$"
    ):
        locate("toy", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_host_that_is_down_for_a_moment_is_asked_again(server):
    server.outages = 3
    assert (locate("toy").read_bytes(), server.requests) == (CONTENT, 4)


def test_a_file_that_appears_during_the_download_is_not_replaced(server, tmp_path, monkeypatch):
    mine = tmp_path / "cache" / "toy.json"
    server.outages = 1
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: mine.write_text("mine")))
    with pytest.raises(PerturbQAError, match="would be lost"):
        locate("toy")
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]


def test_a_plain_file_name_is_looked_for_here_and_then_in_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "mine.json").write_text("there")
    assert locate("mine.json", tmp_path / "data").read_text() == "there"
    (tmp_path / "mine.json").write_text("here")
    assert locate("mine.json", tmp_path / "data").read_text() == "here"


def test_following_the_advice_after_a_failed_download_works_with_any_copy(server, tmp_path):
    """A file that the user put into the cache is theirs: it is used, and never downloaded over."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "toy.json").write_bytes(CONTENT + b"\r\n")
    assert locate("toy").read_bytes() == CONTENT + b"\r\n"
    assert server.requests == 0


def test_the_data_folder_comes_first_gzipped_or_not(server, tmp_path, monkeypatch):
    path = tmp_path / "data" / "deep" / "toy.json.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(CONTENT))
    monkeypatch.setenv("PERTURBQA_DATA_DIR", str(tmp_path / "data"))
    assert (locate("toy"), server.requests) == (path, 0)
    assert is_official(SOURCES["toy"], path)
    assert content_sha256(path) == SOURCES["toy"].sha256


def test_of_two_files_with_one_name_only_the_official_one_is_taken(server, tmp_path):
    for name, content in (("a", b"train"), ("b", CONTENT)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "toy.json").write_bytes(content)
    assert locate("toy", tmp_path) == tmp_path / "b" / "toy.json"
    (tmp_path / "b" / "toy.json").write_bytes(b"other")
    with pytest.raises(PerturbQAError, match="both could be Toy"):
        locate("toy", tmp_path)


def test_wrong_names(tmp_path):
    with pytest.raises(PerturbQAError, match="did you mean 'newsqa'"):
        locate("NewsQA")
    with pytest.raises(PerturbQAError, match="data folder does not exist"):
        locate("newsqa", tmp_path / "absent")


def test_the_sample_is_labelled_and_its_topics_are_separate():
    train, dev = (json.loads(locate(f"sample_{part}").read_bytes()) for part in ("train", "dev"))
    assert "Model-written" in train["source"]
    assert not {article["title"] for article in train["data"]} & {article["title"] for article in dev["data"]}
    assert all(item.spans for part in ("train", "dev", "ood", "tokenized", "adversarial") for item in sample(part))


@needs_real_data
def test_checksums_tell_the_official_files():
    official = {name for name, source in SOURCES.items() if is_official(source, locate(name, REAL_DATA))}
    assert official >= {"squad_dev", "newsqa", "addsent", "addonesent"}
