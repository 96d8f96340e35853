"""Which date says when a table's rows became known, where the schema is silent."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Floats
from mrfcm.errors import SchemaError, setting
from mrfcm.progress import notes
from mrfcm.tables import date_names
from mrfcm.tables.database import Database, column_of, times_of
from mrfcm.tables.encoded import Link
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.schema import ROLES, as_names
from mrfcm.tables.time.dates import (
    SLIPS,
    Reached,
    asks_about_subjects,
    input_dates,
    is_complete,
    lags,
    latest_of_children,
    listed,
    of_parents,
    possible_times,
    related,
    share,
    share_before,
    tables_below,
)

TimeChoice = Sequence[str] | bool


class OpenQuestionError(SchemaError):
    """The values do not tell when something became known, and the user must."""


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


def with_related_times(db: Database, name: str, but_its_own: bool = False) -> Database:
    """Infer the time of each table that is linked to `name`. Children's help with parents'."""
    below = tables_below(db, name)
    unsettled = [each for each in related(db, name) if db.schema.tables[each].time is None]
    found = {t: column for t in unsettled if t in below and (column := _time_of_child(db, t))}
    db = with_inferred(db, found)
    others = (t for t in unsettled if t not in below and not (but_its_own and t == name))
    of_others = {t: column for t in others if (column := opening_date(db, t))}
    if found := found | of_others:
        names = listed(f"{table}.{found[table]}" for table in unsettled if table in found)
        notes.warning("Rows are taken as known from %s.", names)
    return with_inferred(db, of_others)


def likely_time(db: Database, name: str) -> tuple[str, Floats] | None:
    """A table's time, or the best guess at it, for as long as no cut-off makes it matter."""
    stated, dates = db.schema.tables[name].time, possible_times(db, name)
    usable = [c for c in dates if stated is None or c == stated]
    if usable and date_names.is_calendar(name):  # Its day, and not the start of its week.
        usable = [max(usable, key=lambda column: len(np.unique(dates[column])))]
    column = max(usable, key=lambda c: date_names.dates_the_row(name, c), default=None)
    return None if column is None else (column, dates[column])


def opening_date(db: Database, name: str) -> str | None:
    """A parent is dated only by its creation: hiding it until a later date would tell of that."""
    if date_names.is_calendar(name) and (day := likely_time(db, name)):
        return day[0]
    dates = possible_times(db, name)
    if named := _named(db, name, dates):
        return named[0] if len(named) == 1 else _extreme(dates, named, 1)
    opening = [
        column
        for column, values in dates.items()
        if column in input_dates(db, name) and is_complete(values) and not _is_afterwards(column)
        if (before := share_before(db, name, values)) is not None and before <= SLIPS / 5
    ]
    return _extreme(dates, opening, 1)


def _time_of_child(db: Database, name: str) -> str | None:
    if date_names.is_calendar(name):
        return opening_date(db, name)
    dates = possible_times(db, name)
    events = [column for column in dates if not date_names.is_plan(column)]
    # Of a row that is dated twice, as by order_date and created_at, the later is the safe one.
    if (named := _named(db, name, dates)) and (column := _extreme(dates, named, -1)):
        return column
    if len(events) <= 1 and not any(map(date_names.is_moving, events)):
        return events[0] if events else None
    opening = [c for c in events if is_complete(dates[c]) and not _is_afterwards(c)]
    if not named and len(opening) == 1 and _extreme(dates, events, 1) == opening[0]:
        return opening[0]
    doubt = "has several dates" if len(dates) > 1 else "has only a date that moves with each edit"
    raise ask_time(name, dates, doubt)


def _is_afterwards(column: str) -> bool:
    kinds = date_names.is_ending, date_names.is_moving, date_names.is_plan
    return any(is_kind(column) for is_kind in kinds)


def _named(db: Database, name: str, dates: Iterable[str]) -> list[str]:
    key = db.schema.tables[name].key
    return [c for c in dates if c in key] or [c for c in dates if date_names.dates_the_row(name, c)]


def _extreme(dates: Mapping[str, Floats], among: Sequence[str], sign: int) -> str | None:
    """The date that comes first in its row, but for slips; with a `sign` of -1, last."""
    for column in among:
        others = (dates[each] for each in among if each != column)
        if all(share(sign * lags(other, dates[column]) < 0) <= SLIPS for other in others):
            return column
    return None


def row_times(db: Database, name: str, steps: int = 3) -> Floats | None:
    """A table's own time. The lines of an order have their order's."""
    times = times_of(db, name)
    if times is not None or not steps or db.schema.holds_target(name):
        return times
    links = [link for link in db.links if link.child == name != link.parent]
    above = ((link, row_times(db, link.parent, steps - 1)) for link in links)
    found = [of_parents(link, each) for link, each in above if each is not None]
    return np.fmax.reduce(found) if found else None


def refuse_doubtful_times(db: Database, reached: Mapping[str, Reached], stated: set[str]) -> None:
    """Stop at an entity's own rows that nothing dates, or that a doubtful date would hide."""
    for name, at in reached.items():
        link, time = at.came_by, db.schema.tables[name].time_column
        if link is None or name in stated or not at.is_own:
            continue
        if link.parent == name and not (time or at.is_below):
            _refuse_later_parent(db, at)
        elif link.child == name and time:
            _refuse_deadline(db, at, link, time)
        elif link.child == name and not _is_made_with_parent(db, link, reached):
            raise _ask_of_undated(db, name)


