"""Dates and times as people write them, turned into seconds since 1970 in UTC."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Floats
from mrfcm.cells.numbers import (
    LONG_COLUMN,
    CellError,
    Locate,
    Parsed,
    by_position,
    cast_chunks,
    parse_distinct,
    refuse_failed,
)
from mrfcm.cells.text import as_text, flags, is_missing, matches
from mrfcm.cells.zones import offsets_of_zones

DAY = 86_400.0
INSTANT = 0.001  # seconds: less than lies between any two times that are told apart
YEAR = 365 * DAY
CENTURY = 36_525 * DAY
ORDERS = ("dmy", "mdy", "ymd")
FIRST_YEAR_OF_1900S = 50  # of two-digit years: 49 is 2049 and 50 is 1950
MAX_SAMPLE = 2_000  # different cells, on which the order of day, month and year is chosen
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
JULIAN_OF_1970 = 2_440_587.5  # Julian days begin at noon
COUNTED = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: str(number) for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)
}
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"^(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3"),
    (r"^(\d{4})[-/](\d\d)$", r"\1-\2-01"),
    (r"^([a-z]{3,9})[- ](\d{4})$", r"\2-\1-01"),
    (r"^(\d\d?)([a-z]{3})(\d\d)", r"\1-\2-\3"),
    (r"^([a-z]{3}) +(\d\d?) (\d\d:.*) (\d{4})$", r"\1 \2 \4 \3"),  # as C and Java print them
    (r"(:\d\d\S* ?(?:gmt)?[-+]\d\d:?\d\d|\dz) ?(?:\[.+\]|\(.+\)| [a-z]{3,5})$", r"\1"),
    (r"(\d{4}|[-/]\d\d)(?: at |[- ])(\d\d?)[.:](\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # Oracle, Db2
    (r" at ", " "),
    (r"^(\d{4}|\d\d)(\d\d)(\d\d)($|[ t])", r"\1_\2_\3\4"),
    (r"t(\d\d)(\d\d)(\d\d)", r"t\1:\2:\3"),
)
_OFFSET = r"(?P<side>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?"
_PARTS = (
    r"^(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-/._ ]) ?(?P<b>\d{1,2}|[a-z]{3,9})[-/._, ]{1,2}"
    r"(?P<c>\d{1,4})(?:(?:t|,? +|:)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m\b)? ?(?P<zone>[a-z][a-z_/]*)?"
    rf" ?(?:{_OFFSET})?)?$"
)


def to_times(
    cells: Iterable[object], where: Locate = by_position, order: str | None = None
) -> Floats:
    """Read cells as seconds since 1970 in UTC, with NaN where one is missing.

    `order` ("dmy", "mdy" or "ymd") is needed only where the cells fit more than one.

    >>> to_times(["2 Jan 1970", "1970-01-01T01:00+01:00"]).tolist()
    [86400.0, 0.0]
    """
    text = as_text(cells)
    parsed = parse_times(text, order)
    refuse_failed(text, parsed, where, "is not a date.")
    if parsed.doubt is not None:
        problem = "may have the day or the month first. Write dates like 2024-01-31."
        raise CellError.at(text, parsed.doubt, where, problem)
    return parsed.values


def seconds_of(cells: pa.ChunkedArray) -> Floats:
    """Convert typed dates. Times without a zone are taken as UTC."""
    if not pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    ticks = cells.cast(pa.int64())
    per_second = _PER_SECOND[cells.type.unit]
    if per_second > 10**6:
        # Nanoseconds overflow a float's 53 bits, and one instant must be one number in any unit.
        ticks, per_second = pc.divide(ticks, 1000), 10**6
    return np.asarray(ticks.to_numpy() / per_second)


def parse_times(cells: pa.ChunkedArray, order: str | None = None) -> Parsed:
    """Read a column of text. `order` says where day, month and year stand in 01/02/03."""
    for zone in (None, "UTC"):
        standard = cast_chunks(cells, pa.timestamp("us", zone))
        if standard is not None:
            ends = parse_distinct(pc.utf8_slice_codeunits(cells, -6), _offsets) if zone else None
            return Parsed(seconds_of(standard), offsets=_unless_zero(ends.values) if ends else None)
    parse = partial(_parse, order=order)
    return (len(cells) > LONG_COLUMN and _parse_apart(cells, parse)) or parse_distinct(cells, parse)


def _parse_apart(cells: pa.ChunkedArray, parse: Callable[[pa.Array], Parsed]) -> Parsed | None:
    """Moments seldom repeat, but their dates and their times of day do: parse those apart."""
    halves = pc.split_pattern(cells, " ", max_splits=1)
    # A region's offset depends on the date.
    if pc.min(pc.list_value_length(halves)).as_py() != 2 or _names_regions(cells):
        return None
    dates = parse_distinct(pc.list_element(halves, 0), parse)
    if dates.failed is not None:
        return None
    clocks = parse_distinct(
        pc.list_element(halves, 1),
        lambda clocks: parse(pc.utf8_replace_slice(clocks, 0, 0, "1970-01-01 ")),
    )
    if clocks.failed is not None:
        return None
    return replace(dates, values=dates.values + clocks.values, offsets=clocks.offsets)


def _names_regions(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, "[a-z]/[A-Z]")).as_py())


def _offsets(ends: pa.Array) -> Parsed:
    """Read the offset from the last characters of standard times."""
    found = pc.extract_regex(ends, _OFFSET + "$")
    return Parsed(_written_offsets(pa.table(found.flatten(), names=found.type.names)))


def _unless_zero(offsets: Floats) -> Floats | None:
    return offsets if offsets.any() else None


def typed_times(cells: pa.ChunkedArray) -> Parsed:
    """Read a column of dates or timestamps, with the offsets of its zone."""
    seconds = seconds_of(cells)
    if getattr(cells.type, "tz", None) in (None, "UTC"):
        return Parsed(seconds)
    ahead = np.nan_to_num(np.round(seconds_of(pc.local_timestamp(cells)) - seconds))
    return Parsed(seconds, offsets=_unless_zero(ahead))


def in_century(parsed: Parsed, first_year: int) -> Floats:
    """Move the dates with two-digit years into the hundred years from `first_year`."""
    if parsed.short_years is None:
        return parsed.values
    centuries = np.floor((years_of(parsed.values) - first_year) / 100)
    return np.where(parsed.short_years, parsed.values - centuries * CENTURY, parsed.values)


def years_of(seconds: Floats) -> Floats:
    years = np.nan_to_num(seconds).astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970
    return np.where(np.isnan(seconds), np.nan, years)


def times_of_numbers(numbers: Floats, style: str) -> Floats:
    """Read numbers as 2024, 202401, 20240131 or a count of some unit. NaN where they cannot be."""
    if style == "year":
        year = np.floor(numbers)
        return _midnight(year, 1.0, 1.0) + (numbers - year) * YEAR
    if style == "ymd":
        return _year_first(numbers)
    if style in ORDERS:
        is_long = numbers > 999_999
        front, year = np.divmod(numbers, np.where(is_long, 10_000, 100))
        first, second = np.divmod(front, 100)
        year = np.where(is_long & ((year < 1900) | (year > 2100)), np.nan, _full_year(year))
        return _midnight(year, *((second, first) if style == "dmy" else (first, second)))
    if style == "ym":
        return _midnight(*np.divmod(numbers, 100), 1.0)
    if style == "serial":
        return np.asarray(np.round((numbers - SERIAL_OF_1970) * DAY))
    if style == "julian":  # Whole numbers name days, and not their noons.
        start = JULIAN_OF_1970 + (0 if (numbers % 1 > 0).any() else 0.5)
        return np.asarray(np.round((numbers - start) * DAY))
    return numbers * (DAY if style == "days" else COUNTED[style])


def _year_first(numbers: Floats) -> Floats:
    """Read 240131 and 20240131, and the same with hhmm or hhmmss after eight digits."""
    dates, clock = numbers, np.zeros(1)
    if (numbers > 1e11).any():
        whole = numbers * np.where(numbers > 1e13, 1, np.where(numbers > 1e11, 100, 1e6))
        dates, rest = np.divmod(whole, 1e6)
        hour, minute, second = rest // 10_000, rest // 100 % 100, rest % 100
        valid = (hour < 24) & (minute < 60) & (second < 61)
        clock = np.where(valid, hour * 3600 + minute * 60 + second, np.nan)
    year, rest = np.divmod(dates, 10_000)
    return _midnight(_full_year(year), *np.divmod(rest, 100)) + clock


def parse_numbered_times(numbers: Floats, style: str | None) -> Parsed:
    """Read numbers by `style` or, without one, by their range.

    An order of day and month may have been stated for the table's other columns.
    """
    if style in ORDERS[:2] and not _all_fit(numbers, style):
        style = style if style_of_numbers(numbers) in ORDERS[:2] else None
    best, *rivals = [style] if style else _styles(numbers)
    values = times_of_numbers(numbers, best)
    failed = ~np.isfinite(values) & ~np.isnan(numbers)
    doubt = _first_difference(values, (times_of_numbers(numbers, each) for each in rivals))
    short = numbers <= 999_999 if best in ORDERS and (numbers <= 999_999).any() else None
    proven = best if doubt is None else None
    return Parsed(values, failed if failed.any() else None, proven, doubt, short_years=short)


def style_of_numbers(numbers: Floats) -> str:
    """Tell from their range how numbers that are known to be times count time."""
    return _styles(numbers)[0]


def _styles(numbers: Floats) -> list[str]:
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if 1500 <= low <= high <= 2200:
        return ["year"]
    if 15_000 <= low <= high <= 60_000:
        return ["serial"]
    if 190_001 <= low <= high <= 210_012 and _all_fit(numbers, "ym"):
        return ["ym"]
    if 2_415_020 <= low <= high <= 2_488_070:
        return ["julian"]
    spans = (100_101, 991_231), (15_000_101, 99_991_231), (19e10, 21e10), (19e12, 21e12)
    may_be_ymd = any(first <= low <= high <= last for first, last in spans)
    orders = ["ymd"] if may_be_ymd and _all_fit(numbers, "ymd") else []
    if 10_100 <= low <= high <= 311_299 or 1_011_900 <= low <= high <= 31_122_100:
        fitting = [order for order in ORDERS[:2] if _all_fit(numbers, order)]
        if orders and fitting and high <= 999_999:
            fitting = _plausible({o: times_of_numbers(numbers, o) for o in (*orders, *fitting)})
        orders = ["ymd"] if orders and (not fitting or "ymd" in fitting) else fitting
    counted = [style for style, unit in COUNTED.items() if high * unit > 1e8]
    return orders or counted[-1:] or ["days"]


def _all_fit(numbers: Floats, style: str) -> bool:
    fits = (
        np.isnan(times_of_numbers(part, style)) == np.isnan(part)
        for part in (numbers[:64], numbers)
    )
    return all(each.all() for each in fits)


def _first_difference(values: Floats, others: Iterable[Floats]) -> int | None:
    differs = (np.flatnonzero(np.abs(each - values) > 0) for each in others)
    return next((int(rows[0]) for rows in differs if len(rows)), None)


def _parse(cells: pa.Array, order: str | None) -> Parsed:
    parts, missing = _split(cells), is_missing(cells)
    orders = [str(order)] if order in ORDERS else _fitting_orders(parts, MAX_SAMPLE)
    days = _midnights(parts, orders[0])
    is_settled = len(orders) == 1 and not (np.isnan(days) & ~missing).any()
    if not is_settled and order not in ORDERS and len(cells) > MAX_SAMPLE:
        # The one cell that shows the order may be outside the sample.
        orders = _fitting_orders(parts, len(cells))
        days = _midnights(parts, orders[0])
    best, *rivals = orders
    doubt = _first_difference(days, (_midnights(parts, each) for each in rivals))
    proven = best if not rivals and _is_open(parts).any() else None
    written = days + _clock(parts)
    offsets = _written_offsets(parts) + offsets_of_zones(parts["zone"], written)
    values = written - offsets
    short = ~(matches(parts["a"], r"\d{4}") | matches(parts["c"], r"\d{4}") | np.isnan(values))
    return Parsed(
        values,
        np.isnan(values) & ~missing,
        proven,
        doubt,
        offsets=_unless_zero(np.nan_to_num(offsets)),
        short_years=short if short.any() else None,
    )


def _split(cells: pa.Array) -> pa.Table:
    """Find the parts of each cell, as text. They are null where it looks like no date."""
    text = pc.replace_substring(pc.utf8_lower(cells), "\u202f", " ")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _PARTS)
    return pa.table([each.cast(pa.string()) for each in found.flatten()], names=found.type.names)


def _fitting_orders(parts: pa.Table, sample_size: int) -> list[str]:
    """The orders of day, month and year that read the most cells of an evenly spaced sample."""
    is_open = _is_open(parts)
    if not is_open.any():
        return [ORDERS[0]]  # Every cell shows its own.
    sample = parts.take(np.arange(0, len(parts), -(-len(parts) // sample_size)))
    readings = {order: _midnights(sample, order) for order in ORDERS}
    read = {order: np.count_nonzero(~np.isnan(days)) for order, days in readings.items()}
    orders = _plausible({o: readings[o] for o in ORDERS if read[o] == max(read.values())})
    if orders[0] == "dmy" and not matches(parts["mark"], "[^.]")[is_open].any():
        return ["dmy"]  # Those who write 01.02.2020 put the day first.
    return orders


def _plausible(readings: dict[str, Floats]) -> list[str]:
    """31/01/20 could be in 2031, but days taken for years scatter many dates over three decades."""
    spans = {
        order: float(np.ptp(known))
        for order, days in readings.items()
        if len(known := np.unique(days[~np.isnan(days)])) >= 10
    }
    if "ymd" not in spans:
        return list(readings)
    return [
        order for order, span in spans.items() if span < max(20 * YEAR, 3 * min(spans.values()))
    ]


def _own_orders(parts: pa.Table) -> dict[str, Bools]:
    """The cells that show their order, by a full year in front or by the name of a month."""
    return {
        "ymd": matches(parts["a"], r"\d{4}") | matches(parts["mark"], "_"),
        "mdy": matches(parts["a"], "[a-z]+"),
        "dmy": matches(parts["b"], "[a-z]+"),
    }


def _is_open(parts: pa.Table) -> Bools:
    shown = np.any(list(_own_orders(parts).values()), axis=0)
    return np.asarray(flags(pc.is_valid(parts["a"])) & ~shown)


def _midnights(parts: pa.Table, order: str) -> Floats:
    """Convert each cell's date, in `order` unless it shows its own. NaN where there is none."""
    own = _own_orders(parts)
    shown = pc.make_struct(*own.values())
    year, month, day = (
        pc.case_when(shown, *(parts["abc"[each.index(unit)]] for each in (*own, order)))
        for unit in "ymd"
    )
    century = pc.if_else(pc.less(year, str(FIRST_YEAR_OF_1900S)), "20", "19")
    year = pc.if_else(matches(year, r"\d\d"), pc.binary_join_element_wise(century, year, ""), year)
    names, numbers = pa.array(list(_MONTH_NUMBERS)), pa.array(list(_MONTH_NUMBERS.values()))
    month = pc.coalesce(numbers.take(pc.index_in(month, names)), month)
    text = pc.binary_join_element_wise(year, month, day, "-")
    dates = pc.strptime(text, "%Y-%m-%d", "s", error_is_null=True)
    # strptime takes 30 February for a day in March, and 123 for a year.
    exists = flags(pc.equal(pc.day(dates).cast(pa.string()), pc.utf8_ltrim(day, "0")))
    return np.where(exists & matches(year, r"\d{4}"), seconds_of(dates), np.nan)


