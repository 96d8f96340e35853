"""Make a target from events: did something happen to each entity, within a horizon?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.errors import DataError, SchemaError, SettingError, setting
from mrfcm.progress import notes
from mrfcm.tables.conditions import Where, parse_conditions, rows_meeting
from mrfcm.tables.database import Database, column_of, numbers_of, time_style, times_of
from mrfcm.tables.durations import Span, SpanLike, read_moment, show_moment
from mrfcm.tables.encoded import Link
from mrfcm.tables.label_entities import unused, with_entities, with_unlisted
from mrfcm.tables.label_table import TABLE, check_free, first_times, with_questions, write_folder
from mrfcm.tables.names import ColumnRef, find, match
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.schema_edits import foreign_key
from mrfcm.tables.time.row_times import with_chosen_times, with_related_times

MAX_CUTOFFS = 10_000
MAX_LABELS = 100_000_000
STRAY_SHARE = 0.01
CUTOFF = "cutoff"

_NAMES = {"none": "no_{}", "any": "any_{}", "count": "{}_count", "sum": "total_{}"}
_NAMES |= {kind: f"{kind}_{{}}" for kind in ("mean", "lowest", "highest")}
_OF_A_COLUMN = ("sum", "mean", "lowest", "highest")


@dataclass(frozen=True, eq=False)
class Events:
    """A row for each row of `table`."""

    table: str
    owners: Ints  # rows of the entities' table; negative where there is none
    times: Floats
    style: str | None  # how the data writes these times

    @cached_property
    def order(self) -> Ints:
        """The events that have an owner and a time, earliest first."""
        usable = np.flatnonzero((self.owners >= 0) & ~np.isnan(self.times))
        return usable[np.argsort(self.times[usable])]

    @cached_property
    def sorted_times(self) -> Floats:
        return self.times[self.order]

    def counts(self, start: float, end: float, size: int) -> Ints:
        """Count each entity's events from `start` until just before `end`."""
        return np.bincount(self.owners[self._between(start, end)], minlength=size)

    def summary(self, kind: str, start: float, end: float, size: int, values: Floats) -> Floats:
        """Each entity's answer, from the events that have a value. NaN where there is no answer."""
        rows = self._between(start, end)
        rows = rows[~np.isnan(values[rows])]
        owners, found = self.owners[rows], np.full(size, np.nan)
        if kind in ("lowest", "highest"):
            (np.fmin if kind == "lowest" else np.fmax).at(found, owners, values[rows])
            return found
        totals = np.bincount(owners, values[rows], size).astype(float)
        counts = np.bincount(owners, minlength=size)
        return np.divide(totals, counts, found, where=counts > 0) if kind == "mean" else totals

    def _between(self, start: float, end: float) -> Ints:
        return self.order[slice(*np.searchsorted(self.sorted_times, [start, end]))]


def find_events(
    db: Database, entity: str, table: str, via: str | None = None, reads: Sequence[str] = ()
) -> Events:
    """Follow keys from `table` up to `entity`. Rows without a time take a parent's on the way.

    An event happens once its keys and the columns that the question `reads` are known too.
    """
    chain = _chain(db, entity, table, via)
    rows: Ints = np.arange(db.tables[table].size)
    found = None
    known = [db.tables[table].known.get(column) for column in reads]
    for link in chain:
        keys = (db.tables[link.child].known.get(column) for column in link.columns)
        known += [np.append(each, [np.nan] * 2)[rows] for each in keys if each is not None]
        if found is None and (times := times_of(db, link.child)) is not None:
            found = np.append(times, [np.nan] * 2)[rows], time_style(db, link.child)
        rows = np.append(link.parent_rows, [-1, -1])[rows]
    if found is None:
        example = setting("time", str(ColumnRef(table, "COLUMN")))
        raise SchemaError(
            f"Table {table!r} has no time, so its rows are not events. Give "
            f"{example}, or set time under [tables.{table}] in schema.toml."
        )
    times = np.maximum.reduce([found[0], *(each for each in known if each is not None)])
    return Events(table, np.where(np.isinf(times), -1, rows), times, found[1])


