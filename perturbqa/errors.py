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
    """Turn an error of these kinds into ours, with the message "WHAT: CAUSE; ADVICE".

    With no kind it catches any error, as it must around a user's code, and the message names the error's class.
    """
    caught = kinds or (Exception,)
    try:
        yield
    except caught as error:
        if kinds:
            cause = getattr(error, "strerror", None) or first_line(error)  # an OSError's text would repeat the path
        else:
            cause = f"{type(error).__name__}: {first_line(error)}"
        message = f"{what}: {cause}; {advice}" if advice else f"{what}: {cause}"
        raise PerturbQAError(message) from error


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about a wrong name: the closest known name, or else all of them."""
    names = list(known)
    close = difflib.get_close_matches(wrong.lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