def _clock(parts: pa.Table) -> Floats:
    """Seconds from midnight. strptime reads neither fractions of a second nor 24:00."""
    hour, minute, second = (_number(parts[name]) for name in ("hour", "minute", "second"))
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    half = matches(parts["half"], "[ap]m")
    hour = np.where(half, hour % 12 + 12 * matches(parts["half"], "pm"), hour)
    return np.where(valid, hour * 3600 + minute * 60 + second, np.nan)


def _written_offsets(parts: pa.Table) -> Floats:
    seconds = _number(parts["zone_hour"]) * 3600 + _number(parts["zone_minute"]) * 60
    return np.where(matches(parts["side"], "-"), -seconds, seconds)


def _number(part: pa.ChunkedArray) -> Floats:
    """Read digits, or else 0."""
    digits = pc.utf8_lpad(pc.replace_substring(pc.fill_null(part, ""), ",", "."), 1, "0")
    return np.asarray(digits.cast(pa.float64()).to_numpy())


def _full_year(year: Floats) -> Floats:
    return np.where(
        year < FIRST_YEAR_OF_1900S, year + 2000, np.where(year < 100, year + 1900, year)
    )


def _midnight(year: Floats, month: Floats | float, day: Floats | float) -> Floats:
    """Give the start of each date, or NaN where there is no such date."""
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    valid &= (month + day) % 1 == 0
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("M8[M]")
    first, after = (each.astype("M8[D]").astype(np.int64) for each in (months, months + 1))
    return np.where(valid & (day <= after - first), (first + day - 1) * DAY, np.nan)
