"""The rows that a few entities reach, as an ordinary database in memory.

Paths are followed through the rows at hand, and whatever their keys ask for is fetched, until
they ask for nothing new. A what-if's edited rows are followed in the same way.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Ints
from mrfcm.cells.text import as_text
from mrfcm.dimensions.as_of import AsOf, Dated
from mrfcm.dimensions.paths import MAX_STEPS_UP
from mrfcm.dimensions.steps import Dimension, Step
from mrfcm.errors import SettingError, setting
from mrfcm.explain.changes import Change, Changes, Places, read_changes
from mrfcm.explain.edits import apply
from mrfcm.large.database import LargeDatabase
from mrfcm.large.engine import Engine, mix
from mrfcm.large.extract import Reach, Tree, tree_of
from mrfcm.large.hops import is_to_group, keys_of_step
from mrfcm.large.inference import all_of
from mrfcm.large.keys import Join, joins_of
from mrfcm.large.layout import Layout
from mrfcm.large.lookup import Test, places_where, witnesses
from mrfcm.levels.levels import Levels
from mrfcm.memory import INTERPRETER, in_words
from mrfcm.progress import collected_notes
from mrfcm.tables.database import Database, column_of
from mrfcm.tables.encoded import ORPHAN
from mrfcm.tables.encoding import spelled_categories
from mrfcm.tables.entities import ROW, parts_of_key
from mrfcm.tables.keys import join
from mrfcm.tables.names import match
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names, Schema, TableSchema, as_names
from mrfcm.tables.schema_edits import parent_of

HEAD_ROWS = 200  # of each table, which show how its keys and values are written
MIN_ROOM = 200 * 10**6  # bytes, whatever the limit
COPIES = 2  # A what-if holds the rows before and after.


class TooManyRowsError(SettingError):
    """Some entities reach more rows than the memory holds."""


def around_keys(
    db: LargeDatabase,
    schema: Schema,
    levels: Levels,
    keys: Sequence[object],
    at: object,
    changes: Changes = (),
) -> Dated:
    """As `Dated.of` gives for a model's `schema`, but whole only for the entities with `keys`."""
    with _part_of(db) as part:
        as_of = None if at is None else AsOf.of(schema, levels.dimensions, at)
        part.add_heads(as_of)
        dated = Dated.of(schema, levels.dimensions, part.database(), at)
        part.add_entities(dated, [dated.key(each) for each in keys])
        asked = read_changes(changes, Places(dated.db, levels.dimensions)) if changes else []
        for change in asked:
            part.add_witnesses(change)
        reach = _reach(dated.db, levels, asked)
        while True:
            dated = Dated.of(schema, levels.dimensions, part.database(), at)
            rows = dated.asked.find([dated.key(each) for each in keys])
            if not any(part.extend(each, rows, reach) for each in _versions(dated, rows, asked)):
                return dated


def around_random(
    db: LargeDatabase, levels: Levels, count: int, seed: int
) -> tuple[Database, Ints]:
    """A database that is whole for some entities, drawn at random, and their rows in it."""
    name = db.target_table
    with _part_of(db) as part:
        part.add_heads(None)
        engine, luck = part.engine, mix("r", 9 + seed)
        drawn = engine.keep(
            f"SELECT r FROM {db.layouts[name].view} ORDER BY {luck}, r LIMIT {count}"
        )
        part.add(name, f"SELECT r FROM {drawn}")
        places = engine.fetch(f"SELECT r FROM {drawn}")["r"].to_numpy()
        reach = _reach(db, levels, ())
        while True:
            found = part.database()
            rows = np.flatnonzero(np.isin(found.origin(name), places))
            if not part.extend(found, rows, reach):
                return found, rows


@contextmanager
def _part_of(db: LargeDatabase) -> Iterator["_Part"]:
    """Notes are dropped, as they would speak of rows that are yet to be fetched."""
    layouts = {name: db.layouts[name] for name in db.schema.tables}
    with db.store.engine(db.memory) as engine, collected_notes():
        yield _Part(db, engine, layouts)


def _versions(dated: Dated, rows: Ints, changes: Iterable[Change]) -> Iterator[Database]:
    yield (db := dated.db)
    for change in changes:
        yield (db := apply(db, change, rows, False, dated.again)[0])


def _reach(db: Database, levels: Levels, changes: Iterable[Change]) -> Reach:
    names = {name: db.column_names(name) for name in db.schema.tables}
    reach = Reach(db.schema, list(joins_of(db.schema, names)), db.target_table)
    for low in levels.low:
        reach.add(low.dimension, low.fields, low.own_fields)
    for place in (each.place for each in changes):
        for steps in place.routes:
            reach.add(Dimension("", "", place.table, steps, False, match=place.match), (), ())
    return reach


