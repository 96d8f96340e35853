"""Make a target from events: did something happen to each entity, within a horizon?"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.errors import DataError, SchemaError, SettingError, setting
from mrfcm.memory import MemoryLike
from mrfcm.progress import collected_notes, notes
from mrfcm.tables.conditions import Where, parse_conditions, rows_meeting
from mrfcm.tables.database import Database, column_of, numbers_of, time_style
from mrfcm.tables.durations import Span, SpanLike, show_moment
from mrfcm.tables.encoding import read_numbers, read_times
from mrfcm.tables.events import Calendar, Log, chain_of
from mrfcm.tables.label_entities import unused, with_entities, with_unlisted
from mrfcm.tables.label_question import OF_A_COLUMN, Labeller, Question, WholeLabeller
from mrfcm.tables.label_table import TABLE, check_free, write_folder
from mrfcm.tables.names import ColumnRef, find, match
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.schema_edits import foreign_key
from mrfcm.tables.time.known import awaited_dates
from mrfcm.tables.time.row_times import with_chosen_times, with_related_times

CUTOFF = "cutoff"

_NAMES = {"none": "no_{}", "any": "any_{}", "count": "{}_count", "sum": "total_{}"}
_NAMES |= {kind: f"{kind}_{{}}" for kind in ("mean", "lowest", "highest")}


def by_cutoff(db: Database) -> list[tuple[str, int, float]]:
    """Each cut-off of a table that `label` made, with the number of its labels and their total."""
    name, column = db.target_ref
    section, counts, totals = (
        db.schema.tables[name],
        Counter[float](),
        defaultdict[float, float](float),
    )
    time = str(section.time_column)
    for raw in map(RawTable.of, db.pieces(name, [time, column])):
        cutoffs, places = np.unique(
            read_times(name, time, raw, section).values, return_inverse=True
        )
        sums = np.bincount(places, read_numbers(name, column, raw, section).values).tolist()
        for cutoff, count, total in zip(cutoffs, np.bincount(places).tolist(), sums, strict=True):
            counts[cutoff] += count
            totals[cutoff] += total
    return [
        (show_moment(at, time_style(db, name)), counts[at], totals[at]) for at in sorted(counts)
    ]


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
    Tables that do not fit `memory`, or that are on Spark, stay where they are, and so do their
    labels. `out` then only points at files of tables.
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
    if out is not None and db.is_on_spark:
        raise SettingError(
            f"On Spark, do without {setting('out')}: `fit` takes the result as it is, and its "
            f"spark_frame({TABLE!r}).write saves the labels."
        )
    event = _event_table(db, entity, event)
    some, entity, key = with_entities(db.preview(), entity, event)
    some, via = with_related_times(with_chosen_times(some, event, time), entity), via or key
    db = some if db.is_whole else db.with_schema(some.schema)
    db = with_unlisted(db, chain_of(some, entity, event, via)[-1])
    some = db if db.is_whole else some
    conditions, of = parse_conditions(where or ()), of and column_of(db, event, of)
    chain = chain_of(some, entity, event, via)
    activity = log = _waiting(Log(db, chain, conditions, of), some)
    if active_in is not None:
        activity = Log(db, chain_of(some, entity, find("table", active_in, db.schema.tables), None))
    elif log.reads and log.db.schema.tables[event].known:
        activity = Log(db, chain)
    step = horizon if every is None else Span.of(every, setting("every"))
    lately = None if active_within is None else Span.of(active_within, setting("active_within"))
    schema = _schema(db, entity, name or _NAMES[kind].format(of or event), kind, horizon, log.style)
    with _labeller(db, entity, log, log if lately is None else activity) as labeller:
        cutoffs = Calendar.covering(labeller.outline(), horizon, start, end).cutoffs(step)
        question = Question(kind, horizon, cutoffs, lately)
        _check_entities(db, entity, labeller, question)
        subjects, labelled = labeller.labelled(question, schema)
    if not subjects:
        raise DataError(
            f"No row of {entity} is active at any cut-off. "
            f"Give a longer {setting('active_within')}."
        )
    if not labelled.row_count(labelled.target_table):
        raise DataError(f"No entity has a value of {event}.{of} after any cut-off.")
    if out is not None:
        write_folder(labelled, out)
    return labelled


@contextmanager
def _labeller(db: Database, entity: str, log: Log, activity: Log) -> Iterator[Labeller]:
    if db.is_whole:
        yield WholeLabeller(db, entity, log, activity)
        return
    from mrfcm.large.labels import large_labeller

    with large_labeller(db, entity, log, activity) as labeller:
        yield labeller


def _waiting(log: Log, some: Database) -> Log:
    """The same log, with each row dated by when what is asked of it became known."""
    with collected_notes():
        met = rows_meeting(some, log.table, log.conditions)
    met &= np.nan_to_num(numbers_of(some, log.table, log.of)) != 0 if log.of else True
    if not (found := awaited_dates(some, log.table, log.reads, met)):
        return log
    schema, table = log.db.schema, log.db.schema.tables[log.table]
    table = structs.replace(table, known={**(table.known or {}), **found})
    return replace(log, db=log.db.with_schema(schema.with_table(log.table, table)))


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
    if (kind in OF_A_COLUMN) != (of is not None):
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


def _check_entities(db: Database, entity: str, labeller: Labeller, question: Question) -> None:
    size, count = db.row_count(entity), len(question.cutoffs)
    if question.lately is None and labeller.has_undated_entities():
        notes.warning(
            f"{entity} has no time, so each row is labelled even at cut-offs before it existed. "
            f"{setting('active_within')} keeps to those seen lately."
        )
    if size * count > labeller.max_labels * (1 if question.lately is None else 10):
        raise SettingError(
            f"{size:,} entities at {count:,} cut-offs are too many to label. "
            f"Give a longer {setting('every')}, or a later {setting('start')}."
        )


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
