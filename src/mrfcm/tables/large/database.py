"""A database that is never read whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow as pa

from mrfcm.errors import SettingError
from mrfcm.tables.binding import Tables
from mrfcm.tables.database import Database
from mrfcm.tables.large.engine import Store, Stored
from mrfcm.tables.large.inference import infer, sample_of
from mrfcm.tables.large.keyed import Keyed
from mrfcm.tables.large.layout import Layout
from mrfcm.tables.large.memory import VARIABLE, Memory
from mrfcm.tables.lazy import lazy
from mrfcm.tables.needs import narrowed
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Schema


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
        declared: Schema,
        stated: Schema,
        pinned: bool,
        origin: Origin,
        memory: Memory,
    ) -> None:
        super().__init__(raw, declared, stated, pinned)
        self._origin, self.store, self.memory = origin, origin.store, memory
        self.is_on_spark = origin.store.is_spark

    @lazy
    def layouts(self) -> Mapping[str, Layout]:
        return {name: self._layout(raw) for name, raw in self._raw.items()}

    @lazy
    def schema(self) -> Schema:
        if self._pinned:
            return narrowed(self._declared, self._raw)
        with self.store.engine(self.memory) as engine:
            return infer(engine, self.layouts, self._declared, self._stated)

    @contextmanager
    def keyed(self, schema: Schema, layouts: Mapping[str, Layout]) -> Iterator[Keyed]:
        """Start an engine on the part of the tables that `schema` and `layouts` name."""
        with self.store.engine(self.memory) as engine:
            yield Keyed(engine, schema, layouts)

    def checked(self) -> "LargeDatabase":
        """Check the keys in all the rows. A bad cell shows when its shard is read."""
        with self.keyed(self.schema, self.layouts) as keyed:
            keyed.check(strict=not self._pinned)
        return self

    def preview(self) -> Database:
        """Some rows of each table, which need not point at each other."""
        with self.store.engine(self.memory) as engine:
            raw = {name: sample_of(engine, self.layouts[name]) for name in self.schema.tables}
        return Database(raw, self.schema, self._stated, pinned=True)

    @property
    def is_pinned(self) -> bool:
        return self._pinned

    def with_memory(self, memory: Memory) -> "LargeDatabase":
        db = LargeDatabase(
            self._raw, self._declared, self._stated, self._pinned, self._origin, memory
        )
        db.__dict__.update({key: each for key, each in self.__dict__.items() if key == "schema"})
        return db

    def _with(self, declared: Schema, pinned: bool) -> "LargeDatabase":
        return LargeDatabase(self._raw, declared, self._stated, pinned, self._origin, self.memory)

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
    declared: Schema,
    stated: Schema,
    pinned: bool,
    memory: Memory,
) -> LargeDatabase:
    """Each table comes with a frame that has its columns' names, and few rows or none."""
    raw = {name: RawTable.of(head) for name, (_, head) in stored.items()}
    places = {
        cells: (stored[name][0], at)
        for name, table in raw.items()
        for at, cells in enumerate(table.columns.values())
    }
    return LargeDatabase(raw, declared, stated, pinned, Origin(store, places), memory)
