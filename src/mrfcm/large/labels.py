"""Labels from a log that is never held whole.

Each event becomes three numbers: its owner, its time and its value. Those are dealt to shards by
owner, and each shard is tallied as an ordinary log is. An owner with very many comes in pieces.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from mrfcm.arrays import Floats
from mrfcm.cells.dates import INSTANT
from mrfcm.large.database import LargeDatabase
from mrfcm.large.engine import Pieces, equal, listing, mix
from mrfcm.large.keys import HASHES_UNDER, Join, Keyed
from mrfcm.large.layout import Layout
from mrfcm.large.lookup import witnesses
from mrfcm.progress import collected_notes
from mrfcm.tables.conditions import Condition
from mrfcm.tables.database import Database, column_of
from mrfcm.tables.encoded import NO_KEY, Link
from mrfcm.tables.encoding import read_times
from mrfcm.tables.events import Events, Log, Outline
from mrfcm.tables.label_question import Question
from mrfcm.tables.label_table import cutoff_cells, questions_schema
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import ROLES, Schema, TableSchema, as_names

EVENT_BYTES = 120  # in a shard, with its sorting
LABEL_BYTES = 120  # for each entity and cut-off: its tallies, and its row of the result
OUTLINED = 50_000  # events whose times are looked at

_EVENTS = pa.schema({"owner": pa.int64(), "t": pa.float64(), "v": pa.float64()})
_SCATTERED = mix("(owner + CAST(t AS BIGINT))", 6)


@contextmanager
def large_labeller(db: Database, entity: str, log: Log, activity: Log) -> Iterator["LargeLabeller"]:
    """Read no table, link or column that the question does not."""
    assert isinstance(db, LargeDatabase)
    links = {(link.child, link.columns) for link in (*log.chain, *activity.chain)}
    sections, layouts = {}, {}
    for name in {entity, *(child for child, _ in links)}:
        table = db.schema.tables[name]
        keys = tuple(key for key in table.foreign_keys or () if (name, key.columns) in links)
        sections[name] = structs.replace(table, foreign_keys=keys)
    ends = [
        end for t in sections.values() for k in t.foreign_keys or () for end in k.ends(sections)
    ]
    for name, table in sections.items():
        read = {*table.key, *as_names(table.time_column), *(c for t, c in ends if t == name)}
        for each in log, activity:
            read.update(_columns(each).get(name, ()))
        layouts[name] = db.layouts[name].only(read)
    with db.keyed(Schema(tables=sections), layouts) as keyed:
        keyed.use_numbers([ColumnRef(log.table, each) for each in log.reads])
        keyed.check(strict=False)
        views = [_events(keyed, each) for each in dict.fromkeys([log, activity])]
        yield LargeLabeller(db, keyed, entity, log, views)


def _columns(log: Log) -> dict[str, set[str]]:
    """For each table on the way up: its key to the next, its time, and what waits for a date."""
    found = {}
    for link in log.chain:
        table = log.db.schema.tables[link.child]
        own = {*link.columns, *(log.reads if link.child == log.table else ())}
        dates = (when for c, when in (table.known or {}).items() if c in own)
        found[link.child] = {*own, *as_names(table.time_column)}
        found[link.child].update(when for when in dates if isinstance(when, str))
    return found


def _events(keyed: Keyed, log: Log) -> str:
    """A view of the events that have an owner."""
    sections, layouts, cells = {}, {}, list[str]()
    joined = f"{keyed.view(log.table)} AS u0"
    for at, (link, read) in enumerate(zip(log.chain, _columns(log).values(), strict=True)):
        name, asked = link.child, log.reads if at == 0 else ()
        sections[name] = _section(log.db.schema.tables[name], read)
        layouts[name] = keyed.layouts[name].only(read.difference(link.columns).union(asked))
        wanted = ["r", *map(layouts[name].sql, layouts[name].readable)]
        cells += (f"u{at}.{each} AS u{at}_{each}" for each in wanted)
        on = _same_keys(keyed, keyed.join(name, link.columns), f"u{at}", f"u{at + 1}")
        joined += f" LEFT JOIN {keyed.view(link.parent)} AS u{at + 1} ON {on}"
    query = f"SELECT {listing(cells)}, u{len(log.chain)}.r AS owner FROM {joined}"
    shown = " UNION ".join(_witnesses(keyed, log))
    head = keyed.engine.fetch(f"{query} WHERE u0.r IN ({shown})" if shown else f"{query} LIMIT 0")
    chain = [replace(link, parent_rows=link.parent_rows[:0].copy()) for link in log.chain]
    reader = _Reader(Schema(tables=sections), layouts, chain, log.conditions, log.of, head)
    reader(head)  # A mistake in a condition shows here, and not on an executor.
    return keyed.engine.mapped(query, reader, _EVENTS)


def _same_keys(keyed: Keyed, join: Join, child: str, parent: str) -> str:
    """Text keys are compared by their hashes, unless two of the parent's share one."""
    own, to = keyed.ends(join, down=False)
    on, present = equal(child, own, parent, to), " AND ".join(f"{k} IS NOT NULL" for k in to)
    shared = f"WHERE {present} GROUP BY {listing(to)} HAVING count(*) > 1 LIMIT 1"
    if len(keyed.engine.fetch(f"SELECT 1 FROM {keyed.view(join.parent)} AS p {shared}")):
        for key, ours, theirs in zip(to, join.columns, join.to, strict=True):
            cells = keyed.layouts[join.child].sql(ours), keyed.layouts[join.parent].sql(theirs)
            texts = (
                f"trim(CAST({t}.{c} AS STRING))"
                for t, c in zip((child, parent), cells, strict=True)
            )
            on += f" AND ({parent}.{key} >= {HASHES_UNDER} OR {' = '.join(texts)})"
    return on


