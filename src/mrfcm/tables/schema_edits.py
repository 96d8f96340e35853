"""Bind a schema to the tables at hand, amend it, and narrow it to what new data must hold."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast, get_args

from msgspec.structs import replace

from mrfcm.cells.read import stem_of
from mrfcm.errors import NoCutoffsError, SchemaError, UnknownNameError, setting
from mrfcm.tables.encoded import Task
from mrfcm.tables.encoding import task_of
from mrfcm.tables.expressions.rows import refuse_lacking
from mrfcm.tables.key_names import Likeness, likeness
from mrfcm.tables.names import ColumnRef, find, fold, match, split_name
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import (
    EVERY_COLUMN,
    ROLES,
    ForeignKey,
    Names,
    Schema,
    TableSchema,
    all_missing,
    as_names,
    one_or_many,
)

Node = TypeVar("Node")
Tables = Mapping[str, RawTable]
Columns = Mapping[str, Collection[str]]


def named_columns(table: TableSchema) -> list[str]:
    """List the columns that a table's keys and roles mention."""
    keys = [name for key in table.foreign_keys or () for name in key.columns]
    time = (*as_names(table.time_column), *table.known_dates)
    return [*table.key, *keys, *time, *table.inputs, *(table.text or ()), *(table.ignore or ())]


def aligned(tables: Tables, schema: Schema) -> dict[str, RawTable]:
    """Rename tables and columns to the schema's spelling, so that a model sees the same names."""
    new_names = {}
    for name, table in schema.tables.items():
        free = [each for each in tables if each == name or each not in schema.tables]
        found = match(name, free) or (table.file and match(stem_of(Path(table.file)), free))
        if found:
            new_names[found] = name
    stored = [name for name, table in schema.tables.items() if not table.is_only_keys]
    if len(tables) == len(stored) == 1:
        new_names = dict(zip(tables, stored, strict=True))
    result = {new_names.get(name, name): raw for name, raw in tables.items()}
    references = [ColumnRef.parse(schema.target or "", result), *ends_of(schema, result)]
    for name, raw in result.items():
        section = schema.tables.get(name, TableSchema())
        wanted = [*named_columns(section), *(section.types or ())]
        wanted += [column for table, column in references if table == name]
        absent = [c for c in wanted if c not in raw.columns and c not in (section.derived or ())]
        if absent:
            free = [column for column in raw.columns if column not in wanted]
            result[name] = raw.renamed({match(each, free) or "": each for each in absent})
    return dict(sorted(result.items(), key=lambda item: item[0].casefold()))


def ends_of(schema: Schema, tables: Collection[str] = ()) -> list[ColumnRef]:
    """Every column that a foreign key points at."""
    keys = (key for table in schema.tables.values() for key in table.foreign_keys or ())
    return [end for key in keys for end in key.ends(tables or schema.tables)]


def columns_of(tables: Tables) -> Columns:
    return {name: raw.columns for name, raw in tables.items()}


def ignored_tables(schema: Schema, tables: Collection[str]) -> set[str]:
    return {table for name in schema.ignore or () if (table := match(name, tables))}


def bound(schema: Schema, tables: Tables, source_schema: Schema) -> Schema:
    """Give every table a section with checked names, and fold in what holds for all tables.

    `source_schema` is what the source itself declares; the schema overrules it.
    """
    columns = columns_of(tables)
    dropped = ignored_tables(schema, {*tables, *schema.tables, *source_schema.tables})
    check_target_kept(schema, dropped)
    for name in schema.tables.keys() - dropped:
        find("table", name, tables)
    sections = {
        name: _with_defaults(schema.tables.get(name, TableSchema()), schema)
        for name in tables
        if name not in dropped
    }
    # A server's columns that were left unread can still be ignored by name.
    listed = {
        name: [*names, *(source_schema.tables.get(name, TableSchema()).ignore or ())]
        for name, names in columns.items()
    }
    for text in schema.ignore or ():
        if match(text, dropped) is None:
            name, column = split_name(text, listed)
            if name in sections:
                sections[name] = ignoring_column(sections[name], column)
    sections = {
        name: _checked(name, table, columns[name], listed[name]) for name, table in sections.items()
    }
    for name, table in sections.items():
        keys = [key for key in table.foreign_keys or () if not points_at(key, dropped)]
        if table.foreign_keys is not None:
            full = tuple(_full_key(name, key, sections, columns) for key in keys)
            sections[name] = replace(table, foreign_keys=full)
    result = replace(schema, tables=sections, ignore=tuple(sorted(dropped)) or None)
    result = replace(result, missing=None, decimal=None, date_format=None)
    return _with_references(result, {name: columns[name] for name in sections})


