"""A table with a row for each key in a log that is never read whole. Only the keys are."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.large.engine import Store, listing
from mrfcm.large.layout import Layout, cells_of
from mrfcm.memory import Memory
from mrfcm.tables.encoding import read_times
from mrfcm.tables.key_table import unlisted
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.schema import TableSchema, as_names

FIRST_SEEN = "first seen in the log"  # in seconds; empty in the rows that the source lists


def with_all_keys_of(
    store: Store,
    memory: Memory,
    log: Layout,
    ref: ColumnRef,
    section: TableSchema,
    stored: Layout | None,
    key: str,
) -> Layout:
    """The stored rows, and then one for each further key. `section` is the log's."""
    own = log.only({ref.column, *as_names(section.time_column)})
    query = f"SELECT {listing(['r', *map(own.sql, own.columns)])} FROM {own.view}"
    work = partial(_times, own, ref, section)
    with store.engine(memory) as engine:
        gives = work(engine.fetch(f"{query} LIMIT 0")).schema
        found = engine.fetch(
            f"SELECT k, min(t) AS t FROM {engine.mapped(query, work, gives)} GROUP BY k"
        )
        listed = stored and stored.only({key}).table(
            engine.fetch(f"SELECT r, {stored.sql(key)} FROM {stored.view}")
        )
    kind = own.columns[ref.column][1]
    rows, same = unlisted(cells_of(found["k"], kind), listed.columns[key] if listed else None)
    first = np.full(len(same) + 2, np.nan)
    np.fmin.at(first, same, found["t"].to_numpy())
    seen = np.nan_to_num(first[rows], nan=np.inf if section.time_column else -np.inf)
    made = store.add_rows(pa.table({"k": found["k"].take(rows), "t": seen}))
    more = Layout(made.view, made.size, {key: ("c0", kind), FIRST_SEEN: ("c1", pa.float64())})
    return more if stored is None else stored.followed_by(more)


def set_apart(layout: Layout) -> Layout:
    """When a key was first seen is no column of its table."""
    if FIRST_SEEN not in layout.columns:
        return layout
    rest = layout.only(layout.columns.keys() - {FIRST_SEEN})
    return replace(rest, first_seen=layout.sql(FIRST_SEEN))


def _times(layout: Layout, ref: ColumnRef, section: TableSchema, rows: pa.Table) -> pa.Table:
    rows = rows.sort_by("r")
    time, times = section.time_column, np.full(len(rows), np.nan)
    if time and len(rows):
        times = read_times(ref.table, time, layout.table(rows), section).values
    return pa.table({"k": rows[layout.sql(ref.column)], "t": pa.array(times, from_pandas=True)})
