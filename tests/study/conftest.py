import shutil

import pytest

from perturbqa import Study
from perturbqa.study import worker


@pytest.fixture(scope="session")
def finished(tmp_path_factory, tiny_settings):
    """The folder of a whole tiny study. Tests that write take a copy, through `reopen`."""
    out = tmp_path_factory.mktemp("finished")
    Study(out=out, **tiny_settings).complete_all()
    return out


@pytest.fixture
def reopen(finished, tmp_path, tiny_settings):
    shutil.copytree(finished, tmp_path / "out")
    return lambda **changes: Study(out=tmp_path / "out", **tiny_settings | changes)


@pytest.fixture
def trained(monkeypatch):
    """The terms of each run that gets trained."""
    calls, train = [], worker.train

    def spy(reader, examples, lambdas, *rest):
        calls.append(dict(lambdas))
        return train(reader, examples, lambdas, *rest)

    monkeypatch.setattr(worker, "train", spy)
    return calls