def ignoring_column(table: TableSchema, column: str) -> TableSchema:
    """Add a column to those ignored, and drop any link that it makes."""
    keys = table.foreign_keys and tuple(k for k in table.foreign_keys if column not in k.columns)
    ignore = tuple(dict.fromkeys((*(table.ignore or ()), column)))
    return replace(table, ignore=ignore, foreign_keys=keys)


def check_target_kept(schema: Schema, dropped: Collection[str]) -> None:
    name = ColumnRef.parse(schema.target or "", schema.tables).table
    if name in dropped:
        raise SchemaError(f"Table {name!r} holds the target, so it cannot be ignored.")


def parent_of(key: ForeignKey, columns: Columns) -> tuple[str, Names]:
    """Give the table and the columns that a foreign key points at."""
    found = [split_name(to, columns) for to in as_names(key.to)]
    return found[0].table, tuple(end.column for end in found)


def foreign_key(columns: Names, parent: str, parent_columns: Iterable[str]) -> ForeignKey:
    to = tuple(str(ColumnRef(parent, column)) for column in parent_columns)
    return ForeignKey(one_or_many(columns), one_or_many(to))


def points_at(key: ForeignKey, tables: Collection[str]) -> bool:
    """Whether a key names one of the tables, or a column of one."""
    return key.to in tables or any(end.table in tables for end in key.ends(tables))


def _with_defaults(table: TableSchema, schema: Schema) -> TableSchema:
    return replace(
        table,
        file=table.file
        and (PurePath(table.file).name if Path(table.file).is_absolute() else table.file),
        missing=table.missing
        if isinstance(table.missing, tuple)
        else all_missing(schema.missing, table.missing),
        decimal=table.decimal or schema.decimal,
        date_format=table.date_format or schema.date_format,
    )


def _checked(
    name: str, table: TableSchema, columns: Collection[str], listed: Collection[str]
) -> TableSchema:
    def known(names: Iterable[str], among: Collection[str] = columns) -> Names:
        return tuple(find("column", each, among, f"table {name!r}") for each in names)

    lists: dict[str, Any] = {
        role: known(names, listed if role in ("text", "ignore") else columns)
        for role in (*ROLES, "ignore")
        if (names := getattr(table, role)) is not None
    }
    role_of: dict[str, str] = {}
    for role in ROLES:
        for column in lists.get(role, ()):
            if role_of.setdefault(column, role) != role:
                both = f"{role_of[column]} and {role}"
                raise SchemaError(f"{name}.{column} is listed under both {both}. Keep one.")
    table = replace(table, **lists)
    settings: dict[str, Any] = {}
    by_name = ("date_format", "missing", "first_year", "units", "ordered", "categories")
    for key in (*by_name, "labels", "types"):
        if isinstance(stated := getattr(table, key), dict):
            settings[key] = {
                c if (key, c) == ("missing", EVERY_COLUMN) else known([c], listed)[0]: value
                for c, value in stated.items()
            }
    for key in ("local_times", "ticks"):
        settings[key] = getattr(table, key) and known(getattr(table, key), listed)
    table = replace(table, **settings)
    if table.known:
        whens = (known([w])[0] if isinstance(w, str) else w for w in table.known.values())
        table = replace(table, known=dict(zip(known(table.known, listed), whens, strict=True)))
    if table.time_column is not None:
        table = replace(table, time=known([table.time_column])[0])
        if table.time in (table.ignore or ()):
            raise SchemaError(
                f"{name}.{table.time} says when each row became known, so it cannot be ignored. "
                f"To do without it, set time = false under [tables.{name}]."
            )
    return replace(table, primary_key=table.primary_key and one_or_many(known(table.key)))


def _full_key(
    name: str, key: ForeignKey, sections: Mapping[str, TableSchema], columns: Columns
) -> ForeignKey:
    own = tuple(find("column", each, columns[name], f"table {name!r}") for each in key.columns)
    if isinstance(key.to, str) and (parent := match(key.to, sections)):
        key = foreign_key(own, parent, sections[parent].key or _evident_key(parent, columns, own))
    parents = {split_name(to, columns).table for to in as_names(key.to)}
    if len(parents) != 1 or len(as_names(key.to)) != len(own):
        raise SchemaError(
            f"The foreign key from {', '.join(own) or 'nothing'} in [tables.{name}] must list as "
            "many columns under `to` as under `from`, all of one table."
        )
    return foreign_key(own, *parent_of(key, columns))


