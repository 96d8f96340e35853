"""Which tables and columns a resolved schema needs of new data."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from mrfcm.errors import UnknownNameError
from mrfcm.tables.binding import Tables, named_columns, points_at
from mrfcm.tables.schema import Schema, as_names


def narrowed(schema: Schema, tables: Tables) -> Schema:
    """Refuse data that lacks a key or an input. Tables unrelated to the target may be absent."""
    if not schema.tables.keys() <= tables.keys():
        needed = _related(schema)
        for name in sorted(needed - tables.keys()):
            _refuse_lacking_cutoffs(schema, name)
            raise UnknownNameError.among("table", name, tables, "the data, which the schema needs")
        schema = replace(schema, tables={n: t for n, t in schema.tables.items() if n in needed})
    for name, table in schema.tables.items():
        columns = tables[name].columns
        if not columns.keys() >= set(table.key) and not _uses_key(schema, name):
            schema = schema.with_table(name, replace(table, primary_key=()))
        for column in named_columns(replace(schema.tables[name], text=(), ignore=())):
            if column not in columns:
                spare = [each for each in columns if each not in named_columns(table)]
                where = f"table {name!r}, which the schema needs"
                raise UnknownNameError.among("column", column, spare, where)
    return schema


def _refuse_lacking_cutoffs(schema: Schema, name: str) -> None:
    from mrfcm.tables.asking import subject_key  # which needs `Database`

    if (schema.target or "").startswith(f"{name}.") and subject_key(schema.tables[name]):
        raise UnknownNameError(
            f"No table {name!r} in the data, to say whom to score and as of when. "
            "Give --at DATE to score everyone as of that date."
        )


def connected(start: Iterable[str], pairs: Collection[tuple[str, str]]) -> set[str]:
    """Find the tables that links lead to, in either direction."""
    reached = set(start)
    while more := {end for pair in pairs if reached.intersection(pair) for end in pair} - reached:
        reached |= more
    return reached


def _uses_key(schema: Schema, name: str) -> bool:
    """Whether a table's primary key names the entities, or is pointed at."""
    own = {f"{name}.{column}" for column in schema.tables[name].key}
    keys = (key for table in schema.tables.values() for key in table.foreign_keys or ())
    is_pointed_at = any(own.intersection(as_names(key.to)) for key in keys)
    return is_pointed_at or (schema.target or "").startswith(f"{name}.")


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
