"""Whether new data reaches as far as the cut-offs at which it is scored, and no further."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats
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

ReadHours = Callable[[str, str], Floats]  # from a table and a column, as `hours_of` gives them


class Feed(Struct, frozen=True):
    """A date column of the training data."""

    table: str
    column: str
    last: float
    pause: float  # the longest time without a row, between rows or before the last cut-off


def hours_of(times: Floats) -> Floats:
    """The hours in which anything happened, in order."""
    return np.asarray(np.unique(np.floor(times[times < NEVER] / HOUR)) * HOUR)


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
        if len(hours := hours_in(db, table, column)):
            pause = max(_longest_pause(hours), np.nanmax(cutoffs) - hours[-1])
            found.append(Feed(table, column, float(hours[-1]), float(pause)))
    return tuple(found)


def hours_in(db: Database, table: str, column: str) -> Floats:
    return hours_of(input_dates(db, table).get(column, np.empty(0)))


def check_feeds(
    feeds: Sequence[Feed], schema: Schema, read: ReadHours, entities: int, at: float | None
) -> None:
    """Refuse rows that end long before the cut-offs, and new rows under an old common cut-off."""
    name, style = schema.target_ref.table, time_format(schema)
    if at is None and schema.cutoff:
        for feed in feeds:
            last = read(feed.table, feed.column).max(initial=-np.inf)
            if last > feed.last + min(USUAL_PAUSES * feed.pause, GRACE):
                raise DataError(
                    f"The model was fitted as of {schema.cutoff}, and {feed.table}.{feed.column} "
                    f"now runs to {show_moment(last, style)}. As of when should it predict? Give "
                    f"{setting('at', 'DATE')}."
                )
        return
    events = [feed for feed in feeds if feed.table != name]
    if not events or entities < MIN_ENTITIES:
        return
    if at is None:
        at = float(read(name, str(schema.tables[name].time)).max(initial=-np.inf))
    for feed in events:
        if len(hours := read(feed.table, feed.column)) < MIN_HOURS:
            continue
        grace = min(GRACE, GRACE_SHARE * np.ptp(hours))
        if at - hours[-1] > max(USUAL_PAUSES * max(feed.pause, _longest_pause(hours)), grace):
            last = show_moment(hours[-1], style)
            raise DataError(
                f"{feed.table}.{feed.column} ends on {last}, long before the cut-off of "
                f"{show_moment(at, style)}, so every entity would seem to have gone quiet. Bring "
                f"{feed.table} up to date, with all entities' rows, or give {setting('at', last)}."
            )
