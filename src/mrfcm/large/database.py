"""A database that is never read whole, and how a source is opened as one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from mrfcm.cells.pieces import read_pieces
from mrfcm.cells.read import is_parquet, named_tidily, reading, stem_of, to_arrow
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.large.engine import Store, Stored
from mrfcm.large.inference import infer, sample_of
from mrfcm.large.keys import Keyed
from mrfcm.large.layout import Layout
from mrfcm.lazy import lazy
from mrfcm.memory import VARIABLE, Memory
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.names import ColumnRef, match
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import Tables, ignored_tables, narrowed
from mrfcm.tables.sources.open import read_path
from mrfcm.tables.sources.sizing import is_spark


@dataclass(frozen=True, eq=False)
class Origin:
    """The stored table and the position of each column, whatever it has since been renamed to."""

    store: Store
    places: Mapping[Cells, tuple[Stored, int]]


class LargeDatabase(Database):
    """What `Database.open` gives for Spark data frames, and for files too large for the memory.

    It has a schema, and serves `fit`, `evaluate` and `predict`. It holds no rows.
    """

    is_whole = False

    def __init__(
        self,
        raw: Tables,
        user_schema: Schema,
        source_schema: Schema,
        is_resolved: bool,
        origin: Origin,
        memory: Memory,
    ) -> None:
        super().__init__(raw, user_schema, source_schema, is_resolved)
        self._origin, self.store, self.memory = origin, origin.store, memory
        self.is_on_spark = origin.store.is_spark

    @lazy
    def layouts(self) -> Mapping[str, Layout]:
        return {name: self._layout(raw) for name, raw in self._raw.items()}

    @lazy
    def schema(self) -> Schema:
        if self.is_resolved:
            return narrowed(self._user_schema, self._raw)
        with self.store.engine(self.memory) as engine:
            return infer(engine, self.layouts, self._user_schema, self._source_schema)

    @contextmanager
    def keyed(self, schema: Schema, layouts: Mapping[str, Layout]) -> Iterator[Keyed]:
        """Start an engine on the part of the tables that `schema` and `layouts` name."""
        with self.store.engine(self.memory) as engine:
            yield Keyed(engine, schema, layouts)

    def checked(self) -> "LargeDatabase":
        """Check the keys in all the rows. A bad cell shows when its shard is read."""
        with self.keyed(self.schema, self.layouts) as keyed:
            keyed.check(strict=not self.is_resolved)
        return self

    def preview(self) -> Database:
        """Some rows of each table, which need not point at each other."""
        with self.store.engine(self.memory) as engine:
            raw = {name: sample_of(engine, self.layouts[name]) for name in self.schema.tables}
        return Database(raw, self.schema, self._source_schema, is_resolved=True)

    def with_memory(self, memory: Memory) -> "LargeDatabase":
        db = LargeDatabase(
            self._raw,
            self._user_schema,
            self._source_schema,
            self.is_resolved,
            self._origin,
            memory,
        )
        db.__dict__.update({key: each for key, each in self.__dict__.items() if key == "schema"})
        return db

    def _with(self, user_schema: Schema, is_resolved: bool) -> "LargeDatabase":
        return LargeDatabase(
            self._raw, user_schema, self._source_schema, is_resolved, self._origin, self.memory
        )

    def _layout(self, raw: RawTable) -> Layout:
        places = {name: self._origin.places[cells] for name, cells in raw.columns.items()}
        stored, _ = next(iter(places.values()))
        columns = {name: (f"c{at}", stored.schema.types[at]) for name, (_, at) in places.items()}
        return Layout(stored.view, stored.size, columns, raw.separator)

    def _refuse(self, *_: Any) -> NoReturn:
        if self.is_on_spark:
            raise SettingError(
                "Only fit, evaluate and predict run on Spark. For anything else, filter the tables "
                "and give them as pandas frames."
            )
        raise SettingError(
            f"The tables are too large for {self.memory} of memory, and this needs them whole. "
            f"Give a part of them, or allow more memory with {VARIABLE}."
        )

    tables = links = target = frames = property(_refuse)
    categories = raw = keys = find = with_frames = __reduce__ = _refuse  # type: ignore[assignment]

    def __repr__(self) -> str:
        tables = ", ".join(f"{name} ({each.size:,} rows)" for name, each in self.layouts.items())
        return f"<Database {'on Spark' if self.is_on_spark else 'on disk'}: {tables}>"


def large_database(
    store: Store,
    stored: Mapping[str, tuple[Stored, pa.Table]],
    user_schema: Schema,
    source_schema: Schema,
    is_resolved: bool,
    memory: Memory,
) -> LargeDatabase:
    """Each table comes with a frame that has its columns' names, and few rows or none."""
    raw = {name: RawTable.of(head) for name, (_, head) in stored.items()}
    places = {
        cells: (stored[name][0], at)
        for name, table in raw.items()
        for at, cells in enumerate(table.columns.values())
    }
    return LargeDatabase(
        raw, user_schema, source_schema, is_resolved, Origin(store, places), memory
    )


def open_large(source: Any, schema: Schema, is_resolved: bool, memory: Memory) -> LargeDatabase:
    if is_spark(source):
        return _open_spark(source, schema, is_resolved, memory)
    return _open_files(Path(source).expanduser(), schema, is_resolved, memory)


def _open_files(path: Path, schema: Schema, is_resolved: bool, memory: Memory) -> LargeDatabase:
    """Find the tables as for any folder. Text files are copied to Parquet, a piece at a time."""
    from mrfcm.large.duckdb import FileStore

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
    source = read_path(path, schema, is_resolved, read)
    tables = {
        name: found.get(id(frame)) or (store.add_pieces(iter([frame])), frame.slice(0, 0))
        for name, frame in source.frames.items()
    }
    return large_database(store, tables, schema, source.source_schema, is_resolved, memory)


def _open_spark(source: Any, schema: Schema, is_resolved: bool, memory: Memory) -> LargeDatabase:
    """`source` is {name: frame or catalog table's name}, a frame, or a session."""
    from mrfcm.large.spark import SparkStore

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
