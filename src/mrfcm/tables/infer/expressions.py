"""Settle how expressions read their columns, before anything else is inferred from the rows."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mrfcm.errors import DataError, UnknownNameError
from mrfcm.progress import notes
from mrfcm.tables.expressions.columns import (
    conditions_of,
    has_expressions,
    operands,
    place_of,
    read_by,
)
from mrfcm.tables.expressions.rewriting import typed, typed_condition
from mrfcm.tables.expressions.rows import all_applied
from mrfcm.tables.expressions.syntax import compared_texts, shown
from mrfcm.tables.infer.schema import with_formats, with_gaps
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import ROLES, Schema, TableSchema, ValueType, all_missing, as_names
from mrfcm.tables.schema_edits import Tables

COUNTED = ("days", "year")  # times in plain numbers, which an expression reads as those


def with_types(schema: Schema, checked: Schema, tables: Tables) -> Schema:
    """Fill in `types`, and how those columns are written. `checked` is `schema`, once bound."""
    for name, table in checked.tables.items():
        if has_expressions(table):
            found = _typed(name, tables[name], table)
            kept = ("types", "date_format", "first_year", "local_times", "units", "decimal")
            settings = {key: getattr(found, key) for key in (*kept, "missing")}
            schema = schema.with_table(name, replace(schema.tables[name], **settings))
    return schema


def _typed(name: str, raw: RawTable, table: TableSchema) -> TableSchema:
    derived = table.derived or {}
    columns = dict.fromkeys([*raw.columns, *derived])
    texts = [*derived.items(), *((None, text) for text in conditions_of(table))]
    read = {each for c, text in texts for each in operands(text, place_of(name, c), columns)}
    stored = [column for column in raw.columns if column not in derived]
    roles = {column: _role(column, raw.columns[column], table) for column in stored}
    lists: dict[str, Any] = {r: tuple(c for c in stored if roles[c] == r) for r in ROLES}
    seen = with_gaps(raw, replace(table, time=False, **lists), None)
    seen = with_formats({name: seen}, {name: raw})[name]
    types = {
        column: (table.types or {}).get(column) or _type(raw, column, roles[column], seen, table)
        for column in stored
        if column in read
    }
    formats = {
        column: style
        for column in columns
        if (style := (seen if column in types else table).format_of(column))
        if roles.get(column) == "dates" or isinstance(table.date_format, dict)
    }
    table = replace(
        table,
        date_format=formats or table.date_format,
        decimal=seen.decimal,
        missing=all_missing(table.missing, seen.missing),
        first_year=_among(seen.first_year, types, table.first_year),
        units=_among(seen.units, types, table.units),
        local_times=seen.local_times,
        types=dict.fromkeys(derived, "number") | types,
    )
    for column, text in derived.items():
        read_by(name, table, text, column)
        types[column] = typed(text, types, place_of(name, column)).type or "number"
    for text in conditions_of(table):
        typed_condition(text, types, place_of(name))
    return replace(table, types=types)


def _among(found: Mapping[str, Any] | None, types: Mapping[str, ValueType], stated: Any) -> Any:
    return {c: value for c, value in (found or {}).items() if c in types} | (stated or {}) or None


def _role(column: str, cells: Cells, table: TableSchema) -> str:
    formats = table.date_format if isinstance(table.date_format, dict) else {}
    is_date = (table.types or {}).get(column) == "date"
    if is_date or column in (*as_names(table.time_column), *table.known_dates):
        return "dates"
    stated = (role for role in ROLES if column in (getattr(table, role) or ()))
    default = "dates" if column in formats else None
    return next(stated, default) or role_of(column, cells.without(table.missing_in(column)))


def _type(
    raw: RawTable, column: str, role: str, seen: TableSchema, stated: TableSchema
) -> ValueType:
    """Codes and keys that are plain numbers compare as numbers, unless that loses a digit."""
    cells = raw.columns[column].without(seen.missing_in(column))
    if role == "dates":
        return "number" if seen.format_of(column) in COUNTED else "date"
    if role == "numeric":
        return "number"
    labels = cells.sample.categories.labels
    if labels and set(labels) <= {"True", "False"}:
        return "truth"
    is_exact = not any(
        len(each) > 15 or (each[0] == "0" and each[1:2].isdigit()) for each in labels
    )
    return "number" if is_exact and labels and cells.holds_numbers else "text"


def check_results(schema: Schema, stored: Tables) -> None:
    """Note a text that no row holds, which may be misspelt. Refuse a filter that leaves nothing."""
    for name, table in schema.tables.items():
        texts = [*(table.derived or {}).values(), *conditions_of(table)]
        for text in texts if name in stored else ():
            for column, value in compared_texts(text):
                (column,) = operands(column, name, table.types or ())
                if (table.types or {})[column] == "text" and column in stored[name].columns:
                    _note_absent(name, column, value, stored[name].columns[column])
    for name, raw in all_applied(stored, schema).items():
        refuse_empty(name, schema, stored.get(name, raw).size, raw.size)


def refuse_empty(name: str, schema: Schema, stored: int, kept: int) -> None:
    if stored and not kept:
        where = shown(schema.tables[name].where or "")
        raise DataError(f"No row of {name} meets its filter, {where!r}.")


def _note_absent(name: str, column: str, value: str, cells: Cells) -> None:
    if value not in cells.classes.labels:
        unknown = UnknownNameError.among("value", value, cells.classes.labels, f"{name}.{column}")
        notes.warning("%s", unknown)
