"""Apply a table's expressions a batch at a time, and store the result for all that follows."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from mrfcm.large.engine import Store, listing
from mrfcm.large.layout import Layout, storable
from mrfcm.memory import Memory
from mrfcm.tables.expressions.rows import applied, steps_of
from mrfcm.tables.schema import TableSchema


def applied_copy(
    store: Store, memory: Memory, layout: Layout, name: str, table: TableSchema, label: str | None
) -> Layout:
    """Rows keep their `r`, so that messages and results count them as the source does."""
    query = f"SELECT {listing(['r', *map(layout.sql, layout.readable)])} FROM {layout.view}"
    work = partial(_applied, layout, name, table, label)
    with store.engine(memory) as engine:
        head = engine.fetch(f"{query} LIMIT 0")
        names = list(applied(name, layout.table(head), table, label).columns)
        gives = work(head).schema
        stored = store.add_delivered(engine.deliver(query, work, gives))
    kept = {c: each for c, each in layout.columns.items() if c not in (table.derived or ())}
    columns = {
        column: (f"c{at}", kept[column][1] if column in kept else gives.types[at + 1])
        for at, column in enumerate(names)
    }
    cells = (f"c{at + 1} AS c{at}" for at in range(len(names)))
    return replace(
        layout,
        view=f"(SELECT c0 AS r, {listing(cells)} FROM {stored.view})",
        size=stored.size,
        columns=columns,
        done=steps_of(table),
        dropped=layout.size - stored.size,
    )


def _applied(
    layout: Layout, name: str, table: TableSchema, label: str | None, rows: pa.Table
) -> pa.Table:
    raw = applied(name, layout.table(rows), table, label)
    cells = [storable(each.given) for each in raw.columns.values()]
    return pa.table([raw.places, *cells], names=["r", *(f"c{at}" for at in range(len(cells)))])
