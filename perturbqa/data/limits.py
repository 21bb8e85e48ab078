"""How large an input may be. The limits lie well above real data, and keep a wrong file from using up the memory."""

from pathlib import Path

from perturbqa.errors import PerturbQAError

FILE_BYTES = 2_000_000_000  # unpacked
EXPANSION = 200  # unpacked over packed size; text reaches about 10
SMALL_BYTES = 100_000_000  # a file that unpacks to less may expand by any factor
DOCUMENT_CHARACTERS = 200_000_000  # one JSON value, which is parsed whole; SQuAD train has 30 million
DOCUMENT_PARTS = 10_000_000  # its commas and opening brackets, each of which may become an object
ROW_CHARACTERS = 10_000_000  # a line of a table
TEXT_CHARACTERS = 1_000_000  # a context, question or answer; COVID-QA reaches 70,000
CELLS = 5_000_000  # of a sheet, up to its last row and column; the empty ones take memory too
ROWS = 1_000_000  # questions; also a table's rows, and the values and empty lines of a JSON file


def require(amount: int, limit: int, place: object, what: str) -> None:
    """Refuse an amount above its limit. `what` is the unit that the error gives it."""
    if amount > limit:
        raise PerturbQAError(f"{place}: more than {limit:,} {what}, which is the limit")


def require_size(unpacked: int, path: Path) -> None:
    """Refuse a file that unpacks to too many bytes, or to too many times its size."""
    require(unpacked, FILE_BYTES, path, "bytes when unpacked")
    if unpacked > SMALL_BYTES:
        require(unpacked // path.stat().st_size, EXPANSION, path, "times its size when unpacked")
