"""Find a table's time column, and read it."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import parse_times, seconds_of, times_of_numbers, to_times
from mrfcm.cells.numbers import CellError, parse_numbers, to_numbers
from mrfcm.cells.sheet import UNNAMED
from mrfcm.cells.text import as_text, is_text
from mrfcm.errors import DataError, setting
from mrfcm.maps.series.counting import Count, count_of, may_be_years, unpacked
from mrfcm.progress import notes

_WORDS = (
    r"(time[ _]?(step|stamp|point)?|date[ _]?(time)?|year|yr|quarter|month|week|day|hour|minute"
    r"|period|step|tick|iteration|jahr|datum|zeit|année|annee|año|ano|anno|fecha)s?"
)
# Such as "Year", "time (s)" or "time_step", but not "travel time", which may well be a concept.
_TIME = re.compile(rf"{_WORDS}( ?[(\[].*)?", re.IGNORECASE)
# These are the time only if they count in even steps: "T" may be a temperature.
_ROW_NUMBER = re.compile(rf"index|row|{UNNAMED}:? \d+", re.IGNORECASE)
_COUNTER = re.compile(rf"t|k|{_ROW_NUMBER.pattern}", re.IGNORECASE)
UNNAMED_INDEX = "the index 1"
_ABOUT_TIME = re.compile(rf"(.*[ _])?{_WORDS}([ _].*)?", re.IGNORECASE)
_QUARTER = re.compile(r"(\d{4})[ -]?Q([1-4])|Q([1-4])[ -]?(\d{4})", re.IGNORECASE)
# Such as "FY2019", "week 3" or "2019/20".
_NUMBERED = re.compile(r"([^\W\d_]+[ _]?)(\d+)|()(\d{4})[/\u2013-](?:\d\d){1,2}")
# Such as "2020-W05" or "2015M01".
_PART_OF_YEAR = re.compile(r"(\d{4})[ _-]?[^\W\d_]{1,2}[ _]?(\d\d?)")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
CALENDARS = (("year", "quarter"), ("year", "month"), ("year", "month", "day"))


def may_be_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name) or _COUNTER.fullmatch(name) or _ABOUT_TIME.fullmatch(name))


def numbers_rows(table: pa.Table, name: str) -> bool:
    """Whether a column only numbers the rows, as an index that was saved with them does."""
    return bool(_ROW_NUMBER.fullmatch(name)) and _is_counter(table, name)


def time_columns(
    table: pa.Table, names: list[str], index: Sequence[str], groups: Ints, place: str
) -> list[str]:
    """Dates come first, then a column named for time, then one that counts, then row numbers.

    `groups` are the series that the table's labels tell apart.
    """
    dated = [name for name in names if _holds_dates(table[name])]
    named = [name for name in names if _TIME.fullmatch(name) and not _holds_states(table[name])]
    if dated:
        return dated[:1] + [name for name in named if name not in dated[:1]]
    if len(named) > 1:
        lowered = {name.lower(): name for name in named}
        for parts in CALENDARS:
            if lowered.keys() == set(parts):
                return [lowered[part] for part in parts]
        raise _either(named[0], named[1], place)
    if named:
        return named
    counters = [name for name in names if _is_counter(table, name)]
    rows = [name for name in counters if _ROW_NUMBER.fullmatch(name) or name == UNNAMED_INDEX]
    if likely := [name for name in counters if name not in rows]:
        return likely[:1]
    labels = [name for name in index[-1:] if name in names and not is_text(table[name].type)]
    if labels and labels != [UNNAMED_INDEX]:
        return labels
    others = [name for name in names if name not in (*rows, UNNAMED_INDEX)]
    # A table's only column is its concept, however it moves.
    alone = table.num_columns - (len(names) - len(others)) < 2
    return (([] if alone else _by_values(table, others, groups, place)) or rows or labels)[:1]


def _by_values(table: pa.Table, names: list[str], groups: Ints, place: str) -> list[str]:
    """The column that counts. A doubtful one matters only if it would change the rows' order."""
    counts = {name: count for name in names if (count := _count_in(table, name, groups))}
    sure = [name for name, count in counts.items() if count.sure]
    for name in sure[1:]:
        if counts[name].direction != counts[sure[0]].direction:
            raise _either(sure[0], name, place)
    if sure and not _may_run_down(table, sure[0], counts[sure[0]]):
        order = ("in no order", "oldest first", "newest first")[counts[sure[0]].direction]
        message = (
            "%s: %r counts in even steps, so it is the time (%s). If it is a concept, give %s."
        )
        notes.info(message, place, sure[0], order, setting("time", False))
        return sure[:1]
    for name in (name for name, count in counts.items() if count.direction != 1):
        raise DataError(
            f"{place}: {name!r} may be the time, and then the rows are not oldest first. "
            f"If it is, give {setting('time', name)}. If it is a concept, give "
            f"{setting('time', False)}."
        )
    return []


def _may_run_down(table: pa.Table, name: str, count: Count) -> bool:
    """A stock or a countdown falls as evenly as a clock whose newest row is first."""
    is_plain = not np.isnan(_numbers_in(table[name])).all()
    return count.direction < 0 and is_plain and not count.is_dated


