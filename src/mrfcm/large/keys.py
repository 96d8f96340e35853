"""The stored tables with each key as a whole number, so that SQL joins what `join` would."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.dimensions.hashing import mix_into
from mrfcm.large.engine import Engine, dealt, equal, listing
from mrfcm.large.layout import Layout, cells_of, holds_text
from mrfcm.progress import collected_notes
from mrfcm.tables.encoding import spelled_categories
from mrfcm.tables.links import Orphans, check_unique, note_copies, note_orphans
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.schema_edits import connected, parent_of

# Text keys are hashed to under this. Two that collide only bring a spare row into a shard,
# unless numbers stand for them there, which `Keyed.check` rules out.
HASHES_UNDER = -(2**62)
SORTED_ROWS = 1_000_000  # keys at a time


@dataclass(frozen=True)
class Join:
    """A foreign key."""

    child: str
    columns: Names
    parent: str
    to: Names


def joins_of(schema: Schema, columns: Mapping[str, Collection[str]]) -> Iterator[Join]:
    for name, table in schema.tables.items():
        for key in table.foreign_keys or ():
            yield Join(name, key.columns, *parent_of(key, columns))


class Keyed:
    """Beside a key column c3, a table's view has k3."""

    def __init__(self, engine: Engine, schema: Schema, layouts: Mapping[str, Layout]) -> None:
        self.engine, self.schema, self.layouts = engine, schema, layouts
        self.joins = list(joins_of(schema, {name: each.columns for name, each in layouts.items()}))
        self._views: dict[str, str] = {}
        self._categories: dict[tuple[str, str], str] = {}
        self._whole = self
        self._numbered: set[ColumnRef] = set()

    def use_numbers(self, read: Collection[ColumnRef]) -> None:
        """Let shards have the numbers of text keys for their cells, where these only join.

        Call it before `check`. `read` are further columns whose cells shards need.
        """
        keys = {ColumnRef(name, c) for name in self.schema.tables for c in self._partners(name)}
        kinds = {key: self.layouts[key.table].columns[key.column][1] for key in keys}
        written = set()
        for key in (key for key in keys if not _is_whole(kinds[key])):
            table = self.schema.tables[key.table]
            is_read = key in read or key.column in (
                *table.inputs,
                *table.known_dates,
                table.time_column,
            )
            written |= {key} if is_read or not holds_text(kinds[key]) else set()
        pairs = [
            (ColumnRef(each.child, own), ColumnRef(each.parent, to))
            for each in self.joins
            for own, to in zip(each.columns, each.to, strict=True)
        ]
        self._numbered = {key for key in keys if holds_text(kinds[key])} - connected(written, pairs)

    def join(self, child: str, columns: Names) -> Join:
        return next(each for each in self.joins if (each.child, each.columns) == (child, columns))

    def keys(self, table: str, columns: Sequence[str]) -> list[str]:
        return [f"k{self.layouts[table].sql(column)[1:]}" for column in columns]

    def ends(self, join: Join, down: bool) -> tuple[list[str], list[str]]:
        """The keys of the table that a step leaves, and of the one that it arrives at."""
        own, to = self.keys(join.child, join.columns), self.keys(join.parent, join.to)
        return (to, own) if down else (own, to)

    def cells(self, table: str) -> list[str]:
        """The columns that a shard receives."""
        layout = self.layouts[table]
        return ["r", *map(layout.sql, layout.readable)]

    def holds_times(self, table: str, column: str) -> bool:
        """Whether a key is compared with dates, and so is read as dates itself."""
        return any(map(pa.types.is_temporal, self._whole._partners(table)[column]))

    def columns(self, table: str) -> list[str]:
        """All those of its view."""
        return [*self.cells(table), *self.keys(table, list(self._partners(table)))]

    def view(self, table: str) -> str:
        """What to put after FROM."""
        return f"(SELECT {listing(self.columns(table))} FROM {self._whole.stored(table)} AS v)"

    def stored(self, table: str) -> str:
        if table not in self._views:
            self._views[table] = self._with_keys(table)
        return self._views[table]

    def narrowed(self, schema: Schema, columns: Mapping[str, Collection[str]]) -> "Keyed":
        """A part of the same tables, which shares the work of reading their keys."""
        layouts = {name: self.layouts[name].only(columns[name]) for name in schema.tables}
        for name, column in self._whole._numbered:
            if name in layouts and column in (layout := layouts[name]).columns:
                numbers = {column: (layout.sql(column), pa.int64())}
                layouts[name] = replace(layout, columns={**layout.columns, **numbers})
        part = Keyed(self.engine, schema, layouts)
        part._whole = self._whole
        return part

    def counts(self, join: Join) -> str:
        """A view of each key that the child holds, with its `n` rows and their `head`."""
        keys = listing(self.keys(join.child, join.columns))
        return self.engine.keep(
            f"SELECT {keys}, count(*) AS n, min(r) AS head "
            f"FROM {self._whole.view(join.child)} AS c GROUP BY {keys}"
        )

    def categories(self, table: str, column: str) -> str:
        """A view of each distinct `cell` of a column, with a number `v` for its category."""
        known, (cell, kind) = self._whole._categories, self.layouts[table].columns[column]
        if (table, column) not in known:
            query = f"SELECT DISTINCT {cell} AS cell FROM {self.layouts[table].view} AS v"
            given = self.engine.fetch(f"{query} LIMIT 0").schema
            work = partial(_add_categories, column, kind, self.schema.tables[table])
            gives = pa.schema([*given, pa.field("v", pa.int64())])
            known[table, column] = self.engine.mapped(query, work, gives)
        return known[table, column]

    def rows(self, table: str, places: Sequence[int]) -> RawTable:
        layout = self.layouts[table]
        where = f"r IN ({listing(map(str, places))})"
        query = f"SELECT {listing(self.cells(table))} FROM {layout.view} AS v WHERE {where}"
        return layout.table(self.engine.fetch(query))

    def check(self, strict: bool) -> None:
        """In all the rows, refuse a repeated key of any table, and note orphans."""
        self._check_repeats()
        for join in self.joins:
            source = self.schema.tables[join.parent].keys_from
            if source != str(ColumnRef(join.child, join.columns[0])):  # Else it has every key.
                self._check_orphans(join, strict)

    def _check_repeats(self) -> None:
        unique = {(each.parent, each.to) for each in self.joins}
        parents = {table for table, _ in unique}
        unique |= {(name, table.key) for name, table in self.schema.tables.items() if table.key}
        collided = False
        for table, columns in sorted(unique):
            is_child = table not in parents and not self.schema.holds_target(table)
            repeats = self._repeats(table, columns)
            if repeats and is_child:
                self._drop_copies(table, columns)
                repeats = self._repeats(table, columns)
            for pair in repeats:
                check_unique(table, columns, self.rows(table, pair))
            collided |= bool(repeats)
        if collided and self._numbered:  # Two keys share a number, and need their cells after all.
            self._numbered.clear()
            self._views.clear()
            with collected_notes():
                self._check_repeats()

    def _drop_copies(self, table: str, columns: Names) -> None:
        """Keep one of the rows that have the same key and values."""
        layout, stored = self.layouts[table], self.stored(table)
        inputs = [layout.sql(c) for c in self.schema.tables[table].inputs if c in layout.readable]
        alike = listing([*self.keys(table, list(self._partners(table))), *inputs])
        empty = " OR ".join(f"{key} IS NULL" for key in self.keys(table, columns))
        firsts = self.engine.keep(
            f"SELECT min(r) AS r FROM {stored} AS v GROUP BY {alike}, CASE WHEN {empty} THEN r END"
        )
        self._views[table] = f"(SELECT v.* FROM {stored} AS v JOIN {firsts} AS f ON f.r = v.r)"
        kept = self.engine.fetch(f"SELECT count(*) FROM {firsts} AS f")[0][0].as_py()
        note_copies(table, columns, layout.size - kept)

    def _repeats(self, table: str, columns: Names) -> list[tuple[int, int]]:
        """A few pairs of rows that share a key."""
        keys = self.keys(table, columns)
        present = " AND ".join(f"{key} IS NOT NULL" for key in keys)
        rows = f"{listing(['r', *keys])} FROM {self.view(table)} AS p WHERE {present}"
        if (size := self.layouts[table].size) > SORTED_ROWS:
            # To sort keys is several times quicker than to group them, when all of them differ.
            shards, gives = (
                size // SORTED_ROWS + 1,
                pa.schema(dict.fromkeys(["r", *keys], pa.int64())),
            )
            query = f"SELECT {dealt(keys, shards)} AS shard, {rows}"
            rows = f"* FROM {self.engine.by_shard([query], _suspects, gives, shards)}"
        repeats = self.engine.fetch(
            f"SELECT min(r) AS one, max(r) AS other FROM (SELECT {rows}) AS p "
            f"GROUP BY {listing(keys)} HAVING count(*) > 1 ORDER BY one LIMIT 5"
        )
        return list(zip(*repeats.to_pydict().values(), strict=True))

    def _check_orphans(self, join: Join, strict: bool) -> None:
        own, to = self.ends(join, down=False)
        (found,) = self.engine.fetch(
            "SELECT CAST(sum(n) AS BIGINT) AS keyed, "
            "CAST(sum(CASE WHEN p.r IS NULL THEN n END) AS BIGINT) AS orphans, "
            "min(CASE WHEN p.r IS NULL THEN head END) AS head "
            f"FROM {self.counts(join)} AS c LEFT JOIN {self.view(join.parent)} AS p "
            f"ON {equal('c', own, 'p', to)} WHERE {' AND '.join(f'c.{k} IS NOT NULL' for k in own)}"
        ).to_pylist()
        if found["orphans"] and not self.layouts[join.parent].dropped:
            example = self.rows(join.child, [found["head"]]).show(join.columns, 0)
            none_match = strict and found["orphans"] == found["keyed"]
            orphans = Orphans(
                join.child, join.columns, found["orphans"], self.layouts[join.child].size, example
            )
            parent = self.rows(join.parent, [0]) if none_match else None
            note_orphans(orphans, join.parent, join.to, parent)

    def _with_keys(self, table: str) -> str:
        layout, partners = self.layouts[table], self._partners(table)
        if all(_is_whole(layout.columns[column][1]) for column in partners):
            pairs = zip(map(layout.sql, partners), self.keys(table, list(partners)), strict=True)
            keys = [f"CAST({cell} AS BIGINT) AS {key}" for cell, key in pairs]
            return f"(SELECT {listing([*self.cells(table), *keys])} FROM {layout.view} AS v)"
        query = f"SELECT {listing(self.cells(table))} FROM {layout.view} AS v"
        wanted = {
            key: (*layout.columns[column], self.holds_times(table, column))
            for key, column in zip(self.keys(table, list(partners)), partners, strict=True)
        }
        numbered = {
            cell: key
            for column, (key, (cell, *_)) in zip(partners, wanted.items(), strict=True)
            if (table, column) in self._numbered
        }
        given = self.engine.fetch(f"{query} LIMIT 0").drop_columns([*numbered]).schema
        gives = pa.schema([*given, *(pa.field(key, pa.int64()) for key in wanted)])
        view = self.engine.mapped(query, partial(_add_keys, wanted, gives.names), gives)
        columns = [*gives.names, *(f"{key} AS {cell}" for cell, key in numbered.items())]
        return f"(SELECT {listing(columns)} FROM {view} AS v)"

    def _partners(self, table: str) -> dict[str, list[pa.DataType]]:
        """Each key column, with the types of the columns that it is compared with."""
        found: dict[str, list[pa.DataType]] = {each: [] for each in self.schema.tables[table].key}
        for join in self.joins:
            ends = (join.child, join.columns), (join.parent, join.to)
            for (name, columns), (other, theirs) in ends, ends[::-1]:
                for column, partner in zip(columns, theirs, strict=True) if name == table else ():
                    found.setdefault(column, []).append(self.layouts[other].columns[partner][1])
        return found


