"""Messages and progress bars. Both go to standard error, which the book never shows."""

import os
import sys
from contextlib import suppress

from tqdm import tqdm

BUILDING_BOOK = "PERTURBQA_BUILDING_BOOK"  # set in the kernels that execute the pages of a book


def say(message: str) -> None:
    """Tell the user. Under papermill the message goes to the terminal, so that the saved notebook holds no log."""
    if not is_main_process():
        return
    if is_watched_notebook() is False and BUILDING_BOOK not in os.environ:
        os.write(_terminal(), f"{message}\n".encode(errors="backslashreplace"))
    else:
        tqdm.write(message, file=sys.stderr)


def _terminal() -> int:
    """The descriptor of the standard error that this kernel was started with.

    That is 2, unless the kernel captures that descriptor too. Then its `sys.stderr` knows a copy of the original.
    """
    with suppress(OSError):
        return sys.stderr.fileno()
    return 2


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> tqdm:
    """Make a bar with the time left. A log file gets it twice a minute, and a notebook that nobody watches never."""
    watched = is_watched_notebook()
    live = sys.stderr.isatty() or watched
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        leave=False,
        smoothing=0.05,
        miniters=1,
        mininterval=0.2 if live else 30,
        delay=1 if live else 30,
        disable=watched is False or not is_main_process(),
    )


def is_watched_notebook() -> bool | None:
    """Whether a person is running this notebook, and not papermill or Jupyter Book. None outside a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or not hasattr(shell, "kernel"):
        return None
    # Those two tell the kernel that nobody is there to type.
    return bool(shell.get_parent().get("content", {}).get("allow_stdin", True))


def is_main_process() -> bool:
    """Whether this is the one process of a run that speaks and writes files."""
    return os.environ.get("RANK", "0") == "0" or process_count() == 1


def process_count() -> int:
    """How many processes `accelerate launch` started for this run."""
    return int(os.environ.get("WORLD_SIZE", "1"))
