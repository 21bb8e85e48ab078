import errno
import os
from contextlib import ExitStack

import pytest

from perturbqa import PerturbQAError
from perturbqa.study import locks
from perturbqa.study.locks import claim, is_claimed


def test_every_process_hears_each_try_for_a_lock(tmp_path, monkeypatch):
    """NCCL ends a process that waits 10 minutes for one message, so nobody may sleep inside an exchange."""
    events = []

    def exchange(work):
        answer = work()
        events.append(answer)
        return answer

    with ExitStack() as other_command:
        other_command.enter_context(claim(tmp_path, "run", ""))

        def sleep(seconds):
            events.append("sleep")
            if events.count("sleep") == 2:
                other_command.close()

        monkeypatch.setattr(locks, "from_main", exchange)
        monkeypatch.setattr(locks.time, "sleep", sleep)
        with claim(tmp_path, "run", ""):
            assert events == [False, False, "sleep", False, "sleep", True]
            assert is_claimed(tmp_path, "run")
    assert not is_claimed(tmp_path, "run")


def test_another_rank_follows_the_main_ones_answers_and_takes_no_lock(tmp_path, monkeypatch):
    answers = [False, False, True]
    monkeypatch.setattr(locks, "from_main", lambda work: answers.pop(0))
    monkeypatch.setattr(locks, "_POLL_SECONDS", 0)
    with claim(tmp_path, "run", ""):
        assert answers == [] and not list(tmp_path.rglob("*.lock"))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize("after_a_kill", [False, True])
def test_a_file_system_without_locks_is_named_and_not_waited_for(tmp_path, monkeypatch, code, after_a_kill):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    if after_a_kill:
        with claim(tmp_path, "run", ""):
            (left,) = tmp_path.rglob("*.lock")
        left.write_text("1\nanother-node\n")
    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(locks, "say", pytest.fail)
    with pytest.raises(PerturbQAError, match=r"without locks \(flock\)"), claim(tmp_path, "run", ""):
        pass
    with pytest.raises(PerturbQAError, match=r"without locks \(flock\)"):
        is_claimed(tmp_path, "run")
