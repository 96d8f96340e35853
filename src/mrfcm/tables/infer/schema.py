"""Fill in what a schema leaves open, so that any later data is read in the same way."""

from collections.abc import Collection, Mapping
from typing import Any, cast

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.errors import SchemaError
from mrfcm.progress import notes
from mrfcm.tables.encoding import proven_mark, task_of
from mrfcm.tables.infer.keys import with_keys
from mrfcm.tables.infer.times import with_hidden_times
from mrfcm.tables.infer.writing import with_writing
from mrfcm.tables.links import check_key
from mrfcm.tables.names import split_name, words
from mrfcm.tables.raw import RawTable
from mrfcm.tables.roles import (
    holds_contacts,
    is_date_key,
    is_identifier,
    is_personal,
    is_row_number,
    is_serial_number,
    role_of,
)
from mrfcm.tables.schema import (
    EVERY_COLUMN,
    ROLES,
    DateFormat,
    Decimal,
    Schema,
    TableSchema,
    all_missing,
    as_names,
    by_column,
)
from mrfcm.tables.schema_edits import Columns, Tables, bound, columns_of, parent_of, without_columns

Formats = dict[str, DateFormat]

# In a table this short that others point at, the column that names each row is a category.
MAX_LOOKUP_ROWS = 100
_ROLE_OF = {"number": "numeric", "date": "dates", "truth": "categorical"}  # of a derived column


def with_formats(sections: Mapping[str, TableSchema], tables: Tables) -> dict[str, TableSchema]:
    formats = {name: _date_formats(tables[name], table) for name, table in sections.items()}
    _share_one_clock(sections, tables, formats)
    return {
        name: with_writing(
            tables[name],
            replace(
                table, decimal=_decimal(tables[name], table), date_format=formats[name] or None
            ),
        )
        for name, table in sections.items()
    }


def with_gaps(raw: RawTable, table: TableSchema, label: str | None) -> TableSchema:
    """Where NA stands among a table's numbers, it is no category of that table either."""
    writes_na = EVERY_COLUMN not in by_column(table.missing) and any(
        cells.is_text
        and np.isnan(cells.numbers().values).sum() > cells.given.null_count
        and pc.any(pc.equal(cells.plain, "NA")).as_py()
        for cells in (raw.columns[column] for column in table.numeric or ())
    )
    target = raw.columns.get(label or "")
    if writes_na and target is not None and not target.holds_numbers:
        # Among several classes it may be North America, and the user is asked.
        writes_na = "NA" not in target.classes.labels or len(target.classes.labels) <= 3
        writes_na = writes_na and len(set(target.classes.labels) - {"NA"}) >= 2
    return replace(table, missing=all_missing(("NA",), table.missing)) if writes_na else table


def _decimal(raw: RawTable, table: TableSchema) -> Decimal | None:
    """A plain file's point is not recorded: it says nothing of how 1,234 was meant."""
    mark = table.decimal or cast(Decimal | None, proven_mark(raw, table))
    if mark != "." or table.decimal or raw.separator == ";":
        return mark
    columns = (raw.columns[column].sample for column in table.numeric or ())
    commas = (c.is_text and pc.any(pc.match_substring(c.plain, ",")).as_py() for c in columns)
    return mark if any(commas) else None


def _date_formats(raw: RawTable, table: TableSchema) -> Formats:
    read = {
        column: raw.columns[column].without(table.missing_in(column)).times(table.format_of(column))
        for column in table.dates or ()
    }
    # One table is written in one way: a column that shows its order settles the others.
    shown = {parsed.style for parsed in read.values()} & {"dmy", "mdy"}
    usual = shown.pop() if len(shown) == 1 else None
    formats = {c: own for c in table.types or () if c not in read and (own := table.format_of(c))}
    for column, parsed in read.items():
        style = parsed.style or table.format_of(column) or (parsed.doubt is not None and usual)
        if style:
            formats[column] = cast(DateFormat, style)
    return formats