@dataclass(frozen=True)
class _Lookup:
    """The rows of a table that hold some keys or, `by_value`, some categories."""

    table: str
    columns: Names
    by_value: bool = False

    def keys(self, section: TableSchema, raw: RawTable) -> RawTable:
        """Without columns, all rows are of one category, and a row's key is its number."""
        if not self.columns:
            numbers = np.zeros(raw.size, np.int64) if self.by_value else raw.places
            return RawTable.of(pa.table({ROW: numbers}))
        if not self.by_value:
            return _only(raw, self.columns)
        (column,) = self.columns
        found = spelled_categories(column, raw.columns[column], section)
        # Whether 1.50 is 1.5 turns on the other cells. Here it is, so that both are fetched.
        labels = as_text(each.rstrip("0") if "." in each else each for each in found.labels)
        cells = Cells(labels.take(pa.array(found.codes, mask=found.codes < 0)), is_exact=True)
        return RawTable({column: cells}, raw.size)


class _Walk:
    """The lookups that paths make from some entities. Cut-offs are disregarded."""

    def __init__(self, db: Database, entities: Ints, reach: Reach) -> None:
        self.db, self.joins = db, {(each.child, each.columns): each for each in reach.joins}
        self.parents = {(each.child, each.columns): each.parent_rows for each in db.links}
        self.wanted: dict[_Lookup, list[RawTable]] = defaultdict(list)
        self.reached = {name: np.zeros(db.raw(name).size, bool) for name in db.schema.tables}
        self.reached[db.target_table][entities] = True
        self._follow(self.reached[db.target_table].copy(), tree_of(reach.paths), None)
        for each in [each for each in reach.joins if each in reach.ups] * MAX_STEPS_UP:
            self.reached[each.parent] |= self._across(self.reached[each.child], each, down=False)

    def _follow(self, rows: Bools, tree: Tree, previous: Step | None) -> None:
        for step, rest in tree.items():
            if is_to_group(step):  # No table holds its rows, so those that lead to it stand in.
                self._follow(rows, rest, step)
                continue
            joins = (self.joins[step.child, key] for key in keys_of_step(step, previous))
            found = (
                self._alike(rows, step)
                if step.by_value
                else np.logical_or.reduce([self._across(rows, each, step.down) for each in joins])
            )
            self.reached[step.table] |= found
            self._follow(found, rest, step)

    def _across(self, rows: Bools, link: Join, down: bool) -> Bools:
        ends = [(link.child, link.columns), (link.parent, link.to)]
        (table, columns), far = ends[::-1] if down else ends
        parents = self.parents[link.child, link.columns]
        leaving = rows if down else rows & (parents == ORPHAN)
        if leaving.any():
            self.wanted[_Lookup(*far)].append(_only(self.db.raw(table), columns).filtered(leaving))
        if down:
            return np.asarray(np.append(rows, [False, False])[parents])
        return np.bincount(parents[rows] + 2, minlength=len(self.reached[link.parent]) + 2)[2:] > 0

    def _alike(self, rows: Bools, step: Step) -> Bools:
        if not rows.any():
            return rows
        lookup = _Lookup(step.child, step.key, by_value=True)
        every = lookup.keys(self.db.schema.tables[step.child], self.db.raw(step.child))
        self.wanted[lookup].append(own := every.filtered(rows))
        return _places(every, own) >= 0


def _only(raw: RawTable, columns: Names) -> RawTable:
    return RawTable({column: raw.columns[column] for column in columns}, raw.size)


def _places(keys: RawTable, among: RawTable) -> Ints:
    """For each row of some keys, a row of others that is the same."""
    return join(keys.keys(list(keys.columns)), among.keys(list(among.columns)))


def _holds(
    lookup: _Lookup, section: TableSchema, wanted: Sequence[RawTable], raw: RawTable
) -> Bools:
    keys = lookup.keys(section, raw)
    return np.asarray(np.logical_or.reduce([_places(keys, each) >= 0 for each in wanted]))


