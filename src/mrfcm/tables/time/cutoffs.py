"""Settle the entities' cut-off, and with it when every related row and value became known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import SchemaError, setting
from mrfcm.progress import notes
from mrfcm.tables import date_names
from mrfcm.tables.database import Database, numbers_of, time_style
from mrfcm.tables.time.dates import (
    SLIPS,
    cutoffs_of,
    input_dates,
    is_complete,
    lags,
    listed,
    of_parents,
    possible_times,
    reach,
    repeats_last_child,
    share,
    tables_below,
)
from mrfcm.tables.time.known import with_known
from mrfcm.tables.time.row_times import (
    OpenQuestionError,
    TimeChoice,
    likely_time,
    opening_date,
    refuse_doubtful_times,
    time_setting,
    with_chosen_times,
    with_counters_as_dates,
    with_inferred,
    with_related_times,
)

MAX_COUNTER = 1_500  # A common cut-off below this is a count of days, and no year.
DAYS_A_MONTH = 31


def with_cutoffs(db: Database, chosen: TimeChoice = ()) -> Database:
    """Give the entities their cut-off, each related table its time, and each column its `known`.

    `chosen` names time columns, each of the target table or as "table.column". False or "none"
    says that the entities have no cut-off. What is left open is inferred, or else refused.
    """
    name = db.target_table
    db = with_chosen_times(db, name, chosen)
    time = db.schema.tables[name].time
    if time and db.schema.cutoff:
        raise SchemaError(
            f"{name}.{time} gives each entity its own cut-off, and {setting('cutoff')} gives one "
            f"for all. Drop the second, or give {time_setting(name, 'none')}."
        )
    stated = {each for each, table in db.schema.tables.items() if table.time is not None}
    if time is None and not db.schema.cutoff and (found := _cutoff(db, name)):
        column, reason = found
        db = with_inferred(db, {name: column})
        off = setting("time", "none")
        notes.warning(f"{name}.{column} is the cut-off, {reason}; {off} turns this off.")
    if not db.schema.has_cutoffs:
        return db
    if unit := _counted_unit(db, name):
        db = with_counters_as_dates(db, unit)
    db = with_related_times(db, name, but_its_own=True)
    reached = reach(db, np.asarray(cutoffs_of(db)))
    refuse_doubtful_times(db, reached, stated)
    return with_known(db, reached)


def has_no_past(db: Database) -> Bools:
    """The entities whose cut-off is empty, or that were made after the common one."""
    name, cutoffs = db.target_table, cutoffs_of(db)
    if cutoffs is None:
        return np.zeros(db.tables[name].size, bool)
    if db.schema.cutoff and (made := input_dates(db, name).get(made_on(db, name))) is not None:
        return lags(made, cutoffs) > 0
    return np.isnan(cutoffs)


def made_on(db: Database, name: str) -> str:
    column = opening_date(db, name) or ""
    return "" if column in (db.schema.tables[name].known or {}) else column


def _counted_unit(db: Database, name: str) -> str | None:
    """The unit of a cut-off that is a plain number."""
    if time := db.schema.tables[name].time_column:
        return (date_names.counted_unit(time) or "day") if time_style(db, name) == "days" else None
    count = str(db.schema.cutoff).removeprefix("-")
    return "day" if count.isdecimal() and int(count) < MAX_COUNTER else None


@dataclass(frozen=True)
class Sides:
    """How one related table's rows lie around a date of their entities'."""

    table: str
    before: int
    tied: int
    later: int
    is_own: bool

    @classmethod
    def of(cls, table: str, times: Floats, moments: Floats, is_own: bool) -> "Sides":
        gaps = lags(times, moments)
        before, tied, later = (int(each.sum()) for each in (gaps < 0, gaps == 0, gaps > 0))
        return cls(table, before, tied, later, is_own)

    def straddles(self, least: float) -> bool:
        after = self.tied + self.later
        return self.before > 0 and after > 0 and self.before >= least * (self.before + after)


def _sides(db: Database, dates: Floats) -> Iterator[Sides]:
    """Compare a date of the entities' with every dated row that they reach."""
    name, reached = db.target_table, reach(db, dates)
    for table, at in reached.items():
        link = at.came_by
        if link is None or date_names.is_calendar(table):
            continue
        own = likely_time(db, table)
        if at.is_below and link.child == table:
            if (times := own[1] if own else _through_parent(db, table)) is not None:
                yield Sides.of(table, times, at.usual, at.is_own)
        elif at.is_below and own and date_names.dates_an_event(table, own[0]):
            yield Sides.of(table, own[1], at.usual, at.is_own)
        elif link.child == name:  # Entities that share a parent are each other's history.
            yield Sides.of(name, dates, of_parents(link, at.usual), False)


