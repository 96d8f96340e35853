"""What a SQL database says about its tables, and which part of it has to be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from mrfcm.errors import FileError
from mrfcm.tables.date_names import sounds_like_time
from mrfcm.tables.key_names import Hint, hint_for
from mrfcm.tables.names import fold, match
from mrfcm.tables.schema import Names, Schema, TableSchema, as_names, one_or_many
from mrfcm.tables.schema_edits import connected, foreign_key, ignored_tables, named_columns
from mrfcm.tables.sources.source import MAX_TABLES, Source, refuse_above


@dataclass(frozen=True)
class Reference:
    columns: Names
    parent: str
    parent_columns: Names  # empty for the parent's primary key


@dataclass(frozen=True)
class Entry:
    columns: Names
    primary_key: Names = ()
    references: Sequence[Reference] = field(default_factory=tuple)
    is_view: bool = False
    bulky: Names = ()  # those of `columns` that hold pictures, documents and the like


Catalog = Mapping[str, Entry]


def read_catalog(
    catalog: Catalog,
    fetch: Callable[[str, Names], pa.Table],
    schema: Schema,
    only_named: bool,
    sparing: bool = False,
) -> Source:
    """Fetch the tables that are needed and, if `sparing`, only their needed columns."""
    if not catalog:
        raise FileError("The database has no tables that this user can see.")
    names = _needed_tables(catalog, schema, only_named)
    refuse_above(MAX_TABLES, len(names), "tables to read")
    columns = {name: catalog[name].columns for name in names}
    if sparing or only_named:
        columns = {name: _needed_columns(name, catalog, schema, only_named) for name in names}
    stated = {name: _stated(name, catalog, columns.get(name, ())) for name in catalog}
    return Source({name: fetch(name, columns[name]) for name in names}, Schema(tables=stated))


def _stated(name: str, catalog: Catalog, read: Names) -> TableSchema:
    entry = catalog[name]
    keys = [
        foreign_key(link.columns, parent, to)
        for link in entry.references
        if (parent := match(link.parent, catalog))
        and len(to := link.parent_columns or catalog[parent].primary_key) == len(link.columns)
    ]
    unread = tuple(column for column in entry.columns if column not in read)
    key = one_or_many(entry.primary_key)
    return TableSchema(primary_key=key, foreign_keys=tuple(keys), ignore=unread)


def _mentions(schema: Schema) -> list[str]:
    """List every "table.column" that the schema needs."""
    keys = [key for table in schema.tables.values() for key in table.foreign_keys or ()]
    lists = [as_names(schema.target), schema.accept, schema.rising, schema.falling]
    return [text for names in [*lists, *(as_names(key.to) for key in keys)] for text in names or ()]


def _is_in(text: str, table: str) -> bool:
    return fold(f"{text}.").startswith(fold(f"{table}."))


def _needed_tables(catalog: Catalog, schema: Schema, only_named: bool) -> list[str]:
    """Leave out views, and tables that no declared link leads to, unless the schema names them."""
    named = {found for name in schema.tables if (found := match(name, catalog))}
    if only_named and named:
        return sorted(named)
    texts = [*_mentions(schema), *(schema.ignore or ())]
    named |= {name for name in catalog for text in texts if _is_in(text, name)}
    has_tables = not all(entry.is_view for entry in catalog.values())
    kept = {name for name, entry in catalog.items() if not (entry.is_view and has_tables)} | named
    kept -= ignored_tables(schema, catalog)
    pairs = [
        (name, parent)
        for name in kept
        for link in catalog[name].references
        if (parent := match(link.parent, kept))
    ]
    if pairs and any(_is_in(schema.target or "", name) for name in kept):
        pairs += [
            (name, parent)
            for name in kept
            if not catalog[name].references
            for parent in kept
            for key in catalog[parent].primary_key[:1]
            if any(hint_for(name, c, parent, key) == Hint.NAMED for c in catalog[name].columns)
        ]
        kept = connected(named & kept, pairs)
    return sorted(name for name in kept if catalog[name].columns)


def _needed_columns(name: str, catalog: Catalog, schema: Schema, only_named: bool) -> Names:
    section = schema.tables.get(match(name, schema.tables) or "", TableSchema())
    entry = catalog[name]
    keys = [
        *entry.primary_key,
        *section.key,
        *(c for k in section.foreign_keys or () for c in k.columns),
    ]
    mentioned = [text[len(name) + 1 :] for text in _mentions(schema) if _is_in(text, name)]
    spare = {*(section.ignore or ()), *(section.text or ())}
    spare |= {text[len(name) + 1 :] for text in schema.ignore or () if _is_in(text, name)}
    needed = {fold(c) for c in [*keys, *mentioned, *(set(named_columns(section)) - spare)]}
    needed |= {
        fold(column)
        for other in catalog.values()
        for link in other.references
        if link.parent == name
        for column in link.parent_columns
    }
    if section.time is None:  # To ignore the date of its rows must not pass unnoticed.
        spare = {column for column in spare if not sounds_like_time(name, column)}
    skipped = {fold(column) for column in (*spare, *entry.bulky)}
    kept = [c for c in entry.columns if fold(c) in needed or not (only_named or fold(c) in skipped)]
    return tuple(kept) or entry.columns[:1]
