import io
import os
import subprocess
import tarfile
from functools import cache, partial

import pytest
from hypothesis import settings

# The same cases on every run, and no time limit that a busy machine could trip.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

if not os.environ.get("PERTURBQA_TEST_GPU"):  # `make test-gpu` sets it; the other tests compare tensors on the CPU
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "true"}  # the second hides Apple's MPS
os.environ.setdefault("OMP_NUM_THREADS", "1")  # faster for tiny models


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny `bert`, `roberta`, `xlm-roberta`, `distilbert` or `mpnet`."""
    from tiny_models import save_tiny_model

    return cache(lambda kind: save_tiny_model(kind, tmp_path_factory.mktemp(kind) / f"tiny-{kind}"))


@pytest.fixture(scope="session")
def tiny_writer(tmp_path_factory):
    """The folder of a tiny `t5`, `bart`, `gpt2` or `chat` model."""
    from tiny_models import save_tiny_writer

    return cache(lambda kind: save_tiny_writer(kind, tmp_path_factory.mktemp(kind) / f"tiny-{kind}"))


@pytest.fixture
def load_reader(tiny_model):
    from perturbqa import Reader, load_config

    def load(kind="roberta", dropout=False, **settings):
        import torch

        reader = Reader.load(tiny_model(kind), load_config("paper", **{"precision": "fp32"} | settings))
        for module in reader.model.modules():
            if isinstance(module, torch.nn.Dropout) and not dropout:
                module.p = 0.0
        return reader

    return load


@pytest.fixture(scope="session")
def tiny_settings(tiny_model):
    """Overrides that make the `demo` preset take seconds."""
    return {
        "models": str(tiny_model("roberta")),
        "parameters.reference_models": "[]",
        "parameters.tokenizers": f"{tiny_model('roberta')},{tiny_model('bert')}",
        "trainable_layers": "null",
        "train_size": 8,
        "eval_size": 6,
        "search_size": 6,
        "precision": "fp32",
    }


@pytest.fixture(scope="session")
def from_history(tmp_path_factory):
    """A folder that holds these paths as a commit had them."""
    from support import ROOT

    @cache
    def unpack(commit, *paths):
        archive = subprocess.run(["git", "archive", commit, *paths], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("needs the project's git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder := tmp_path_factory.mktemp(commit), filter="data")
        return folder

    return unpack


@pytest.fixture(scope="session")
def first_study(from_history):
    """The preset `cpu` as 0.2.0 published it. Its `none` and `all` have more questions than its other conditions."""
    from perturbqa import Study

    return Study(from_history("698afae", "book") / "book" / "results")


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    from in_process import run_cells

    monkeypatch.chdir(tmp_path)
    return partial(run_cells, monkeypatch)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Frames are saved in the cache, and tests must not fill the user's."""
    monkeypatch.setenv("PERTURBQA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _forget_registered_perturbations():
    from perturbqa.plugins import Registry

    yield
    for registry in Registry.every:
        registry.direct.clear()
        registry.by_plugin.clear()
