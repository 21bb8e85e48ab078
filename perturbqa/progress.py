"""Messages and progress bars. Both go to standard error, which the book never shows."""

import os
import sys

from tqdm.auto import tqdm


def say(message: str) -> None:
    if is_main_process():
        tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar with the time left. In a log file it prints twice a minute instead of flooding it."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        leave=False,
        smoothing=0.05,
        mininterval=0.2 if live else 30,
        maxinterval=30,
        delay=1 if live else 30,
        disable=not is_main_process(),
    )


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0" or process_count() == 1


def process_count() -> int:
    """How many processes `accelerate launch` started for this run."""
    return int(os.environ.get("WORLD_SIZE", "1"))