def _section(table: TableSchema, read: set[str]) -> TableSchema:
    roles: dict[str, Any] = {r: tuple(c for c in getattr(table, r) if c in read) for r in ROLES}
    known = {column: when for column, when in (table.known or {}).items() if column in read}
    return structs.replace(
        table, primary_key=(), foreign_keys=(), known=known, ignore=(), keys_from=None, **roles
    )


def _witnesses(keyed: Keyed, log: Log) -> Iterator[str]:
    section = log.db.schema.tables[log.table]
    for each in log.conditions:
        column = column_of(log.db, log.table, each.column)
        if column not in (*(section.numeric or ()), *(section.dates or ())):
            values = [*each.values, *as_names(each.whole)]
            yield witnesses(keyed.engine, keyed.layouts[log.table], column, values)


class _Aligned(Database):
    """Tables whose keys an engine has followed, so that they need not hold them."""

    @property
    def schema(self) -> Schema:
        return self._user_schema


@dataclass(frozen=True, eq=False)
class _Reader:
    """From rows of a log, each beside its parents' cells, to events."""

    schema: Schema
    layouts: Mapping[str, Layout]
    chain: Sequence[Link]
    conditions: Sequence[Condition]
    of: str | None
    head: pa.Table  # rows with the values that the conditions name, which any batch may lack

    def __call__(self, rows: pa.Table) -> pa.Table:
        rows = pa.concat_tables([self.head.cast(rows.schema), rows])
        tables = {name: self._table(at, name, rows) for at, name in enumerate(self.layouts)}
        *between, last = self.chain
        chain = [replace(link, parent_rows=np.arange(len(rows))) for link in between]
        chain.append(replace(last, parent_rows=rows["owner"].fill_null(NO_KEY).to_numpy()))
        db = _Aligned(tables, self.schema, Schema(), is_resolved=True)
        with collected_notes():
            events = Log(db, chain, self.conditions, self.of).events
        kept = np.flatnonzero(events.owners[len(self.head) :] >= 0) + len(self.head)
        found = events.owners, events.times, events.values
        return pa.table([pa.array(each[kept], from_pandas=True) for each in found], schema=_EVENTS)

    def _table(self, at: int, name: str, rows: pa.Table) -> RawTable:
        layout = self.layouts[name]
        cells = {sql: rows[f"u{at}_{sql}"] for sql in map(layout.sql, layout.readable)}
        raw = layout.table(pa.table({"r": np.arange(len(rows)), **cells}))
        raw.origin = rows[f"u{at}_r"].fill_null(0).to_numpy()
        return raw


