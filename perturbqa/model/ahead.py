"""Prepare inputs while the model works on earlier ones."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar
from unittest.mock import patch

from perturbqa.errors import first_line
from perturbqa.progress import say

Item = TypeVar("Item")
Ready = TypeVar("Ready")

_MOST_WORKERS = 8  # a step of `all` takes 60 ms of a core, and less than that of an H100
_AHEAD_PER_WORKER = 2

_task: Callable[[int], object]  # set in worker processes only


def spare_workers(processes: int) -> int:
    """How many worker processes each of so many training processes can have beside it. 0 where they cannot fork."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    cores = len(os.sched_getaffinity(0)) // processes
    return max(1, min(cores - 1, _MOST_WORKERS))


def ahead(
    prepare: Callable[[Item], Ready], items: Sequence[Item], workers: int, in_turn: bool = False
) -> Generator[Ready, None, None]:
    """Yield `prepare(item)` for each item in order, from so many worker processes, or from a thread if that is 0.

    `in_turn` calls it here, when its result is needed.
    """

    def task(place: int) -> Ready:
        return prepare(items[place])

    done = 0
    if in_turn or len(items) < 2:
        pass
    elif workers:
        try:
            with _forked(task, min(workers, len(items))) as processes:
                for ready in _in_order(processes, _run_task, len(items), _AHEAD_PER_WORKER * workers):
                    yield ready  # type: ignore[misc]
                    done += 1
        except (BrokenExecutor, OSError) as error:
            say(f"Preparing inputs in this process, since its worker processes failed: {first_line(error)}")
    else:
        with ThreadPoolExecutor(1) as thread:
            yield from _in_order(thread, task, len(items), 1)
        return
    yield from map(task, range(done, len(items)))


def _in_order(executor: Executor, task: Callable[[int], Ready], count: int, lead: int) -> Iterator[Ready]:
    """`Executor.map` would start every task at once, and hold all of their results."""
    started = deque(executor.submit(task, place) for place in range(min(lead, count)))
    for place in range(lead, count + lead):
        if place < count:
            started.append(executor.submit(task, place))
        if started:
            yield started.popleft().result()


@contextmanager
def _forked(task: Callable[[int], object], workers: int) -> Iterator[Executor]:
    """Forked processes inherit the task and its data, so nothing but numbers is sent to them."""
    earlier = set(multiprocessing.active_children())
    processes = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (task,))
    try:
        # The tokenizer's threads do not survive a fork. Nor may a worker collect this process's CUDA objects.
        with patch.dict(os.environ, TOKENIZERS_PARALLELISM="false"):
            gc.freeze()
            try:
                processes.submit(int)  # the first task forks them all
            except OSError:
                for orphan in set(multiprocessing.active_children()) - earlier:
                    orphan.kill()
                    orphan.join()
                raise
            finally:
                gc.unfreeze()
        yield processes
    finally:
        processes.shutdown(cancel_futures=True)


def _start_worker(task: Callable[[int], object]) -> None:
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker inherits the run's lock, which must not outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_task(place: int) -> object:
    return _task(place)