def _evident_key(table: str, columns: Columns, own: Names) -> Names:
    """With no primary key declared, take the columns of the same name, or else one such as id."""
    if all(match(name, columns[table]) for name in own):
        return own
    best = max(columns[table], key=lambda column: likeness(table, column, False))
    return (best,) if likeness(table, best, False) >= Likeness.CODE else own


def _with_references(schema: Schema, columns: Columns) -> Schema:
    def full(names: Names | None) -> Names | None:
        return names and tuple(str(split_name(name, columns)) for name in names)

    rising, falling = full(schema.rising), full(schema.falling)
    if both := sorted({*(rising or ())} & {*(falling or ())}):
        raise SchemaError(f"{both[0]} is listed under both rising and falling. Keep one.")
    target = schema.target and str(split_name(schema.target, columns, must_exist=False))
    return replace(
        schema, target=target, accept=full(schema.accept), rising=rising, falling=falling
    )


def with_target(schema: Schema, target: str) -> Schema:
    """Name a target. A task that was stated for another target no longer holds."""
    if schema.target is None or fold(schema.target) == fold(target):
        return replace(schema, target=target)
    if fold(schema.target).endswith(f".{fold(target)}"):
        return schema
    return replace(schema, target=target, task=None, event=None)


def with_task(schema: Schema, task: str) -> Schema:
    if task not in get_args(Task):
        raise UnknownNameError.among("task", task, get_args(Task))
    return replace(schema, task=cast(Task, task))


def retargeted(schema: Schema, target: ColumnRef, raw: RawTable) -> Schema:
    """Make a column of a resolved schema the target, and so no longer an input."""
    name, column = target
    table = schema.tables[name]
    # A number among the inputs was never declared to be one, so its task is still open.
    task = task_of(name, column, raw, replace(table, numeric=()))
    schema = schema.with_table(name, without_columns(name, table, [column]))
    return replace(schema, target=str(target), task=task, event=None)


def ignoring(schema: Schema, names: Names, tables: Tables) -> Schema:
    """Leave columns or whole tables out of a resolved schema."""
    columns = columns_of(tables)
    dropped = {found for name in names if (found := match(name, tables))}
    check_target_kept(schema, dropped)
    ignored = [split_name(name, columns) for name in names if not match(name, tables)]
    sections = {}
    for name, table in schema.tables.items():
        if name not in dropped:
            own = [column for each, column in ignored if each == name]
            table = without_columns(name, table, own)
            keys = [k for k in table.foreign_keys or () if parent_of(k, columns)[0] not in dropped]
            ignore = tuple(dict.fromkeys((*(table.ignore or ()), *own)))
            sections[name] = replace(table, foreign_keys=tuple(keys), ignore=ignore)
    left_out = tuple(sorted({*(schema.ignore or ()), *dropped}))
    return replace(schema, tables=sections, ignore=left_out or None)


def without_columns(name: str, table: TableSchema, columns: Collection[str]) -> TableSchema:
    """Take columns out of the inputs, with any link that they make."""
    if table.time_column in columns:
        raise SchemaError(
            f"{name}.{table.time} says when each row became known, so it cannot be ignored or "
            f"predicted. To do without it, set time = false under [tables.{name}] in schema.toml."
        )
    lists: dict[str, Any] = {
        role: tuple(c for c in names if c not in columns)
        for role in ROLES
        if (names := getattr(table, role)) is not None  # What is not stated stays open.
    }
    keys = tuple(k for k in table.foreign_keys or () if not set(k.columns).intersection(columns))
    return replace(table, foreign_keys=keys, **lists)


def closed(schema: Schema, columns: Columns) -> Schema:
    """Ignore all that a resolved schema does not name, so that inference cannot let it in."""
    for name, table in schema.tables.items():
        named = {
            *named_columns(table),
            *(end.column for end in ends_of(schema) if end.table == name),
        }
        ignore = tuple(c for c in columns[name] if c not in named or c in (table.ignore or ()))
        text = tuple(c for c in table.text or () if c in columns[name])
        schema = schema.with_table(name, replace(table, ignore=ignore, text=text))
    return replace(schema, ignore=tuple(sorted(columns.keys() - schema.tables.keys())) or None)


