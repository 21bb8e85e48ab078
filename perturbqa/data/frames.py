"""Rows of Parquet files and of frames, as plain Python values.

A *frame* is a pandas DataFrame, a `datasets.Dataset` or a list of rows.
"""

import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perturbqa.data import limits
from perturbqa.data.columns import Name, known_names, require_columns
from perturbqa.data.content import open_content
from perturbqa.data.rivals import losing_columns
from perturbqa.errors import PerturbQAError, refusing

Frame = Any  # pandas and `datasets` ship no types, and `frame_kind` tells the three apart

PARQUET_SIGNATURE = b"PAR1"
_PARQUET_BATCH_ROWS = 64


def frame_kind(value: object) -> str:
    """Return "DataFrame", "Dataset" or "list", or "" if the value is not a frame."""
    # Whoever has a frame has imported its library, so we need not wait for the import.
    pandas = sys.modules.get("pandas")
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(value, datasets.DatasetDict):
        raise PerturbQAError(f"This DatasetDict has the splits {list(value)}; pass one of them")
    if datasets and isinstance(value, datasets.Dataset):
        return "Dataset"
    if isinstance(value, list | tuple) and value and all(isinstance(row, Mapping) for row in value):
        return "list"
    return "DataFrame" if pandas and isinstance(value, pandas.DataFrame) else ""


def frame_rows(frame: Frame, source: str) -> list[dict[str, object]]:
    """Return the rows with only the columns that we read, so that no other column changes a record's key."""
    names = _names_to_load(_names(frame), source)
    limits.require(len(frame), limits.ROWS, source, "rows")
    rows = all_rows(frame)
    losers = losing_columns(rows, source)
    # Columns that lose with a remark stay, so that whoever reads these rows later is given that remark.
    if not losers.remarks:
        columns = require_columns([name for name in names if name not in losers.names], source)
        names = list(columns.values())
    return [{str(name): row[str(name)] for name in names} for row in rows]


def all_rows(frame: Frame) -> list[dict[str, object]]:
    """Return the rows with every column that we might read."""
    kind = frame_kind(frame)
    names = known_names(_names(frame))
    if kind == "Dataset":
        rows = frame.select_columns(names).with_format(None)
    elif kind == "DataFrame":
        selected = _with_index_as_column(frame)[names].astype(object)
        rows = selected.where(selected.notna(), None).to_dict("records")
    else:
        rows = ({name: row.get(name) for name in names} for row in frame)
    return [plain(row) for row in rows]


def with_cells(frame: Frame, changes: Sequence[Mapping[str, object]]) -> Frame:
    """Return a copy of the frame, with these cells of each row replaced."""
    kind = frame_kind(frame)
    if kind == "list":
        return [dict(row) | dict(cells) for row, cells in zip(frame, changes, strict=True)]
    if kind == "DataFrame":
        return frame.assign(**as_columns(changes, all_rows(frame)))
    # `map` would reuse what it cached for this function, even if another perturbation had made the changes.
    uncached = {"keep_in_memory": True, "load_from_cache_file": False, "new_fingerprint": uuid.uuid4().hex}
    return frame.with_format(None).map(lambda _, index: changes[index], with_indices=True, **uncached)


def as_columns(
    changes: Sequence[Mapping[str, object]], rows: Sequence[Mapping[str, object]]
) -> dict[str, list[object]]:
    """Return the whole of each column that has a changed cell."""
    names = dict.fromkeys(name for cells in changes for name in cells)
    return {name: [cells.get(name, row[name]) for cells, row in zip(changes, rows, strict=True)] for name in names}


def parquet_rows(path: Path) -> Iterator[dict[str, object]]:
    """Yield the rows of a Parquet file, with every column that we might read."""
    import pyarrow.parquet as pq  # slow to import
    from pyarrow import ArrowException

    with refusing(f"{path}: damaged or cut-off Parquet file", ArrowException, ValueError), open_content(path) as file:
        metadata = pq.read_metadata(file)
        names = _names_to_load(metadata.schema.to_arrow_schema().names, str(path))
        limits.require(metadata.num_rows, limits.ROWS, path, "rows")
        size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        limits.require_size(size, path)
        # A huge text that many rows repeat must not fill the memory. So texts stay in Parquet's dictionaries,
        # which hold each once, and rows are unpacked one by one.
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        text_names = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path in names]
        for batch in pq.ParquetFile(file, read_dictionary=text_names).iter_batches(_PARQUET_BATCH_ROWS, columns=names):
            for index in range(len(batch)):
                yield plain(batch.slice(index, 1).to_pylist()[0])


def plain(value: object) -> Any:
    """Return the value with only the types that JSON has."""
    if hasattr(value, "tolist"):  # the arrays and numbers of numpy and torch
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):  # some programs do not mark their strings as text
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str | int | float | None) else str(value)


def _names(frame: Frame) -> tuple[Name, ...]:
    kind = frame_kind(frame)
    if kind == "list":
        return tuple(dict.fromkeys(name for row in frame for name in row))
    return tuple(frame.column_names if kind == "Dataset" else _with_index_as_column(frame).columns)


def _with_index_as_column(frame: Frame) -> Frame:
    """A DataFrame's index may hold the ids, if it has a name."""
    return frame.reset_index() if frame.index.name is not None and frame.index.name not in frame.columns else frame


def _names_to_load(names: Iterable[Name], source: str) -> list[Name]:
    names = tuple(names)
    require_columns(names, source)
    return known_names(names)
