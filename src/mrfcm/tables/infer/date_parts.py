"""Columns for a year, a month and a day, which together date a table's rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from mrfcm.tables.date_names import is_birth, may_reveal
from mrfcm.tables.expressions.syntax import quoted
from mrfcm.tables.names import match, words
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import ROLES, Names, Schema, TableSchema
from mrfcm.tables.schema_edits import Tables

UNITS = {"year": (1900, 2100), "month": (1, 12), "day": (1, 31)}


def with_joined_dates(schema: Schema, named: Tables, read: Callable[[], Tables]) -> Schema:
    """Derive a date where related tables' only time is in columns such as year, month and day."""
    tables: Tables = {}
    for name, raw in named.items() if len(named) > 1 else ():
        key = match(name, schema.tables) or name
        table, found = schema.tables.get(key, TableSchema()), _named_parts(raw.columns)
        is_open = table.time is None and all(getattr(table, role) is None for role in ROLES)
        if len(found) != 1 or not is_open or table.derived is not None:
            continue
        ((date, parts),) = found.items()
        tables = tables or read()
        if name not in tables or match(name, schema.ignore or ()) or match(date, raw.columns):
            continue
        columns = tables[name].columns
        if any(role_of(c, columns[c]) == "dates" and not is_birth(c) for c in columns):
            continue
        numbers = [columns[part].sample.numbers() for part in parts]
        if all(
            each.failed is None and not ((each.values < low) | (each.values > high)).any()
            for each, (low, high) in zip(numbers, UNITS.values(), strict=True)
        ):
            schema = schema.with_table(key, replace(table, derived={date: joined(parts)}))
    return schema


def joined(parts: Sequence[str]) -> str:
    """The SQL for a date. Without a day, a row is only sure to be there once its month is over."""
    names = ", ".join(map(quoted, parts))
    whole_month = f"make_date({names}, 1) + INTERVAL 1 MONTH - 1"
    return f"make_date({names})" if len(parts) == len(UNITS) else whole_month


def _named_parts(columns: Collection[str]) -> dict[str, Names]:
    """Such as order_year, order_month and order_day, under the name order_date."""
    by_date: dict[str, dict[str, str]] = defaultdict(dict)
    for column in filter(may_reveal, columns):
        if len(units := UNITS.keys() & words(column)) == 1:
            rest = (word for word in words(column) if word not in (*units, "date", "of"))
            by_date["_".join((*rest, "date"))][units.pop()] = column
    whole = {date: parts for date, parts in by_date.items() if len(parts) == len(UNITS)}
    return {date: tuple(parts[unit] for unit in UNITS) for date, parts in whole.items()}
