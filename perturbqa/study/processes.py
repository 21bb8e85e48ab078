"""Keeps the processes of `accelerate launch` in step. With one process, nothing here imports torch."""

from collections.abc import Callable
from typing import TypeVar

from perturbqa.progress import is_main_process, process_count

T = TypeVar("T")


def from_main(work: Callable[[], T]) -> T:
    """Do `work` on the main process only, and give every process its result."""
    if process_count() == 1:
        return work()
    from accelerate.utils import broadcast_object_list

    from perturbqa.model.hardware import start_accelerator

    start_accelerator()
    return broadcast_object_list([work() if is_main_process() else None])[0]
