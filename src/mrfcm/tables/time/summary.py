"""What the cut-offs hide, and what was decided of each column, for people to check."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Bools, Floats
from mrfcm.progress import notes
from mrfcm.tables.database import Database, times_of
from mrfcm.tables.encoded import Categories, Table
from mrfcm.tables.schema import Schema, TableSchema
from mrfcm.tables.time.dates import Reached, cutoffs_of, listed, reach
from mrfcm.tables.time.row_times import row_times

TABLE_HEADER = ("table", "rows known", "rows hidden", "cells hidden")
COLUMN_HEADER = ("column", "known", "because it", "to overrule, in schema.toml")
_KNOWN = {True: "with its row", False: "only today: left out"}


class Hidden(Struct, frozen=True):
    """How much of a table at least one entity does not see. Cells are those of visible rows."""

    table: str
    size: int
    rows: int
    cells: int
    is_dated: bool  # by a column of its own, or through a parent


def count_hidden(db: Database) -> tuple[Hidden, ...]:
    cutoffs = cutoffs_of(db)
    return () if cutoffs is None else tuple(_hidden(db, at) for at in reach(db, cutoffs).values())


def _hidden(db: Database, at: Reached) -> Hidden:
    def is_late(times: Floats) -> Bools:
        return times >= at.earliest if at.is_below else times > at.earliest

    table = db.tables[at.table]
    times = row_times(db, at.table) if at.is_below else times_of(db, at.table)
    rows = np.zeros(table.size, bool) if times is None else is_late(times)
    cells = sum(
        int((is_late(known) & ~rows & _is_filled(table, name)).sum())
        for name in table.columns.keys() - table.overwritten - {table.time}
        if (known := table.known_from(name)) is not None
    )
    return Hidden(at.table, table.size, int(rows.sum()), cells, times is not None)


def _is_filled(table: Table, name: str) -> Bools:
    column = table.columns[name]
    return column.codes >= 0 if isinstance(column, Categories) else ~np.isnan(column.values)


def table_lines(schema: Schema, hidden: Sequence[Hidden]) -> Iterator[tuple[str, ...]]:
    """A line of `TABLE_HEADER` for each table."""
    for each in hidden:
        time = schema.tables[each.table].time_column
        if schema.holds_target(each.table):
            when = f"cut-off: {time or schema.cutoff}"
        elif time:
            when = f"from {time}"
        else:
            when = "with their parent" if each.is_dated else "always: nothing dates them"
        rows = f"{each.rows:,} of {each.size:,}" if each.rows else ""
        yield each.table, when, rows, f"{each.cells:,}" if each.cells else ""


def column_lines(schema: Schema) -> Iterator[tuple[str, ...]]:
    """A line of `COLUMN_HEADER` for each column in `known`, those that are left out first."""
    for name, table, column, when in sorted(
        _listed(schema), key=lambda each: each[-1] is not False
    ):
        known = f"from {when}" if isinstance(when, str) else _KNOWN[when]
        other = _quoted(column, always=True) if when is True else "true"
        is_overruled = when is True and column not in (table.dates or ())
        if (because := (table.because or {}).get(column)) and not is_overruled:
            line = f"[tables.{_quoted(name)}] known.{_quoted(column)} = {other}"
            yield f"{name}.{column}", known, because, "" if schema.is_target(name, column) else line
        else:
            yield f"{name}.{column}", known, "is stated so", ""


def overwritten(schema: Schema) -> list[str]:
    """Each "table.column" that is no input because only today's value is stored."""
    return [f"{name}.{column}" for name, _, column, when in _listed(schema) if when is False]


def note_overwritten(schema: Schema) -> None:
    inferred = (f"{n}.{c}" for n, table in schema.tables.items() for c in table.because or ())
    if names := sorted(set(overwritten(schema)).intersection(inferred)):
        notes.warning(
            f"Left out, as only today's value seems to be stored: {listed(names)}. To use one, "
            "set known = { COLUMN = true } under its table in schema.toml."
        )


def _listed(schema: Schema) -> Iterator[tuple[str, TableSchema, str, bool | str]]:
    for name, table in schema.tables.items() if schema.has_cutoffs else ():
        for column, when in (table.known or {}).items():
            if when or not schema.is_target(name, column):
                yield name, table, column, when


def _quoted(name: str, always: bool = False) -> str:
    is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", name) and not always
    return name if is_bare else json.dumps(name, ensure_ascii=False)
