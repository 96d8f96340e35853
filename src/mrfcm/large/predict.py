"""Predictions from shards. Each gives its dimensions' states, and the high-level map joins them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.as_of import AsOf
from mrfcm.dimensions.graph import Graph, check_outcomes
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import check_count, setting
from mrfcm.evaluation.drift import Profile, drift_notes
from mrfcm.explain.attribution import Output
from mrfcm.explain.contributions import Explanations, Sides, beside_keys, summarise, summary_height
from mrfcm.large.database import LargeDatabase
from mrfcm.large.engine import Engine, Work, listing
from mrfcm.large.extract import Reach
from mrfcm.large.inference import all_of
from mrfcm.large.key_table import FIRST_SEEN
from mrfcm.large.keys import HASHES_UNDER, Keyed, joins_of
from mrfcm.large.layout import EXACT_TEXT, Layout
from mrfcm.large.review import unseen_notes
from mrfcm.large.shards import Hooks, Job, run_groups
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels, LowLevelMap
from mrfcm.progress import notes
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories
from mrfcm.tables.encoding import encode_target, read_times
from mrfcm.tables.entities import ROW
from mrfcm.tables.label_table import cutoff_cells
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, TableSchema, as_names
from mrfcm.tables.schema_edits import parent_of
from mrfcm.tables.time.feeds import Feed, Hours, check_feeds, hours_of

_SINCE = "known since"
# Predictions are made for stretches of between so many entities, at so many bytes a cell.
STRETCH_ROWS, FINISHING_BYTES = (500, 250_000), 64

Columns = Callable[[Floats], dict[str, object]]  # from scores


@dataclass(frozen=True)
class ScoringSet:
    schema: Schema
    layouts: Mapping[str, Layout]
    table: str
    key: tuple[str, ...]
    # Which entities to keep, by which of their columns.
    filters: Mapping[str, Callable[[RawTable], Bools]] = field(default_factory=dict)
    more_keys: Mapping[str, pa.Scalar] = field(default_factory=dict)  # the same for them all
    first: int = 0  # The rows before it are history, and are not scored.

    @classmethod
    def of(
        cls, schema: Schema, db: LargeDatabase, as_of: AsOf | None, unlabelled: bool
    ) -> "ScoringSet":
        if as_of is not None and as_of.subject is not None:
            return _subjects(schema, db, as_of)
        name = db.target_table
        table, column = db.schema.tables[name], db.target_ref.column
        asked = cls(db.schema, db.layouts, name, table.key)
        if not unlabelled or column not in db.layouts[name].columns:
            return asked

        def is_empty(raw: RawTable) -> Bools:
            labels = encode_target(name, column, raw, table, schema.task or "regression").values
            return labels.codes < 0 if isinstance(labels, Categories) else np.isnan(labels.values)

        return replace(asked, filters={column: is_empty})


def _subjects(schema: Schema, db: LargeDatabase, as_of: AsOf) -> ScoringSet:
    """Make the table of cut-offs anew, as a view of its subjects' table."""
    name, key, table = as_of.table, as_of.subject, schema.tables[as_of.table]
    assert key is not None and table.time_column is not None
    parent, to = parent_of(key, {each: layout.columns for each, layout in db.layouts.items()})
    subjects, about = db.layouts[parent], db.schema.tables[parent]
    columns = {own: subjects.columns[theirs] for own, theirs in zip(key.columns, to, strict=True)}
    columns[table.time_column] = "c_time", pa.null()  # Each shard sets the cut-offs.
    filters = {}
    if about.time_column is not None:
        columns[_SINCE] = subjects.columns[about.time_column]
        filters[_SINCE] = _existing(parent, about, as_of.moment)
    if subjects.first_seen is not None:
        columns[FIRST_SEEN] = subjects.first_seen, pa.float64()
        filters[FIRST_SEEN] = partial(_seen_before, as_of.moment)
    view = f"(SELECT *, CAST(NULL AS INTEGER) AS c_time FROM {subjects.view})"
    layout, first = (
        Layout(view, subjects.size, columns, subjects.separator, dropped=subjects.dropped),
        0,
    )
    section = structs.replace(table, primary_key=key.columns)
    if as_of.keeps_history:
        read = [*key.columns, table.time_column, *table.known_dates, schema.target_ref.column]
        layout, first = db.layouts[name].only(read).followed_by(layout), db.layouts[name].span
    else:
        section = structs.replace(section, known=None)
    layouts = {**db.layouts, name: layout}
    tables = {**db.schema.tables, name: section}
    cutoff = cutoff_cells(np.array([as_of.moment]), table.format_of(table.time_column) == "days")[0]
    schema = structs.replace(schema, tables=tables)
    more_keys = {table.time_column: cutoff}
    return ScoringSet(schema, layouts, name, key.columns, filters, more_keys, first)