class _Part:
    """Rows of a large database. A spare one does no harm, because keys are followed again."""

    def __init__(self, db: LargeDatabase, engine: Engine, layouts: Mapping[str, Layout]) -> None:
        self.db, self.engine, self.layouts = db, engine, layouts
        self._rows: dict[str, list[pa.Table]] = defaultdict(list)
        self._raw: dict[str, RawTable] = {}
        self._done: dict[_Lookup, list[RawTable]] = defaultdict(list)

    def database(self) -> Database:
        return Database(dict(self._raw), self.db.schema, Schema(), is_resolved=True)

    def add(self, table: str, places: str, condition: str = "true") -> None:
        """Fetch the rows whose `r` a query gives."""
        layout = self.layouts[table]
        count = self.engine.fetch(f"SELECT count(*) FROM ({places}) AS p")[0][0].as_py()
        self._check_room(table, count)
        query = f"{all_of(layout)} AS v WHERE r IN ({places}) AND {condition}"
        self._keep(table, self.engine.fetch(query))

    def add_heads(self, as_of: AsOf | None) -> None:
        for name, layout in self.layouts.items():
            head = f"WHERE {self._exists(name, as_of)} ORDER BY r LIMIT {HEAD_ROWS}"
            self._keep(name, self.engine.fetch(f"{all_of(layout)} AS v {head}"))

    def add_entities(self, dated: Dated, keys: Sequence[object]) -> None:
        """As of a date, a table of cut-offs is made anew, so their subjects are found instead."""
        name, as_of = dated.db.target_table, dated.as_of
        columns = dated.asked.schema.tables[name].key
        count = len(columns) or 1
        if as_of is not None and as_of.subject is not None:
            name, columns = parent_of(as_of.subject, {n: t.columns for n, t in self._raw.items()})
        parts = [each for key in keys if len(each := parts_of_key(key, count)) == count]
        exact = [self._raw[name].columns[each].is_exact for each in columns] or [False]
        cells = {
            f"{at}": Cells(as_text(k[at] for k in parts), flag) for at, flag in enumerate(exact)
        }
        self._look_up(
            _Lookup(name, columns), [RawTable(cells, len(parts))], self._exists(name, as_of)
        )

    def add_witnesses(self, change: Change) -> None:
        """Rows that show how a table spells the values that a change names."""
        table, named = change.place.table, defaultdict[str, list[object]](list)
        if table not in self.layouts:
            return
        section, layout = self.db.schema.tables[table], self.layouts[table]
        for each in change.where:
            named[column_of(self.db, table, each.column)] += [*each.values, *as_names(each.whole)]
        for row in change.value if change.action == "add" else [{change.column: change.value}]:
            for column, value in row.items():
                named[match(str(column), layout.readable) or ""].append(value)
        measured = {*(section.numeric or ()), *(section.dates or ())}
        for column in named.keys() & set(layout.readable) - measured:
            self.add(table, witnesses(self.engine, layout, column, named[column]))

    def extend(self, db: Database, entities: Ints, reach: Reach) -> bool:
        """Fetch what some entities lack in a version of the tables. Tell if there was any."""
        size = self._size
        for lookup, asked in _Walk(db, entities, reach).wanted.items():
            new = [keys for each in asked if (keys := self._new(lookup, each)).size]
            if new and lookup.table in self.layouts:
                self._look_up(lookup, new)
        return self._size > size

    @property
    def _size(self) -> int:
        return sum(each.size for each in self._raw.values())

    def _new(self, lookup: _Lookup, keys: RawTable) -> RawTable:
        is_new = _places(keys, keys) == np.arange(keys.size)
        for each in self._done[lookup]:
            is_new &= _places(keys, each) == ORPHAN
        found = keys.filtered(is_new)
        self._done[lookup] += [found] if found.size else []
        return found

    def _look_up(
        self, lookup: _Lookup, wanted: Sequence[RawTable], condition: str = "true"
    ) -> None:
        test: Test = partial(_holds, lookup, self.db.schema.tables[lookup.table], wanted)
        view = places_where(self.engine, self.layouts[lookup.table].only(lookup.columns), test)
        self.add(lookup.table, f"SELECT r FROM {view}", condition)

    def _exists(self, table: str, as_of: AsOf | None) -> str:
        """In SQL. A subject that only a log names is not there before it is first seen."""
        seen = self.layouts[table].first_seen
        if seen is None or as_of is None or as_of.subject is None:
            return "true"
        return f"coalesce({seen} < {as_of.moment:.17E}, true)"

    def _keep(self, table: str, rows: pa.Table) -> None:
        self._rows[table].append(rows)
        self._raw[table] = self.layouts[table].table(pa.concat_tables(self._rows[table]))

    def _check_room(self, table: str, count: int) -> None:
        sizes = {name: raw.size for name, raw in self._raw.items()}
        sizes[table] = min(sizes[table] + count, self.layouts[table].size)
        needed = COPIES * sum(size * self.layouts[name].row_bytes for name, size in sizes.items())
        if needed > max(self.db.memory.for_data, MIN_ROOM):
            raise TooManyRowsError(
                f"This reaches {count:,} rows of {table}, too many for {self.db.memory} of "
                f"memory. Raise {setting('memory')} above {in_words(needed + INTERPRETER)}, or "
                f"take the reasons from `predict` with {setting('reasons', 3)}, which has no limit."
            )
