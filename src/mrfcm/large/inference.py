"""A schema from samples of the tables. A sample alone would miss most parents, and rare classes."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.large.engine import Engine, listing
from mrfcm.large.keys import as_numbers, joins_of
from mrfcm.large.layout import Layout, cells_of
from mrfcm.tables.encoding import MAX_CLASSES
from mrfcm.tables.infer.candidates import Candidate, candidates_of
from mrfcm.tables.infer.schema import resolve, with_all_keys
from mrfcm.tables.key_names import Hint, hint_for, is_key_name
from mrfcm.tables.names import split_name
from mrfcm.tables.raw import SAMPLE_PIECES, SAMPLE_ROWS, Cells, RawTable
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import Tables, bound, columns_of

MAX_ROWS_LOOKED_UP = 1_000_000


class _Key(Cells):
    """A column's sample, and the rest of it as far as other tables' samples point at it."""

    def __init__(self, cells: Cells, sample: Cells, size: int) -> None:
        super().__init__(cells.given, cells.is_exact)
        self.__dict__["sample"], self._size = sample, size

    def __len__(self) -> int:
        return self._size


def infer(
    engine: Engine,
    layouts: Mapping[str, Layout],
    user_schema: Schema,
    source_schema: Schema,
    stored: Mapping[str, Layout],
) -> Schema:
    """Resolve a schema as `resolve` would on the whole tables. `stored` is before any filter."""
    rows = {name: engine.fetch(_sample(layout)) for name, layout in layouts.items()}
    samples = {name: layouts[name].table(each) for name, each in rows.items()}
    schema = bound(user_schema, samples, source_schema)
    reached = {
        name: _with_parents(engine, name, layouts[name], rows[name], schema, samples)
        for name in schema.tables
    }
    unfiltered = dict(reached)
    for name in (name for name in reached if layouts[name].dropped):
        every = engine.fetch(_sample(stored[name]))
        tables = {**samples, name: stored[name].table(every)}
        unfiltered[name] = _with_parents(engine, name, stored[name], every, schema, tables)
    found = with_all_keys(schema, reached, unfiltered, source_schema).tables
    for name, table in found.items():
        own = user_schema.tables.get(name, table)
        keys = replace(own, primary_key=table.primary_key, foreign_keys=table.foreign_keys)
        user_schema = user_schema.with_table(name, keys)
    if schema.target and schema.task is None:
        name, column = split_name(schema.target, columns_of(samples), must_exist=False)
        if column in layouts[name].readable and samples[name].size < layouts[name].size:
            more = engine.fetch(_one_of_each(layouts[name], column))
            samples[name] = layouts[name].table(_together(rows[name], more))
    return resolve(user_schema, samples, source_schema)


def sample_of(engine: Engine, layout: Layout) -> RawTable:
    return layout.table(engine.fetch(_sample(layout)))


def dated_samples(engine: Engine, schema: Schema, layouts: Mapping[str, Layout]) -> Tables:
    """A parent's date is judged by its children's, so its sample holds those that theirs name."""
    queries = {name: [_sample(layout)] for name, layout in layouts.items()}
    for join in joins_of(schema, {name: each.columns for name, each in layouts.items()}):
        child, parent = layouts[join.child], layouts[join.parent]
        if schema.tables[join.parent].dates and parent.size > SAMPLE_ROWS:
            own, to = child.sql(join.columns[0]), parent.sql(join.to[0])
            named = f"SELECT CAST({own} AS STRING) FROM ({_sample(child)}) AS s"
            queries[join.parent].append(
                f"{all_of(parent)} WHERE CAST({to} AS STRING) IN ({named}) "
                f"ORDER BY r LIMIT {SAMPLE_ROWS}"
            )
    rows = {name: pa.concat_tables(map(engine.fetch, each)) for name, each in queries.items()}
    return {name: layouts[name].table(each) for name, each in rows.items()}


def all_of(layout: Layout) -> str:
    return f"SELECT {listing(['r', *map(layout.sql, layout.readable)])} FROM {layout.view}"


def _sample(layout: Layout) -> str:
    """Evenly spaced stretches, as for a table in memory."""
    length = SAMPLE_ROWS // SAMPLE_PIECES
    stride = max(length, (layout.size - length) // (SAMPLE_PIECES - 1))
    query, starts = f"{all_of(layout)} WHERE r % {stride} < {length}", range(0, layout.span, stride)
    if not layout.can_skip or stride == length or len(starts) > 2 * SAMPLE_PIECES:
        return query
    # Named one by one, they let an engine skip the rest of a file.
    return f"{query} AND ({' OR '.join(f'r BETWEEN {at} AND {at + length}' for at in starts)})"


def _one_of_each(layout: Layout, column: str) -> str:
    firsts = f"SELECT min(r) AS r FROM {layout.view} GROUP BY {layout.sql(column)}"
    return f"{all_of(layout)} WHERE r IN ({firsts} ORDER BY 1 LIMIT {MAX_CLASSES + 2})"


def _together(sample: pa.Table, more: pa.Table) -> pa.Table:
    more = more.filter(pc.invert(pc.is_in(more["r"], sample["r"])))
    return pa.concat_tables([sample, more.cast(sample.schema)])


def _with_parents(
    engine: Engine, name: str, layout: Layout, rows: pa.Table, schema: Schema, samples: Tables
) -> RawTable:
    """Add to a table's sample the rows that a column of any sample may point at."""
    sample = samples[name]
    if sample.size == layout.size:
        return sample
    children = [
        column
        for other, table in schema.tables.items()
        if table.foreign_keys is None
        for column in candidates_of(other, samples[other]).values()
    ]
    wanted = {
        layout.columns[parent.name]: keys
        for parent in candidates_of(name, sample).values()
        if children and (keys := _asked_of(parent, children)) is not None
    }
    if not wanted:
        return sample
    found = engine.mapped(all_of(layout), partial(_holding, wanted), rows.schema)
    more = engine.fetch(f"SELECT * FROM {found} ORDER BY r LIMIT {MAX_ROWS_LOOKED_UP}")
    longer = layout.table(_together(rows, more))
    columns = {
        column: _Key(cells, sample.columns[column], layout.size)
        if layout.columns[column] in wanted
        else cells
        for column, cells in longer.columns.items()
    }
    for column, cells in columns.items():
        cells.__dict__["sample"] = sample.columns[column]
    return RawTable(columns, longer.size, layout.separator, longer.origin)


def _asked_of(parent: Candidate, children: Sequence[Candidate]) -> pa.Array | None:
    """The keys of every column that may point at `parent`."""
    if not (parent.likeness or parent.is_first or is_key_name(parent.name)) or not parent.is_unique:
        return None
    asked = [
        as_numbers(child.cells).drop_null().to_numpy()
        for child in children
        if child.cells is not parent.cells
        and child.sample is not None
        and (
            hint_for(child.table, child.name, parent.table, parent.name) > Hint.NONE
            or (child.is_text and parent.is_text)
        )
    ]
    return pa.array(np.unique(np.concatenate(asked))) if asked else None


def _holding(wanted: Mapping[tuple[str, pa.DataType], pa.Array], rows: pa.Table) -> pa.Table:
    marks = [
        pc.is_in(as_numbers(cells_of(rows[column], kind)), keys)
        for (column, kind), keys in wanted.items()
    ]
    return rows.filter(np.logical_or.reduce([mark.to_numpy(False) for mark in marks]))
