"""Pin how each table writes its numbers, dates and gaps, which one new row could not show."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from mrfcm.errors import SchemaError
from mrfcm.tables.binding import Tables
from mrfcm.tables.encoding import proven_mark
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import DateFormat, Decimal, TableSchema

Formats = dict[str, DateFormat]


def with_formats(sections: Mapping[str, TableSchema], tables: Tables) -> dict[str, TableSchema]:
    formats = {name: _date_formats(tables[name], table) for name, table in sections.items()}
    _share_one_clock(sections, tables, formats)
    return {
        name: replace(
            table, decimal=_decimal(tables[name], table), date_format=formats[name] or None
        )
        for name, table in sections.items()
    }


def with_gaps(raw: RawTable, table: TableSchema, label: str | None) -> TableSchema:
    """Where NA stands among a table's numbers, it is no category of that table either."""
    writes_na = table.missing is None and any(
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
    return replace(table, missing=("NA",)) if writes_na else table


def _decimal(raw: RawTable, table: TableSchema) -> Decimal | None:
    """A plain file's point is not pinned: it says nothing of how 1,234 was meant."""
    mark = table.decimal or cast(Decimal | None, proven_mark(raw, table))
    if mark != "." or table.decimal or raw.separator == ";":
        return mark
    columns = (raw.columns[column].sample for column in table.numeric or ())
    commas = (c.is_text and pc.any(pc.match_substring(c.plain, ",")).as_py() for c in columns)
    return mark if any(commas) else None


def _date_formats(raw: RawTable, table: TableSchema) -> Formats:
    read = {
        column: raw.columns[column].without(table.missing).times(table.format_of(column))
        for column in table.dates or ()
    }
    # One table is written in one way: a column that shows its order settles the others.
    shown = {parsed.style for parsed in read.values()} & {"dmy", "mdy"}
    usual = shown.pop() if len(shown) == 1 else None
    formats = {}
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
