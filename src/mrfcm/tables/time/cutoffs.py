"""Which dates say when a row became known, where the schema is silent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Floats
from mrfcm.cells.dates import DAY
from mrfcm.errors import SchemaError, setting
from mrfcm.progress import notes
from mrfcm.tables import date_names
from mrfcm.tables.database import Database, column_of, times_of
from mrfcm.tables.encoded import Link, Times
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import ROLES, as_names
from mrfcm.tables.schema_edits import connected

# A smaller share of related rows before a date may be slips in the data.
MIN_SHARE_BEFORE = 0.05
# A parent with more entities than this, on average, has rows that are no one entity's own.
MAX_SHARING = 3

TimeChoice = Sequence[str] | bool


@dataclass(frozen=True)
class DateCounts:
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
        return self.straddles and self.before >= MIN_SHARE_BEFORE * (self.before + self.after)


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
    usable = [column for column in kept if not date_names.is_birth(column)]
    if section.time is not None or any(date_names.dates_the_row(name, c) for c in usable):
        return kept
    ignored = ignored_dates(db, name)
    events = {c: v for c, v in ignored.items() if date_names.dates_an_event(name, c)}
    return events or (kept if usable else ignored or kept)


def sides_of(db: Database, name: str, cutoffs: Floats) -> Iterator[DateCounts]:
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
                is_new = link.parent not in seen and not date_names.is_calendar(link.parent)
                if not is_new:
                    yield from _through_parent(db, name, link, stop, None)
                    continue
                seen.add(link.parent)
                carried, sharing = _carried_up(db, link, stop.moments)
                is_own = stop.is_own and sharing <= MAX_SHARING
                frontier.append(_Stop(link.parent, carried, is_own, stop.has_descended, link))
                yield from _through_parent(db, name, link, stop, is_own)
                if stop.table == name and sharing > 1:
                    yield _compared(name, cutoffs, of_parents(link, carried), False)
                if is_own and not stop.has_descended:
                    yield from _of_own_parent(db, link, stop.moments)


def _through_parent(
    db: Database, entities: str, link: Link, stop: _Stop, is_parent_own: bool | None
) -> Iterator[DateCounts]:
    """An order or a calendar dates the rows that point at it. A product's launch does not.

    `is_parent_own` is None for a parent that is not judged for itself.
    """
    found = stop.has_descended and link.parent != entities and likely_time(db, link.parent)
    if not found:
        return
    times = of_parents(link, found[1])
    is_event = date_names.is_calendar(link.parent) or date_names.dates_an_event(
        link.parent, found[0]
    )
    if is_event and not likely_time(db, link.child):
        yield _compared(link.child, times, stop.moments, stop.is_own)
    elif is_parent_own is not None:
        yield _compared(link.parent, times, stop.moments, is_parent_own)


def _of_own_parent(db: Database, link: Link, moments: Floats) -> Iterator[DateCounts]:
    """A parent is expected to be older than its entities, so only a later one is news."""
    if db.schema.tables[link.parent].time is None:
        for column, times in dates_of(db, link.parent).items():
            sides = _compared(link.parent, of_parents(link, times), moments, True, True)
            if date_names.may_reveal(column) and sides.later > MIN_SHARE_BEFORE * sides.before:
                yield sides


def ignored_dates(db: Database, name: str) -> dict[str, Floats]:
    section, raw = db.schema.tables[name], db.raw(name)
    found = {}
    for column in section.ignore or ():
        if column in raw.columns and date_names.may_reveal(column):
            cells = raw.columns[column].without(section.missing_in(column))
            if role_of(column, cells) == "dates":
                found[column] = cells.times(section.format_of(column)).values
    return _filled(found)


def _filled(dates: dict[str, Floats]) -> dict[str, Floats]:
    return {column: values for column, values in dates.items() if not np.isnan(values).all()}


def likely_time(db: Database, name: str) -> tuple[str, Floats] | None:
    stated, dates = db.schema.tables[name].time, dates_of(db, name)
    usable = [c for c in dates if (not date_names.is_birth(c) if stated is None else c == stated)]
    if usable and date_names.is_calendar(
        name
    ):  # Its day, rather than the start of its week or month.
        usable = [max(usable, key=lambda column: len(np.unique(dates[column])))]
    column = max(usable, key=lambda c: date_names.dates_the_row(name, c), default=None)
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
) -> DateCounts:
    if not (times[:1000] % DAY > 0).any():  # A row dated by its day alone ties with all that day.
        moments = np.floor(moments / DAY) * DAY
    before, tied, later = (
        int(m.sum()) for m in (times < moments, times == moments, times > moments)
    )
    return DateCounts(table, before, tied, later, is_own, is_parent)


def with_cutoffs(db: Database, chosen: TimeChoice = ()) -> Database:
    """Give the target table its cut-off, and then each related table its time.

    `chosen` names time columns, each of the target table or as "table.column". False or "none"
    says that the entities have no cut-off. What is left open is inferred, or else refused.
    """
    name = db.target_table
    db = with_chosen_times(db, name, chosen)
    if db.schema.tables[name].time is None and (found := _cutoff(db, name)):
        column, reason = found
        db = _with_inferred(db, {name: column})
        off = setting("time", "none")
        notes.warning(f"{name}.{column} is the cut-off, {reason}; {off} turns this off.")
    if not db.schema.tables[name].time:
        return db
    db = with_related_times(db, name)
    _refuse_later_parents(db, name)
    return db


def with_chosen_times(db: Database, home: str, chosen: TimeChoice) -> Database:
    """Set the times that the user names. A column named alone is one of table `home`."""
    if chosen is True:
        raise SchemaError(f"{setting('time')} must name columns, or be False.")
    times: dict[str, str | bool] = {}
    for text in ["none"] if chosen is False else as_names(chosen):
        table, last = ColumnRef.parse(text, db.schema.tables)
        if last.lower() in ("none", "false") and (table or home) in db.schema.tables:
            times[table or home] = False
        else:
            table, column = db.split_name(text) if table else (home, column_of(db, home, text))
            times[table] = column
    return _with_times(db, times)


def with_related_times(db: Database, name: str) -> Database:
    """Infer the time of each table that is linked to `name`, and of `name` itself."""
    above = _reached(db, {name}, upward=True)
    below = _reached(db, above, upward=False) - above
    found = {}
    for table in _related(db, name):
        is_open = db.schema.tables[table].time is None
        if is_open and (column := _row_time(db, table, is_parent=table not in below)):
            found[table] = column
    db = _with_inferred(db, found)
    if found:
        listed = _and(f"{table}.{column}" for table, column in found.items())
        notes.warning("Rows are taken as known from %s.", listed)
    return db


def note_uncut(db: Database) -> None:
    """List the related tables that the entities' cut-offs cannot be applied to."""
    times = {name: db.schema.tables[name].time for name in _related(db, db.target_table)}
    dated = {
        link.child
        for link in db.links
        if date_names.is_calendar(link.parent) and times.get(link.parent)
    }
    uncut = [name for name, time in times.items() if not time and name not in dated]
    if times[db.target_table] and uncut:
        notes.info(
            f"These tables have no time of their own, so they cannot be cut: {_and(uncut)}. "
            "Check that they hold nothing from after a cut-off."
        )