def _suspects(shards: Iterator[Sequence[pa.Table]]) -> pa.Table:
    """The rows whose keys, which follow `r`, have the same hash as another's."""
    ((rows,),) = shards
    hashes = np.zeros(len(rows), np.uint64)
    for key in rows.columns[1:]:
        mix_into(hashes, key.to_numpy().view(np.uint64))
    ordered = np.sort(hashes)
    return rows.filter(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))


def _is_whole(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) and kind != pa.uint64())


def _add_keys(
    wanted: Mapping[str, tuple[str, pa.DataType, bool]], kept: Sequence[str], rows: pa.Table
) -> pa.Table:
    for key, (column, kind, as_time) in wanted.items():
        rows = rows.append_column(key, as_numbers(cells_of(rows[column], kind), as_time))
    return rows.select(kept)


def _add_categories(column: str, kind: pa.DataType, table: TableSchema, rows: pa.Table) -> pa.Table:
    """Whether 1.50 is 1.5 turns on the other cells. Here it is, so that a shard gets both."""
    from pandas.util import hash_array

    found = spelled_categories(column, cells_of(rows["cell"], kind), table)
    labels = [each.rstrip("0") if "." in each else each for each in found.labels]
    hashes = (hash_array(np.array([*labels, ""], object), categorize=False) >> 2).astype(np.int64)
    return rows.append_column("v", pa.array(hashes[found.codes], mask=found.codes < 0))


def as_numbers(cells: Cells, as_time: bool = False) -> pa.Array:
    """Give equal keys equal numbers, whichever other cells they are read with."""
    key = cells.key.as_times if as_time and cells.key.labels is not None else cells.key
    if key.labels is None:
        return pa.array(key.values.astype(np.int64, copy=False), mask=key.null)
    hashes = (key.labels.hashes() >> 3).view(np.int64)
    hashes = key.by_row(np.subtract(HASHES_UNDER - 1, hashes, out=hashes))
    if key.labels.is_plain:
        return pa.array(hashes, mask=key.null)
    whole = key.as_integers
    assert whole.null is not None
    return pa.array(np.where(whole.null, hashes, whole.values), mask=key.null)