def _chain(db: Database, entity: str, table: str, via: str | None) -> list[Link]:
    """The shortest way up, among those through the key `via`."""
    chains = [[link] for link in db.links if link.child == table]
    while chains:
        arrived = [chain for chain in chains if chain[-1].parent == entity]
        arrived = [c for c in arrived if via is None or any(via in _names(link) for link in c)]
        if len(arrived) == 1:
            return arrived[0]
        if arrived:
            shared = set(arrived[0]).intersection(*arrived)
            keys = (next(link for link in c if link not in shared) for c in arrived)
            choices = " or ".join(setting("via", _names(link)[-1]) for link in keys)
            raise SchemaError(f"Several keys lead from {table} to {entity}. Give {choices}.")
        chains = [
            [*chain, link]
            for chain in chains
            for link in db.links
            if link.child == chain[-1].parent
            and link.parent not in (e.child for e in chain)
            and link.parent != link.child
        ]
    raise SchemaError(
        f"No foreign key leads from {table} to {entity}{f' through {via}' if via else ''}. "
        "`mrfcm inspect` shows the links that were found."
    )


def _names(link: Link) -> tuple[str, str]:
    return link.columns[0], str(ColumnRef(link.child, link.columns[0]))


@dataclass(frozen=True)
class Calendar:
    events: Events
    horizon: Span
    start: float | None  # the first cut-off, if the user gave one
    end: float  # the events are complete until this

    @classmethod
    def covering(cls, events: Events, horizon: Span, start: object, end: object) -> "Calendar":
        """Without `end`, the data is taken to be complete until its last event."""
        times, style = events.sorted_times, events.style
        if not len(times):
            raise DataError(f"No row of {events.table} has both a time and an entity.")
        if undated := int(np.isnan(events.times[events.owners >= 0]).sum()):
            notes.warning(f"{events.table}: rows without a time count for no label: {undated:,}.")
        few = int(np.ceil(STRAY_SHARE * (len(times) - 1) / 2))
        early, late = times[few], times[-1 - few]
        reach = max(late - early, 2 * horizon.length)
        if start is None and early - times[0] > reach:
            raise _stray(events, times[0], "before", "start")
        if end is None and times[-1] - late > reach:
            raise _stray(events, times[-1], "after", "end")
        first = None if start is None else read_moment(start, style, setting("start"))
        last = times[-1] if end is None else read_moment(end, style, setting("end"))
        if last > horizon.added(times[-1]):
            raise SettingError(
                f"{setting('end')} is more than a horizon after the last row of {events.table}, "
                f"{show_moment(times[-1], style)}, so some windows would hold no data."
            )
        return cls(events, horizon, first, float(last))

    def cutoffs(self, every: Span) -> Floats:
        """Count forward from `start`, or else back from the latest that the data allows."""
        first = self.events.sorted_times[0]
        origin = self._latest(every) if self.start is None else self.start
        length = origin - first if self.start is None else self.end - origin
        if not every.length or length / every.length > MAX_CUTOFFS:
            raise SettingError(
                f"{setting('every', every.text)} gives over {MAX_CUTOFFS:,} cut-offs. "
                "Give a longer one."
            )
        steps = np.arange(length / every.length + 2)
        cutoffs = every.added(np.array([origin]), -steps[::-1] if self.start is None else steps)
        cutoffs = cutoffs[(cutoffs > first) & (self.horizon.added(cutoffs) <= self.end)]
        if not len(cutoffs):
            since, until = (show_moment(each, self.events.style) for each in (first, self.end))
            other = "" if self.start is None else f", or another {setting('start')}"
            raise DataError(
                f"{self.events.table} runs from {since} to {until}, which leaves no cut-off with "
                f"rows before it and {self.horizon.text} after it. Give a shorter horizon"
                f"{other}."
            )
        return np.asarray(cutoffs)

    def _latest(self, every: Span) -> float:
        """On a round time: the first of a month, midnight, or a multiple of a shorter step."""
        latest = float(self.horizon.added(self.end, -1))
        if every.months:
            return float(
                np.datetime64(int(latest), "s").astype("M8[M]").astype("M8[s]").astype(int)
            )
        return latest - latest % (min(every.seconds, DAY) or DAY)


def _stray(events: Events, moment: float, side: str, name: str) -> DataError:
    return DataError(
        f"{events.table} has a row dated {show_moment(moment, events.style)}, long {side} the "
        f"rest, so it is unclear what time the data covers. Correct it, or give "
        f"{setting(name, 'DATE')}."
    )


