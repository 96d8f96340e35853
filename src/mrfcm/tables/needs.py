"""Which tables and columns a resolved schema needs of new data."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from mrfcm.errors import UnknownNameError
from mrfcm.tables.binding import Tables, named_columns, points_at
from mrfcm.tables.schema import Schema


def narrowed(schema: Schema, tables: Tables) -> Schema:
    """Refuse data that lacks a key or an input. Tables unrelated to the target may be absent."""
    if not schema.tables.keys() <= tables.keys():
        needed = _related(schema)
        for name in sorted(needed - tables.keys()):
            raise UnknownNameError.among("table", name, tables, "the data, which the schema needs")
        schema = replace(schema, tables={n: t for n, t in schema.tables.items() if n in needed})
    for name, table in schema.tables.items():
        for column in named_columns(replace(table, text=(), ignore=())):
            if column not in tables[name].columns:
                where = f"table {name!r}, which the schema needs"
                raise UnknownNameError.among("column", column, tables[name].columns, where)
    return schema


def connected(start: Iterable[str], pairs: Collection[tuple[str, str]]) -> set[str]:
    """Find the tables that links lead to, in either direction."""
    reached = set(start)
    while more := {end for pair in pairs if reached.intersection(pair) for end in pair} - reached:
        reached |= more
    return reached


def _related(schema: Schema) -> set[str]:
    pairs = [
        (name, parent)
        for name, table in schema.tables.items()
        for key in table.foreign_keys or ()
        for parent in schema.tables
        if points_at(key, [parent])
    ]
    start = [name for name in schema.tables if (schema.target or "").startswith(f"{name}.")]
    return connected(start or schema.tables, pairs)
