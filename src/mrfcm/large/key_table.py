"""A table with a row for each key in a log. Neither is ever held whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Ints
from mrfcm.large.engine import Engine, Store, mix
from mrfcm.large.inference import all_of
from mrfcm.large.keys import HASHES_UNDER, as_numbers
from mrfcm.large.layout import EXACT_TEXT, Layout, cells_of, holds_text
from mrfcm.large.lookup import by_spelling
from mrfcm.memory import Memory
from mrfcm.tables.encoding import read_times
from mrfcm.tables.key_table import unlisted
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.schema import TableSchema, as_names

KEY_BYTES = 300  # in a shard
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
    kind = log.columns[ref.column][1]
    kinds = [kind, *([stored.columns[key][1]] if stored else [])]
    as_time = any(map(pa.types.is_temporal, kinds))
    with store.engine(memory) as engine:
        queries = [_first_rows(engine, log, ref, section, holds_text(kind) and not store.is_spark)]
        queries += [f"SELECT {stored.sql(key)} AS k FROM {stored.view}"] if stored else []
        views = [_numbered(engine, *each, as_time) for each in zip(queries, kinds, strict=True)]
        sizes = engine.fetch(f"SELECT count(*), min(n) FROM {views[0]}")
        size, lowest = (each[0].as_py() or 0 for each in sizes.columns)
        shards = ceil((size + (stored.size if stored else 0) + 1) * KEY_BYTES / engine.shard_bytes)
        dealt = [f"SELECT {mix('n', 1)} % {shards} AS shard, * FROM {each}" for each in views]
        gives = engine.fetch(f"SELECT * FROM {views[0]} LIMIT 0").schema
        never = np.inf if section.time_column else -np.inf
        found = engine.by_shard(dealt, partial(_unlisted, kinds, never), gives, shards)
        order = "n" if lowest >= HASHES_UNDER and kind != EXACT_TEXT and not as_time else "k"
        query, gives = f"SELECT k, t FROM {found} ORDER BY {order}", gives.remove(2)
        made = store.add_delivered(engine.deliver(query, _unchanged, gives))
    more = Layout(made.view, made.size, {key: ("c0", kind), FIRST_SEEN: ("c1", pa.float64())})
    return more if stored is None else stored.followed_by(more)


def set_apart(layout: Layout) -> Layout:
    """When a key was first seen is no column of its table."""
    if FIRST_SEEN not in layout.columns:
        return layout
    rest = layout.only(layout.columns.keys() - {FIRST_SEEN})
    return replace(rest, first_seen=layout.sql(FIRST_SEEN))


def _first_rows(
    engine: Engine, log: Layout, ref: ColumnRef, section: TableSchema, by_hash: bool
) -> str:
    """A query of each spelling `k` of a key, and the time `t` of its first row."""
    time, own = section.time_column, log.only({ref.column, *as_names(section.time_column)})
    rows, work = all_of(own), partial(_times, own, ref, section)
    # Typed dates are in the order of their times, so only each key's lowest need be read.
    if is_typed := time and time != ref.column and pa.types.is_temporal(own.columns[time][1]):
        first = f"min({own.sql(time)}) AS {own.sql(time)}"
        rows = by_spelling(engine, own.view, own.sql(ref.column), first, by_hash)
    view = engine.mapped(rows, work, work(engine.fetch(f"{rows} LIMIT 0")).schema)
    view = view if is_typed else f"({by_spelling(engine, view, 'k', 'min(t) AS t', by_hash)})"
    return f"SELECT k, t FROM {view} AS f"


def _numbered(engine: Engine, query: str, kind: pa.DataType, as_time: bool) -> str:
    """A view with a number `n` beside each key, which all its spellings share."""
    work = partial(_with_numbers, kind, as_time)
    return engine.mapped(query, work, work(engine.fetch(f"{query} LIMIT 0")).schema)


def _with_numbers(kind: pa.DataType, as_time: bool, rows: pa.Table) -> pa.Table:
    numbers = as_numbers(cells_of(rows["k"], kind), as_time)
    return rows.append_column("n", numbers).filter(numbers.is_valid())


def _unlisted(
    kinds: Sequence[pa.DataType], never: float, shards: Iterator[Sequence[pa.Table]]
) -> pa.Table:
    ((found, *listed),) = shards
    found = found.sort_by("k") if _has_repeats(found["n"].to_numpy()) else found
    keys, *known = (cells_of(t["k"], kind) for t, kind in zip([found, *listed], kinds, strict=True))
    rows, same = unlisted(keys, known[0] if known else None, in_order=False)
    first = np.full(len(same) + 2, np.nan)
    np.fmin.at(first, same, found["t"].to_numpy())
    return found.take(rows).set_column(1, "t", pa.array(np.nan_to_num(first[rows], nan=never)))


def _has_repeats(numbers: Ints) -> bool:
    """Where a key has several spellings, the engine's order must not decide which is kept."""
    return bool((np.diff(np.sort(numbers)) == 0).any())


def _unchanged(rows: pa.Table) -> pa.Table:
    return rows


def _times(layout: Layout, ref: ColumnRef, section: TableSchema, rows: pa.Table) -> pa.Table:
    rows = rows.sort_by("r") if (np.diff(rows["r"].to_numpy()) < 0).any() else rows
    time, times = section.time_column, np.full(len(rows), np.nan)
    if time and len(rows):
        times = read_times(ref.table, time, layout.table(rows), section).values
    found = rows["r"], rows[layout.sql(ref.column)], pa.array(times, from_pandas=True)
    return pa.table(list(found), names=["r", "k", "t"])
