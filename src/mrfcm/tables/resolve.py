"""Fill in what a schema leaves open, so that any later data is read in the same way."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.errors import SchemaError
from mrfcm.tables.binding import Tables, bound, columns_of, parent_of
from mrfcm.tables.discovery.finding import with_keys
from mrfcm.tables.encoding import proven_mark
from mrfcm.tables.links import check_unique
from mrfcm.tables.names import split_name, words
from mrfcm.tables.raw import RawTable
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import ROLES, Schema, TableSchema
from mrfcm.tables.target import task_of

# In a table this short that others point at, the column that names each row is a category.
MOST_LOOKUP_ROWS = 100


def resolve(declared: Schema, tables: Tables, stated: Schema) -> Schema:
    """Infer keys, roles, formats and the task. `stated` is what the source itself declares."""
    schema = with_keys(bound(declared, tables, stated), tables, stated)
    columns = columns_of(tables)
    target = split_name(schema.target, columns, must_exist=False) if schema.target else ("", "")
    linked: dict[str, set[str]] = {name: set() for name in schema.tables}
    parents = set()
    for name, table in schema.tables.items():
        if table.key:
            check_unique(name, table.key, tables[name])
        for key in table.foreign_keys or ():
            parent, to = parent_of(key, columns)
            linked[name].update(key.columns)
            linked[parent].update(to)
            parents.add(parent)
    sections = {}
    for name, table in schema.tables.items():
        label = target[1] if name == target[0] else None
        if (label in linked[name] and label in table.key) or table.key == (label,):
            raise SchemaError(f"{schema.target} is the table's key, so it cannot be the target.")
        is_lookup = name in parents and label is None and tables[name].size <= MOST_LOOKUP_ROWS
        sections[name] = _with_roles(tables[name], table, linked[name], label, is_lookup)
    result = replace(schema, tables=_with_formats(sections, tables))
    name, label = target
    if name and label in columns[name]:
        reading = replace(schema.tables[name], missing=sections[name].missing)
        result = replace(result, task=schema.task or task_of(name, label, tables[name], reading))
        result = _without_target_links(result, name, label)
    return result


def _without_target_links(schema: Schema, name: str, label: str) -> Schema:
    """A target that is a foreign key would give itself away through its parent's columns."""
    keys = schema.tables[name].foreign_keys or ()
    kept = tuple(key for key in keys if label not in key.columns)
    return schema.with_table(name, replace(schema.tables[name], foreign_keys=kept))


def _with_roles(
    raw: RawTable, table: TableSchema, linked: Collection[str], label: str | None, is_lookup: bool
) -> TableSchema:
    roles = {column: role for role in ROLES for column in getattr(table, role) or ()}
    if isinstance(table.date_format, dict):
        roles = dict.fromkeys(table.date_format, "dates") | roles
    if table.time_column is not None:
        roles[table.time_column] = "dates"
    unused = {*(table.ignore or ()), label}
    keys = {*linked, *table.key}
    # A date or a category inside a composite key says something of its own: (paper, word).
    telling = [c for c in table.key if len(table.key) > 1 and c not in linked]
    telling += [
        c for c in keys if raw.columns[c].key.labels is not None or raw.columns[c].key.is_time
    ]
    open_columns = [
        column
        for column in raw.columns
        if column not in roles
        and column not in unused
        and (column not in keys or column in telling)
    ]
    found = raw.each(lambda c: role_of(c, raw.columns[c].without(table.missing)), open_columns)
    for column, role in zip(open_columns, found, strict=True):
        is_own = len(table.key) > 1 and column not in linked
        if column not in keys or role == "dates" or (role == "categorical" and is_own):
            roles[column] = role
    if is_lookup:
        roles.update(dict.fromkeys(_row_names(raw, roles, open_columns), "categorical"))
    lists = {
        role: tuple(c for c in raw.columns if roles.get(c) == role and c not in unused)
        for role in ROLES
    }
    table = replace(table, ignore=table.ignore or (), **lists)
    if table.missing is None and _writes_na(raw, table):
        table = replace(table, missing=("NA",))
    return table


def _row_names(raw: RawTable, roles: Mapping[str, str], inferred: Collection[str]) -> list[str]:
    """Pick the one text column that names the rows, such as genre.name."""
    texts = [c for c in sorted(inferred) if roles.get(c) == "text" and raw.columns[c].is_text]
    named = [c for c in texts if words(c)[-1:] in (("name",), ("label",), ("title",))]
    chosen = named if len(named) == 1 else texts if len(texts) == 1 else []
    return [c for c in chosen if raw.columns[c].given.null_count < raw.size]


def _writes_na(raw: RawTable, table: TableSchema) -> bool:
    """Where NA stands among a table's numbers, it is no category of that table either."""
    return any(
        cells.is_text
        and np.isnan(cells.numbers().values).sum() > cells.given.null_count
        and pc.any(pc.equal(cells.plain, "NA")).as_py()
        for cells in (raw.columns[column] for column in table.numeric or ())
    )


def _with_formats(sections: Mapping[str, TableSchema], tables: Tables) -> dict[str, TableSchema]:
    """Pin decimal marks and date formats, which one new row could not show."""
    formats = {name: _date_formats(tables[name], table) for name, table in sections.items()}
    _share_one_clock(sections, tables, formats)
    result = {}
    for name, table in sections.items():
        raw = tables[name]
        mark = table.decimal or proven_mark(raw, table)
        if (
            mark == "."
            and not table.decimal
            and raw.separator != ";"
            and not _has_commas(raw, table)
        ):
            mark = None
        result[name] = replace(table, decimal=mark, date_format=formats[name] or None)
    return result


def _has_commas(raw: RawTable, table: TableSchema) -> bool:
    columns = (raw.columns[column] for column in table.numeric or ())
    return any(
        cells.is_text and pc.any(pc.match_substring(cells.sample.plain, ",")).as_py()
        for cells in columns
    )


def _date_formats(raw: RawTable, table: TableSchema) -> dict[str, str]:
    read = {
        column: raw.columns[column].without(table.missing).times(table.format_of(column))
        for column in table.dates or ()
    }
    # One table is written in one way: a column that shows its order settles the others.
    shown = {parsed.style for parsed in read.values()} & {"dmy", "mdy"}
    usual = shown.pop() if len(shown) == 1 else None
    formats = {
        column: parsed.style
        or table.format_of(column)
        or (usual if parsed.doubt is not None else None)
        for column, parsed in read.items()
    }
    return {column: style for column, style in formats.items() if style}


def _share_one_clock(
    sections: Mapping[str, TableSchema], tables: Tables, formats: Mapping[str, dict[str, str]]
) -> None:
    """Times are compared across tables, so if one is a plain counter, all of them must be."""
    times = [
        (name, column)
        for name, table in sections.items()
        if (column := table.time_column) and not table.format_of(column) and tables[name].size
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
