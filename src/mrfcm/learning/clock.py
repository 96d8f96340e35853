"""Find a table's time column, and read it."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.layout import UNNAMED
from mrfcm.cells.numbers import parse_numbers
from mrfcm.cells.text import as_text, is_text
from mrfcm.cells.times import parse_times, seconds_of, style_of_numbers, times_of_numbers
from mrfcm.cells.values import to_numbers, to_times
from mrfcm.errors import DataError
from mrfcm.learning.timeline import gaps_in

# Such as "Year", "time (s)" or "time_step", but not "travel time", which may well be a concept.
_TIME = re.compile(
    r"(time[ _]?(step|stamp|point)?|date[ _]?(time)?|year|yr|quarter|month|week|day|hour|minute"
    r"|period|step|tick|iteration|jahr|datum|zeit|année|annee|año|ano|anno|fecha)s?( ?[(\[].*)?",
    re.IGNORECASE,
)
# These are the time only if they count in even steps: "T" may be a temperature.
_COUNTER = re.compile(rf"t|k|index|row|{UNNAMED}:? \d+", re.IGNORECASE)
_QUARTER = re.compile(r"(\d{4})[ -]?Q([1-4])|Q([1-4])[ -]?(\d{4})", re.IGNORECASE)
PARTS_OF_A_YEAR = {"quarter": 4, "month": 12}


def may_be_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name) or _COUNTER.fullmatch(name))


def time_columns(table: pa.Table, names: list[str], index: Sequence[str], place: str) -> list[str]:
    """Dates come first, then a column named for time, then a counter, then a frame's index."""
    dated = [name for name in names if _holds_dates(table[name])]
    named = [name for name in names if _TIME.fullmatch(name)]
    if dated:
        return dated[:1] + [name for name in named if name not in dated[:1]]
    if len(named) > 1:
        year, part = sorted(named[:2], key=lambda name: name.lower() != "year")
        if len(named) == 2 and year.lower() == "year" and part.lower() in PARTS_OF_A_YEAR:
            return [year, part]
        raise DataError(
            f"{place}: {named[0]!r} and {named[1]!r} could each be the time. "
            f"Name the right one with --time (time= in Python)."
        )
    counters = [name for name in names if _COUNTER.fullmatch(name) and _counts(table[name])]
    labels = [name for name in index[-1:] if name in names and not is_text(table[name].type)]
    return (named or counters or labels)[:1]


def check_even(times: Floats, name: str, place: str) -> None:
    """A concept may be called "Time" too. Its values are then neither ordered nor evenly spaced."""
    distinct = np.unique(times)
    jumbled = abs(np.sign(np.diff(times)).sum()) < len(times) / 2 - 1
    if jumbled and gaps_in(distinct, distinct == distinct[0]).mean() > 0.4:
        raise DataError(
            f"{place}: {name!r} is neither in order nor evenly spaced. If it is a concept, give "
            f"--no-time (time=False in Python). If it is the time, name it with --time (time=)."
        )


def _holds_dates(column: pa.ChunkedArray) -> bool:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return True
    sample = column.slice(0, 20)
    if not is_text(column.type) or parse_numbers(as_text(sample)).failed is None:
        return False
    return parse_times(as_text(sample)).failed is None or _quarters(sample) is not None


def _counts(column: pa.ChunkedArray) -> bool:
    moves = np.diff(parse_numbers(as_text(column)).values)
    return (
        len(moves) > 0
        and np.median(moves) != 0
        and np.isclose(moves, np.median(moves)).mean() >= 0.5
    )


def read_numbers(table: pa.Table, name: str, place: str) -> Floats:
    column, kind = table[name], table[name].type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
    semicolons = (table.schema.metadata or {}).get(b"separator") == b";"
    return to_numbers(column, _where(place, name), "," if semicolons else None)


def read_times(table: pa.Table, names: list[str], place: str) -> Floats:
    name, column = names[0], table[names[0]]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = seconds_of(column)
    elif pa.types.is_duration(column.type):
        times = column.cast(pa.int64()).to_numpy().astype(float)
    elif _holds_dates(column):
        quarters = _quarters(column)
        times = to_times(column, _where(place, name)) if quarters is None else quarters
    else:
        times = read_numbers(table, name, place)
        if len(names) == 2:
            times = times * PARTS_OF_A_YEAR[names[1].lower()] + read_numbers(table, names[1], place)
        else:
            times = _unpacked(times)
    for row in np.flatnonzero(np.isnan(times)):
        raise DataError(f"{_where(place, name)(int(row))} is empty. Give every row a time.")
    return times


def _unpacked(times: Floats) -> Floats:
    """Read 20240131 as a day and 202401 as a month, so that no new year looks like a gap."""
    years, months = np.divmod(times, 100)
    if ((years >= 1800) & (years <= 2200) & np.isin(months, range(1, 13))).all():
        return np.asarray(12 * years + months)
    is_day = (times > 1e7).all() and style_of_numbers(times) == "ymd"
    return times_of_numbers(times, "ymd") if is_day else times


def _quarters(column: pa.ChunkedArray) -> Floats | None:
    """Count labels such as 2024-Q1, if all the cells are such."""
    found = [_QUARTER.fullmatch(str(cell).strip()) for cell in column.to_pylist()]
    counts = [4 * int(each[1] or each[4]) + int(each[2] or each[3]) for each in found if each]
    return np.array(counts, float) if len(counts) == len(found) else None


def _where(place: str, name: str) -> Callable[[int], str]:
    return lambda row: f"{place}, column {name!r}, row {row + 1}"
