"""Open tables that are too large for the memory, or Spark data frames, as a database."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells import csv, parquet
from mrfcm.cells.parquet import named_tidily
from mrfcm.cells.read import reading, stem_of, to_arrow
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.large.database import LargeDatabase, large_database
from mrfcm.large.duckdb import FileStore
from mrfcm.large.engine import Stored
from mrfcm.large.layout import is_too_long
from mrfcm.memory import Memory
from mrfcm.progress import notes
from mrfcm.tables.names import ColumnRef, match
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import ignored_tables
from mrfcm.tables.sources.open import read_path
from mrfcm.tables.sources.parts import is_delta, partitions_of, parts_of, read_parts
from mrfcm.tables.sources.sizing import is_spark
from mrfcm.tables.sources.source import Source


def open_large(source: Any, schema: Schema, is_resolved: bool, memory: Memory) -> LargeDatabase:
    """`source` is a path, something of Spark's, or the `Source` of a database that was spooled."""
    if is_spark(source):
        return _open_spark(source, schema, is_resolved, memory)
    notes.info(f"The tables may not fit {memory} of memory, so they are read a part at a time.")
    store = FileStore()
    found: dict[int, tuple[Stored, pa.Table]] = {}

    def read(file: Path) -> dict[str, pa.Table]:
        """All but plain Parquet is copied, a piece at a time."""
        stored = _stored(store, file)
        head = named_tidily(stored.schema.empty_table(), file.name)
        found[id(head)] = stored, head
        return {stem_of(file): head}

    if not isinstance(source, Source):
        source = read_path(Path(source).expanduser(), schema, is_resolved, memory, read)
    tables = {}
    for name, frame in source.frames.items():
        pieces = source.spooled[name].drained() if source.spooled else iter([frame])
        tables[name] = found.get(id(frame)) or (store.add_pieces(pieces), frame.slice(0, 0))
    return large_database(store, tables, schema, source.source_schema, is_resolved, memory)


def _stored(store: FileStore, path: Path) -> Stored:
    if not path.is_dir():
        with reading(path):
            if schema := _shared_schema([path]):
                return store.add_parquet([path], schema)
            return store.add_pieces(
                (parquet if parquet.is_parquet(path) else csv).read_pieces(path)
            )
    if not is_delta(path) and (schema := _shared_schema(parts := parts_of(path))):
        return store.add_parquet(parts, schema, partitions_of(path, parts))
    return store.add_pieces(read_parts(path, whole=False))


def _shared_schema(files: Sequence[Path]) -> pa.Schema | None:
    """That of Parquet files which are all alike, and which DuckDB can read where they are."""
    schemas = []
    for path in files:
        with reading(path):
            schema = parquet.plain_schema(path) if parquet.is_parquet(path) else None
        if schema is None or any(map(is_too_long, schema.types)):
            return None
        schemas.append(schema)
    is_alike = all(schemas[0].equals(each) for each in schemas)
    return schemas[0] if is_alike else None


def _open_spark(source: Any, schema: Schema, is_resolved: bool, memory: Memory) -> LargeDatabase:
    """`source` is {name: frame or catalog table's name}, a frame, or a session."""
    from mrfcm.large.spark import SparkStore  # It needs the optional PySpark.

    if hasattr(source, "catalog") and hasattr(source, "createDataFrame"):
        session, frames = source, _catalog(source, schema, is_resolved)
    else:
        alone = ColumnRef.parse(schema.target or "", schema.tables).table or "data"
        frames = dict(source) if isinstance(source, Mapping) else {alone: source}
        session = next(filter(None, map(_session_of, frames.values())), None)
    if session is None:
        raise SettingError("Give Spark data frames, or the session whose catalog holds the tables.")
    store, tables = SparkStore(session), {}
    for name, frame in frames.items():
        is_wanted = not is_resolved or len(frames) == 1 or match(str(name), schema.tables)
        if is_wanted and not ignored_tables(schema, [name]):
            stored = store.add(_as_frame(session, name, frame))
            tables[str(name)] = stored, named_tidily(stored.schema.empty_table(), f"Table {name!r}")
    return large_database(store, tables, schema, Schema(), is_resolved, memory)


def _session_of(frame: Any) -> Any:
    return frame.sparkSession if hasattr(type(frame), "sparkSession") else None


def _catalog(session: Any, schema: Schema, is_resolved: bool) -> dict[str, str]:
    """The tables of the current database, and those that the schema names as their `file`."""
    own = [table.name for table in session.catalog.listTables()]
    named = {name: table.file or name for name, table in schema.tables.items()}
    named = {name: name if name in own else table for name, table in named.items()}
    rest = [] if is_resolved else [name for name in own if name not in named.values()]
    return {name: "`" + name.replace("`", "``") + "`" for name in rest} | named


def _as_frame(session: Any, name: str, frame: Any) -> Any:
    if isinstance(frame, str):
        if not session.catalog.tableExists(frame):
            known = (table.name for table in session.catalog.listTables())
            raise UnknownNameError.among("table", frame, known, "Spark's catalog")
        return session.table(frame)
    return (
        frame if _session_of(frame) else session.createDataFrame(to_arrow(frame, f"Table {name!r}"))
    )
