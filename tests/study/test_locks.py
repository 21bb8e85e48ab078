from contextlib import ExitStack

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