def _share_one_clock(
    sections: Mapping[str, TableSchema], tables: Tables, formats: Mapping[str, Formats]
) -> None:
    """Times are compared across tables, so if one is a plain counter, all of them must be."""
    times = [
        (name, column)
        for name, table in sections.items()
        if (column := table.time_column)
        and not table.format_of(column)
        and tables[name].columns[column].given.null_count < tables[name].size
    ]
    counter = next((f"{n}.{c}" for n, c in times if formats[n].get(c) == "days"), None)
    for name, column in times if counter else ():
        if not tables[name].columns[column].holds_numbers:
            raise SchemaError(
                f"{counter} counts time in plain numbers, but {name}.{column} holds dates, so they "
                "cannot be compared. Set date_format for the numbers in schema.toml: days (since "
                "1970), serial, year, seconds or milliseconds."
            )
        formats[name][column] = "days"


def with_all_keys(schema: Schema, tables: Tables, stored: Tables, source_schema: Schema) -> Schema:
    """A filter can make a key unique. But it also hides the parents that other rows point at."""
    found = with_keys(schema, tables, source_schema)
    is_open = {name: table.foreign_keys is None for name, table in schema.tables.items()}
    is_filtered = any(table.where for table in schema.tables.values())
    if not (is_filtered and len(is_open) > 1 and any(is_open.values())):
        return found
    own = {n: TableSchema(ignore=t.ignore) for n, t in schema.tables.items()}
    unfiltered = with_keys(replace(schema, tables=own, target=None), stored, source_schema)
    for name, table in found.tables.items():
        taken = {c for key in table.foreign_keys or () for c in key.columns}
        taken |= {*table.inputs, *(c for c in stored[name].columns if schema.is_target(name, c))}
        more = [
            key
            for key in unfiltered.tables[name].foreign_keys or ()
            if is_open[name] and taken.isdisjoint(key.columns)
            if schema.tables[parent_of(key, columns_of(stored))[0]].where
        ]
        keys = (*(table.foreign_keys or ()), *more)
        found = found.with_table(name, replace(table, foreign_keys=keys))
    return found


def resolve(
    user_schema: Schema, tables: Tables, source_schema: Schema, stored: Tables | None = None
) -> Schema:
    """Infer keys, roles, formats and the task. The source itself declares `source_schema`.

    `stored` holds the tables as they were before their expressions were applied.
    """
    schema = bound(user_schema, tables, source_schema)
    schema = with_all_keys(schema, tables, {**tables, **(stored or {})}, source_schema)
    columns = columns_of(tables)
    entities, target = split_name(schema.target, columns, False) if schema.target else (None, "")
    linked, parents = _linked_columns(schema, columns)
    sections = {}
    for name, table in schema.tables.items():
        raw, label = tables[name], target if name == entities else None
        if table.key:
            check_key(name, table, raw, may_repeat=name != entities and name not in parents)
        if label is not None:
            table = _apart_from_target(name, table, label)
        is_lookup = name in parents and label is None and raw.size <= MAX_LOOKUP_ROWS
        roles = _roles(name, raw, table, linked[name], label, is_lookup)
        lists: dict[str, Any] = {
            role: tuple(column for column in raw.columns if roles.get(column) == role)
            for role in ROLES
        }
        sections[name] = with_gaps(raw, replace(table, ignore=table.ignore or (), **lists), label)
    sections = with_hidden_times(sections, schema.tables, tables)
    for name, table in sections.items():
        sections[name] = _without_serial_numbers(name, tables[name], table, schema.tables[name])
    task = schema.task
    if task is None and entities is not None and target in columns[entities]:
        declared_roles = replace(schema.tables[entities], missing=sections[entities].missing)
        task = task_of(entities, target, tables[entities], declared_roles)
    return replace(schema, task=task, tables=with_formats(sections, tables))


