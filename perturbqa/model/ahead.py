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
from typing import TypeVar, cast
from unittest.mock import patch

from perturbqa.errors import first_line
from perturbqa.progress import say

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")

_MOST_WORKERS = 8  # a step of `all` takes 60 ms of a core, and less than that of an H100
_AHEAD_PER_WORKER = 2

_worker_task: Callable[[int], object]  # set in worker processes only


def spare_workers(processes: int) -> int:
    """How many worker processes each of so many training processes can have beside it. 0 where they cannot fork."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    cores = len(os.sched_getaffinity(0)) // processes
    return max(1, min(cores - 1, _MOST_WORKERS))


def ahead(
    prepare: Callable[[Item], Prepared], items: Sequence[Item], workers: int, in_turn: bool = False
) -> Generator[Prepared, None, None]:
    """Yield `prepare(item)` for each item in order, from so many worker processes, or from a thread if that is 0.

    With `in_turn`, nothing runs ahead: each item is prepared here, when it is needed.
    """

    def task(index: int) -> Prepared:
        return prepare(items[index])

    if in_turn or len(items) < 2:
        yield from map(prepare, items)
    elif workers:
        yield from _from_workers(task, len(items), workers)
    else:
        with ThreadPoolExecutor(1) as thread:
            yield from _in_order(thread, task, len(items), lead=1)


def _from_workers(task: Callable[[int], Prepared], count: int, workers: int) -> Iterator[Prepared]:
    """Yield the task's result for each index below `count`. If the workers fail, this process does the rest."""
    done = 0
    try:
        with _forked(task, min(workers, count)) as processes:
            for result in _in_order(processes, _run_worker_task, count, lead=_AHEAD_PER_WORKER * workers):
                yield cast(Prepared, result)
                done += 1
    except (BrokenExecutor, OSError) as error:
        say(f"Preparing inputs in this process, since its worker processes failed: {first_line(error)}")
    yield from map(task, range(done, count))


def _in_order(executor: Executor, task: Callable[[int], Prepared], count: int, lead: int) -> Iterator[Prepared]:
    """Keep `lead` tasks running ahead. `Executor.map` would start them all at once, and hold all of their results."""
    started = deque(executor.submit(task, index) for index in range(min(lead, count)))
    for index in range(count):
        if index + lead < count:
            started.append(executor.submit(task, index + lead))
        yield started.popleft().result()


@contextmanager
def _forked(task: Callable[[int], object], workers: int) -> Iterator[Executor]:
    """Fork worker processes. They inherit the task and its data, so nothing but numbers is sent to them."""
    earlier_children = set(multiprocessing.active_children())
    processes = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (task,))
    try:
        with patch.dict(os.environ, TOKENIZERS_PARALLELISM="false"):  # the tokenizer's threads do not survive a fork
            gc.freeze()  # so that no worker collects this process's CUDA objects
            try:
                processes.submit(int)  # the first task forks them all
            except OSError:
                for orphan in set(multiprocessing.active_children()) - earlier_children:
                    orphan.kill()
                    orphan.join()
                raise
            finally:
                gc.unfreeze()
        yield processes
    finally:
        processes.shutdown(cancel_futures=True)


def _start_worker(task: Callable[[int], object]) -> None:
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # not a handler that the parent had
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """End this worker when its parent is killed. It has inherited the run's lock, which must then come free."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_worker_task(index: int) -> object:
    return _worker_task(index)
