"""The keys that a SQL database declares, in the spelling of the tables at hand."""

from collections.abc import Collection

from msgspec.structs import replace

from mrfcm.tables.binding import Columns, foreign_key
from mrfcm.tables.names import match
from mrfcm.tables.schema import ForeignKey, Names, Schema, TableSchema, as_names, one_or_many


def with_stated_keys(
    name: str, table: TableSchema, columns: Columns, stated: Schema
) -> TableSchema:
    """Fill in what the schema leaves open from what the source states."""
    own = stated.tables.get(match(name, stated.tables) or "", TableSchema())
    if table.primary_key is None and (key := _present(own.key, columns[name])):
        table = replace(table, primary_key=one_or_many(key))
    if table.foreign_keys is None and own.foreign_keys:
        keys = (_respelled(key, name, columns, stated) for key in own.foreign_keys)
        kept = [key for key in keys if key and set(key.columns).isdisjoint(table.ignore or ())]
        table = replace(table, foreign_keys=tuple(dict.fromkeys(kept)))
    return replace(table, file=table.file or own.file)


def _respelled(key: ForeignKey, name: str, columns: Columns, stated: Schema) -> ForeignKey | None:
    texts = as_names(key.to)
    written = max((table for table in stated.tables if texts[0].startswith(f"{table}.")), key=len)
    parent = match(written, columns)
    if parent is None:
        return None
    to = _present(tuple(text[len(written) + 1 :] for text in texts), columns[parent])
    own = _present(key.columns, columns[name])
    return foreign_key(own, parent, to) if own and to else None


def _present(names: Names, known: Collection[str]) -> Names:
    found = tuple(filter(None, (match(name, known) for name in names)))
    return found if len(found) == len(names) else ()
