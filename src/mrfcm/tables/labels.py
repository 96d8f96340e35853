"""Make a target from events: did something happen to each entity, within a horizon?"""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import DataError, SchemaError, SettingError, setting
from mrfcm.memory import MemoryLike
from mrfcm.progress import collected_notes, notes
from mrfcm.tables.conditions import Condition, Where, parse_conditions, rows_meeting
from mrfcm.tables.database import Database, column_of, numbers_of, time_style, times_of
from mrfcm.tables.durations import Span, SpanLike, show_moment
from mrfcm.tables.events import EXTREMES, Calendar, Events, chain_of, find_events
from mrfcm.tables.label_entities import unused, with_entities, with_unlisted
from mrfcm.tables.label_table import TABLE, check_free, first_times, with_questions, write_folder
from mrfcm.tables.names import ColumnRef, find, match
from mrfcm.tables.schema import Schema, TableSchema, as_names
from mrfcm.tables.schema_edits import foreign_key
from mrfcm.tables.time.known import awaited_dates
from mrfcm.tables.time.row_times import with_chosen_times, with_related_times

MAX_LABELS = 100_000_000
CUTOFF = "cutoff"

_NAMES = {"none": "no_{}", "any": "any_{}", "count": "{}_count", "sum": "total_{}"}
_NAMES |= {kind: f"{kind}_{{}}" for kind in ("mean", "lowest", "highest")}
_OF_A_COLUMN = ("sum", "mean", "lowest", "highest")


