"""Which dates say when a row became known, where the schema does not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Floats
from mrfcm.errors import SchemaError
from mrfcm.progress import notes
from mrfcm.tables.columns import column_of
from mrfcm.tables.database import Database
from mrfcm.tables.date_names import dates_the_row, is_beginning, is_birth, is_cutoff
from mrfcm.tables.encoded import Link, Times
from mrfcm.tables.needs import connected
from mrfcm.tables.schema import ROLES, as_names

# A smaller share of related rows before a date is taken for slips in the data.
LEAST_SHARE_BEFORE = 0.05
# A parent with more entities than this, on average, has rows that are no one entity's own.
MOST_SHARING = 3

TimeChoice = Sequence[str] | bool


@dataclass(frozen=True)
class _Sides:
    """How one related table's rows lie around their entities' dates."""

    table: str
    before: int
    after: int
    is_own: bool

    @property
    def straddles(self) -> bool:
        return self.after > 0 and self.before >= LEAST_SHARE_BEFORE * (self.before + self.after)


def with_cutoffs(db: Database, chosen: TimeChoice = ()) -> Database:
    """Give the target table its cut-off, and then each related table its time.

    `chosen` names time columns, each of the target table or as "table.column". False or "none"
    says that the entities have no cut-off. What is left open is inferred, or else refused.
    """
    name = db.target_table
    db = with_chosen_times(db, name, chosen)
    if db.schema.tables[name].time is None and (column := _cutoff(db, name)):
        db = _with_times(db, {name: column})
    return with_related_times(db, name) if db.schema.tables[name].time else db


def with_chosen_times(db: Database, home: str, chosen: TimeChoice) -> Database:
    """Set the times that the user names. A column named alone is one of table `home`."""
    if chosen is True:
        raise SchemaError("time must name columns, or be False.")
    times: dict[str, str | bool] = {}
    for text in ["none"] if chosen is False else as_names(chosen):
        table, _, last = text.rpartition(".")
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
    if found:
        listed = _and(f"{table}.{column}" for table, column in found.items())
        notes.warning("Rows are taken as known from %s.", listed)
    return _with_times(db, found)


def note_uncut(db: Database) -> None:
    """List the related tables that the entities' cut-offs cannot be applied to."""
    times = {name: db.schema.tables[name].time for name in _related(db, db.target_table)}
    if times[db.target_table] and (uncut := [name for name, time in times.items() if not time]):
        notes.info(
            f"These tables have no time of their own, so they cannot be cut: {_and(uncut)}. "
            "Check that they hold nothing from after a cut-off."
        )


def _cutoff(db: Database, name: str) -> str | None:
    dates = _dates(db, name)
    if not dates:
        return None
    column = next(iter(dates))
    sides = list(_sides(db, name, dates[column]))
    others = [each for each in sides if each.table != name]
    usable = [each for each in dates if not is_birth(each)]
    # Entities that share a parent date each other, but not by when they were born or joined.
    by_siblings = len(sides) > len(others) and any(not is_beginning(name, c) for c in usable)
    if not others and not by_siblings:
        return None
    if len(dates) > 1 or not usable:
        kind = "several dates" if len(dates) > 1 else "only a birth date"
        raise _open_choice(name, dates, f"has {kind}, and related rows are dated")
    if is_cutoff(column):
        notes.warning(f"{name}.{column} is the cut-off, by its name. --time none turns this off.")
        return column
    following = [e.table for e in others if e.is_own and e.after and not e.straddles]
    decisive = [e for e in sides if e.straddles and (e.is_own or not is_beginning(name, column))]
    if following and not any(each.is_own for each in decisive):
        if decisive:
            doubt = f"has a date that rows of {_and(following)} all follow"
            raise _open_choice(name, dates, doubt)
        notes.warning(
            f"{name}.{column} is not taken as a cut-off, because rows of {_and(following)} follow "
            f"it. If those were not known when a prediction was due, give --time {column}."
        )
    if not decisive:
        return None
    notes.warning(
        f"{name}.{column} is the cut-off, because rows of {_and(e.table for e in decisive)} fall "
        "on both sides of it. Later rows are hidden; --time none turns this off."
    )
    return column


