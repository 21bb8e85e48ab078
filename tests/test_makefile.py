"""What `make` would run. Nothing is installed."""

import os
import shutil
import subprocess

import pytest
from support import ROOT

INDEX = "https://example.org/whl/cpu"

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    environment = {"PATH": os.environ["PATH"]}  # without the flags of a make that started the tests
    return lambda *words: subprocess.check_output(["make", *words], cwd=tmp_path, env=environment, text=True)


def test_by_default_only_pips_own_index_is_asked(make):
    plan = make("-n", "demo")
    assert "--editable '.[dev]'" in plan and "index-url" not in plan


def test_torch_index_gives_torch_alone_and_before_the_rest(make):
    lines = [line for line in make("-n", "install", f"TORCH_INDEX={INDEX}").splitlines() if "pip install" in line]
    assert len(lines) == 2 and f"--no-deps --index-url '{INDEX}'" in lines[0] and "^torch==" in lines[0]
    assert "--editable" in lines[1] and "index-url" not in lines[1]
    assert (ROOT / "constraints.txt").read_text("utf-8").count("\ntorch==") == 1


def test_torch_is_installed_again_only_for_another_index(make):
    make("--touch", "install", f"TORCH_INDEX={INDEX}")
    assert "pip" not in make("-n", "install", f"TORCH_INDEX={INDEX}") + make("-n", "install")
    assert "whl/cu126" in make("-n", "install", "TORCH_INDEX=https://example.org/whl/cu126")