def _linked_columns(schema: Schema, columns: Columns) -> tuple[dict[str, set[str]], set[str]]:
    """Give each table's columns at either end of a link, and the tables that are pointed at."""
    linked: dict[str, set[str]] = {name: set() for name in schema.tables}
    parents = set()
    for name, table in schema.tables.items():
        for key in table.foreign_keys or ():
            parent, to = parent_of(key, columns)
            linked[name].update(key.columns)
            linked[parent].update(to)
            parents.add(parent)
    return linked, parents


def _apart_from_target(name: str, table: TableSchema, label: str) -> TableSchema:
    """A target that is a foreign key would give itself away through its parent's columns."""
    if label in table.key:
        raise SchemaError(f"{name}.{label} is its table's primary key, so it cannot be the target.")
    return without_columns(name, table, [label])


def _roles(
    name: str,
    raw: RawTable,
    table: TableSchema,
    linked: Collection[str],
    label: str | None,
    is_lookup: bool,
) -> dict[str, str]:
    """Give a role to every column but the target, those ignored, and those that are only keys."""
    roles = {column: role for role in ROLES for column in getattr(table, role) or ()}
    if isinstance(table.date_format, dict):
        roles = dict.fromkeys(table.date_format, "dates") | roles
    roles = dict.fromkeys((*(table.ordered or ()), *(table.ticks or ())), "categorical") | roles
    kinds = {c: _ROLE_OF.get((table.types or {}).get(c, "")) for c in table.derived or ()}
    roles = {
        c: kind for c, kind in kinds.items() if kind and c not in (*linked, *table.key)
    } | roles
    roles |= dict.fromkeys((*as_names(table.time_column), *table.known_dates), "dates")
    unused = {*(table.ignore or ()), label}
    unused |= {column for column in (*linked, *table.key) if roles.get(column) == "numeric"}

    def infer(column: str) -> str | None:
        cells = raw.columns[column].without(table.missing_in(column))
        if column not in linked and column not in table.key:
            return role_of(column, cells, find_codes=table.categorical is None)
        # A date in a key still tells the time, and the word of (paper, word) is a category.
        is_own_part = column not in linked and len(table.key) > 1
        if is_own_part and (role := role_of(column, cells)) in ("categorical", "dates"):
            return role
        return "dates" if is_date_key(column, cells) else None

    unstated = [column for column in raw.columns if column not in roles and column not in unused]
    inferred = {
        c: role for c, role in zip(unstated, raw.each(infer, unstated), strict=True) if role
    }
    if is_lookup:
        inferred |= dict.fromkeys(_row_names(raw, inferred), "categorical")
    return {column: role for column, role in (roles | inferred).items() if column not in unused}


def _without_serial_numbers(
    name: str, raw: RawTable, table: TableSchema, stated: TableSchema
) -> TableSchema:
    inferred = [c for c in table.numeric or () if c not in (stated.numeric or ())]
    inferred = [c for c in inferred if c not in (table.derived or ())]
    serial = [c for c in inferred if is_serial_number(c, raw.columns[c], raw.origin)]
    for column in serial:
        notes.warning(
            f"{name}.{column} numbers the rows, so it is not used. If it measures "
            f"something, list it in `numeric` under [tables.{name}] in schema.toml."
        )
    numeric = tuple(column for column in table.numeric or () if column not in serial)
    text = tuple(c for c in raw.columns if c in serial or c in (table.text or ()))
    return replace(table, numeric=numeric, text=text)


def _row_names(raw: RawTable, roles: Mapping[str, str]) -> list[str]:
    """Pick the one text column that names the rows, such as genre.name."""
    texts = [c for c, role in roles.items() if role == "text" and not is_identifier(c)]
    texts = [c for c in texts if raw.columns[c].kind in ("text", "category")]
    texts = [c for c in texts if not (is_row_number(c) or is_personal(c))]
    texts = [c for c in texts if not holds_contacts(raw.columns[c])]
    texts = [c for c in texts if len(raw.columns[c].categories.labels) > 1]
    named = [c for c in texts if words(c)[-1:] in (("name",), ("label",), ("title",))]
    return named if len(named) == 1 else texts if len(texts) == 1 else []
