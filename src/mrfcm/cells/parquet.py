"""Parquet files, with their types kept, and those that only their writer knows made plain."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells.csv import may_use_threads
from mrfcm.cells.sheet import distinct_names
from mrfcm.cells.text import as_text, tidy_cell
from mrfcm.errors import FileError

SUFFIXES = (".parquet", ".pq")


def is_parquet(path: Path) -> bool:
    """By its name or, since Hive and Athena give their files no suffix, by how it starts."""
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def open_file(path: Path) -> Any:
    from pyarrow import parquet

    try:
        # In nanoseconds, Spark's INT96 timestamps wrap around after the year 2262.
        return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")
    except pa.ArrowNotImplementedError as error:
        raise FileError(
            f"Cannot read {path}: {error}. Cast such a column, as Polars' Int128, to Int64 or "
            "text before it is written."
        ) from error


def read_table(path: Path) -> pa.Table:
    with open_file(path) as file:
        return _plain(file.read(use_threads=may_use_threads()), path.name)


def read_pieces(path: Path) -> Iterator[pa.Table]:
    with open_file(path) as file:
        batches = file.iter_batches(use_threads=may_use_threads())
        yield from pieces_of(
            pa.RecordBatchReader.from_batches(file.schema_arrow, batches), path.name
        )


def pieces_of(batches: pa.RecordBatchReader, place: str) -> Iterator[pa.Table]:
    """At least one piece, so that a table with no rows keeps its columns."""
    yield _plain(batches.schema.empty_table(), place)
    for batch in batches:
        yield _plain(pa.Table.from_batches([batch]), place)


def named_tidily(table: pa.Table, place: str) -> pa.Table:
    return table.rename_columns(distinct_names([*map(tidy_cell, table.column_names)], place))


def has_periods(schema: pa.Schema) -> bool:
    return any(map(_frequency, schema))


def _plain(table: pa.Table, place: str) -> pa.Table:
    for at, field in enumerate(table.schema):
        if frequency := _frequency(field):
            table = table.set_column(at, field.name, _periods(table[at], frequency))
        elif field.type == pa.string_view():
            table = table.set_column(at, field.name, table[at].cast(pa.large_string()))
    return named_tidily(table, place)


def _frequency(field: pa.Field) -> str | None:
    """Of a pandas Period. Its type is known to Arrow only once pandas has registered it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(about[b"ARROW:extension:metadata"])["freq"])
    return None


def _periods(counts: pa.ChunkedArray, frequency: str) -> pa.ChunkedArray:
    """Spell periods as a data frame's are. They are stored as counts since 1970."""
    from pandas import Period

    coded = counts.cast(pa.int64()).combine_chunks().dictionary_encode()
    labels = as_text(Period(ordinal=n, freq=frequency) for n in coded.dictionary.to_pylist())
    return labels.take(coded.indices)
