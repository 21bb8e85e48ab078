import json
import shutil
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["a54b8a0", "698afae"])
def release(request, tmp_path, monkeypatch):
    """Work in a folder that a user of this release left behind."""
    shutil.unpack_archive(HERE / f"{request.param}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.fixture
def expected(release):
    """What that release read from it."""
    return json.loads(Path("expected.json").read_bytes())


@pytest.fixture(scope="session")
def frames():
    """The digests of what 698afae read from each stored or published study."""
    with zipfile.ZipFile(HERE / "698afae.zip") as archive:
        return json.loads(archive.read("expected.json"))["frames"]
