"""Open a source without reading its rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from mrfcm.cells.frames import to_arrow
from mrfcm.cells.pieces import read_pieces
from mrfcm.cells.read import is_parquet, named_tidily, reading, stem_of
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.progress import notes
from mrfcm.tables.binding import ignored_tables
from mrfcm.tables.large.database import LargeDatabase, large_database
from mrfcm.tables.large.engine import Stored
from mrfcm.tables.large.memory import Memory
from mrfcm.tables.large.sizing import is_spark
from mrfcm.tables.names import match
from mrfcm.tables.schema import Schema
from mrfcm.tables.sources.opening import read_path


def open_large(source: Any, schema: Schema, pinned: bool, memory: Memory) -> LargeDatabase:
    if is_spark(source):
        return _open_spark(source, schema, pinned, memory)
    return _open_files(Path(source).expanduser(), schema, pinned, memory)


def _open_files(path: Path, schema: Schema, pinned: bool, memory: Memory) -> LargeDatabase:
    """Find the tables as for any folder. Text files are copied to Parquet, a piece at a time."""
    from mrfcm.tables.large.local import FileStore

    store = FileStore()
    found: dict[int, tuple[Stored, pa.Table]] = {}

    def read(file: Path) -> dict[str, pa.Table]:
        with reading(file):
            stored = (
                store.add_parquet(file) if is_parquet(file) else store.add_pieces(read_pieces(file))
            )
        head = named_tidily(stored.schema.empty_table(), file.name)
        found[id(head)] = stored, head
        return {stem_of(file): head}

    notes.info(f"The tables may not fit {memory} of memory, so they are read a part at a time.")
    source = read_path(path, schema, pinned, read)
    tables = {
        name: found.get(id(frame)) or (store.add_pieces(iter([frame])), frame.slice(0, 0))
        for name, frame in source.frames.items()
    }
    return large_database(store, tables, schema, source.stated, pinned, memory)


def _open_spark(source: Any, schema: Schema, pinned: bool, memory: Memory) -> LargeDatabase:
    """`source` is {name: frame or catalog table's name}, a frame, or a session."""
    from mrfcm.tables.large.spark import SparkStore

    if hasattr(source, "catalog") and hasattr(source, "createDataFrame"):
        session, frames = source, _catalog(source, schema, pinned)
    else:
        alone = (schema.target or "").rpartition(".")[0] or "data"
        frames = dict(source) if isinstance(source, Mapping) else {alone: source}
        session = next(filter(None, map(_session_of, frames.values())), None)
    if session is None:
        raise SettingError("Give Spark data frames, or the session whose catalog holds the tables.")
    store, tables = SparkStore(session), {}
    for name, frame in frames.items():
        is_wanted = not pinned or len(frames) == 1 or match(str(name), schema.tables)
        if is_wanted and not ignored_tables(schema, [name]):
            stored = store.add(_as_frame(session, name, frame))
            tables[str(name)] = stored, named_tidily(stored.schema.empty_table(), f"Table {name!r}")
    return large_database(store, tables, schema, Schema(), pinned, memory)


def _session_of(frame: Any) -> Any:
    return frame.sparkSession if hasattr(type(frame), "sparkSession") else None


def _catalog(session: Any, schema: Schema, pinned: bool) -> dict[str, str]:
    """The tables of the current database, and those that the schema names as their `file`."""
    own = [table.name for table in session.catalog.listTables()]
    named = {name: table.file or name for name, table in schema.tables.items()}
    named = {name: name if name in own else table for name, table in named.items()}
    rest = [] if pinned else [name for name in own if name not in named.values()]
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