def _cutoff(db: Database, name: str) -> tuple[str, str] | None:
    """The entities' cut-off column, and the reason for taking it."""
    dates = dates_of(db, name)
    if not dates:
        _refuse_calendar_cutoff(db, name)
        return None
    usable = [each for each in dates if not date_names.is_birth(each)]
    column = _opening_date(name, usable) or next(iter(usable or dates))
    sides = list(sides_of(db, name, dates[column]))
    if not usable or date_names.is_joining(name, column):
        sides = [each for each in sides if not each.is_parent]
    # Entities that share a parent date each other, but not by when they were born or joined.
    if all(date_names.is_beginning(name, c) or date_names.is_joining(name, c) for c in usable):
        sides = [each for each in sides if each.table != name]
    if not sides:
        return _by_own_dates(name, {each: dates[each] for each in usable})
    if len(dates) > 1 or not usable:
        kind = "several dates" if len(dates) > 1 else "only a birth date"
        raise _open_choice(name, dates, f"has {kind}, and related rows are dated")
    if date_names.is_cutoff(column):
        return column, "by its name"
    if tables := _straddling(name, column, sides):
        return column, f"because rows of {tables} fall on both sides of it. Later rows are hidden"
    return None


def _opening_date(name: str, columns: Sequence[str]) -> str | None:
    """The one date that is named as a cut-off, or for the rows, or else as no outcome or plan."""
    for found in (
        [c for c in columns if date_names.is_cutoff(c)],
        [c for c in columns if date_names.dates_the_row(name, c)],
        [c for c in columns if not date_names.is_outcome(c) and not date_names.is_plan(c)],
    ):
        if len(found) == 1:
            return found[0]
    return None


def _by_own_dates(name: str, dates: Mapping[str, Floats]) -> tuple[str, str] | None:
    """With no dated row beside it, an entity can still hold a date from its own future."""
    column = _opening_date(name, list(dates))
    if column is None or date_names.is_joining(name, column):
        return None
    later = [c for c, v in dates.items() if not date_names.is_plan(c) and (v > dates[column]).any()]
    return (
        (column, f"because {_and(later)} can be later. Later dates are hidden") if later else None
    )


