"""Make a target from events: did something happen to each entity, within a horizon?"""

import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import DataError, SchemaError, SettingError
from mrfcm.progress import notes
from mrfcm.tables.asking import existing, with_questions
from mrfcm.tables.binding import foreign_key
from mrfcm.tables.columns import column_of, numbers_of, times_of
from mrfcm.tables.cutoffs import with_chosen_times, with_related_times
from mrfcm.tables.database import Database
from mrfcm.tables.events import Events, find_events, meeting
from mrfcm.tables.labels_calendar import Calendar
from mrfcm.tables.labels_folder import TABLE, check_free, write_folder
from mrfcm.tables.names import find, match
from mrfcm.tables.schema import Schema, TableSchema, as_names
from mrfcm.tables.spans import Span, SpanLike

MOST_LABELS = 100_000_000
CUTOFF = "cutoff"

_NAMES = {"none": "no_{}", "any": "any_{}", "count": "{}_count", "sum": "total_{}"}


def label(
    source: Any,
    entity: str,
    event: str,
    *,
    none_within: SpanLike | None = None,
    any_within: SpanLike | None = None,
    count_within: SpanLike | None = None,
    sum_within: SpanLike | None = None,
    of: str | None = None,
    where: Sequence[str] = (),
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

    One of the `_within` settings gives the question and its horizon; a sum is `of` a column. It is
    asked of the rows of `event` that meet `where`, from each cut-off until just before the horizon
    ends. Cut-offs come `every` so often (by default, each horizon) between `start` and `end`, and
    only where the data covers the whole horizon. `active_within` keeps the entities with a row of
    `event`, or of `active_in`, in that time before the cut-off. `out` is a folder to save it in.
    """
    asked = {"none": none_within, "any": any_within, "count": count_within, "sum": sum_within}
    kind, horizon = _question(asked, of)
    if active_in is not None and active_within is None:
        raise SettingError("--active-in needs --active-within, such as 365d.")
    if out is not None:
        check_free(out, source)
    db = _without_target(Database.open(source))
    entity, event = (find("table", each, db.schema.tables) for each in (entity, event))
    db = with_related_times(with_chosen_times(db, event, time), entity)
    events = activity = find_events(db, entity, event, via)
    if active_in is not None:
        activity = find_events(db, entity, find("table", active_in, db.schema.tables))
    values = meeting(db, event, as_names(where)).astype(float)
    if of is not None:
        of = column_of(db, event, of)
        values *= np.nan_to_num(numbers_of(db, event, of))
    step = horizon if every is None else Span.of(every, "--every")
    cutoffs = Calendar.covering(events, horizon, start, end).cutoffs(step)
    subjects = _subjects(db, entity, activity, cutoffs, active_within)
    size = db.tables[entity].size
    totals = [
        events.totals(cutoff, until, size, values)[rows]
        for cutoff, until, rows in zip(cutoffs, horizon.added(cutoffs), subjects, strict=True)
    ]
    name = name or _NAMES[kind].format(of or event)
    labelled = with_questions(
        db,
        _schema(db, entity, name, kind, horizon, events.style),
        np.concatenate(subjects),
        np.repeat(cutoffs, [len(rows) for rows in subjects]),
        [(name, _answers(kind, np.concatenate(totals)))],
    )
    if out is not None:
        write_folder(labelled, out)
    return labelled


def _question(asked: dict[str, SpanLike | None], of: str | None) -> tuple[str, Span]:
    given = [(kind, span) for kind, span in asked.items() if span is not None]
    if len(given) != 1:
        raise SettingError(
            "Give exactly one of --none-within, --any-within, --count-within and --sum-within, "
            "with a horizon such as 90d."
        )
    kind, span = given[0]
    if (kind == "sum") != (of is not None):
        raise SettingError("--sum-within and --of COLUMN go together.")
    horizon = Span.of(span, f"--{kind}-within")
    if not horizon.length:
        raise SettingError(f"--{kind}-within must be longer than 0.")
    return kind, horizon


def _without_target(db: Database) -> Database:
    """A former target is an outcome, and nothing says that it was known at any cut-off."""
    schema = db.schema
    plain = db.with_schema(Schema(ignore=schema.ignore, tables=schema.tables))
    if schema.target is None:
        return plain
    notes.info("%s, the schema's own target, is left out of the inputs.", schema.target)
    column = schema.target.removeprefix(f"{db.target_table}.")
    is_there = column in db.frames[db.target_table].column_names
    return plain.ignoring([schema.target] if is_there else [])


def _subjects(
    db: Database, entity: str, activity: Events, cutoffs: Floats, active_within: SpanLike | None
) -> list[Ints]:
    """The rows of the entities' table that are asked about at each cut-off."""
    size = db.tables[entity].size
    lately = None if active_within is None else Span.of(active_within, "--active-within")
    if lately is None and times_of(db, entity) is None:
        notes.warning(
            f"{entity} has no time, so each row is labelled even at cut-offs before it existed. "
            "--active-within keeps to those seen lately."
        )
    if size * len(cutoffs) > MOST_LABELS * (1 if lately is None else 10):
        raise SettingError(
            f"{size:,} entities at {len(cutoffs):,} cut-offs are too many to label. "
            "Give a longer --every, or a later --start."
        )
    found: list[Ints] = []
    for cutoff in cutoffs:
        asked = existing(db, entity, cutoff)
        if lately is not None:
            asked &= activity.totals(float(lately.added(cutoff, -1)), cutoff, size) > 0
        found.append(np.flatnonzero(asked))
    if not any(map(len, found)):
        raise DataError(f"No row of {entity} is active at any cut-off. Widen --active-within.")
    return found


def _answers(kind: str, totals: Floats) -> pa.Array:
    if kind == "sum":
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
    table, time = _unused(TABLE, db.frames), _unused(CUTOFF, key)
    if match(name, [*key, time]):
        raise SettingError(f"The label cannot be called {name!r}, as another column is.")
    section = TableSchema(
        foreign_keys=(foreign_key(key, entity, key),),
        time=time,
        numeric=(),
        categorical=(),
        dates=(time,),
        text=(),
        date_format={time: "days"} if style == "days" else None,
    )
    task: Any = "binary" if kind in ("none", "any") else "regression"
    return Schema(f"{table}.{name}", task, horizon.text, tables={table: section})


def _unused(name: str, taken: Collection[str]) -> str:
    options = (f"{name}_{n}" if n > 1 else name for n in range(1, len(taken) + 2))
    return next(option for option in options if not match(option, taken))
