"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PerturbQAError(Exception):
    """A bad file, setting or state of the machine. The message is one line that names the cause."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return [f"Error: {self}"]


def first_line(error: BaseException) -> str:
    """Another library's message, cut to fit in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


@contextmanager
def refusing(what: object, *kinds: type[Exception], advice: str = "") -> Iterator[None]:
    """Make an error of these kinds one of ours. With no kind it guards a user's code, whose error is named."""
    caught = kinds or (Exception,)
    try:
        yield
    except caught as error:
        said = first_line(error)
        cause = (getattr(error, "strerror", None) or said) if kinds else f"{type(error).__name__}: {said}"
        raise PerturbQAError(f"{what}: {cause}{advice and '; '}{advice}") from error


def suggestion(wrong: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(wrong.lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