def _straddling(name: str, column: str, sides: Sequence[DateCounts]) -> str | None:
    """The tables whose rows make a date the cut-off. Rows that only follow it leave a doubt."""
    is_joining = date_names.is_joining(name, column)
    is_beginning = is_joining or date_names.is_beginning(name, column)
    decisive = [
        each
        for each in sides
        if (each.straddles_widely if is_beginning else each.straddles)
        and (each.is_own or not is_joining)
    ]
    following = [each for each in sides if each.is_own and each.after and each not in decisive]
    if not following or any(each.is_own for each in decisive):
        return _and(each.table for each in decisive) if decisive else None
    tables = _and(each.table for each in following)
    is_past_event = date_names.dates_an_event(name, column) and any(e.later for e in following)
    if decisive or is_past_event or (not is_joining and any(e.before for e in following)):
        raise _open_choice(name, [column], f"has a date that rows of {tables} follow")
    notes.warning(
        f"{name}.{column} is not taken as a cut-off, because rows of {tables} follow "
        f"it. If those were not known when a prediction was due, give {setting('time', column)}."
    )
    return None


def _refuse_calendar_cutoff(db: Database, name: str) -> None:
    """A cut-off is a column of the entities. One that only a calendar holds cannot be applied."""
    for link in db.links:
        is_dated = link.child == name and date_names.is_calendar(link.parent)
        if is_dated and (day := likely_time(db, link.parent)):
            sides = sides_of(db, name, of_parents(link, day[1]))
            if later := [each.table for each in sides if each.is_own and each.later]:
                raise SchemaError(
                    f"Rows of {_and(later)} follow the date that {name} has in {link.parent}. To "
                    f"hide them, copy {link.parent}.{day[0]} into {name}. To use them, give "
                    f"{_no_time(name)}."
                )


def _refuse_later_parents(db: Database, name: str) -> None:
    """An entity's own parent with a later date may be a later record, or an old one kept up."""
    times = db.schema.tables
    above = _reached(db, {name}, upward=True)
    cutoffs = times_of(db, name)
    if cutoffs is not None and any(
        times[each].time is None and dates_of(db, each) for each in above
    ):
        for each in sides_of(db, name, cutoffs):
            if each.is_parent:
                doubt = f"has a date after the cut-off in {name}.{times[name].time}"
                raise _open_choice(each.table, dates_of(db, each.table), doubt)


def _open_choice(name: str, dates: Iterable[str], doubt: str) -> SchemaError:
    options = ", ".join(setting("time", str(ColumnRef(name, column))) for column in dates)
    return SchemaError(
        f"Table {name!r} {doubt}. Which column says when a row became known? Give {options} or "
        f'{_no_time(name)}; or, under [tables.{name}] in schema.toml, time = "COLUMN" or false.'
    )


def _no_time(table: str) -> str:
    return setting("time", str(ColumnRef(table, "none")))


def _row_time(db: Database, name: str, is_parent: bool) -> str | None:
    """A parent is dated only by its creation: hiding it until a later date would tell of that."""
    dates = {
        column: v for column, v in dates_of(db, name).items() if not date_names.is_birth(column)
    }
    if date_names.is_calendar(name) and (day := likely_time(db, name)):
        return day[0]
    key = db.schema.tables[name].key
    named = [column for column in dates if column in key or date_names.dates_the_row(name, column)]
    if len(named) == 1:
        return named[0]
    if is_parent or not dates:
        return None
    if len(dates) == 1:
        return next(iter(dates))
    raise _open_choice(name, dates, "has several dates")


def _related(db: Database, name: str) -> list[str]:
    reached = connected([name], [(link.child, link.parent) for link in db.links])
    return [table for table in db.schema.tables if table in reached]


def _reached(db: Database, tables: set[str], upward: bool) -> set[str]:
    """Some tables with all their ancestors, or with all their descendants."""
    steps = [(k.child, k.parent) if upward else (k.parent, k.child) for k in db.links]
    while more := {far for near, far in steps if near in tables} - tables:
        tables = tables | more
    return tables


def _with_inferred(db: Database, times: Mapping[str, str]) -> Database:
    for name, column in times.items():
        if column in (db.schema.tables[name].ignore or ()):
            raise SchemaError(
                f"{name}.{column} is ignored, but says when each row became known: without it, "
                f"later rows cannot be hidden. Keep it or, to do without, give {_no_time(name)}."
            )
    return _with_times(db, times)


def _with_times(db: Database, times: Mapping[str, str | bool]) -> Database:
    schema, is_new_role = db.schema, False
    for name, column in times.items():
        if name not in schema.tables or schema.is_target(name, str(column)):
            raise SchemaError(f"{name}.{column} is ignored or predicted, so it cannot be a time.")
        table = replace(schema.tables[name], time=column)
        if isinstance(column, str) and column not in (table.dates or ()):
            roles: dict[str, Any] = {
                role: tuple(each for each in getattr(table, role) or () if each != column)
                for role in (*ROLES, "ignore")
            }
            table, is_new_role = replace(table, **roles), True
        schema = schema.with_table(name, table)
    # A column that was not read as dates has yet to have its format worked out.
    return db.with_schema(msgspec.to_builtins(schema) if is_new_role else schema)


def _and(items: Iterable[str]) -> str:
    *rest, last = dict.fromkeys(items)
    return f"{', '.join(rest)} and {last}" if rest else last
