"""Find a few rows of a large table by their cells, read just as they would be in memory."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools
from mrfcm.cells.text import spell, tidy_label
from mrfcm.large.engine import Engine
from mrfcm.large.inference import all_of
from mrfcm.large.layout import Layout, holds_text
from mrfcm.tables.raw import RawTable

Test = Callable[[RawTable], Bools]

COMMONEST = 200  # of a column's values, among which a misspelt one is looked for

_PLACES = pa.schema({"r": pa.int64()})


def places_where(engine: Engine, layout: Layout, test: Test) -> str:
    """A view with the `r` of the rows that pass a test of `layout`'s columns."""
    return engine.mapped(all_of(layout), partial(_passing, layout, test), _PLACES)


def _passing(layout: Layout, test: Test, rows: pa.Table) -> pa.Table:
    raw = layout.table(rows)
    return pa.table([raw.places[test(raw)]], schema=_PLACES)


def by_spelling(engine: Engine, view: str, cell: str, figure: str, by_hash: bool) -> str:
    """A query of each distinct `cell`, with its first `r` and an aggregate `figure` AS a name.

    DuckDB runs out of memory when it groups by millions of texts. `by_hash` spares it that, with
    two hashes, which have 128 bits there.
    """
    if not by_hash:
        return f"SELECT min(r) AS r, {cell}, {figure} FROM {view} AS v GROUP BY {cell}"
    hashes = f"hash({cell}), hash(concat('~', {cell}))"
    groups = engine.keep(f"SELECT min(r) AS r, {figure} FROM {view} AS v GROUP BY {hashes}")
    return f"SELECT g.*, v.{cell} FROM {view} AS v JOIN {groups} AS g ON g.r = v.r"


def witnesses(engine: Engine, layout: Layout, column: str, values: Iterable[object]) -> str:
    """A query of `r`: a row for each spelling of some values, and for each of the commonest.

    Beside these rows, any part of a table reads a value that a user gives as the whole would.
    """
    cell, own = layout.sql(column), layout.only([column])
    by_hash = holds_text(layout.columns[column][1])
    counted = engine.keep(by_spelling(engine, layout.view, cell, "count(*) AS n", by_hash))
    test = partial(_spelled_like, column, {_loosely(spell(value)) for value in values})
    named = places_where(engine, Layout(counted, layout.size, own.columns, layout.separator), test)
    common = f"SELECT r FROM {counted} ORDER BY n DESC, r LIMIT {COMMONEST}"
    return f"SELECT r FROM {named} UNION SELECT r FROM ({common}) AS c"


def _spelled_like(column: str, wanted: Collection[str], raw: RawTable) -> Bools:
    found = raw.columns[column].classes
    return np.array([*(_loosely(label) in wanted for label in found.labels), False])[found.codes]


def _loosely(label: str) -> str:
    label = tidy_label(label).casefold()
    return label.rstrip("0").rstrip(".") if "." in label else label