def by_cutoff(db: Database) -> list[tuple[str, int, float]]:
    """Each cut-off of a table that `label` made, with the number of its labels and their total."""
    name = db.target_table
    db = next(db.parts({name: [db.target_column]}))
    cutoffs, places = np.unique(np.asarray(times_of(db, name)), return_inverse=True)
    totals = np.bincount(places, numbers_of(db, name, db.target_column))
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
    memory: MemoryLike = None,
) -> Database:
    """Give the database with a table `labels`, of (entity, cut-off, label), as its target.

    `entity` is a table, or a key of `event` such as "customer_id", which needs no table of its own.
    One of the `_within` settings gives the question and its horizon. A sum, mean, lowest or highest
    is `of` a column, and the last three give no label where there is no value. The question is
    asked of the rows of `event` that meet `where`, from each cut-off until just before the horizon
    ends. Cut-offs come `every` so often (by default, each horizon) between `start` and `end`, and
    only where the data covers the whole horizon. `active_within` keeps the entities with a row of
    `event`, or of `active_in`, in that time before the cut-off. `out` is a folder to save it in.
    Files that do not fit `memory` are read a part at a time, and `out` then only points at them.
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
    db = _without_target(Database.open(source, memory=memory))
    if out is None and not db.is_whole:
        raise SettingError(f"The tables are too large to hold, so give {setting('out', 'DIR')}.")
    event = _event_table(db, entity, event)
    some, entity, key = with_entities(db.preview(), entity, event)
    some, via = with_related_times(with_chosen_times(some, event, time), entity), via or key
    some = with_unlisted(some, chain_of(some, entity, event, via)[-1], db.is_whole)
    db = some if db.is_whole else db.with_schema(some.schema)
    conditions, of = parse_conditions(where or ()), of and column_of(db, event, of)
    activity = log = _Log(db, some, entity, event, via, conditions, of).waiting()
    if active_in is not None:
        activity = _Log(db, some, entity, find("table", active_in, db.schema.tables))
    elif conditions or of:
        activity = _Log(db, some, entity, event, via)
    events, step = log.outline(), horizon if every is None else Span.of(every, setting("every"))
    cutoffs = Calendar.covering(events, horizon, start, end).cutoffs(step)
    listed = next(db.parts({entity: ()}))
    subjects = _subjects(listed, entity, activity, cutoffs, active_within)
    found = log.answers(kind, cutoffs, horizon, subjects)
    if not (answered := ~np.isnan(found)).any():
        raise DataError(f"No entity has a value of {event}.{of} after any cut-off.")
    name = name or _NAMES[kind].format(of or event)
    labelled = with_questions(
        listed,
        _schema(db, entity, name, kind, horizon, events.style),
        np.concatenate(subjects)[answered],
        np.repeat(cutoffs, [len(rows) for rows in subjects])[answered],
        [(name, _answers(kind, found[answered]))],
    )
    if out is None:
        return labelled
    write_folder(labelled, out, None if db.is_whole else db)
    return labelled if db.is_whole else Database.open(out, memory=memory)


@dataclass(frozen=True, eq=False)
class _Log:
    """A table of events, which is gone through a part at a time if it is large."""

    db: Database
    some: Database  # rows that show its links
    entity: str
    table: str
    via: str | None = None
    conditions: Sequence[Condition] = ()
    of: str | None = None

    def waiting(self) -> "_Log":
        """The same log, with each row dated by when what is asked of it became known."""
        with collected_notes():
            met = rows_meeting(self.some, self.table, self.conditions)
        met &= np.nan_to_num(numbers_of(self.some, self.table, self.of)) != 0 if self.of else True
        if not (found := awaited_dates(self.some, self.table, self._reads, met)):
            return self
        schema, table = self.db.schema, self.db.schema.tables[self.table]
        table = structs.replace(table, known={**(table.known or {}), **found})
        return replace(self, db=self.db.with_schema(schema.with_table(self.table, table)))

    def parts(self) -> Iterator[tuple[Events, Floats, int]]:
        """Events, their values (NaN where they do not count), and the number of entities."""
        yield from [self._whole] if self.db.is_whole else map(self._read, self._parts())

    @cached_property
    def _whole(self) -> tuple[Events, Floats, int]:
        return self._read(self.db)

    @cached_property
    def _reads(self) -> list[str]:
        named = (column_of(self.db, self.table, each.column) for each in self.conditions)
        return [*named, *as_names(self.of)]

    def _parts(self) -> Iterator[Database]:
        above = (link.parent for link in chain_of(self.some, self.entity, self.table, self.via))
        return self.db.parts({**dict.fromkeys(above, ()), self.table: self._reads}, self.table)

    def _read(self, db: Database) -> tuple[Events, Floats, int]:
        with nullcontext() if self.db.is_whole else collected_notes():  # A part may lack a value.
            met = rows_meeting(db, self.table, self.conditions, must_occur=self.db.is_whole)
        values = np.where(met, numbers_of(db, self.table, self.of) if self.of else 1.0, np.nan)
        events = find_events(db, self.entity, self.table, self.via, self._reads)
        return events, values, db.tables[self.entity].size

    def outline(self) -> Events:
        if self.db.is_whole:
            return self._whole[0]
        rows_meeting(self.some, self.table, self.conditions)  # for the note on an unknown value
        return Events.outlined(events for events, _, _ in self.parts())

    def active(self, cutoffs: Floats, lately: Span) -> list[Ints]:
        """The entities with an event in some time before each cut-off."""
        found: list[Ints] = [np.empty(0, np.int64)] * len(cutoffs)
        for events, _, size in self.parts():
            for at, (since, cutoff) in enumerate(
                zip(lately.added(cutoffs, -1), cutoffs, strict=True)
            ):
                counts = events.counts(since, cutoff, size)
                counts[found[at]] = 1
                found[at] = np.flatnonzero(counts)
        return found

    def answers(self, kind: str, cutoffs: Floats, horizon: Span, subjects: list[Ints]) -> Floats:
        """For each cut-off's subjects in turn. NaN where there is no answer."""
        windows = list(zip(cutoffs, horizon.added(cutoffs), subjects, strict=True))
        counts = np.zeros(sum(map(len, subjects)))
        found = counts + (np.nan if kind in EXTREMES else 0)
        for events, values, size in self.parts():
            own = [events.summary(kind, a, b, size, values)[:, rows] for a, b, rows in windows]
            more, totals = np.hstack(own)
            counts, found = counts + more, EXTREMES.get(kind, np.add)(found, totals)
        return found / np.where(counts, counts, np.nan) if kind == "mean" else found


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
    db: Database, entity: str, activity: _Log, cutoffs: Floats, active_within: SpanLike | None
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
    active = (
        [np.arange(size)] * len(cutoffs) if lately is None else activity.active(cutoffs, lately)
    )
    found = [rows[~(since[rows] > at)] for rows, at in zip(active, cutoffs, strict=True)]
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
    table, time = unused(TABLE, db.schema.tables), unused(CUTOFF, key)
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
