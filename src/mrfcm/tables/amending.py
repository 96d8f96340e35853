"""Changes to a schema that infer nothing new."""

from collections.abc import Collection
from typing import Any, cast, get_args

from msgspec.structs import replace

from mrfcm.errors import SchemaError, UnknownNameError
from mrfcm.tables.binding import Tables, check_target_kept, columns_of, parent_of
from mrfcm.tables.encoded import Task
from mrfcm.tables.names import fold, match, split_name
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import ROLES, Names, Schema, TableSchema
from mrfcm.tables.target import task_of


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


def retargeted(schema: Schema, name: str, column: str, raw: RawTable) -> Schema:
    """Make a column of a resolved schema the target, and so no longer an input."""
    table = schema.tables[name]
    # A number among the inputs was never declared to be one, so its task is still open.
    task = task_of(name, column, raw, replace(table, numeric=()))
    schema = schema.with_table(name, without_columns(name, table, [column]))
    return replace(schema, target=f"{name}.{column}", task=task, event=None)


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


def reading_as(saved: Schema, own: Schema) -> Schema:
    """Let new data's own schema say how its numbers and dates are written."""
    if own == Schema():
        return saved
    for name, table in saved.tables.items():
        stated = own.tables.get(match(name, own.tables) or "", TableSchema())
        decimal, style = stated.decimal or own.decimal, stated.date_format or own.date_format
        missing = (*(table.missing or ()), *(stated.missing or own.missing or ()))
        formats = dict(table.date_format) if isinstance(table.date_format, dict) else {}
        for column in table.dates or ():
            written = style.get(column) if isinstance(style, dict) else style
            if written in ("dmy", "mdy") and formats.get(column) in (None, "dmy", "mdy"):
                formats[column] = written
        table = replace(
            table,
            decimal=decimal or table.decimal,
            date_format=formats or table.date_format,
            missing=tuple(dict.fromkeys(missing)) or table.missing,
        )
        saved = saved.with_table(name, table)
    return saved