def _through_parent(db: Database, name: str) -> Floats | None:
    """An order or a calendar dates the rows that point at it. A product's launch does not."""
    for link in db.links:
        is_other = link.child == name and link.parent != db.target_table
        if is_other and (found := likely_time(db, link.parent)):
            is_day = date_names.is_calendar(link.parent)
            if is_day or date_names.dates_an_event(link.parent, found[0]):
                return of_parents(link, found[1])
    return None


def _cutoff(db: Database, name: str) -> tuple[str, str] | None:
    """The entities' cut-off column, and the reason for taking it."""
    dates = possible_times(db, name)
    named = [column for column in dates if date_names.is_cutoff(column)] or _counters(db, name)
    if len(named) == 1:
        return named[0], "by its name"
    dates = {c: v for c, v in dates.items() if not _is_last_row(db, name, v)}
    if not dates:
        _refuse_cutoff_of_parent(db, name)
        _refuse_unnamed_counter(db, name)
        return None
    column = _opening(name, dates)
    sides = list(_sides(db, dates[column or next(iter(dates))]))
    if column and date_names.is_joining(name, column):
        # Entities that share a parent date each other, but not by when they joined.
        sides = [each for each in sides if each.is_own]
    sides = [each for each in sides if each.table != name or each.before]
    if not sides and not db.schema.horizon:
        return _by_own_dates(db, name, dates, column)
    if column is None or (len(dates) > 1 and date_names.is_joining(name, column)):
        raise _ask_cutoff(name, dates, "has several dates")
    if not sides and not date_names.is_joining(name, column):
        return column, "because a horizon counts from it"
    return _by_related_rows(name, column, sides)


def _counters(db: Database, name: str) -> list[str]:
    """Whole numbers that are called a cut-off, where there are rows to cut."""
    columns = db.schema.tables[name].numeric or () if tables_below(db, name) else ()
    named = (c for c in columns if date_names.is_cutoff(c) and date_names.counted_unit(c))
    return [column for column in named if not (numbers_of(db, name, column) % 1 > 0).any()]


def _refuse_unnamed_counter(db: Database, name: str) -> None:
    """A count of days, such as application_day, that its own rows' counts of days follow."""
    for link in (each for each in db.links if each.parent == name != each.child):
        for column, days in _days(db, name).items():
            for other, later in _days(db, link.child).items():
                if share(later > of_parents(link, days)) > SLIPS:
                    doubt = f"has a count of days that {link.child}.{other} can follow"
                    raise _ask_cutoff(name, [column], doubt)


def _days(db: Database, name: str) -> dict[str, Floats]:
    columns = (c for c in db.schema.tables[name].numeric or () if not date_names.is_birth(c))
    found = {c: numbers_of(db, name, c) for c in columns if date_names.counted_unit(c) == "day"}
    return {c: v for c, v in found.items() if (v > DAYS_A_MONTH).any() and not (v % 1 > 0).any()}


def _is_last_row(db: Database, name: str, dates: Floats) -> bool:
    """Whether a date only repeats that of the last of several rows below, as last_order does."""
    return any(
        repeats_last_child(link, dates, found[1]) > 1 - SLIPS
        for link in db.links
        if link.parent == name and (found := likely_time(db, link.child))
    )


