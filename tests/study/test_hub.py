"""Pinned revisions, and a node with no network. The hub is a stand-in on loopback that holds tiny models."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from support import as_options, cli, finish, start

from perturbqa import PerturbQAError, Reader, Study, load_config
from perturbqa.study import datasets

MODEL, TOKENIZER = "someone/tiny", "someone/only-its-tokenizer"
OLD, NEW, OTHER = "a" * 40, "b" * 40, "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = self.server.names.get((repository, revision), revision)
        self.server.asked.append((repository, name))
        if self.path.startswith("/api/"):
            return self.reply(200, json.dumps([] if "/tree/" in self.path else {"id": MODEL}).encode())
        if commit not in self.server.commits:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if not (file := self.server.commits[commit] / name).is_file():
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = file.read_bytes()
        return self.reply(200, content, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()})

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def reply(self, status, content, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return content

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, tiny_model, monkeypatch):
    """`main` and the tag `v1` are at OLD. NEW is the same model with a head of zeros."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    later = shutil.copytree(tiny_model("roberta"), tmp_path / "later")
    weights = load_file(tiny_model("roberta") / "model.safetensors")
    save_file(weights | {"qa_outputs.weight": 0 * weights["qa_outputs.weight"]}, later / "model.safetensors")
    server.commits = {OLD: tiny_model("roberta"), NEW: later, OTHER: tiny_model("bert")}
    server.names, server.asked = {(MODEL, "main"): OLD, (MODEL, "v1"): OLD, (TOKENIZER, "main"): OTHER}, []
    address, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "hub")
    for name, value in {"HF_ENDPOINT": address, "HF_HUB_CACHE": cache, "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)  # for processes of their own
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    own = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": False}
    for name, value in own.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # a client keeps its first address
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def settings(tiny_settings):
    return tiny_settings | {"models": MODEL, "parameters.tokenizers": f"{MODEL},{TOKENIZER}"}


@pytest.mark.parametrize("pin", [OLD, "v1"])
def test_a_pinned_model_keeps_its_records_when_the_hub_moves_on(hub, settings, tmp_path, pin):
    def key(**revisions):
        study = Study(out=tmp_path, **settings, **revisions)
        return study.key(study.run("none"))

    before = key()
    hub.names[MODEL, "main"] = NEW
    assert key(revisions=f"{MODEL}={pin}") == before != key() and before.inputs["revision"] == OLD


def test_the_pinned_weights_are_the_ones_that_are_loaded(hub, settings, tmp_path):
    study = Study(out=tmp_path, **settings, revisions={MODEL: NEW})
    assert not study.folder.worker.load_initial(study.run("none")).model.qa_outputs.weight.any()
    assert not Reader.load(MODEL, study.config).model.qa_outputs.weight.any()
    assert Reader.load(MODEL, load_config("demo")).model.qa_outputs.weight.any()


def test_an_unknown_revision_is_named(hub, settings, tmp_path):
    with pytest.raises(PerturbQAError, match=f"Cannot get the model {MODEL} at revision v2"):
        Study(out=tmp_path, **settings, revisions={MODEL: "v2"}).complete_all()


def test_fetch_gets_each_file_and_model_and_of_a_tokenizer_no_weights(hub, settings, tmp_path, monkeypatch):
    located, locate = [], datasets.locate
    monkeypatch.setattr(datasets, "locate", lambda name, folder: located.append(name) or locate(name, folder))
    lines = cli("fetch", "--out", tmp_path / "out", *as_options(settings)).stdout.splitlines()
    assert sorted(located) == [f"sample_{part}" for part in ("adversarial", "dev", "ood", "tokenized", "train")]
    assert lines[5:] == [f"{MODEL}: revision {OLD}", f"{TOKENIZER}: revision {OTHER}"]
    assert (MODEL, "model.safetensors") in hub.asked and (TOKENIZER, "model.safetensors") not in hub.asked
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("revisions", ["{}", f"{MODEL}={OLD}"])
def test_after_fetch_a_whole_study_runs_with_no_network(hub, settings, tmp_path, monkeypatch, revisions):
    settings |= {"revisions": revisions, "conditions": "none,shuf_sent"}
    options = ["--out", tmp_path / "out", *as_options(settings)]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    refusal = start("train", "--run", 0, *options).communicate()[1]
    assert "perturbqa fetch" in refusal and "Traceback" not in refusal
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    finish(start("fetch", *options))
    hub.asked.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    finish(
        start(launcher=["-c", f"import perturbqa; perturbqa.Study(out={str(tmp_path)!r}, **{settings}).complete_all()"])
    )
    assert hub.asked == [] and (tmp_path / "records" / "manifest.json").exists()
