"""Whether a source is to be read whole. Small data pays for no more than its files' sizes."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells.decoding import is_zipped
from mrfcm.cells.read import TEXT_SUFFIXES, is_parquet, stem_of, suffix_of
from mrfcm.memory import CELL_BYTES, ROW_BYTES, Memory
from mrfcm.tables.names import match
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import ignored_tables
from mrfcm.tables.sources.files import table_files

# Bytes in memory for each byte of a file.
OF_TEXT, OF_ZIPPED_TEXT, MAX_OF_PARQUET = 6, 30, 2_000


def is_spark(source: Any) -> bool:
    """Whether this is a Spark session, one of its data frames, or {name: frame} with one."""
    if "pyspark" not in sys.modules:
        return False
    parts = source.values() if isinstance(source, Mapping) else [source]
    return any(type(each).__module__.startswith("pyspark.sql") for each in parts)


def is_too_large(source: Any, schema: Schema, only_named: bool, memory: Memory) -> bool:
    if not isinstance(source, str | os.PathLike) or "://" in str(source):
        return False
    with suppress(OSError, pa.ArrowException):  # The reader names a file that cannot be read.
        paths = _paths(Path(source).expanduser(), schema, only_named)
        return sum(_needs(path, memory) for path in paths) > memory.for_data
    return False


def _paths(source: Path, schema: Schema, only_named: bool) -> set[Path]:
    if not source.is_dir() or is_parquet(source):
        return {source}
    named = {source / table.file for table in schema.tables.values() if table.file}
    found = [p for p in table_files(source) if not only_named or match(stem_of(p), schema.tables)]
    paths = {*found, *filter(Path.exists, named)}
    return {path for path in paths if not ignored_tables(schema, [stem_of(path)])}


def _needs(path: Path, memory: Memory) -> int:
    if suffix_of(path) in TEXT_SUFFIXES:
        return path.stat().st_size * (OF_ZIPPED_TEXT if is_zipped(path) else OF_TEXT)
    if not is_parquet(path) or (
        path.is_file() and path.stat().st_size * MAX_OF_PARQUET * 10 < memory.for_data
    ):
        return 0
    from pyarrow import parquet

    total = 0
    for part in parquet.ParquetDataset(path).fragments:
        about = part.metadata
        total += about.num_rows * (ROW_BYTES + CELL_BYTES * about.num_columns)
        total += sum(group.total_byte_size for group in part.row_groups)
    return total
