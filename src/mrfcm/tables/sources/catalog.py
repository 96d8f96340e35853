"""What a SQL database says about its tables, and which part of it has to be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from mrfcm.errors import FileError
from mrfcm.tables.binding import connected, foreign_key, ignored_tables, named_columns
from mrfcm.tables.discovery.hints import Hint, hint_for
from mrfcm.tables.names import fold, match
from mrfcm.tables.schema import Names, Schema, TableSchema, as_names, one_or_many
from mrfcm.tables.sources.source import MOST_TABLES, Source, refuse_above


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
    unreadable: Names = ()  # columns of pictures and other bytes


Catalog = Mapping[str, Entry]


def read_catalog(
    catalog: Catalog, fetch: Callable[[str, Names], pa.Table], schema: Schema, only_named: bool
) -> Source:
    """Fetch the tables and columns that are needed, and state the keys that are declared."""
    if not catalog:
        raise FileError("The database has no tables that this user can see.")
    names = _needed_tables(catalog, schema, only_named)
    refuse_above(MOST_TABLES, len(names), "tables to read")
    frames = {}
    for name in names:
        frame = fetch(name, _needed_columns(name, catalog, schema, only_named))
        # A column that was not read stays as an empty one, so that its name can still be checked.
        columns = {
            column: frame[column] if column in frame.column_names else pa.nulls(len(frame))
            for column in (*catalog[name].columns, *catalog[name].unreadable)
        }
        frames[name] = pa.table(columns)
    return Source(frames, Schema(tables={name: _stated(name, catalog) for name in catalog}))


def _stated(name: str, catalog: Catalog) -> TableSchema:
    keys = [
        foreign_key(link.columns, parent, to)
        for link in catalog[name].references
        if (parent := match(link.parent, catalog))
        and len(to := link.parent_columns or catalog[parent].primary_key) == len(link.columns)
    ]
    return TableSchema(primary_key=one_or_many(catalog[name].primary_key), foreign_keys=tuple(keys))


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
    skipped = {fold(column) for column in spare} - needed
    kept = [c for c in entry.columns if fold(c) in needed or not (only_named or fold(c) in skipped)]
    return tuple(kept) or entry.columns[:1]