@dataclass(eq=False)
class LargeLabeller:
    db: LargeDatabase
    keyed: Keyed
    entity: str
    log: Log
    views: Sequence[str]  # of the events and, if they are others, of those that show activity
    max_labels = 10_000_000_000

    def outline(self) -> Outline:
        engine, view = self.keyed.engine, self.views[0]
        ends = engine.fetch(f"SELECT min(t) AS a, max(t) AS b, count(t) AS c, count(*) FROM {view}")
        first, last, dated, count = (each[0].as_py() for each in ends.columns)
        one_in = max(dated // OUTLINED, 1)
        some = engine.fetch(f"SELECT t FROM {view} WHERE {_SCATTERED} % {one_in} = 0")["t"]
        times = np.sort(np.r_[some.to_numpy(), [first, last] if one_in > 1 else []])
        return Outline(self.log.table, self.log.style, times, count - dated)

    def has_undated_entities(self) -> bool:
        layout = self.keyed.layouts[self.entity]
        if self.db.schema.tables[self.entity].time_column:
            return False
        if layout.first_seen is None:
            return True
        seen = f"coalesce({layout.first_seen} > -1E300, false)"
        return bool(
            len(self.keyed.engine.fetch(f"SELECT r FROM {layout.view} WHERE NOT {seen} LIMIT 1"))
        )

    def labelled(self, question: Question, schema: Schema) -> tuple[int, Database]:
        engine, ((name, table),) = self.keyed.engine, schema.tables.items()
        section = self.db.schema.tables[self.entity]
        layout = self.keyed.layouts[self.entity].only(
            {*section.key, *as_names(section.time_column)}
        )
        count, pieces = self._dealt(layout.size * len(question.cutoffs) * LABEL_BYTES)
        entities = (
            f"SELECT r % {count} AS shard, {listing(['r', *map(layout.sql, layout.readable)])}, "
            f"CAST({layout.first_seen or 'NULL'} AS DOUBLE) AS seen FROM {layout.view}"
        )
        keys = list(map(layout.sql, section.key))
        given = engine.fetch(f"{entities} LIMIT 0").select(["r", *keys]).schema
        gives = pa.schema([*given, ("i", pa.int64()), ("v", pa.float64())])
        task = partial(_answers, question, self.entity, layout, section, count, gives)
        found = engine.by_shard([entities], task, gives, count, pieces)
        time = str(table.time_column)
        cutoffs = cutoff_cells(question.cutoffs, table.format_of(time) == "days")
        columns = [*section.key, time, schema.target_ref.column]
        work = partial(_as_labels, question, cutoffs, columns)
        query = f"SELECT {listing(keys)}, i, v FROM {found} WHERE v IS NOT NULL"
        gives = work(engine.fetch(f"{query} LIMIT 0")).schema
        stored = self.db.store.add_delivered(engine.deliver(f"{query} ORDER BY i, r", work, gives))
        kinds = [pa.field(each, layout.columns[each][1]) for each in section.key]
        stored = replace(stored, schema=pa.schema([*kinds, *list(stored.schema)[len(kinds) :]]))
        asked = engine.fetch(f"SELECT count(*) FROM {found}")[0][0].as_py()
        schema = questions_schema(self.db.schema, schema, columns)
        return asked, self.db.with_table(name, stored, schema)

    def _dealt(self, entities_bytes: int) -> tuple[int, Pieces]:
        """The number of shards, and their events in as many pieces as the largest needs."""
        engine = self.keyed.engine
        every = " UNION ALL ".join(f"SELECT owner FROM {view}" for view in self.views)
        events = engine.fetch(f"SELECT count(*) FROM ({every}) AS e")[0][0].as_py()
        count = ceil((events * EVENT_BYTES + entities_bytes) / engine.shard_bytes)
        count = min(count, self.keyed.layouts[self.entity].span)
        sizes = f"SELECT count(*) AS n FROM ({every}) AS e GROUP BY owner % {count}"
        most = engine.fetch(f"SELECT max(n) FROM ({sizes}) AS s")[0][0].as_py()
        each = ceil(most * EVENT_BYTES / engine.shard_bytes)
        shard = f"owner % {count} * {each} + {_SCATTERED} % {each}"
        queries = [
            f"SELECT {shard} AS shard, owner, t, v FROM {view} WHERE t IS NOT NULL"
            for view in self.views
        ]
        return count, Pieces(queries, each, range(count))


def _answers(
    question: Question,
    name: str,
    layout: Layout,
    section: TableSchema,
    shards: int,
    gives: pa.Schema,
    pieces: Iterator[Sequence[pa.Table]],
) -> pa.Table:
    """Row r of the entities' table has place r // `shards` in its shard."""
    tallies: list[Floats] = []
    for entities, *logs in pieces:
        size = int(entities["r"].to_numpy().max()) // shards + 1
        events = [
            Events(each["owner"].to_numpy() // shards, each["t"].to_numpy(), each["v"].to_numpy())
            for each in logs
        ]
        more = question.tallies(events[0], events[-1], size)
        tallies = list(map(question.merged, tallies, more) if tallies else more)
    entities = entities.sort_by("r")
    places, since = entities["r"].to_numpy() // shards, np.full(size, np.inf)
    since[places] = _first_times(name, layout, section, entities)
    cutoffs, subjects, values = question.answers(tallies, since)
    rows = entities.select(gives.names[:-2]).take(np.searchsorted(places, subjects))
    return pa.table([*rows.columns, cutoffs, pa.array(values, from_pandas=True)], schema=gives)


def _first_times(name: str, layout: Layout, section: TableSchema, entities: pa.Table) -> Floats:
    """A row that only a log names exists once it is seen there."""
    seen, own = entities["seen"].to_numpy(), np.full(len(entities), -np.inf)
    if section.time_column:
        own = read_times(name, section.time_column, layout.table(entities), section).values
    return np.where(np.isnan(seen), own, seen + INSTANT)


def _as_labels(
    question: Question, cutoffs: pa.Array, columns: Sequence[str], rows: pa.Table
) -> pa.Table:
    answers = [cutoffs.take(rows["i"]), question.labels(rows["v"].to_numpy())]
    return pa.table([*rows.columns[:-2], *answers], names=list(columns))
