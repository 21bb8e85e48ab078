import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Work in a folder that a user of a54b8a0 left behind. The value is what that release read from it."""
    shutil.unpack_archive(Path(__file__).with_name("stored.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_bytes())
