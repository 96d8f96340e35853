"""Times that only the other tables show to be times. Left unread, they would cut nothing off."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from mrfcm.cells.dates import COUNTED, ORDERS, YEAR, style_of_numbers, times_of_numbers
from mrfcm.errors import SchemaError, setting
from mrfcm.progress import notes
from mrfcm.tables.date_names import is_birth, may_reveal
from mrfcm.tables.infer.date_parts import joined
from mrfcm.tables.names import words
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import is_date_name, is_identifier, probe_of
from mrfcm.tables.schema import ROLES, Names, TableSchema
from mrfcm.tables.schema_edits import Tables, points_at

# Numbers are times if they all lie this near to the dates of another table.
MARGIN = 5 * YEAR
EARLIEST = 20 * YEAR  # Any amount that starts near zero would count seconds from 1970.
# Where no table holds plain dates, two that hold such numbers, all from 2000 to 2035, will do.
RECENT = (30 * YEAR, 66 * YEAR)
MIN_DISTINCT = 10

_YEAR = r"(?<!\d)(?:19|20)\d\d(?!\d)"
_LIKE_TIME = re.compile(
    rf"\W*(?:\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}[\sT_,-]+\d\d?[:.h]\d\d.{{0,30}}"  # an unknown ending
    rf"|(?:\w+\W+)?\d\d?\W+(?:de )?[^\W\d]{{3,10}}\W+(?:de )?(?:{_YEAR}|\d\d)(?:\W+\d\d?:.*)?"
    rf"|{_YEAR}\W?[QWM]\d\d?(?:-\d)?|[QW]\d\d?\W{_YEAR}|Date\(\d+.*"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W\d\d)",
    re.I,
)


@dataclass(frozen=True)
class _Span:
    table: str
    column: str
    first: float
    last: float

    def lies_near(self, other: "_Span") -> bool:
        is_inside = other.first - MARGIN <= self.first and self.last <= other.last + MARGIN
        return is_inside and self.table != other.table


def with_hidden_times(
    sections: Mapping[str, TableSchema], stated: Mapping[str, TableSchema], tables: Tables
) -> dict[str, TableSchema]:
    """Read numbers that lie among other tables' dates as dates, and refuse times that are unread.

    `sections` have every role filled in. A role that is `stated` stays.
    """
    sections = dict(sections)
    if len(sections) < 2:
        return sections
    unstated = {name: _unstated(table, stated[name]) for name, table in sections.items()}
    numbers = [
        span
        for name, columns in unstated.items()
        for column in columns
        if (span := _as_times(name, column, sections[name], tables[name].columns[column]))
    ]
    dates = list(_date_spans(sections, tables)) if numbers else []
    anchors = dates or [each for each in numbers if _is_recent(each, tables)]
    for span in numbers:
        if near := next((each for each in anchors if span.lies_near(each)), None):
            table = sections[span.table]
            roles: dict[str, Any] = {
                role: tuple(c for c in getattr(table, role) if c != span.column) for role in ROLES
            }
            roles["dates"] += (span.column,)
            sections[span.table] = replace(table, **roles)
            notes.warning(
                f"{span.table}.{span.column} is read as dates, because as such its numbers lie "
                f"among those of {near.table}.{near.column}. If it measures something, list it in "
                f"`numeric` under [tables.{span.table}] in schema.toml."
            )
    _refuse_unread(sections, unstated, tables)
    return sections


def _unstated(table: TableSchema, stated: TableSchema) -> list[str]:
    given = {column for role in ROLES for column in getattr(stated, role) or ()}
    return [c for c in (*table.inputs, *(table.text or ())) if c not in given]


def _as_times(table: str, column: str, section: TableSchema, cells: Cells) -> _Span | None:
    cells = cells.sample.without(section.missing_in(column))
    is_other = column in (section.dates or ()) or cells.kind in ("truth", "other")
    if is_other or is_identifier(column) or not cells.holds_numbers:
        return None
    numbers = cells.numbers().values
    style = style_of_numbers(numbers)
    # Digits with a zero in front, as in 050423, are taken for codes until now.
    others = ("serial", "julian", "ym", *COUNTED) if column in (section.numeric or ()) else ()
    if style not in (*ORDERS, *others):
        return None
    times = times_of_numbers(numbers, style)
    first, last = float(np.nanmin(times)), float(np.nanmax(times))
    return _Span(table, column, first, last) if first >= EARLIEST else None


def _is_recent(span: _Span, tables: Tables) -> bool:
    numbers = tables[span.table].columns[span.column].sample.numbers().values
    is_varied = len(np.unique(numbers)) >= MIN_DISTINCT
    return is_varied and RECENT[0] <= span.first and span.last <= RECENT[1]


def _date_spans(sections: Mapping[str, TableSchema], tables: Tables) -> Iterator[_Span]:
    for name, table in sections.items():
        for column in table.dates or ():
            times = tables[name].columns[column].sample.times(table.format_of(column)).values
            times = times[np.isfinite(times)]
            if len(times) and not is_birth(column):
                # A stand-in such as 9999-12-31 is no part of the range.
                first, last = np.quantile(times, [0.01, 0.99]).clip(0, RECENT[1])
                yield _Span(name, column, first, last)


def _refuse_unread(
    sections: Mapping[str, TableSchema], unstated: Mapping[str, list[str]], tables: Tables
) -> None:
    dated = {n for n, table in sections.items() if not all(map(is_birth, table.dates or ()))}
    unread = {
        name: found
        for name, table in sections.items()
        if name not in dated and table.time is None
        if (found := _unread(tables[name], [c for c in unstated[name] if may_reveal(c)]))
    }
    for name, columns in unread.items():
        if any(_are_linked(sections, name, other) for other in {*dated, *unread} - {name}):
            row = int(np.argmax(tables[name].columns[columns[0]].given.is_valid().to_numpy()))
            advice = f"Give {name} a column of dates such as 2024-01-31"
            if len(columns) > 1 and all(tables[name].columns[c].holds_numbers for c in columns):
                date = setting("derived", [f"{name}.date = {joined(columns)}"])
                advice = f"If they are parts of the date of its rows, give {date}"
            raise SchemaError(
                f"{name}.{', '.join(columns)}: {tables[name].show(columns, row)} "
                "looks like a time, but cannot be read as one, so later rows could not be hidden. "
                f"{advice} or, if its rows need no time, "
                f"set time = false under [tables.{name}] in schema.toml."
            )


def _are_linked(sections: Mapping[str, TableSchema], one: str, other: str) -> bool:
    """Whether one table points at the other, or both at a third."""

    def with_parents(name: str) -> set[str]:
        keys = sections[name].foreign_keys or ()
        return {name, *(t for t in sections if any(points_at(key, [t]) for key in keys))}

    return not with_parents(one).isdisjoint(with_parents(other))


def _unread(raw: RawTable, columns: list[str]) -> Names:
    """A column that is written like a time, or the columns that hold a date's parts."""
    for column in columns:
        cells = raw.columns[column]
        if cells.is_text and not cells.holds_numbers and (probe := probe_of(cells)):
            is_named = is_date_name(column) and not is_identifier(column)
            alike = [
                _LIKE_TIME.fullmatch(text) or (is_named and sum(map(str.isdigit, text)) >= 4)
                for text in probe
            ]
            if sum(map(bool, alike)) >= 0.9 * len(probe):
                return (column,)
    units = {c: _unit(c, raw.columns[c]) for c in raw.columns if c in columns}
    years, months = ([c for c in units if units[c] == unit] for unit in ("year", "month"))
    days = [column for column in units if units[column] == "day"]
    beside = {*pairwise(raw.columns), *pairwise(reversed(list(raw.columns)))}
    for year in years:
        for month in months:
            day = [each for each in days if (month, each) in beside or "day" in words(each)]
            if (
                "month" in words(month)
                or (year, month) in beside
                or (day and (year, day[0]) in beside)
            ):
                return (year, month, *day[:1])
    return ()


def _unit(column: str, cells: Cells) -> str:
    """Which part of a date a column could hold."""
    if cells.kind in ("truth", "other") or not cells.sample.holds_numbers:
        return "month" if words(column)[-1:] == ("month",) else ""
    numbers = cells.sample.numbers().values
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if not 1 <= low <= high <= 2100 or (numbers % 1 > 0).any():
        return ""
    if low >= 1970:
        return "year"
    if high <= 12 and ((low, high) == (1, 12) or words(column)[-1:] == ("month",)):
        return "month"
    return "day" if 28 <= high <= 31 else ""