def reading_as(saved: Schema, own: Schema) -> Schema:
    """Let new data's own schema say how its numbers and dates are written."""
    if own == Schema():
        return saved
    for name, table in saved.tables.items():
        section = own.tables.get(match(name, own.tables) or "", TableSchema())
        decimal, style = section.decimal or own.decimal, section.date_format or own.date_format
        formats = dict(table.date_format) if isinstance(table.date_format, dict) else {}
        for column in table.dates or ():
            written = style.get(column) if isinstance(style, dict) else style
            if written in ("dmy", "mdy") and formats.get(column) in (None, "dmy", "mdy"):
                formats[column] = written
        table = replace(
            table,
            decimal=decimal or table.decimal,
            date_format=formats or table.date_format,
            missing=all_missing(table.missing, section.missing or own.missing),
        )
        saved = saved.with_table(name, table)
    return saved


def with_files_of(saved: Schema, own: Schema) -> Schema:
    """Let new data's own schema say where its tables are, as that of a folder of labels does."""
    for name, table in saved.tables.items():
        if file := own.tables.get(match(name, own.tables) or "", TableSchema()).file:
            saved = saved.with_table(name, replace(table, file=file))
    return saved


def narrowed(schema: Schema, tables: Tables) -> Schema:
    """Refuse data that lacks a key or an input. Tables unrelated to the target may be absent."""
    if not schema.tables.keys() <= tables.keys():
        needed = _related(schema)
        for name in sorted(needed - tables.keys()):
            _refuse_lacking_cutoffs(schema, name)
            # Only the tables that the schema names may have been read.
            if others := tables.keys() - schema.tables.keys():
                where = "the data, which the schema needs"
                raise UnknownNameError.among("table", name, sorted(others), where)
            raise UnknownNameError(
                f"No table {name!r} in the data, which the schema needs. Name the files or tables "
                f"as the schema does: {', '.join(sorted(needed))}."
            )
        schema = replace(schema, tables={n: t for n, t in schema.tables.items() if n in needed})
    for name, table in schema.tables.items():
        columns = tables[name].columns
        if not columns.keys() >= set(table.key) and not _uses_key(schema, name):
            schema = schema.with_table(name, replace(table, primary_key=()))
        needs = named_columns(replace(schema.tables[name], text=(), ignore=()))
        if awaited := outcome_dates(schema, name, columns):
            needs = [column for column in needs if column not in awaited]
        refuse_lacking(name, tables[name], table, needs)
        for column in needs:
            if column not in columns:
                spare = [each for each in columns if each not in named_columns(table)]
                where = f"table {name!r}, which the schema needs"
                raise UnknownNameError.among("column", column, spare, where)
    return schema


def outcome_dates(schema: Schema, name: str, columns: Collection[str]) -> set[str]:
    """The date that only a derived target waits for, if new rows lack both."""
    table, target = schema.tables[name], schema.holds_target(name) and schema.target_ref.column
    if not target or target in columns or target not in (table.derived or ()):
        return set()
    others = {c: when for c, when in (table.known or {}).items() if c != target}
    needed = named_columns(replace(table, known=others, text=(), ignore=()))
    return set(table.known_dates).difference(needed, columns)


def _refuse_lacking_cutoffs(schema: Schema, name: str) -> None:
    if schema.holds_target(name) and schema.tables[name].subject_key:
        raise NoCutoffsError(
            f"No table {name!r} in the data, to say whom to score and as of when. "
            f"Give {setting('at', 'DATE')} to score everyone as of that date."
        )


def connected(start: Iterable[Node], pairs: Collection[tuple[Node, Node]]) -> set[Node]:
    """Find the tables, or the columns, that links lead to, in either direction."""
    reached = set(start)
    while more := {end for pair in pairs if reached.intersection(pair) for end in pair} - reached:
        reached |= more
    return reached


def _uses_key(schema: Schema, name: str) -> bool:
    """Whether a table's primary key names the entities, or is pointed at."""
    own = {ColumnRef(name, column) for column in schema.tables[name].key}
    return not own.isdisjoint(ends_of(schema)) or schema.holds_target(name)


def _related(schema: Schema) -> set[str]:
    pairs = [
        (name, parent)
        for name, table in schema.tables.items()
        for key in table.foreign_keys or ()
        for parent in schema.tables
        if points_at(key, [parent])
    ]
    start = [name for name in schema.tables if schema.holds_target(name)]
    return connected(start or schema.tables, pairs)