def _opening(name: str, dates: Mapping[str, Floats]) -> str | None:
    """The only date; or the one that is named for the rows, if the others are what followed."""
    if len(dates) == 1:
        return next(iter(dates))
    events = [c for c in dates if not date_names.is_plan(c)]
    openings = [c for c in events if not (date_names.is_ending(c) or date_names.is_moving(c))]
    if len(openings) > 1:
        openings = [c for c in openings if is_complete(dates[c])]
    if len(openings) != 1:
        return None
    is_first = all(share(lags(dates[c], dates[openings[0]]) < 0) <= SLIPS for c in events)
    return openings[0] if is_first else None


def _by_own_dates(
    db: Database, name: str, dates: Mapping[str, Floats], column: str | None
) -> tuple[str, str] | None:
    """With no dated row beside it, an entity can still hold a date from its own future."""
    events = {c: v for c, v in dates.items() if not date_names.is_plan(c)}
    for link in db.links:
        is_single = link.child == name and np.bincount(link.parent_rows + 2)[2:].max(initial=0) == 1
        for each, values in input_dates(db, link.parent).items() if is_single else ():
            if not (date_names.is_plan(each) or date_names.is_moving(each)):
                events[f"{link.parent}.{each}"] = of_parents(link, values)
    for first in [column] if column else dates:
        gaps = {c: lags(values, dates[first]) for c, values in events.items()}
        later = [c for c, gap in gaps.items() if (gap > 0).any() and share(gap < 0) <= SLIPS]
        if later and not date_names.is_joining(name, first):
            if column is None:
                raise _ask_cutoff(name, dates, f"has {listed(later)}, which can follow {first}")
            return column, f"because {listed(later)} can be later. Later dates are hidden"
    return None


def _by_related_rows(name: str, column: str, sides: Sequence[Sides]) -> tuple[str, str] | None:
    """Rows on both sides of a date make it the cut-off. Rows that only follow it leave a doubt."""
    is_event = date_names.dates_an_event(name, column)
    around = [each for each in sides if each.straddles(0 if is_event else SLIPS)]
    following = [each for each in sides if each.is_own and each.later and each not in around]
    if around and date_names.is_moving(column):
        raise _ask_cutoff(name, [column], "has only a date that moves with each edit")
    if around and (not following or any(each.is_own for each in around)):
        tables = listed(each.table for each in around)
        return column, f"because rows of {tables} fall on both sides of it. Later rows are hidden"
    if not following:
        return None
    tables = listed(each.table for each in following)
    if not date_names.is_joining(name, column):
        raise _ask_cutoff(name, [column], f"has a date that rows of {tables} follow")
    notes.warning(
        f"{name}.{column} is not taken as a cut-off, because rows of {tables} follow it. If those "
        f"were not known when a prediction was due, give {setting('time', column)} or "
        f"{setting('cutoff', 'DATE')}."
    )
    return None


def _ask_cutoff(name: str, dates: Sequence[str] | Mapping[str, Floats], doubt: str) -> SchemaError:
    options = listed((time_setting(name, column) for column in dates), "or")
    return OpenQuestionError(
        f"Table {name!r} {doubt}. When would a prediction be made? If on a date in the row, give "
        f"{options}, and what came later is hidden. If on one day for all, give "
        f"{setting('cutoff', 'DATE')}. If everything in the tables is known by then, give "
        f"{time_setting(name, 'none')}."
    )


def _refuse_cutoff_of_parent(db: Database, name: str) -> None:
    """A cut-off is a column of the entities. One that only a parent holds cannot be applied."""
    for link in db.links:
        if link.child == name != link.parent and (day := likely_time(db, link.parent)):
            is_day = date_names.is_calendar(link.parent) or date_names.is_cutoff(day[0])
            if not (is_day or date_names.dates_an_event(link.parent, day[0])):
                continue
            sides = _sides(db, of_parents(link, day[1]))
            if later := [each.table for each in sides if each.is_own and each.later]:
                raise OpenQuestionError(
                    f"Rows of {listed(later)} follow the date that {name} has in {link.parent}. To "
                    f"hide them, copy {link.parent}.{day[0]} into {name}. To use them, give "
                    f"{time_setting(name, 'none')}."
                )
