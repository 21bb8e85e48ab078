"""Worker processes that prepare inputs."""

import multiprocessing
import os
import signal
import sys
from contextlib import closing

import pytest
from support import start

from perturbqa import PerturbQAError
from perturbqa.model.ahead import ahead, spare_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


@pytest.mark.parametrize("count", [2, 3, 20])
def test_results_come_in_order_from_other_processes_that_then_end(count):
    results = list(ahead(lambda item: (item, os.getpid()), range(count), workers=2))
    assert [item for item, _ in results] == list(range(count))
    assert os.getpid() not in {process for _, process in results} and not multiprocessing.active_children()


def test_workers_stay_a_few_items_ahead(tmp_path):
    with closing(ahead(lambda item: (tmp_path / str(item)).touch(), range(1000), workers=2)) as results:
        next(results)
    assert 1 <= len(list(tmp_path.iterdir())) <= 5 and not multiprocessing.active_children()


def test_an_error_is_raised_in_its_turn_with_its_own_message():
    def prepare(item):
        if item == 3:
            raise PerturbQAError("the fourth")
        return item

    results = []
    with pytest.raises(PerturbQAError, match="^the fourth$"):
        results.extend(ahead(prepare, range(9), workers=2))
    assert results == [0, 1, 2]


def test_if_a_worker_is_killed_the_rest_is_prepared_here(capsys):
    parent = os.getpid()

    def prepare(item):
        if item == 7 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    assert list(ahead(prepare, range(12), workers=2)) == list(range(12))
    assert "its worker processes failed" in capsys.readouterr().err


def test_if_not_all_can_be_forked_none_is_left(monkeypatch, capsys):
    fork, forks = os.fork, []

    def once():
        forks.append(None)
        if len(forks) > 1:
            raise OSError(12, "Cannot allocate memory")
        return fork()

    monkeypatch.setattr(os, "fork", once)
    assert list(ahead(str, range(3), workers=2)) == ["0", "1", "2"]
    assert "Cannot allocate memory" in capsys.readouterr().err and not multiprocessing.active_children()


KILLED = """
import os, signal
from perturbqa.model.ahead import ahead

for _ in ahead(lambda item: bytes(10**6), range(100), workers=3):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_end_with_a_parent_that_is_killed():
    process = start(launcher=["-c", KILLED])
    process.communicate(timeout=120)  # the workers hold its pipes open for as long as they live
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("cores", "processes", "workers"), [(1, 1, 1), (4, 1, 3), (64, 1, 8), (16, 4, 3)])
def test_each_training_process_keeps_a_core(monkeypatch, cores, processes, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert spare_workers(processes) == workers
