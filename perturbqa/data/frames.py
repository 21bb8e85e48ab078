"""Rows of Parquet files, pandas frames and `datasets.Dataset`s, as plain Python values."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perturbqa.data import limits
from perturbqa.data.columns import known_names, require_columns
from perturbqa.data.content import open_content
from perturbqa.errors import PerturbQAError, refusing

PARQUET = b"PAR1"


def frame_kind(value: object) -> str:
    """DataFrame, Dataset or nothing. Whoever has one has imported its library, so we need not."""
    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("datasets")
    if datasets and isinstance(value, datasets.DatasetDict):
        raise PerturbQAError(f"This DatasetDict has the splits {list(value)}; pass one of them")
    if datasets and isinstance(value, datasets.Dataset):
        return "Dataset"
    return "DataFrame" if pandas and isinstance(value, pandas.DataFrame) else ""


def frame_rows(frame: Any, source: str) -> Iterator[dict[str, Any]]:
    """Only the columns that we might read."""
    if frame_kind(frame) == "Dataset":
        names = _names_to_load(frame.column_names, source)
        rows = iter(frame.select_columns(names).with_format(None))
    else:
        if frame.index.name is not None and frame.index.name not in frame.columns:
            frame = frame.reset_index()
        frame = frame[_names_to_load(frame.columns, source)].astype(object)
        rows = iter(frame.where(frame.notna(), None).to_dict("records"))
    limits.require(len(frame), limits.ROWS, source, "rows")
    return (_plain(row) for row in rows)


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq
    from pyarrow import ArrowException

    with refusing(f"{path}: damaged or cut-off Parquet file", ArrowException, ValueError), open_content(path) as file:
        metadata = pq.read_metadata(file)
        names = _names_to_load(metadata.schema.to_arrow_schema().names, str(path))
        limits.require(metadata.num_rows, limits.ROWS, path, "rows")
        size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        limits.require_size(size, path)
        # A dictionary holds a repeated text once, and rows are unpacked one by one, so that a huge one stays one.
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path in names]
        for batch in pq.ParquetFile(file, read_dictionary=texts).iter_batches(64, columns=names):
            for index in range(len(batch)):
                yield _plain(batch.slice(index, 1).to_pylist()[0])


def _names_to_load(names: Iterable[Any], source: str) -> list[Any]:
    names = tuple(names)
    require_columns(names, source)
    return known_names(names)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):  # some writers do not mark their strings as text
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str | int | float | None) else str(value)