def _open_choice(name: str, dates: Iterable[str], doubt: str) -> SchemaError:
    options = ", ".join(f"--time {name}.{column}" for column in dates)
    return SchemaError(
        f"Table {name!r} {doubt}. From when is each of its rows to be seen? Give {options} or "
        f'--time {name}.none; or, under [tables.{name}] in schema.toml, time = "COLUMN" or false.'
    )


def _row_time(db: Database, name: str, is_parent: bool) -> str | None:
    """A parent is dated only by its creation: hiding it until a later date would tell of that."""
    dates = {column: v for column, v in _dates(db, name).items() if not is_birth(column)}
    key = db.schema.tables[name].key
    named = [column for column in dates if column in key or dates_the_row(name, column)]
    if len(named) == 1:
        return named[0]
    if is_parent or not dates:
        return None
    if len(dates) == 1:
        return next(iter(dates))
    raise _open_choice(name, dates, "has several dates")


def _dates(db: Database, name: str) -> dict[str, Floats]:
    if not db.schema.tables[name].dates:
        return {}
    columns = db.tables[name].columns.items()
    return {
        n: c.values for n, c in columns if isinstance(c, Times) and not np.isnan(c.values).all()
    }


def _sides(db: Database, name: str, cutoffs: Floats) -> Iterator[_Sides]:
    """Carry the entities' dates along the links, and compare them with each dated table's own."""
    frontier = [(name, cutoffs, True, False)]
    seen = {name}
    for table, moments, is_own, has_descended in frontier:
        for link in db.links:
            if link.parent == table and link.child not in seen:
                far, down = link.child, True
                carried, shared = np.append(moments, [np.nan] * 2)[link.parent_rows], False
            elif link.child == table and link.parent not in seen:
                far, down = link.parent, has_descended
                carried, sharing = _carried_up(db, link, moments)
                shared = sharing > MOST_SHARING
                if table == name and sharing > 1:
                    yield _compared(
                        name, cutoffs, np.append(carried, [np.nan] * 2)[link.parent_rows], False
                    )
            else:
                continue
            seen.add(far)
            frontier.append((far, carried, is_own and not shared, down))
            # A parent above the entities is older than they are, and says nothing of a cut-off.
            if down and (times := _likely_times(db, far)) is not None:
                yield _compared(far, times, carried, is_own and not shared)


def _carried_up(db: Database, link: Link, moments: Floats) -> tuple[Floats, float]:
    """The mean date of each parent's children, and how many children a parent has."""
    linked = (link.parent_rows >= 0) & ~np.isnan(moments)
    parents, size = link.parent_rows[linked], db.tables[link.parent].size
    counts = np.bincount(parents, minlength=size)
    means = np.bincount(parents, moments[linked], size) / np.where(counts, counts, np.nan)
    return means, len(parents) / (int(np.count_nonzero(counts)) or 1)


def _compared(table: str, times: Floats, moments: Floats, is_own: bool) -> _Sides:
    return _Sides(table, int((times < moments).sum()), int((times >= moments).sum()), is_own)


def _likely_times(db: Database, name: str) -> Floats | None:
    stated, dates = db.schema.tables[name].time, _dates(db, name)
    if stated is not None:
        return dates.get(stated) if isinstance(stated, str) else None
    usable = [column for column in dates if not is_birth(column)]
    return dates[max(usable, key=lambda c: dates_the_row(name, c))] if usable else None


def _related(db: Database, name: str) -> list[str]:
    reached = connected([name], [(link.child, link.parent) for link in db.links])
    return [table for table in db.schema.tables if table in reached]


def _reached(db: Database, tables: set[str], upward: bool) -> set[str]:
    """Some tables with all their ancestors, or with all their descendants."""
    steps = [(k.child, k.parent) if upward else (k.parent, k.child) for k in db.links]
    while more := {far for near, far in steps if near in tables} - tables:
        tables = tables | more
    return tables


def _with_times(db: Database, times: Mapping[str, str | bool]) -> Database:
    schema, is_new_role = db.schema, False
    for name, column in times.items():
        if name not in schema.tables or f"{name}.{column}" == schema.target:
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


def _and(names: Iterable[str]) -> str:
    *rest, last = dict.fromkeys(names)
    return f"{', '.join(rest)} and {last}" if rest else last