def by_cutoff(db: Database) -> list[tuple[str, int, float]]:
    """Each cut-off of a table that `label` made, with the number of its labels and their total."""
    name = db.target_table
    cutoffs, places = np.unique(np.asarray(times_of(db, name)), return_inverse=True)
    totals = np.bincount(places, numbers_of(db, name, db.target.column))
    shown = (show_moment(cutoff, time_style(db, name)) for cutoff in cutoffs)
    return list(zip(shown, np.bincount(places).tolist(), totals.tolist(), strict=True))


def label(
    source: Any,
    entity: str,
    event: str | None = None,
    *,
    none_within: SpanLike | None = None,
    any_within: SpanLike | None = None,
    count_within: SpanLike | None = None,
    sum_within: SpanLike | None = None,
    mean_within: SpanLike | None = None,
    lowest_within: SpanLike | None = None,
    highest_within: SpanLike | None = None,
    of: str | None = None,
    where: Where = (),
    every: SpanLike | None = None,
    active_within: SpanLike | None = None,
    active_in: str | None = None,
    start: object = None,
    end: object = None,
    via: str | None = None,
    time: Sequence[str] = (),
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Database:
    """Give the database with a table `labels`, of (entity, cut-off, label), as its target.

    `entity` is a table, or a key of `event` such as "customer_id", which needs no table of its own.
    One of the `_within` settings gives the question and its horizon. A sum, mean, lowest or highest
    is `of` a column, and the last three give no label where there is no value. The question is
    asked of the rows of `event` that meet `where`, from each cut-off until just before the horizon
    ends. Cut-offs come `every` so often (by default, each horizon) between `start` and `end`, and
    only where the data covers the whole horizon. `active_within` keeps the entities with a row of
    `event`, or of `active_in`, in that time before the cut-off. `out` is a folder to save it in.
    """
    asked = {"none": none_within, "any": any_within, "count": count_within, "sum": sum_within}
    asked |= {"mean": mean_within, "lowest": lowest_within, "highest": highest_within}
    kind, horizon = _question(asked, of)
    if active_in is not None and active_within is None:
        raise SettingError(
            f"{setting('active_in')} needs a time too, such as {setting('active_within', '365d')}."
        )
    if out is not None:
        check_free(out, source)
    db = _without_target(Database.open(source))
    event = _event_table(db, entity, event)
    db, entity, key = with_entities(db, entity, event)
    db, via = with_related_times(with_chosen_times(db, event, time), entity), via or key
    db = with_unlisted(db, _chain(db, entity, event, via)[-1])
    conditions = parse_conditions(where or ())
    values = np.where(rows_meeting(db, event, conditions, must_occur=True), 1.0, np.nan)
    reads = [column_of(db, event, each.column) for each in conditions]
    if of is not None:
        reads.append(of := column_of(db, event, of))
        values *= numbers_of(db, event, of)
    events = activity = find_events(db, entity, event, via, reads)
    if active_in is not None:
        activity = find_events(db, entity, find("table", active_in, db.schema.tables))
    elif reads and active_within is not None:
        activity = find_events(db, entity, event, via)
    step = horizon if every is None else Span.of(every, setting("every"))
    cutoffs = Calendar.covering(events, horizon, start, end).cutoffs(step)
    subjects = _subjects(db, entity, activity, cutoffs, active_within)
    size = db.tables[entity].size
    windows = zip(cutoffs, horizon.added(cutoffs), subjects, strict=True)
    found = np.concatenate([events.summary(kind, a, b, size, values)[r] for a, b, r in windows])
    if not (answered := ~np.isnan(found)).any():
        raise DataError(f"No entity has a value of {event}.{of} after any cut-off.")
    name = name or _NAMES[kind].format(of or event)
    labelled = with_questions(
        db,
        _schema(db, entity, name, kind, horizon, events.style),
        np.concatenate(subjects)[answered],
        np.repeat(cutoffs, [len(rows) for rows in subjects])[answered],
        [(name, _answers(kind, found[answered]))],
    )
    if out is not None:
        write_folder(labelled, out)
    return labelled


def _event_table(db: Database, entity: str, event: str | None) -> str:
    """Unless it is named, it is the only table, or the one that the entities' key is named in."""
    tables = db.schema.tables
    event = event or match(ColumnRef.parse(entity, tables).table, tables)
    if event is None and len(tables) > 1:
        raise SettingError(f"Which table holds the events? Give {setting('event', 'TABLE')}.")
    return next(iter(tables)) if event is None else find("table", event, tables)


def _question(asked: dict[str, SpanLike | None], of: str | None) -> tuple[str, Span]:
    given = [(kind, span) for kind, span in asked.items() if span is not None]
    if len(given) != 1:
        *others, last = (setting(f"{kind}_within") for kind in asked)
        raise SettingError(
            f"Give exactly one of {', '.join(others)} and {last}, "
            f"with a horizon, as in {setting('none_within', '90d')}."
        )
    kind, span = given[0]
    if (kind in _OF_A_COLUMN) != (of is not None):
        own = setting(f"{kind if of is None else 'sum'}_within")
        raise SettingError(f"{own} and {setting('of', 'COLUMN')} go together.")
    name = setting(f"{kind}_within")
    horizon = Span.of(span, name)
    if not horizon.length:
        raise SettingError(f"{name} must be longer than 0.")
    return kind, horizon


def _without_target(db: Database) -> Database:
    """A former target is an outcome, and nothing says that it was known at any cut-off."""
    schema = db.schema
    plain = db.with_schema(Schema(ignore=schema.ignore, tables=schema.tables))
    if schema.target is None:
        return plain
    notes.info("%s, the schema's own target, is left out of the inputs.", schema.target)
    is_there = db.target_ref.column in db.column_names(db.target_table)
    return plain.ignoring([schema.target] if is_there else [])


def _subjects(
    db: Database, entity: str, activity: Events, cutoffs: Floats, active_within: SpanLike | None
) -> list[Ints]:
    """The rows of the entities' table that are asked about at each cut-off."""
    size = db.tables[entity].size
    lately = None if active_within is None else Span.of(active_within, setting("active_within"))
    since = first_times(db, entity)
    if lately is None and np.isneginf(since).any():
        notes.warning(
            f"{entity} has no time, so each row is labelled even at cut-offs before it existed. "
            f"{setting('active_within')} keeps to those seen lately."
        )
    if size * len(cutoffs) > MAX_LABELS * (1 if lately is None else 10):
        raise SettingError(
            f"{size:,} entities at {len(cutoffs):,} cut-offs are too many to label. "
            f"Give a longer {setting('every')}, or a later {setting('start')}."
        )
    found: list[Ints] = []
    for cutoff in cutoffs:
        asked = ~(since > cutoff)
        if lately is not None:
            asked &= activity.counts(float(lately.added(cutoff, -1)), cutoff, size) > 0
        found.append(np.flatnonzero(asked))
    if not any(map(len, found)):
        raise DataError(
            f"No row of {entity} is active at any cut-off. "
            f"Give a longer {setting('active_within')}."
        )
    return found


def _answers(kind: str, totals: Floats) -> pa.Array:
    if kind in _OF_A_COLUMN:
        return pa.array(totals)
    counts = totals.astype(np.int64)
    if kind == "count":
        return pa.array(counts)
    return pa.array(((counts == 0) == (kind == "none")).astype(np.int64))


def _schema(
    db: Database, entity: str, name: str, kind: str, horizon: Span, style: str | None
) -> Schema:
    key = db.schema.tables[entity].key
    if not key:
        raise SchemaError(
            f"Table {entity!r} has no primary key, so labels cannot point at its rows. "
            f"Set primary_key under [tables.{entity}] in schema.toml."
        )
    table, time = unused(TABLE, db.frames), unused(CUTOFF, key)
    if match(name, [*key, time]):
        raise SettingError(f"The label cannot be called {name!r}, as another column is.")
    section = TableSchema(
        foreign_keys=(foreign_key(key, entity, key),),
        time=time,
        # Earlier labels only repeat the events, and scoring must need nothing but those.
        known={name: False},
        numeric=(),
        categorical=(),
        dates=(time,),
        text=(),
        date_format={time: "days"} if style == "days" else None,
    )
    task: Any = "binary" if kind in ("none", "any") else "regression"
    return Schema(str(ColumnRef(table, name)), task, horizon.text, tables={table: section})
