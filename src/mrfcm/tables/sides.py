"""Each table's candidate dates, and how they lie around the entities' own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.cells.times import DAY
from mrfcm.tables import date_names as names
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Link, Times
from mrfcm.tables.roles import role_of

# A smaller share of related rows before a date may be slips in the data.
LEAST_SHARE_BEFORE = 0.05
# A parent with more entities than this, on average, has rows that are no one entity's own.
MOST_SHARING = 3


@dataclass(frozen=True)
class Sides:
    """How one related table's rows lie around their entities' dates."""

    table: str
    before: int
    tied: int
    later: int
    is_own: bool
    is_parent: bool = False  # above the entities, with no step down on the way

    @property
    def after(self) -> int:
        return self.tied + self.later

    @property
    def straddles(self) -> bool:
        return self.before > 0 and self.after > 0

    @property
    def straddles_widely(self) -> bool:
        return self.straddles and self.before >= LEAST_SHARE_BEFORE * (self.before + self.after)


@dataclass(frozen=True, eq=False)
class _Stop:
    """A table on the way out from the entities, with their date on each of its rows."""

    table: str
    moments: Floats
    is_own: bool
    has_descended: bool
    came_by: Link | None


def dates_of(db: Database, name: str) -> dict[str, Floats]:
    """The dates that could be a table's time. To ignore one does not stop it from dating rows."""
    section = db.schema.tables[name]
    columns = db.tables[name].columns if section.dates else {}
    kept = _filled({n: c.values for n, c in columns.items() if isinstance(c, Times)})
    usable = [column for column in kept if not names.is_birth(column)]
    if section.time is not None or any(names.dates_the_row(name, c) for c in usable):
        return kept
    ignored = ignored_dates(db, name)
    events = {c: v for c, v in ignored.items() if names.dates_an_event(name, c)}
    return events or (kept if usable else ignored or kept)


def sides_of(db: Database, name: str, cutoffs: Floats) -> Iterator[Sides]:
    """Carry the entities' dates along the links, and compare them with each dated table's own."""
    frontier = [_Stop(name, cutoffs, True, False, None)]
    seen = {name}
    while frontier:
        # A table is judged by an entity's own rows in it, if there is a way to those.
        frontier.remove(stop := max(frontier, key=lambda each: each.is_own))
        for link in db.links:
            if link.parent == stop.table and link.child not in seen:
                seen.add(link.child)
                carried = of_parents(link, stop.moments)
                frontier.append(_Stop(link.child, carried, stop.is_own, True, link))
                if found := likely_time(db, link.child):
                    yield _compared(link.child, found[1], carried, stop.is_own)
            elif link.child == stop.table and link is not stop.came_by:
                is_new = link.parent not in seen and not names.is_calendar(link.parent)
                if not is_new:
                    yield from _through_parent(db, name, link, stop, None)
                    continue
                seen.add(link.parent)
                carried, sharing = _carried_up(db, link, stop.moments)
                is_own = stop.is_own and sharing <= MOST_SHARING
                frontier.append(_Stop(link.parent, carried, is_own, stop.has_descended, link))
                yield from _through_parent(db, name, link, stop, is_own)
                if stop.table == name and sharing > 1:
                    yield _compared(name, cutoffs, of_parents(link, carried), False)
                if is_own and not stop.has_descended:
                    yield from _of_own_parent(db, link, stop.moments)


def _through_parent(
    db: Database, entities: str, link: Link, stop: _Stop, is_parent_own: bool | None
) -> Iterator[Sides]:
    """An order or a calendar dates the rows that point at it. A product's launch does not.

    `is_parent_own` is None for a parent that is not judged for itself.
    """
    found = stop.has_descended and link.parent != entities and likely_time(db, link.parent)
    if not found:
        return
    times = of_parents(link, found[1])
    is_event = names.is_calendar(link.parent) or names.dates_an_event(link.parent, found[0])
    if is_event and not likely_time(db, link.child):
        yield _compared(link.child, times, stop.moments, stop.is_own)
    elif is_parent_own is not None:
        yield _compared(link.parent, times, stop.moments, is_parent_own)


def _of_own_parent(db: Database, link: Link, moments: Floats) -> Iterator[Sides]:
    """A parent is expected to be older than its entities, so only a later one is news."""
    if db.schema.tables[link.parent].time is None:
        for column, times in dates_of(db, link.parent).items():
            sides = _compared(link.parent, of_parents(link, times), moments, True, True)
            if names.may_reveal(column) and sides.later > LEAST_SHARE_BEFORE * sides.before:
                yield sides


def ignored_dates(db: Database, name: str) -> dict[str, Floats]:
    section, raw = db.schema.tables[name], db.raw(name)
    found = {}
    for column in section.ignore or ():
        if column in raw.columns and names.may_reveal(column):
            cells = raw.columns[column].without(section.missing)
            if role_of(column, cells) == "dates":
                found[column] = cells.times(section.format_of(column)).values
    return _filled(found)


def _filled(dates: dict[str, Floats]) -> dict[str, Floats]:
    return {column: values for column, values in dates.items() if not np.isnan(values).all()}


def likely_time(db: Database, name: str) -> tuple[str, Floats] | None:
    stated, dates = db.schema.tables[name].time, dates_of(db, name)
    usable = [c for c in dates if (not names.is_birth(c) if stated is None else c == stated)]
    if usable and names.is_calendar(name):  # Its day, rather than the start of its week or month.
        usable = [max(usable, key=lambda column: len(np.unique(dates[column])))]
    column = max(usable, key=lambda c: names.dates_the_row(name, c), default=None)
    return None if column is None else (column, dates[column])


def of_parents(link: Link, values: Floats) -> Floats:
    return np.append(values, [np.nan] * 2)[link.parent_rows]


def _carried_up(db: Database, link: Link, moments: Floats) -> tuple[Floats, float]:
    """The mean date of each parent's children, and how many children a parent has."""
    linked = (link.parent_rows >= 0) & ~np.isnan(moments)
    parents, size = link.parent_rows[linked], db.tables[link.parent].size
    counts = np.bincount(parents, minlength=size)
    means = np.bincount(parents, moments[linked], size) / np.where(counts, counts, np.nan)
    return means, len(parents) / (int(np.count_nonzero(counts)) or 1)


def _compared(
    table: str, times: Floats, moments: Floats, is_own: bool, is_parent: bool = False
) -> Sides:
    if not (times[:1000] % DAY > 0).any():  # A row dated by its day alone ties with all that day.
        moments = np.floor(moments / DAY) * DAY
    before, tied, later = (
        int(m.sum()) for m in (times < moments, times == moments, times > moments)
    )
    return Sides(table, before, tied, later, is_own, is_parent)
