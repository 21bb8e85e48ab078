"""A lone notebook in an empty folder and a new environment that, like Colab's, has torch but not perturbqa."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import ModuleType

import nbformat
import pytest
from support import ROOT

from perturbqa.notebook import flush_drive, open_study
from perturbqa.rendering.colab import pages_url, repository_url, write_colab_notebooks
from perturbqa.study.grid import Notebook

DRIVE_STAND_IN = """
import os, pathlib

mounted = set()

def mount(mountpoint):
    path = pathlib.Path(mountpoint).absolute()
    if path not in mounted:
        path.symlink_to(os.environ["STAND_IN_DRIVE"])  # as on Colab, this fails if something was written there
        mounted.add(path)

def flush_and_unmount():
    pathlib.Path(os.environ["STAND_IN_DRIVE"], "flushed").touch()
    while mounted:
        mounted.pop().unlink()
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("git@github.com:owner/my.repo.git", "https://github.com/owner/my.repo"),
        ("https://user:secret@github.com/owner/repo", "https://github.com/owner/repo"),
        ("https://notgithub.com/owner/repo", None),
        ("../elsewhere", None),
        (None, None),
    ],
)
def test_the_address_comes_from_the_remote_or_not_at_all(tmp_path, monkeypatch, remote, expected):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    git(tmp_path, "init")
    if remote:
        git(tmp_path, "remote", "add", "origin", remote)
    assert repository_url(tmp_path) == expected


def test_the_books_address_follows_from_the_repositorys():
    assert pages_url("https://github.com/Owner/repo") == "https://owner.github.io/repo/"
    assert pages_url("https://github.com/Owner/owner.github.io") == "https://owner.github.io/"


def test_the_copies_link_to_pages_that_exist_and_have_a_form_field_for_each_parameter(tmp_path):
    book, linked = "https://owner.github.io/repo/", []
    write_colab_notebooks(tmp_path, "git+somewhere", book)
    for path in tmp_path.iterdir():
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "markdown":
                linked += re.findall(r"\]\(([^)#]+)", cell.source)
            elif "parameters" in cell.metadata.get("tags", []):
                assert cell.source.count("# @param") == len(re.findall(r"(?m)^\w+ = ", cell.source)) > 0
        assert "git+somewhere" in path.read_text("utf-8"), path.name
    assert all(link.startswith("https://") for link in linked)
    pages = {link.removeprefix(book).removesuffix(".html") for link in linked if link.startswith(book)}
    assert len(pages) > 10 and [page for page in pages if not list(ROOT.glob(f"{page}.*"))] == []


def test_after_drive_is_flushed_an_open_study_still_finds_its_records(tmp_path, monkeypatch, tiny_settings):
    drive = ModuleType("google.colab.drive")
    exec(DRIVE_STAND_IN, vars(drive))
    monkeypatch.setitem(sys.modules, drive.__name__, drive)
    monkeypatch.setattr("perturbqa.notebook._mount_points", set())
    monkeypatch.setenv("STAND_IN_DRIVE", str(tmp_path))
    monkeypatch.setenv("PERTURBQA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    study = open_study("demo", tiny_settings, drive_folder="mine")
    (job,) = study.complete([study.job("none")])
    flush_drive()
    assert (tmp_path / "flushed").exists() and study.is_done(job)
    assert open_study("demo", tiny_settings, drive_folder="mine").is_done(job)


def new_colab_environment(folder):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "perturbqa" not in entry.name and entry.name != "google":
            (packages / entry.name).symlink_to(entry)
    (packages / "google" / "colab").mkdir(parents=True)
    (packages / "google" / "colab" / "__init__.py").touch()
    (packages / "google" / "colab" / "drive.py").write_text(DRIVE_STAND_IN)
    return packages


@pytest.mark.slow
def test_one_notebook_installs_and_trains_onto_drive_and_another_finds_the_records(tmp_path, tiny_settings):
    repository, drive = tmp_path / "repository", tmp_path / "drive"
    for name in ("perturbqa", "book", "notebooks"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, repository)
    for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
        git(repository, *step)
    write_colab_notebooks(tmp_path / "copies", f"git+{repository.as_uri()}")
    shutil.copy(ROOT / "notebooks" / "other_domains.ipynb", tmp_path / "copies")  # which looks for a wheel
    packages = new_colab_environment(tmp_path / "environment")
    (drive / "MyDrive").mkdir(parents=True)

    def run(name, **parameters):
        folder = tmp_path / f"{name}-{parameters['preset']}"
        folder.mkdir()
        shutil.copy(tmp_path / "copies" / f"{name}.ipynb", folder)
        given = Notebook(folder / f"{name}.ipynb").with_settings(parameters, {})
        options = ["--parameters_yaml", json.dumps(given)]
        python = tmp_path / "environment" / "bin" / "python"
        # With no index, pip fails if it would have to replace torch or anything else. To pip, "0" turns isolation off.
        own = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "STAND_IN_DRIVE": str(drive), "PYTHONPATH": ""}
        environment = os.environ | own | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        command = [python, "-m", "papermill", f"{name}.ipynb", "result.ipynb", *options]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return (folder / "result.ipynb").read_text(encoding="utf-8") + result.stderr

    parameters = tiny_settings | {"preset": "demo", "drive_folder": "study", "conditions": "none,del_que"}
    assert "Training tiny-roberta, del_que" in run("run_study", **parameters)
    assert (packages / "perturbqa" / "_sources" / "_toc.yml").is_file() and (packages / "torch").is_symlink()
    assert (drive / "MyDrive" / "study" / "demo" / "records" / "manifest.json").is_file()
    assert (drive / "flushed").is_file()

    second = run("cross_perturbation", **parameters)
    assert "Mean F1 on the dev set" in second and "Running on" not in second

    # On a new machine, a notebook that knows no repository takes the wheel that was uploaded to Drive once.
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", drive / "MyDrive"], cwd=repository, check=True
    )
    for installed in packages.glob("perturbqa*"):
        shutil.rmtree(installed)
    assert "stored records of" in run("other_domains", preset="published")
