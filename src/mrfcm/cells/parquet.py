"""Parquet files, with their types kept, and those that only their writer knows made plain."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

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


@contextmanager
def open_file(path: Path) -> Iterator[Any]:
    with ExitStack() as stack:
        try:
            file = _opened(path)
        except pa.ArrowNotImplementedError as error:
            copy = stack.enter_context(tempfile.TemporaryFile())
            _rewrite(path, copy, str(error))
            file = _opened(copy)
        yield stack.enter_context(file)


def _opened(file: Path | IO[bytes]) -> Any:
    from pyarrow import parquet

    # In nanoseconds, Spark's INT96 timestamps wrap around after the year 2262.
    return parquet.ParquetFile(file, coerce_int96_timestamp_unit="us")


def _rewrite(path: Path, copy: IO[bytes], reason: str) -> None:
    """Polars has types that only it can read."""
    try:
        import polars
    except ImportError:
        raise FileError(
            f"Cannot read {path}: {reason}. For Polars' Int128, run: pip install polars"
        ) from None
    try:
        within_64_bits(polars.scan_parquet(path, glob=False)).sink_parquet(copy)
    except polars.exceptions.PolarsError as error:
        raise FileError(f"Cannot read {path}: {reason}.") from error


def within_64_bits(frame: Any) -> Any:
    """Arrow has no Int128, which Polars has. As text, no digit is lost."""
    kinds = frame.collect_schema() if hasattr(frame, "collect_schema") else {}
    wide = {name: str for name, kind in kinds.items() if str(kind).endswith("Int128")}
    return frame.cast(wide) if wide else frame


def plain_schema(path: Path) -> pa.Schema | None:
    """None unless any reader of Parquet would find the same values in the file."""
    with suppress(pa.ArrowNotImplementedError), _opened(path) as file:
        return None if any(map(_frequency, file.schema_arrow)) else file.schema_arrow
    return None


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
