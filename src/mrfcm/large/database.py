"""A database that is never read whole."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from mrfcm.errors import SettingError, setting
from mrfcm.large.engine import Store, Stored, listing
from mrfcm.large.expressions import applied_copy
from mrfcm.large.inference import all_of, dated_samples, infer, sample_of
from mrfcm.large.key_table import set_apart, with_all_keys_of
from mrfcm.large.keys import Keyed
from mrfcm.large.layout import Layout
from mrfcm.lazy import lazy
from mrfcm.memory import VARIABLE, Memory
from mrfcm.tables.database import Database
from mrfcm.tables.expressions.columns import has_expressions, reading_of
from mrfcm.tables.expressions.rows import label_of
from mrfcm.tables.infer.expressions import refuse_empty
from mrfcm.tables.key_table import key_tables
from mrfcm.tables.names import find
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import Tables

PIECE_ROWS = 1_000_000  # more than any table that is written as text has


@dataclass(frozen=True, eq=False)
class Origin:
    """The stored table and the position of each column, whatever it has since been renamed to."""

    store: Store
    places: Mapping[Cells, tuple[Stored, int]]
    copies: dict[tuple[object, ...], Layout] = field(default_factory=dict)  # made of those


class LargeDatabase(Database):
    """What `Database.open` gives for Spark data frames, and for files too large for the memory.

    It has a schema, and holds no rows.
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
        found, schema = {name: self._layout(raw) for name, raw in self._raw.items()}, self._typed
        for name, key, ref in key_tables(schema, self._raw):
            log, section = self._applied(ref.table, found[ref.table]), schema.tables[ref.table]
            stored = found.get(name)
            asked = log.view, ref, section.time_column, stored and stored.view, key
            if asked not in self._origin.copies:
                longer = with_all_keys_of(self.store, self.memory, log, ref, section, stored, key)
                self._origin.copies[asked] = longer
            found[name] = self._origin.copies[asked]
        return {name: set_apart(self._applied(name, each)) for name, each in found.items()}

    def _applied(self, name: str, layout: Layout) -> Layout:
        table = self._typed.tables.get(name)
        if table is None or not has_expressions(table):
            return layout
        table, label = reading_of(table), label_of(self._typed, name)
        key = layout.view, *layout.columns, label, msgspec.json.encode(table)
        if key not in self._origin.copies:
            copy = applied_copy(self.store, self.memory, layout, name, table, label)
            self._origin.copies[key] = copy
        return self._origin.copies[key]

    def _some_rows(self) -> Tables:
        with self.store.engine(self.memory) as engine:
            return {name: sample_of(engine, self._layout(raw)) for name, raw in self._raw.items()}

    def _head(self, table: str) -> RawTable:
        return self._named[table]

    def _inferred_schema(self) -> Schema:
        layouts, schema = self.layouts, self._typed
        stored = {name: self._layout(raw) for name, raw in self._raw.items()}
        for name, layout in layouts.items():
            refuse_empty(name, schema, layout.span, layout.size)
        with self.store.engine(self.memory) as engine:
            return infer(engine, layouts, schema, self._source_schema, stored)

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
        layouts = {name: self.layouts[name] for name in self.schema.tables}
        with self.store.engine(self.memory) as engine:
            raw = dated_samples(engine, self.schema, layouts)
        return Database(raw, self.schema, self._source_schema, is_resolved=True)

    def row_count(self, table: str) -> int:
        return self.layouts[table].size

    def pieces(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        layout = self._layout(self._raw[table])
        layout = layout.only(layout.readable if columns is None else columns)
        with self.store.engine(self.memory) as engine:
            for first in range(0, max(layout.size, 1), PIECE_ROWS):
                among = f"r >= {first} AND r < {first + PIECE_ROWS}"
                yield layout.table(engine.fetch(f"{all_of(layout)} WHERE {among}")).frame

    def spark_frame(self, table: str) -> Any:
        if not self.is_on_spark:
            return super().spark_frame(table)
        layout = self.layouts[find("table", table, self.layouts)]
        query = f"SELECT {listing(map(layout.sql, layout.readable))} FROM {layout.view}"
        work = partial(_renamed, layout.readable)
        with self.store.engine(self.memory) as engine:
            return engine.deliver(query, work, work(engine.fetch(f"{query} LIMIT 0")).schema)

    def with_table(self, name: str, stored: Stored, schema: Schema) -> "LargeDatabase":
        """Add a table of its store, and read all by a resolved schema."""
        raw = RawTable.of(pa.table(dict.fromkeys(stored.schema.names, pa.nulls(0))))
        places = {cells: (stored, at) for at, cells in enumerate(raw.columns.values())}
        origin = replace(self._origin, places={**self._origin.places, **places})
        tables = {each: old for each, old in self._raw.items() if each in schema.tables}
        db = LargeDatabase(tables | {name: raw}, schema, Schema(), True, origin, self.memory)
        return db._noting(*self.read_from)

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
        return db._noting(*self.read_from)

    def _with(self, user_schema: Schema, is_resolved: bool) -> "LargeDatabase":
        return LargeDatabase(
            self._raw, user_schema, self._source_schema, is_resolved, self._origin, self.memory
        )._noting(*self.read_from)

    def _layout(self, raw: RawTable) -> Layout:
        places = {name: self._origin.places[cells] for name, cells in raw.columns.items()}
        stored, _ = next(iter(places.values()))
        columns = {name: (f"c{at}", stored.schema.types[at]) for name, (_, at) in places.items()}
        return Layout(stored.view, stored.size, columns, raw.separator, can_skip=stored.can_skip)

    @property
    def _stored(self) -> Tables:
        if self.is_on_spark:
            raise SettingError(
                "This needs the tables whole, so it does not run on Spark. Filter them, and give "
                "them as pandas frames."
            )
        raise SettingError(
            f"The tables are too large for {self.memory} of memory, and this needs them whole. "
            f"Give a part of them, or allow more memory with {setting('memory')} or {VARIABLE}."
        )

    def __repr__(self) -> str:
        tables = ", ".join(f"{name} ({each.size:,} rows)" for name, each in self.layouts.items())
        return f"<Database {'on Spark' if self.is_on_spark else 'on disk'}: {tables}>"


def _renamed(names: Sequence[str], rows: pa.Table) -> pa.Table:
    return rows.rename_columns(names)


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
