"""Durations and times of day, turned into seconds."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Floats
from mrfcm.cells.numbers import Parsed, parse_distinct
from mrfcm.cells.text import flags, is_missing, matches

MINUTES_FIRST = "m:ss"  # the unit of a column in which 59:30 comes before 1:00:00

_AMOUNT = r"\d+(?:\.\d+)?"
_DAYS = r"(?:(?P<days>-?\d+) ?d(?:ays?)?,? ?)?"
_CLOCK = (
    rf"^{_DAYS}(?P<sign>[-+]?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?P<fraction>\.\d+)? ?(?P<half>[ap]m)?$"
)
_WORDED = (
    rf"^p?{_DAYS}t?(?:(?P<hours>{_AMOUNT}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?P<minutes>{_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?"
    rf"(?:(?P<seconds>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?$"
)
# One amount with its unit, such as 5 min, is a number.
LIKE_DURATION = re.compile(
    r"(-?\d+ days?,? )?[-+]?\d+:\d\d(:\d\d)?(\.\d+)?( ?[ap]m)?"
    r"|p(\d+d)?t[\d.hms]+|(\d+ ?[dhms][a-z]*,? ?){2,4}",
    re.I,
)


def parse_durations(cells: pa.ChunkedArray, unit: str | None = None) -> Parsed:
    """Read 1:23:45, 2:30 PM, 1 days 02:03:04, 1h 23m and PT1H23M.

    Two parts are hours and minutes, unless `unit` or the other cells show otherwise.
    """
    return parse_distinct(cells, lambda distinct: _parse(distinct, unit))


def _parse(cells: pa.Array, unit: str | None) -> Parsed:
    text = pc.utf8_lower(cells)
    clock, worded = (pc.extract_regex(text, pattern) for pattern in (_CLOCK, _WORDED))
    parts = dict(zip(clock.type.names, clock.flatten(), strict=True))
    first, second, third, fraction = (
        _amount(parts[name]) for name in ("hours", "minutes", "seconds", "fraction")
    )
    is_short, half = matches(parts["seconds"], ""), matches(parts["half"], "[ap]m")
    is_long = matches(parts["seconds"], r"\d+")
    goes_on = is_long.any() and is_short.any() and (first[is_long] > 0).all() and not half.any()
    goes_on = goes_on and (first[is_short] < 60).all() and (first[is_short] > 24).any()
    is_minutes = is_short & ((unit == MINUTES_FIRST) | goes_on | (fraction > 0))
    first = np.where(half, first % 12 + 12 * matches(parts["half"], "pm"), first)
    values = (first * 60 + second) * np.where(is_minutes, 1, 60) + third + fraction
    values = (
        np.where(matches(parts["sign"], "-"), -values, values) + _amount(parts["days"]) * 86_400
    )
    sizes = zip(worded.flatten(), (86_400, 3600, 60, 1), strict=True)
    is_worded = flags(worded.is_valid()) & matches(text, r".*\d.*")
    otherwise = np.where(is_worded, sum(_amount(part) * size for part, size in sizes), np.nan)
    values = np.where(is_short | is_long, values, otherwise)
    shown = MINUTES_FIRST if is_minutes.any() else ""
    return Parsed(values, np.isnan(values) & ~is_missing(cells), unit=shown)


def _amount(part: pa.Array) -> Floats:
    digits = pc.utf8_lpad(pc.fill_null(part, ""), 1, "0")
    return np.asarray(digits.cast(pa.float64()).to_numpy())