def _count_in(table: pa.Table, name: str, groups: Ints) -> Count | None:
    try:
        return count_of(_read_count(table, name, ""), groups)
    except CellError:
        return None


def _either(first: str, second: str, place: str) -> DataError:
    return DataError(
        f"{place}: {first!r} and {second!r} could each be the time. "
        f"Name the right one, as in {setting('time', first)}."
    )


def index_is_time(labels: Floats) -> bool:
    """An index of whole numbers with no name may only be the row numbers from before a sort."""
    if may_be_years(labels).all():
        return True
    moves = np.diff(labels)
    in_order = (moves > 0).all() or len(np.unique(labels)) < len(labels)
    return bool(in_order and (np.mean(moves == 1) >= 0.5 or (len(moves) > 1 and _counts(labels))))


def _holds_dates(column: pa.ChunkedArray) -> bool:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return True
    sample = column.slice(0, 20)
    if not is_text(column.type) or parse_numbers(as_text(sample)).failed is None:
        return False
    return parse_times(as_text(sample)).failed is None or _quarters(sample) is not None


def _holds_states(column: pa.ChunkedArray) -> bool:
    """A concept may be called "Time" too. Fractions are a clock only if they count evenly."""
    values = _numbers_in(column)
    if not (np.nanmax(np.abs(values), initial=0) <= 1 and (values % 1 > 0).any()):
        return False
    distinct = np.unique(values)
    if len(distinct) == 2:
        return not _counts(np.union1d(distinct, [0]))
    return not (_counts(values) or _counts(distinct))


def _is_counter(table: pa.Table, name: str) -> bool:
    """It counts evenly under a likely name, or counts years under any name."""
    column = table[name]
    if not may_be_time(name) and not may_be_years(_numbers_in(column[:1])).any():
        return False
    values = _numbers_in(column)
    if len(values) < 3:
        # Any two values are one even step.
        return bool(_COUNTER.fullmatch(name)) and values.tolist() in ([0, 1], [1, 2])
    if _COUNTER.fullmatch(name):
        return _counts(values)
    are_years = may_be_years(values).all() and _usual_move(values) == 1
    # Such a name is not enough to turn the rows round: "days left" falls.
    is_named = may_be_time(name) and (np.median(np.diff(values)) > 0 or may_be_years(values).all())
    return bool((is_named or are_years) and _counts(values, 0.75))


def _numbers_in(column: pa.ChunkedArray) -> Floats:
    return parse_numbers(as_text(column)).values


def _usual_move(values: Floats) -> float:
    return abs(float(np.median(np.diff(values))))


def _counts(values: Floats, share: float = 0.5) -> bool:
    """Whether this share of the moves are one and the same step."""
    moves = np.diff(values)
    if not len(moves) or not _usual_move(values):
        return False
    return bool(np.isclose(moves, np.median(moves), rtol=1e-3).mean() >= share)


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
        counted = _quarters(column)
        times = to_times(column, _where(place, name)) if counted is None else counted
    else:
        year, *parts = (_read_count(table, each, place) for each in names)
        if len(parts) == 2:
            times = times_of_numbers(year * 10_000 + parts[0] * 100 + parts[1], "ymd")
        elif parts:
            times = year * (12 if names[1].lower() == "month" else 4) + parts[0]
        else:
            times = unpacked(year)
    for row in np.flatnonzero(np.isnan(times)):
        raise DataError(f"{_where(place, name)(int(row))} is empty. Give every row a time.")
    return times


def _read_count(table: pa.Table, name: str, place: str) -> Floats:
    """Read numbers, the names of months, or labels such as "week 3" and "2020-W05"."""
    if is_text(table[name].type) or pa.types.is_dictionary(table[name].type):
        is_number = parse_numbers(as_text(table[name][:1])).failed is None
        if is_number:
            return read_numbers(table, name, place)
        cells = [str(cell).strip().lower() for cell in table[name].to_pylist()]
        parts = [each for each in map(_PART_OF_YEAR.fullmatch, cells) if each]
        if len(parts) == len(cells):
            return np.array([100 * int(each[1]) + int(each[2]) for each in parts], float)
        if all(cell[:3] in MONTHS and cell.rstrip(".").isalpha() for cell in cells):
            return np.array([MONTHS.index(cell[:3]) + 1 for cell in cells], float)
        found = [each for each in map(_NUMBERED.fullmatch, cells) if each]
        if len(found) == len(cells) and len({each[1] for each in found}) == 1:
            return np.array([each[2] or each[4] for each in found], float)
    return read_numbers(table, name, place)


def _quarters(column: pa.ChunkedArray) -> Floats | None:
    """Count labels such as 2024-Q1, if all the cells are such."""
    found = [_QUARTER.fullmatch(str(cell).strip()) for cell in column.to_pylist()]
    counts = [4 * int(each[1] or each[4]) + int(each[2] or each[3]) for each in found if each]
    return np.array(counts, float) if len(counts) == len(found) else None


def _where(place: str, name: str) -> Callable[[int], str]:
    return lambda row: f"{place}, column {name!r}, row {row + 1}"
