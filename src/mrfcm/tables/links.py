"""Follow foreign keys, and refuse keys that cannot be right."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Ints
from mrfcm.cells.text import whole
from mrfcm.errors import DataError, SchemaError
from mrfcm.progress import notes
from mrfcm.tables.encoded import NO_KEY, ORPHAN, Link
from mrfcm.tables.keys import join, repeated_rows
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import is_row_number
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.schema_edits import Tables, columns_of, parent_of

# Each link's result, under the columns on both its sides.
Joins = dict[tuple[Cells, ...], Ints]

# With fewer keys than this, it may be chance that none of them has a parent.
MIN_TO_JUDGE = 5
MAX_INDEXED = 1_000_000  # text keys whose index is kept once they are joined


@dataclass(frozen=True)
class Orphans:
    child: str
    columns: Names
    count: int
    rows: int  # of the whole child table
    example: str


def follow_links(schema: Schema, tables: Tables, joins: Joins) -> list[Link]:
    """Turn every foreign key into row numbers, reusing and adding to `joins`.

    A row that overlapping exports hold twice joins once.
    """
    columns = columns_of(tables)
    links, joined = [], set(joins)
    for name, table in schema.tables.items():
        is_child = table.foreign_keys and not schema.holds_target(name)
        copies = copied_rows(name, table, tables[name], table.row_key if is_child else ())
        for key in sorted(table.foreign_keys or (), key=lambda key: key.columns):
            parent, to = parent_of(key, columns)
            ends = [(name, key.columns), (parent, to)]
            sides = tuple(tables[end].columns[column] for end, names in ends for column in names)
            if sides not in joins:
                check_unique(parent, to, tables[parent])
                _check_exact(name, key.columns, tables[name])
                joins[sides] = join(tables[name].keys(key.columns), tables[parent].keys(to))
            rows = joins[sides]
            if len(copies):
                rows = rows.copy()
                rows[copies] = NO_KEY
            links.append(Link(name, key.columns, parent, rows))
    for cells in {cells for sides in joins.keys() - joined for cells in sides}:
        if cells.key.labels is not None and len(cells) > MAX_INDEXED:
            cells.key.labels.drop_index()
    return links


def copied_rows(name: str, table: TableSchema, raw: RawTable, key: Names) -> Ints:
    """The rows that repeat another, key and all. Refuse a key whose rows differ."""
    if not key or not len(repeated_rows(raw.keys(table.key))):
        return np.empty(0, np.int64)
    copies = exact_copies(raw, key, (*(table.ignore or ()), *(table.text or ())))
    if copies is None:
        check_unique(name, key, raw)
    return np.empty(0, np.int64) if copies is None else copies


def exact_copies(raw: RawTable, key: Names, unread: Names = ()) -> Ints | None:
    """The rows that repeat another row's key; None if one of them differs from that row."""
    parts = raw.keys(key)
    repeated = repeated_rows(parts) if key else np.empty(0, np.int64)
    if len(repeated):
        originals = join(parts, parts)[repeated]
        for column, cells in raw.columns.items():
            if (
                column not in (*key, *unread)
                and cells.kind != "other"
                and not is_row_number(column)
            ):
                both = pc.dictionary_encode(whole(cells.plain.take(np.r_[repeated, originals])))
                codes = pc.fill_null(both.indices, -1).to_numpy()
                if (codes[: len(repeated)] != codes[len(repeated) :]).any():
                    return None
    return repeated


def check_key(name: str, table: TableSchema, raw: RawTable, may_repeat: bool) -> None:
    """Refuse a primary key that two rows share, unless whole rows `may_repeat`. Note empty ones."""
    if may_repeat:
        _check_exact(name, table.key, raw)
        note_copies(name, table.key, len(copied_rows(name, table, raw, table.key)))
    else:
        check_unique(name, table.key, raw)
    nulls = [part.null for part in raw.keys(table.key) if part.null is not None]
    if nulls and (empty := np.logical_or.reduce(nulls)).any():
        notes.warning(
            f"{name}.{', '.join(table.key)} is the primary key, but is empty in {empty.sum():,} of "
            f"{raw.size:,} rows (the first is data row {raw.data_row(int(empty.argmax()))}). "
            "No other row can point at them."
        )


