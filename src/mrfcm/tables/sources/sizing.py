"""Whether a source is to be read whole. Small data pays for no more than its files' sizes."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells import parquet
from mrfcm.cells.decoding import is_zipped
from mrfcm.cells.read import TEXT_SUFFIXES, stem_of, suffix_of
from mrfcm.memory import Memory, needed_for
from mrfcm.tables.names import match
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import ignored_tables
from mrfcm.tables.sources.files import table_files
from mrfcm.tables.sources.parts import is_one_table, parts_of

# Bytes in memory for each byte of a file.
OF_TEXT, OF_ZIPPED_TEXT, MAX_OF_PARQUET = 6, 30, 2_000


def is_spark(source: Any) -> bool:
    """Whether this is a Spark session, one of its data frames, or {name: frame} with one."""
    if "pyspark" not in sys.modules:
        return False
    parts = source.values() if isinstance(source, Mapping) else [source]
    return any(type(each).__module__.startswith("pyspark.sql") for each in parts)


def is_too_large(source: Any, schema: Schema, only_named: bool, memory: Memory) -> bool:
    """Of files. A database's size shows as it is read."""
    if not isinstance(source, str | os.PathLike) or "://" in str(source):
        return False
    with suppress(OSError, pa.ArrowException):  # The reader names a file that cannot be read.
        paths = _paths(Path(source).expanduser(), schema, only_named)
        return sum(_needs(path, memory) for path in paths) > memory.for_data
    return False


def _paths(source: Path, schema: Schema, only_named: bool) -> set[Path]:
    if not source.is_dir() or is_one_table(source, is_source=True):
        return {source}
    named = {source / table.file for table in schema.tables.values() if table.file}
    found = [
        p
        for p in table_files(source, schema.tables)
        if not only_named or match(stem_of(p), schema.tables)
    ]
    paths = {*found, *filter(Path.exists, named)}
    return {path for path in paths if not ignored_tables(schema, [stem_of(path)])}


def _needs(path: Path, memory: Memory) -> int:
    if path.is_dir():
        return sum(_needs_of_part(part, memory) for part in parts_of(path))
    is_sized = suffix_of(path) in (*TEXT_SUFFIXES, *parquet.SUFFIXES)
    return _needs_of_part(path, memory, 10 * MAX_OF_PARQUET) if is_sized else 0


def _needs_of_part(path: Path, memory: Memory, at_most: float = math.inf) -> int:
    """A Parquet file is not opened if it fits at `at_most` bytes for each of its own."""
    size = path.stat().st_size
    if not parquet.is_parquet(path):
        return size * (OF_ZIPPED_TEXT if is_zipped(path) else OF_TEXT)
    if size * at_most < memory.for_data:
        return 0
    with parquet.open_file(path) as file:
        about = file.metadata
    stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    return needed_for(about.num_rows, about.num_columns, stored)
