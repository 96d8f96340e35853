"""Follow foreign keys, and refuse keys that cannot be right."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Ints
from mrfcm.errors import DataError, SchemaError
from mrfcm.progress import notes
from mrfcm.tables.encoded import NO_KEY, ORPHAN, Link
from mrfcm.tables.keys import join, repeated_rows
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names, Schema
from mrfcm.tables.schema_edits import Tables, columns_of, parent_of

# Each link's result, under the columns on both its sides.
Joins = dict[tuple[Cells, ...], Ints]

# With fewer keys than this, it may be chance that none of them has a parent.
MIN_TO_JUDGE = 5


@dataclass(frozen=True)
class Orphans:
    child: str
    columns: Names
    count: int
    rows: int  # of the whole child table
    example: str


def follow_links(schema: Schema, tables: Tables, joins: Joins) -> list[Link]:
    """Turn every foreign key into row numbers, reusing and adding to `joins`."""
    columns = columns_of(tables)
    links = []
    for name, table in schema.tables.items():
        for key in sorted(table.foreign_keys or (), key=lambda key: key.columns):
            parent, to = parent_of(key, columns)
            ends = [(name, key.columns), (parent, to)]
            sides = tuple(tables[end].columns[column] for end, names in ends for column in names)
            if sides not in joins:
                check_unique(parent, to, tables[parent])
                _check_exact(name, key.columns, tables[name])
                joins[sides] = join(tables[name].keys(key.columns), tables[parent].keys(to))
            links.append(Link(name, key.columns, parent, joins[sides]))
    return links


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
        if not count or child.origin is not None:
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