def _seen_before(moment: float, raw: RawTable) -> Bools:
    return ~(raw.columns[FIRST_SEEN].numbers().values >= moment)


def _existing(name: str, table: TableSchema, moment: float) -> Callable[[RawTable], Bools]:
    time = table.time_column or ""
    return lambda raw: ~(read_times(name, time, raw.renamed({_SINCE: time}), table).values > moment)


def jobs_of(levels: Levels, reasons: int) -> list[Job]:
    """A job gives its dimension's states and then, for each score, the summary of its reasons."""
    explained = bool(reasons) and levels.is_additive
    more = (
        [summary_height(p, reasons) for p in levels.parts] if explained else [0] * len(levels.low)
    )
    return [
        Job(
            low.dimension,
            low.fields,
            [f"s{at}_{i}" for i in range(low.state_count * (1 + more[at]))],
            low.width,
            low.pool,
            low.accumulator,
            partial(_results, low, levels.parts[at] if explained else None, reasons),
            low.own_fields,
        )
        for at, low in enumerate(levels.low)
    ]


def _results(
    low: LowLevelMap, part: DimensionContributions | None, reasons: int, pooled: Floats, sizes: Ints
) -> Floats:
    found = [low.states(pooled)]
    if part is not None:
        outputs = (Output(at, None, "") for at in range(low.state_count))
        found += [summarise(part, output, reasons, pooled) for output in outputs]
    return np.vstack(found)


@contextmanager
def in_shards(
    schema: Schema,
    levels: Levels,
    profile: Profile | None,
    db: Database,
    as_of: AsOf | None,
    unlabelled: bool,
    columns: Columns,
    reasons: int,
    blanks: bool,
    sides: Sides,
) -> Iterator[Any]:
    """Give a Spark data frame, or Arrow tables in turn, which last as long as the block.

    With `blanks`, an entity whose cut-off is empty gets no score.
    """
    assert isinstance(db, LargeDatabase)
    check_count("reasons", reasons, 0)
    asked = ScoringSet.of(schema, db, as_of, unlabelled)
    jobs, name = jobs_of(levels, reasons), asked.table
    hooks = Hooks(
        None if as_of is None else partial(as_of.applied, levels.dimensions),
        None if profile is None else partial(_drift, levels.dimensions, profile),
    )
    with keyed_for(db, asked, jobs) as keyed:
        keyed.use_numbers([schema.target_ref])
        keyed.check(strict=False)
        states, remarks = run_groups(keyed, name, jobs, hooks, asked.first)
        for remark in [*(unseen_notes(keyed, profile) if profile else ()), *remarks]:
            notes.warning("%s", remark)
        time = schema.tables[name].time_column if blanks else None
        own = keyed.layouts[name].only({*asked.key, *asked.filters, *as_names(time)})
        if time:
            empty = f"SELECT count(*) FROM {own.view} WHERE {own.sql(time)} IS NULL"
            note_undated(schema, keyed.engine.fetch(empty)[0][0].as_py())
        whole_keys = _whole_keys(keyed, asked)
        finish = _Finish(levels, jobs, asked, own, whole_keys, columns, reasons, sides, time)
        queries = [f"{all_of(own)} AS e WHERE r >= {asked.first}", *states]
        if whole_keys:
            numbers = listing(["r", *whole_keys.values()])
            queries.append(
                f"SELECT {numbers} FROM {keyed.view(name)} AS e WHERE r >= {asked.first}"
            )
        yield _in_order(keyed.engine, queries, own.span, finish)


