"""The Makefile and the workflow, run with a stand-in for pip that only notes where each package came from."""

import os
import shutil
import subprocess

import pytest
import yaml
from support import ROOT

CPU, CUDA = "https://example.org/whl/cpu", "https://example.org/whl/cu126"
PIP = """#!/bin/sh
source=default
while [ $# -gt 0 ]; do
  case $1 in
    uninstall) rm -f torch; exit ;;
    --index-url | --torch-backend) source=$2 ;;
    torch==*) [ -e torch ] || echo $source > torch ;;
    --editable) [ -e torch ] || echo $source > torch; echo $source >> others ;;
  esac
  shift
done
"""

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def run(tmp_path):
    """Returns where torch has come from, and where the other packages have, each time that they were installed."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    tools = tmp_path / ".venv" / "bin"
    tools.mkdir(parents=True)
    for name, script in {"pip": PIP, "pipx": PIP, "python": "#!/bin/sh\n"}.items():
        (tools / name).write_text(script)
        (tools / name).chmod(0o755)
    environment = {"PATH": f"{tools}:{os.environ['PATH']}"}  # without the flags of a make that started the tests

    def run(command):
        for file in tmp_path.rglob("*"):  # make compares dates, which may be too coarse to tell two commands apart
            os.utime(file, ns=(0, file.stat().st_mtime_ns - 10**10))
        subprocess.run(["sh", "-ec", command], cwd=tmp_path, env=environment, check=True, capture_output=True)
        return (tmp_path / "torch").read_text().strip(), (tmp_path / "others").read_text().split()

    return run


def test_packages_are_installed_once_and_again_when_their_pins_change(run):
    assert run("make install") == run("make install") == ("default", ["default"])
    assert run("touch constraints.txt; make install") == ("default", ["default"] * 2)


def test_torch_index_gives_torch_alone_and_is_remembered(run):
    first = run(f"make install TORCH_INDEX={CPU}")
    assert first == run(f"make install TORCH_INDEX={CPU}") == run("make install") == (CPU, ["default"])


def test_another_torch_index_replaces_torch_also_on_the_way_back(run):
    sources = [run(f"make install TORCH_INDEX={index}")[0] for index in ("", CPU, CUDA, CPU)]
    assert sources == ["default", CPU, CUDA, CPU]


def test_the_workflow_ends_up_with_torch_for_the_cpu_and_has_time_limits(run):
    jobs = yaml.safe_load((ROOT / ".github" / "workflows" / "book.yml").read_bytes())["jobs"]
    *setup, _ = (step["run"] for step in jobs["test"]["steps"] if "run" in step)
    assert run("\n".join([*setup, "make install"])) == ("cpu", ["default"])
    assert all(job["timeout-minutes"] <= 60 for job in jobs.values())
