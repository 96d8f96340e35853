"""A table with a row for each key in a log, where the source lists none of them or only some."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Ints
from mrfcm.cells.text import as_text, whole
from mrfcm.errors import SchemaError
from mrfcm.tables.encoded import ORPHAN
from mrfcm.tables.keys import join
from mrfcm.tables.names import ColumnRef, split_name
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Schema


def key_tables(
    schema: Schema, tables: Mapping[str, RawTable]
) -> Iterator[tuple[str, str, ColumnRef]]:
    """Each table that takes keys from a log which is at hand, its key, and the log's column."""
    for name, table in schema.tables.items():
        if table.keys_from is None or (name in tables and tables[name].origin is not None):
            continue  # Rows that were cut from a larger table come with their keys.
        if len(table.key) != 1:
            raise SchemaError(f"In [tables.{name}], keys_from needs a primary_key of one column.")
        log = ColumnRef.parse(table.keys_from, schema.tables).table
        is_lacking = name in tables and table.key[0] not in tables[name].columns
        if not is_lacking and (log in tables or not schema.is_resolved):
            columns = {n: [*raw.columns] for n, raw in tables.items() if n != name}
            yield name, table.key[0], split_name(table.keys_from, columns)


def unlisted(keys: Cells, listed: Cells | None, in_order: bool = True) -> tuple[Ints, Ints]:
    """A row for each key that is not listed, in the keys' order; and for each row, its key's."""
    same = join([keys.key], [keys.key])
    is_new = same >= 0
    if listed is not None:
        is_new &= join([keys.key], [listed.key]) == ORPHAN
    rows = np.flatnonzero(np.bincount(same[is_new], minlength=len(same)))
    if not in_order:
        return rows, same
    order = keys.key.values[rows] if keys.key.labels is None else keys.plain.take(rows)
    return rows[pc.sort_indices(pa.array(order) if keys.key.labels is None else order)], same


def with_all_keys_of(log: RawTable, column: str, stored: RawTable | None, key: str) -> RawTable:
    """The stored rows, and then one that is otherwise empty for each further key."""
    if (asked := (column, stored, key)) not in log.versions:
        keys = log.columns[column]
        rows, _ = unlisted(keys, stored.columns[key] if stored else None)
        log.versions[asked] = _longer(stored, key, keys.taken(pa.array(rows)))
    return log.versions[asked]


def _longer(stored: RawTable | None, key: str, more: Cells) -> RawTable:
    if stored is None:
        return RawTable({key: more}, len(more))
    if not len(more):
        return stored
    places = np.arange(stored.size + len(more))
    rows, own = pa.array(places, mask=places >= stored.size), stored.columns[key]
    parts = [own.plain, more.plain]
    parts = parts if parts[0].type == parts[1].type else [*map(as_text, parts)]
    columns = {name: cells.taken(rows) for name, cells in stored.columns.items()}
    columns[key] = Cells(pa.chunked_array([*map(whole, parts)]), own.is_exact)
    return RawTable(columns, len(places), stored.separator)