def _in_order(engine: Engine, queries: Sequence[str], span: int, finish: Work) -> Any:
    """Put the same rows of all the queries side by side, a stretch of `r` at a time."""
    heads = [engine.fetch(f"SELECT * FROM ({query}) AS q LIMIT 0") for query in queries]
    task = partial(_side_by_side, finish)
    fitting = engine.shard_bytes // (FINISHING_BYTES * sum(each.num_columns for each in heads))
    rows = int(np.clip(fitting, *STRETCH_ROWS))
    shard = f"CAST(floor(r / {rows}) AS BIGINT) AS shard"
    queries = [f"SELECT {shard}, q.* FROM ({query}) AS q" for query in queries]
    return engine.deliver_by_shard(queries, task, task(iter([heads])).schema, span // rows + 1)


def _side_by_side(finish: Work, shards: Iterator[Sequence[pa.Table]]) -> pa.Table:
    (parts,) = shards
    ordered = (each.take(np.argsort(each["r"].to_numpy())) for each in parts)
    return finish(pa.table({name: each[name] for each in ordered for name in each.column_names}))


def blanked(columns: Mapping[str, object], rows: Bools) -> dict[str, object]:
    kept = pa.array(np.arange(len(rows)), mask=rows)
    return dict(zip(columns, pa.table(dict(columns)).take(kept).columns, strict=True))


def note_undated(schema: Schema, count: int) -> None:
    name = schema.target_ref.table
    if count:
        notes.warning(
            f"Rows of {name} with no {schema.tables[name].time} get no score: {count:,}. Fill it "
            f"in, or give {setting('at', 'DATE')}."
        )


def check_large_feeds(
    feeds: Sequence[Feed], schema: Schema, db: Database, as_of: AsOf | None, complete: bool
) -> None:
    assert isinstance(db, LargeDatabase)
    asked = ScoringSet.of(schema, db, as_of, False)
    with db.store.engine(db.memory) as engine:
        size, moment = asked.layouts[asked.table].size, as_of.moment if as_of else None
        check_feeds(feeds, schema, partial(read_hours, engine, db), size, moment, complete)


def read_hours(engine: Engine, db: LargeDatabase, table: str, column: str) -> Hours:
    """A date column is read through once, and only its distinct hours are brought here."""
    layout = db.layouts[table].only({column})
    work = partial(_hours, table, column, layout, db.schema.tables[table])
    rows = f"SELECT r, {layout.sql(column)} FROM {layout.view}"
    hours = engine.mapped(rows, work, pa.schema({"h": pa.float64(), "n": pa.int64()}))
    query = f"SELECT h, CAST(sum(n) AS BIGINT) AS n FROM {hours} GROUP BY h ORDER BY h"
    return Hours(*(each.to_numpy() for each in engine.fetch(query).columns))


def _hours(table: str, column: str, layout: Layout, section: TableSchema, rows: pa.Table) -> Any:
    times = read_times(table, column, layout.table(rows), section).values
    return pa.table(list(hours_of(times)), names=["h", "n"])


def keyed_for(db: LargeDatabase, asked: ScoringSet, jobs: Sequence[Job]) -> Any:
    """Read no table, link or column that the model does not use."""
    names = {name: layout.columns for name, layout in asked.layouts.items()}
    reach = Reach(asked.schema, list(joins_of(asked.schema, names)), asked.table)
    for job in jobs:
        reach.add(job.dimension, job.fields, job.own_fields)
    if reach.reads_outcomes:
        check_outcomes(asked.schema, names[asked.table])
    if asked.first:  # Beside its history a subject is no primary key, so it is read as a link.
        reach.used.update(each for each in reach.joins if each.child == asked.table)
    schema, columns = reach.narrowed(), reach.columns()
    columns[asked.table].update(asked.key, asked.filters)
    for name, table in schema.tables.items():  # The keys that tell a row that is there twice.
        columns[name].update(key := asked.schema.tables[name].row_key)
        schema = schema.with_table(name, structs.replace(table, primary_key=key))
    key = () if asked.first else asked.key
    entities = structs.replace(schema.tables[asked.table], primary_key=key)
    layouts = {name: asked.layouts[name].only(each) for name, each in columns.items()}
    return db.keyed(schema.with_table(asked.table, entities), layouts)


def _whole_keys(keyed: Keyed, asked: ScoringSet) -> dict[str, str]:
    """Keys that are text or floats come back as whole numbers, if every one of them is."""
    found: dict[str, str] = {}
    for column, key in zip(asked.key, keyed.keys(asked.table, asked.key), strict=True):
        kind = keyed.layouts[asked.table].columns[column][1]
        if not (
            pa.types.is_integer(kind)
            or kind == EXACT_TEXT
            or pa.types.is_temporal(kind)
            or keyed.holds_times(asked.table, column)
        ):
            query = f"SELECT coalesce(min({key}), 0) FROM {keyed.view(asked.table)} AS e"
            query += f" WHERE r >= {asked.first}"
            found |= (
                {column: key} if keyed.engine.fetch(query)[0][0].as_py() >= HASHES_UNDER else {}
            )
    return found


def _drift(
    dimensions: Sequence[Dimension],
    profile: Profile,
    db: Database,
    present: Sequence[Dimension],
    entities: Ints,
) -> list[str]:
    spreads = tuple(each for each in profile.spreads if dimensions[each.dimension] in present)
    part = Profile(profile.sampled, spreads, ())
    return drift_notes(Graph.of(db), dimensions, part, entities)


@dataclass(frozen=True, eq=False)
class _Finish:
    """From a batch of entities with their jobs' columns to their predictions."""

    levels: Levels
    jobs: Sequence[Job]
    asked: ScoringSet
    layout: Layout
    whole_keys: Mapping[str, str]
    columns: Columns
    reasons: int
    sides: Sides
    time: str | None  # the column of cut-offs, where an empty one leaves no score

    def __call__(self, rows: pa.Table) -> pa.Table:
        for keep in self.asked.filters.values():
            rows = rows.filter(keep(self.layout.table(rows))) if len(rows) else rows
        found = [np.array([rows[name].to_numpy() for name in job.columns]) for job in self.jobs]
        counts = [low.state_count for low in self.levels.low]
        pairs = list(zip(found, counts, strict=True))
        states = self.levels.with_products(
            np.vstack([np.empty((0, len(rows))), *(each[:n] for each, n in pairs)]).T
        )

        def summaries(output: Output, some: Ints) -> list[Floats]:
            return [np.split(each[n:], n)[output.position][:, some] for each, n in pairs]

        columns = self.columns(self.levels.scores(states))
        if self.reasons:
            explained = Explanations.of(
                self.levels, states, summaries, self.reasons, None, self.sides
            )
            columns |= explained.reason_columns()
        if self.time and len(rows):
            name, raw = self.asked.table, self.layout.table(rows)
            cutoffs = read_times(name, self.time, raw, self.asked.schema.tables[name]).values
            columns = blanked(columns, np.isnan(cutoffs))
        return beside_keys(self._keys(rows), columns)

    def _keys(self, rows: pa.Table) -> pa.Table:
        cells = self.layout.table(rows).columns
        keys = {
            name: rows[self.whole_keys[name]] if name in self.whole_keys else cells[name].plain
            for name in self.asked.key
        }
        more = {name: pa.repeat(cell, len(rows)) for name, cell in self.asked.more_keys.items()}
        return pa.table(keys | more or {ROW: rows["r"]})
