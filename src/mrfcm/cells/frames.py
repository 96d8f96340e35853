"""Data frames of any library as Arrow tables, without a copy where their memory allows."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.cells.layout import UNNAMED, distinct_names
from mrfcm.cells.text import as_text
from mrfcm.errors import DataError


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "collect_schema")


def to_arrow(frame: Any, place: str = "The frame") -> pa.Table:
    """Convert a pandas, Polars or Arrow frame, or {column: values}. A named index is kept."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        names, columns = _pandas_columns(frame)
    elif isinstance(frame, Mapping):
        names, columns = list(frame), [_column(values) for values in frame.values()]
        if len(set(map(len, columns))) > 1:
            raise DataError(f"{place} has columns of different lengths.")
    elif is_frame(frame):
        frame = frame.collect() if hasattr(frame, "collect") else frame
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        names, columns = table.column_names, table.columns
        if len(set(names)) == len(names) and all(name and name == name.strip() for name in names):
            return table
    else:
        raise DataError(
            f"{place} is a {type(frame).__name__}, not a pandas, Polars or Arrow frame."
        )
    names = distinct_names([str(name).strip() or UNNAMED for name in names], place)
    return pa.Table.from_arrays(columns, names=names)


def _pandas_columns(frame: Any) -> tuple[list[Any], list[pa.Array]]:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    return [name for name, _ in columns], [_pandas_column(series) for _, series in columns]


def _pandas_column(series: Any) -> pa.Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        values = np.ascontiguousarray(series.values)
        if values.dtype.isnative and not (values.dtype.kind == "f" and np.isnan(values).any()):
            # While the series lives, pandas copies before it writes, so later edits stay out.
            memory = pa.foreign_buffer(values.ctypes.data, values.nbytes, (series, values))
            kind = pa.from_numpy_dtype(values.dtype)
            return pa.Array.from_buffers(kind, len(values), [None, memory], null_count=0)
        return pa.array(values.astype(values.dtype.newbyteorder("=")), from_pandas=True)
    if hasattr(series.array, "__arrow_array__") and series.dtype.kind == "O":
        column = series.array.__arrow_array__()
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
        return as_text(series.astype(object).where(series.notna(), None))
    if series.dtype.name == "category" and series.cat.categories.dtype.name.startswith(
        ("interval", "period")
    ):
        series = series.cat.rename_categories(str)
    return _column(series.copy())


def _column(values: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(values, from_pandas=True)
        # After a date, Arrow cuts the time of day off every later value.
        if not pa.types.is_date(column.type) or not any(isinstance(v, datetime) for v in values):
            return column
    # Mixed types or twenty digits: type them as a CSV file's cells would be.
    absent = values.isna() if hasattr(values, "isna") else [False] * len(values)
    return as_text(None if gone else cell for cell, gone in zip(values, absent, strict=True))
