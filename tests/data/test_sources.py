import gzip
import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from support import REAL_DATA, needs_real_data, qa, sample, squad

from perturbqa import PerturbQAError, load_config, locate
from perturbqa.data.sources import SOURCES, Source, content_sha256, is_official
from perturbqa.presets import parse_assignments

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
    with pytest.raises(PerturbQAError, match=r"Cannot download Toy: .* Fetch http://127.* save it as .*toy\.json"):
        locate("toy", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_host_that_is_down_for_a_moment_is_asked_again(server):
    server.outages = 3
    assert (locate("toy").read_bytes(), server.requests) == (CONTENT, 4)


@pytest.mark.parametrize("name", list(SOURCES))
def test_when_a_host_stays_down_the_advised_settings_drop_only_that_set(server, monkeypatch, name):
    def named(config):
        return {config.train_data, config.dev_data, *config.ood_data, *config.adversarial_data, *config.spacing_data}

    server.status = 503
    monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], url=SOURCES["toy"].url))
    with pytest.raises(PerturbQAError, match="503 .* To go on without this file: --set") as failure:
        locate(name)
    settings = parse_assignments(str(failure.value).split(" --set ")[1:])
    assert named(load_config("paper")) - named(load_config("paper", **settings)) == {name}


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
