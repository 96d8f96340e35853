"""A few columns of some tables, in memory, with one long table a part at a time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace as amended
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.cells.dates import INSTANT
from mrfcm.large.engine import Engine, listing
from mrfcm.large.key_table import FIRST_SEEN
from mrfcm.large.layout import Layout
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Times
from mrfcm.tables.encoding import cells_of_times, read_times
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import ROLES, Schema, TableSchema, as_names
from mrfcm.tables.schema_edits import ends_of, named_columns, points_at


def parts_of(
    engine: Engine,
    schema: Schema,
    layouts: Mapping[str, Layout],
    read: Mapping[str, Collection[str]],
    by: str | None,
) -> Iterator[Database]:
    sections = {name: _section(schema.tables[name], read[name], read) for name in read}
    target = schema.target if any(map(schema.holds_target, read)) else None
    schema = Schema(target, schema.task if target else None, tables=sections)
    tables, wanted = {}, {}
    for name, section in sections.items():
        ends = (end.column for end in ends_of(schema) if end.table == name)
        wanted[name] = layouts[name].only({*named_columns(section), *read[name], *ends})
        if name != by:
            tables[name], sections[name] = _whole(engine, name, wanted[name], section)
    if by is None:
        yield Database(tables, schema, Schema(), is_resolved=True)
        return
    query = _all_of(wanted[by])
    for rows in engine.deliver(query, lambda rows: rows, engine.fetch(f"{query} LIMIT 0").schema):
        yield Database({**tables, by: wanted[by].table(rows)}, schema, Schema(), is_resolved=True)


def _section(table: TableSchema, read: Collection[str], tables: Collection[str]) -> TableSchema:
    keys = tuple(key for key in table.foreign_keys or () if points_at(key, tables))
    kept = {*read, *as_names(table.time_column), *(c for key in keys for c in key.columns)}
    roles: dict[str, Any] = {r: tuple(c for c in getattr(table, r) if c in kept) for r in ROLES}
    known = {column: when for column, when in (table.known or {}).items() if column in kept}
    return replace(table, foreign_keys=keys, known=known, ignore=(), **roles)


def _all_of(layout: Layout) -> str:
    return f"SELECT {listing(['r', *map(layout.sql, layout.columns)])} FROM {layout.view}"


def _whole(
    engine: Engine, name: str, layout: Layout, section: TableSchema
) -> tuple[RawTable, TableSchema]:
    """A row that only a log names is dated by when it first did."""
    if layout.first_seen is None:
        return layout.table(engine.fetch(_all_of(layout))), section
    columns = {**layout.columns, FIRST_SEEN: (layout.first_seen, pa.float64())}
    layout = amended(layout, columns=columns)
    raw = layout.table(engine.fetch(_all_of(layout)))
    times = raw.columns[FIRST_SEEN].numbers().values + INSTANT
    if section.time_column:
        own = read_times(name, section.time_column, raw, section).values
        times = np.where(np.isnan(times), own, times)
    dated = Cells(pa.chunked_array([cells_of_times(Times(np.clip(times, -1e11, 1e11)))]))
    raw = RawTable(
        {**raw.columns, FIRST_SEEN: dated}, raw.size, raw.separator, raw.origin, raw.done
    )
    return raw, replace(section, time=FIRST_SEEN)
