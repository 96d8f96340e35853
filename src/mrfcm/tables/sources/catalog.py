"""What a SQL database says about its tables, and which part of it has to be read."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from mrfcm.errors import MAX_NAMES_LISTED, FileError
from mrfcm.memory import Memory
from mrfcm.progress import notes
from mrfcm.scratch import unwinding
from mrfcm.tables.date_names import sounds_like_time
from mrfcm.tables.expressions.columns import named_in
from mrfcm.tables.expressions.syntax import looks_like_expression
from mrfcm.tables.key_names import Hint, hint_for
from mrfcm.tables.names import fold, match
from mrfcm.tables.schema import Names, Schema, TableSchema, as_names, one_or_many
from mrfcm.tables.schema_edits import connected, foreign_key, ignored_tables, named_columns
from mrfcm.tables.sources.declared_keys import Declared, apply_declared_keys
from mrfcm.tables.sources.source import MAX_TABLES, Source, refuse_above
from mrfcm.tables.sources.spool import Spool, Spooled
from mrfcm.tables.sources.sql import quoted


@dataclass(frozen=True)
class Reference:
    columns: Names
    parent: str
    parent_columns: Names  # empty for the parent's primary key


@dataclass(frozen=True)
class Entry:
    sql: str  # what to put after FROM
    columns: Names  # that this user may read
    primary_key: Names = ()
    references: Sequence[Reference] = field(default_factory=tuple)
    is_view: bool = False
    bulky: Names = ()  # those of `columns` that hold pictures, documents and the like
    closed: Names = ()  # the columns that this user may not read
    # For a column, SQL around a child's value, {}, that has it compared by this column's rules.
    compared: Mapping[str, str] = field(default_factory=dict)
    is_elsewhere: bool = False  # in another schema or database than the one that was asked for
    may_repeat_key: bool = False  # The key is declared on each partition, not on them all.
    remarks: Names = ()  # for whoever reads it


Catalog = Mapping[str, Entry]


@dataclass(frozen=True)
class Dialect:
    """How one open database is asked."""

    fetch: Callable[[Spool, str, Names], Spooled]  # some columns of a table
    rows: Callable[[str], Iterable[Sequence[Any]]]  # of a query
    as_bytes: str  # SQL around a value, {}, that no collation applies to


def read_catalog(
    catalog: Catalog,
    dialect: Dialect,
    schema: Schema,
    only_named: bool,
    memory: Memory,
    sparing: bool = False,
) -> Source:
    """Fetch the tables that are needed and, if `sparing`, only their needed columns."""
    if not any(entry.columns for entry in catalog.values()):
        raise FileError("The database has no tables that this user can see.")
    names = _needed_tables(catalog, schema, only_named)
    refuse_above(MAX_TABLES, len(names), "tables to read")
    _note_unread(catalog, names, schema, only_named)
    columns = {name: catalog[name].columns for name in names}
    if sparing or only_named:
        columns = {name: _needed_columns(name, catalog, schema, only_named) for name in names}
    keys = [(name, column) for name in names for column in catalog[name].primary_key]
    links, spool = [*_declared(catalog, columns)], Spool(memory)
    with unwinding():
        tables = {name: dialect.fetch(spool, name, columns[name]) for name in names}
        apply_declared_keys(tables, keys, links, partial(_unlike, catalog, dialect), memory)
        stated = {name: _stated(name, catalog, dialect, columns.get(name, ())) for name in catalog}
    if spool.folder:
        heads = {name: pa.Table.from_batches([], table.schema) for name, table in tables.items()}
        return Source(heads, Schema(tables=stated), tables)
    frames = {name: pa.concat_tables(table.drained()) for name, table in tables.items()}
    return Source(frames, Schema(tables=stated))


def _declared(catalog: Catalog, read: Mapping[str, Names]) -> Iterator[Declared]:
    for name in read:
        for link in catalog[name].references:
            if parent := match(link.parent, read):
                own = [match(column, read[name]) or "" for column in link.columns]
                to = link.parent_columns or catalog[parent].primary_key
                to = tuple(match(column, read[parent]) or "" for column in to)
                if all(own) and all(to) and len(own) == len(to):
                    yield Declared(name, tuple(own), parent, to)


def _unlike(catalog: Catalog, dialect: Dialect, link: Declared) -> Iterable[Sequence[Any]]:
    own, to = [f"c.{quoted(c)}" for c in link.columns], [f"p.{quoted(c)}" for c in link.to]
    forms = [catalog[link.parent].compared.get(column, "{}") for column in link.to]
    equal = (f"{p} = {form.replace('{}', c, 1)}" for c, p, form in zip(own, to, forms, strict=True))
    spelled = [[*map(dialect.as_bytes.format, side)] for side in (own, to)]
    differ = (f"{c} <> {p}" for c, p in zip(*spelled, strict=True))
    return dialect.rows(
        f"SELECT DISTINCT {', '.join(own + to + spelled[0])} FROM {catalog[link.child].sql} c "
        f"JOIN {catalog[link.parent].sql} p ON {' AND '.join(equal)} WHERE {' OR '.join(differ)}"
    )


def _note_unread(catalog: Catalog, read: Sequence[str], schema: Schema, only_named: bool) -> None:
    for name in read:
        entry = catalog[name]
        for remark in entry.remarks:
            notes.warning("%s: %s.", name, remark)
        if entry.closed and not only_named:
            notes.warning("%s: this user may not read %s.", name, _listed(entry.closed))
    if only_named:
        return
    unread = sorted(catalog.keys() - {*read, *ignored_tables(schema, catalog)})
    unread = [name for name in unread if not catalog[name].is_view]
    # MySQL does not list a table that is closed to the user, but a foreign key may name it.
    parents = {link.parent for name in read for link in catalog[name].references}
    closed = [name for name in unread if not catalog[name].columns]
    if closed := closed + sorted(name for name in parents if not match(name, catalog)):
        notes.warning("Left out, as absent or not granted to this user: %s.", _listed(closed))
    unread = [name for name in unread if name not in closed]
    for is_elsewhere, why in (True, "in another schema"), (False, "not linked to the target"):
        if some := [name for name in unread if catalog[name].is_elsewhere == is_elsewhere]:
            advice = f"To read one, add [tables.{json.dumps(some[0])}] to the schema."
            notes.warning("Left out, as %s: %s. %s", why, _listed(some), advice)


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMES_LISTED
    return ", ".join(names[:MAX_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def _stated(name: str, catalog: Catalog, dialect: Dialect, read: Names) -> TableSchema:
    entry = catalog[name]
    keys = [
        foreign_key(link.columns, parent, to)
        for link in entry.references
        if (parent := match(link.parent, catalog))
        and len(to := link.parent_columns or catalog[parent].primary_key) == len(link.columns)
    ]
    unread = tuple(c for c in (*entry.columns, *entry.closed) if c not in read)
    key = entry.primary_key
    if key and read and entry.may_repeat_key:
        repeats = f"SELECT 1 FROM {entry.sql} t GROUP BY {quoted(*key)} HAVING count(*) > 1 LIMIT 1"
        key = () if list(dialect.rows(repeats)) else key
    return TableSchema(primary_key=one_or_many(key), foreign_keys=tuple(keys), ignore=unread)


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
    if not (only_named and named):
        texts = [*_mentions(schema), *(schema.ignore or ())]
        named |= {name for name in catalog for text in texts if _is_in(text, name)}
        named -= ignored_tables(schema, catalog)
        only_named = False
    if closed := sorted(name for name in named if not catalog[name].columns):
        raise FileError(f"This user may not read {_listed(closed)}. Ask for GRANT SELECT.")
    if only_named:
        return sorted(named)
    readable = {name: entry for name, entry in catalog.items() if entry.columns}
    near = {name for name, entry in readable.items() if not entry.is_elsewhere} or set(readable)
    near = {name for name in near if not catalog[name].is_view} or near
    kept = {name for name, entry in readable.items() if not entry.is_view} | near | named
    kept -= ignored_tables(schema, catalog)
    pairs = [
        (name, parent)
        for name in kept
        for link in catalog[name].references
        if (parent := match(link.parent, kept))
    ]
    kept = connected((near | named) & kept, pairs)
    pairs = [pair for pair in pairs if kept.issuperset(pair)]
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
    return sorted(kept)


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
    needed |= set(map(fold, named_in(name, section)))
    if looks_like_expression(target := schema.target or ""):
        needed |= {fold(c) for c in entry.columns if fold(c) in fold(target)}
    needed |= {
        fold(column)
        for other in catalog.values()
        for link in other.references
        if link.parent == name
        for column in link.parent_columns
    }
    if section.time is None:  # To ignore the date of its rows must not pass unnoticed.
        spare = {column for column in spare if not sounds_like_time(name, column)}
    linked = {column for link in entry.references for column in link.columns}
    skipped = {fold(column) for column in (*spare, *(set(entry.bulky) - linked))}
    kept = [c for c in entry.columns if fold(c) in needed or not (only_named or fold(c) in skipped)]
    return tuple(kept) or entry.columns[:1]
