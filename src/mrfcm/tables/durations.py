"""Lengths of time and single moments, as users write them."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.dates import DAY
from mrfcm.cells.text import spell
from mrfcm.errors import SettingError
from mrfcm.tables.raw import Cells

_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "year": 12}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|[a-z]+?)s?")

SpanLike = str | datetime.timedelta


@dataclass(frozen=True)
class Span:
    """A fixed length, or a number of calendar months."""

    text: str
    seconds: float = 0
    months: int = 0

    @classmethod
    def of(cls, span: SpanLike, what: str) -> "Span":
        """Read "90d", "12 weeks" or "3mo". `what` names the setting in a message.

        >>> Span.of("2w", "horizon").seconds
        1209600.0
        """
        if isinstance(span, datetime.timedelta):
            seconds = span.total_seconds()
            span = f"{seconds:f}s" if seconds % DAY else f"{span.days}d"
        found = _SPAN.fullmatch(text := str(span).strip().lower())
        count, unit = (float(found[1]), found[2]) if found else (0.0, "")
        if unit in _SECONDS:
            return cls(text, seconds=count * _SECONDS[unit])
        if unit in _MONTHS and (count * _MONTHS[unit]).is_integer():
            return cls(text, months=int(count * _MONTHS[unit]))
        raise SettingError(
            f"{what} is {span!r}. Write a number and a unit, such as 90d. "
            "The units are s, min, h, d, w, mo (whole months) and y."
        )

    @property
    def length(self) -> float:
        """In seconds, taking a month at its mean length."""
        return self.seconds + self.months * 365.25 / 12 * DAY

    def added(self, times: Floats | float, multiples: Floats | float = 1) -> Floats:
        """Move times by whole multiples of this. A month after 31 January is 28 or 29 February."""
        if not self.months:
            return np.asarray(times + self.seconds * multiples)
        days = np.floor(np.asarray(times) / DAY).astype("M8[D]")
        months = days.astype("M8[M]")
        moved = months + (self.months * np.asarray(multiples)).astype(int)
        day = np.minimum(moved + (days - months), (moved + 1).astype("M8[D]") - 1)
        return np.asarray(day.astype(float) * DAY + times % DAY)


def read_moment(moment: object, style: str | None, what: str) -> float:
    """Give seconds since 1970. A plain number is read in `style`, as the data's own times are."""
    text = moment.isoformat() if isinstance(moment, datetime.date) else spell(moment).strip()
    cells = Cells(pa.chunked_array([[text]]))
    parsed = cells.times(style)
    if np.isnan(parsed.values[0]) or parsed.doubt is not None:
        raise SettingError(f"{what} is {text!r}. Write a date as 2024-01-31 or 2024-01-31T09:00Z.")
    return float(parsed.values[0])


def show_moment(seconds: float, style: str | None = None) -> str:
    """Write a time in UTC, or as a plain number where the data counts time in those."""
    if style == "days":
        return f"{seconds / DAY:.12g}"
    return str(np.datetime64(round(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")