def _refuse_later_parent(db: Database, at: Reached) -> None:
    """An entity's own parent with a later date may be a later record, or an old one kept up."""
    is_shared = np.count_nonzero(~np.isnan(at.usual)) < db.tables[db.target_table].size
    if is_shared and asks_about_subjects(db):
        return  # A subject is there when it is asked about.
    dates, known = possible_times(db, at.table), db.schema.tables[at.table].known or {}
    for column, values in dates.items():
        is_open = column not in known and is_complete(values)
        is_open &= not (date_names.is_moving(column) or date_names.is_plan(column))
        if is_open and share(lags(values, at.usual)[~np.isnan(at.usual)] > 0) > SLIPS:
            raise ask_time(at.table, dates, f"has a date after the cut-offs of {db.target_table}")


def _refuse_deadline(db: Database, at: Reached, link: Link, time: str) -> None:
    """Later events come one by one. Rows that all wait for one day are more likely due then."""
    name, times = at.table, np.asarray(times_of(db, at.table))
    waits = lags(times, at.usual)
    if date_names.dates_the_row(name, time) or share(waits[~np.isnan(waits)] > 0) < 1 - SLIPS:
        return
    size = db.tables[link.parent].size
    has_siblings = np.bincount(link.parent_rows + 2)[link.parent_rows + 2] > 1
    is_shared = of_parents(link, latest_of_children(link, times, size)) == times
    is_fixed = np.nanmax(waits) == np.nanmin(waits) or share(is_shared[has_siblings]) > 1 - SLIPS
    if is_fixed or date_names.holds_lines(name):
        raise OpenQuestionError(
            f"{name}.{time} is after the cut-off on nearly every row. If the rows only appear "
            f"then, give {time_setting(name, time)}, which hides them. If it is a deadline, and "
            f"the rows are there from the start, give {time_setting(name, 'none')}."
        )


def _is_made_with_parent(db: Database, link: Link, reached: Mapping[str, Reached]) -> bool:
    """Whether undated rows are plainly as old as a row that they point at."""
    name, parent = link.child, link.parent
    for other in (each.parent for each in db.links if each.child == name and each is not link):
        time = db.schema.tables[other].time_column
        is_event = time and date_names.dates_an_event(other, time)
        if is_event or (time and date_names.is_calendar(other)):
            return True
    rows, parents = (db.origin(each) for each in (name, parent))
    counts = np.bincount(link.parent_rows + 2, minlength=len(parents) + 2)[2:]
    is_part = rows.max(initial=-1) >= len(rows)  # of a larger table, whose size is then the guide
    all_have_some = share(counts > 0) >= 1 - SLIPS
    all_have_some |= bool(is_part and rows.max() >= (1 - SLIPS) * parents.max(initial=0))
    is_under_event = reached[parent].is_below and row_times(db, parent) is not None
    is_extension = counts.max(initial=0) <= 1
    return (
        not len(rows)
        or date_names.holds_lines(name)
        or (all_have_some and (is_under_event or bool(is_extension)))
    )


def _ask_of_undated(db: Database, name: str) -> SchemaError:
    entities, section = db.schema.tables[db.target_table], db.schema.tables[name]
    cutoff = f"{db.target_table}.{entities.time}" if entities.time else db.schema.cutoff
    counters = (c for c in section.numeric or () if date_names.counted_unit(c))
    columns = [*input_dates(db, name), *counters] or ["COLUMN"]
    return OpenQuestionError(
        f"Nothing says when the rows of {name} were made, so those after the cut-off ({cutoff}) "
        f"cannot be hidden. Were they all there before it? If so, give "
        f"{time_setting(name, 'none')}. If not, name the column that dates them "
        f"({listed((time_setting(name, each) for each in columns), 'or')}), or leave the table "
        f"out with {setting('ignore', [name])}."
    )


def ask_time(name: str, dates: Iterable[str], doubt: str) -> SchemaError:
    options = ", ".join(time_setting(name, column) for column in dates)
    return OpenQuestionError(
        f"Table {name!r} {doubt}. Which column says when a row became known? Give {options} or "
        f"{time_setting(name, 'none')}; or, under [tables.{name}] in schema.toml, "
        'time = "COLUMN" or false.'
    )


def time_setting(table: str, column: str) -> str:
    return setting("time", str(ColumnRef(table, column)))


def with_inferred(db: Database, times: Mapping[str, str]) -> Database:
    for name, column in times.items():
        if column in (db.schema.tables[name].ignore or ()):
            raise OpenQuestionError(
                f"{name}.{column} is ignored, but says when each row became known: without it, "
                "later rows cannot be hidden. Keep it or, to do without, give "
                f"{time_setting(name, 'none')}."
            )
    return _with_times(db, times)


def with_counters_as_dates(db: Database, unit: str) -> Database:
    """Beside a cut-off that is a plain count of days, read other counts of days as dates."""
    schema = db.schema
    for name in related(db, db.target_table):
        table = schema.tables[name]
        if found := [c for c in table.numeric or () if date_names.counted_unit(c) == unit]:
            formats: Any = table.date_format if isinstance(table.date_format, dict) else {}
            table = replace(
                table,
                numeric=tuple(c for c in table.numeric or () if c not in found),
                dates=(*(table.dates or ()), *found),
                date_format=formats | dict.fromkeys(found, "days"),
            )
            schema = schema.with_table(name, table)
    return db.with_schema(schema)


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