def note_copies(name: str, key: Names, count: int) -> None:
    if count:
        notes.warning(
            f"{name}.{', '.join(key)}: {count:,} rows are copies of another, key and all, and are "
            "not counted again."
        )


def still_valid(joins: Joins, tables: Iterable[RawTable]) -> Joins:
    """Keep the joins whose columns are all among the tables."""
    present = {cells for raw in tables for cells in raw.columns.values()}
    return {sides: rows for sides, rows in joins.items() if present.issuperset(sides)}


def count_orphans(link: Link) -> int:
    return int(np.count_nonzero(link.parent_rows == ORPHAN))


def report_orphans(links: Iterable[Link], schema: Schema, tables: Tables, strict: bool) -> None:
    """Note rows whose parent is absent. If `strict`, refuse a link on which all of them are."""
    for link in links:
        child, parent, count = tables[link.child], tables[link.parent], count_orphans(link)
        # Rows that were cut from a larger table lack the parents that were not needed.
        if not count or child.origin is not None or schema.tables[link.parent].where:
            continue
        example = child.show(link.columns, int(np.argmax(link.parent_rows == ORPHAN)))
        keys = schema.tables[link.child].foreign_keys or ()
        _, to = parent_of(next(k for k in keys if k.columns == link.columns), columns_of(tables))
        none_match = strict and count == np.count_nonzero(link.parent_rows != NO_KEY)
        orphans = Orphans(link.child, link.columns, count, child.size, example)
        note_orphans(orphans, link.parent, to, parent if none_match else None)


def note_orphans(orphans: Orphans, parent: str, to: Names, unmatched: RawTable | None) -> None:
    """`unmatched` holds the parent's first rows, if the link is to be refused for finding none."""
    label = f"{orphans.child}.{', '.join(orphans.columns)}"
    if unmatched is not None and unmatched.size and orphans.count >= MIN_TO_JUDGE:
        raise SchemaError(
            f"{label}: none of its {orphans.count:,} values is in {parent}.{', '.join(to)} "
            f"(such as {orphans.example}, against {unmatched.show(to, 0)}). "
            f"Name the right column under [tables.{orphans.child}] foreign_keys in schema.toml."
        )
    notes.warning(
        f"{label}: {orphans.count:,} of {orphans.rows:,} rows match no row of {parent} "
        f"(such as {orphans.example}) and join nothing."
    )


def check_unique(name: str, columns: Names, raw: RawTable) -> None:
    """Refuse a key that two rows share, and show it."""
    _check_exact(name, columns, raw)
    key = raw.keys(columns)
    repeated = repeated_rows(key)
    if len(repeated):
        found = join(key, key)
        first, second = np.flatnonzero(found == found[repeated[0]])[:2]
        count = f" ({len(repeated):,} of {raw.size:,} rows repeat another's key)"
        count = count if raw.origin is None else ""
        raise DataError(
            f"{name}.{', '.join(columns)} is a key, but {raw.show(columns, first)} is in data "
            f"rows {raw.data_row(first)} and {raw.data_row(second)}{count}. Remove the repeats, "
            f"or set primary_key under [tables.{name}] in schema.toml."
        )


def _check_exact(name: str, columns: Names, raw: RawTable) -> None:
    for column in columns:
        cells = raw.columns[column]
        if pa.types.is_floating(cells.given.type):
            exact = 2 ** (np.finfo(cells.given.type.to_pandas_dtype()).nmant + 1)
            if np.fmax.reduce(np.abs(cells.numbers().values), initial=0) >= exact:
                raise DataError(
                    f"{name}.{column} is a key, but holds floats too large to keep every digit. "
                    'Load it as text or as integers (in pandas, dtype="string" or "Int64").'
                )
