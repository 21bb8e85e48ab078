"""Keep commands that share an output folder off each other's work. The system drops a lock when its holder dies."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.progress import say
from perturbqa.study.processes import from_main

_POLL_SECONDS = 1
_ERRORS_WITHOUT_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def claim(out: Path, name: str, description: str) -> Iterator[None]:
    """Hold the lock on one piece of work, waiting for it if need be."""
    lock = _lock(out, name)
    if not from_main(lambda: _try_to_acquire(lock, out)):
        say(f"Waiting for another command that is working on {description}")
        # Poll rather than block: NCCL would end the other processes if they heard nothing for 10 minutes.
        while not from_main(lambda: _try_to_acquire(lock, out)):
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def is_claimed(out: Path, name: str) -> bool:
    """Return whether another command holds the lock on a piece of work."""

    def probe() -> bool:
        lock = _lock(out, name)
        is_free = _try_to_acquire(lock, out)
        lock.release()
        return not is_free

    return from_main(probe)


def _lock(out: Path, name: str) -> FileLock:
    # A soft lock is only a file. It would outlive a killed holder, and we would wait for it for ever.
    return FileLock(out / ".locks" / f"{digest(name)}.lock", fallback_to_soft=False)


def _try_to_acquire(lock: FileLock, out: Path) -> bool:
    try:
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError as error:
        if error.errno in _ERRORS_WITHOUT_LOCKS:
            raise PerturbQAError(
                f"{out} is on a file system without locks (flock), which keep two commands off the same work; "
                "choose another output folder, or have it mounted with locks"
            ) from error
        raise PerturbQAError(f"Cannot write to {out}: {error.strerror}") from error
    return True
