"""Whether new data reaches as far as the cut-offs at which it is scored, and no further."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.errors import DataError, setting
from mrfcm.tables.database import Database
from mrfcm.tables.durations import show_moment
from mrfcm.tables.schema import Schema
from mrfcm.tables.time.dates import NEVER, cutoffs_of, input_dates, time_format

HOUR = DAY / 24
# A few entities may all have gone quiet. More than this do not, unless their feed has stopped.
MIN_ENTITIES, MIN_HOURS = 20, 10
USUAL_PAUSES = 2
GRACE, GRACE_SHARE = 10 * DAY, 0.05  # The lesser holds; the share is of the time covered.
# Rows die away if those between the second two quantiles come this many times as slowly as those
# between the first two. The very last may be strays.
MIDDLE, END, SLOWING = (0.25, 0.75), (0.95, 0.99), 2
MIN_ROWS_TO_FADE = 100


class FeedError(DataError):
    """The tables stop before the cut-offs, or run past the model's."""


class Hours(NamedTuple):
    """The hours in which anything happened, in order, and the number of rows in each."""

    starts: Floats
    rows: Ints

    @property
    def last(self) -> float:
        return float(self.starts.max(initial=-np.inf))

    @property
    def fades(self) -> bool:
        """Whether the rows die away, as when entities leave one by one. A feed stops at once."""
        total = self.rows.sum()
        times = self.starts[np.searchsorted(self.rows.cumsum(), total * np.array([MIDDLE, END]))]
        usual, late = (np.diff(times) / np.diff([MIDDLE, END])).ravel()
        return bool(total >= MIN_ROWS_TO_FADE and late > SLOWING * usual > 0)


ReadHours = Callable[[str, str], Hours]  # from a table and a column


class Feed(Struct, frozen=True):
    """A date column of the training data."""

    table: str
    column: str
    last: float
    pause: float  # the longest time without a row, between rows or before the last cut-off


def hours_of(times: Floats) -> Hours:
    hours, rows = np.unique(np.floor(times[times < NEVER] / HOUR), return_counts=True)
    return Hours(hours * HOUR, rows)


def _longest_pause(hours: Floats) -> float:
    """Lately: a business may have started slowly."""
    return float(np.diff(hours[max(len(hours) // 2 - 1, 0) :]).max(initial=HOUR))


def feeds_of(db: Database, events: Collection[str]) -> tuple[Feed, ...]:
    """The time of each table of `events`; under a common cut-off, the entities' dates too."""
    if (cutoffs := cutoffs_of(db)) is None:
        return ()
    name, schema = db.target_table, db.schema
    columns = [(t, time) for t in events if t != name and (time := schema.tables[t].time_column)]
    stated = schema.tables[name].known or {}
    columns += [(name, c) for c in input_dates(db, name) if schema.cutoff and c not in stated]
    columns += [(name, time)] if (time := schema.tables[name].time_column) else []
    found = []
    for table, column in sorted(columns):
        if len(hours := hours_in(db, table, column).starts):
            pause = max(_longest_pause(hours), np.nanmax(cutoffs) - hours[-1])
            found.append(Feed(table, column, float(hours[-1]), float(pause)))
    return tuple(found)


def hours_in(db: Database, table: str, column: str) -> Hours:
    return hours_of(input_dates(db, table).get(column, np.empty(0)))


def check_feeds(
    feeds: Sequence[Feed],
    schema: Schema,
    read: ReadHours,
    entities: int,
    at: float | None,
    complete: bool | None = None,
    may_move: bool = True,
) -> None:
    """Refuse rows that end long before the cut-offs, and new rows under an old common cut-off.

    With `complete`, the user vouches that no row is missing before the cut-offs. It is None
    where they have no such setting. Cut-offs that have outcomes are none that they `may_move`.
    """
    name, style = schema.target_ref.table, time_format(schema)
    if at is None and schema.cutoff:
        for feed in feeds:
            last = read(feed.table, feed.column).last
            if last > feed.last + min(USUAL_PAUSES * feed.pause, GRACE):
                raise FeedError(
                    f"The model was fitted as of {schema.cutoff}, and {feed.table}.{feed.column} "
                    f"now runs to {show_moment(last, style)}. As of when should it predict? Give "
                    f"{setting('at', 'DATE')}."
                )
        return
    events = [feed for feed in feeds if feed.table != name]
    if complete or not events or entities < MIN_ENTITIES:
        return
    if at is None:
        at = read(name, str(schema.tables[name].time)).last
    way_through = f" If they have, and no row is missing, give {setting('complete', True)}."
    way_through = "" if complete is None else way_through
    for feed in events:
        if _may_have_stopped(feed, hours := read(feed.table, feed.column), at):
            end = show_moment(hours.last, style)
            earlier = f", or give {setting('at', end)}" if may_move else ""
            raise FeedError(
                f"{feed.table}.{feed.column} ends on {end}, long before the cut-off of "
                f"{show_moment(at, style)}, so every entity would seem to have gone quiet. Bring "
                f"{feed.table} up to date{earlier}.{way_through}"
            )


def _may_have_stopped(feed: Feed, hours: Hours, at: float) -> bool:
    if len(hours.starts) < MIN_HOURS:
        return False
    grace = min(GRACE, GRACE_SHARE * float(np.ptp(hours.starts)))
    if at - hours.last <= max(USUAL_PAUSES * max(feed.pause, _longest_pause(hours.starts)), grace):
        return False
    # A slow season fades too, so the feed must also be known to have gone on.
    return not (hours.fades and feed.last - hours.last > grace)
