"""When each value became known, where the schema is silent: with its row, later, or only today."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY, YEAR
from mrfcm.errors import setting
from mrfcm.progress import notes
from mrfcm.tables import date_names
from mrfcm.tables.database import Database, times_of
from mrfcm.tables.encoded import Categories, Numbers, Times
from mrfcm.tables.time import companions
from mrfcm.tables.time.dates import (
    NEVER,
    SLIPS,
    Reached,
    event_times,
    ignored_dates,
    input_dates,
    is_complete,
    lags,
    listed,
    repeats_last_child,
    share,
    share_before,
    tables_below,
)
from mrfcm.tables.time.row_times import OpenQuestionError, row_times
from mrfcm.tables.time.totals import following_children

MAX_ROWS = 10_000  # that are looked at, with a date and without
MIN_EMPTY = 30  # rows without a date, to show which columns are set with it
MANY_TIES = 0.3  # A date that so often repeats its row's time starts out as that, and then moves.
GROWTH = 1.25  # of the lag, from the newer half of the rows to the older
MONTH, MONTH_SLACK = YEAR / 12, 3 * DAY

# A past date is no later than its row, and a plan is known with it. A brief one comes soon after
# every row, but is never empty as one that is set once would be.
DateKind = Literal["past", "plan", "set once", "brief", "moving"]


class Verdict(NamedTuple):
    known: bool | str
    because: str
    is_guess: bool = False


def with_known(db: Database, reached: Mapping[str, Reached]) -> Database:
    """Write into the schema each column that is not simply known with its row, and why."""
    schema, end = db.schema, _end(db, reached)
    for name, at in reached.items():
        if found := _Table(db, at, end).verdicts():
            _refuse_blind_table(db, name, found)
            table = schema.tables[name]
            known = {**(table.known or {}), **{c: each.known for c, each in found.items()}}
            because = {**(table.because or {}), **{c: each.because for c, each in found.items()}}
            schema = schema.with_table(name, replace(table, known=known, because=because))
    return db.with_schema(schema)


def past_dates(db: Database, reached: Mapping[str, Reached]) -> dict[str, tuple[str, ...]]:
    """Of the dates that expressions read, those that have come by the time that a row is seen."""
    end = _end(db, reached)
    tables = {name: _Table(db, at, end) for name, at in reached.items()}
    return {
        name: tuple(filter(tables[name].is_past, db.schema.tables[name].types or ()))
        for name in reached
    }


def _end(db: Database, tables: Iterable[str]) -> float:
    every = (times for name in tables if (times := event_times(db, name)) is not None)
    lasts = (float(np.max(each, where=each < NEVER, initial=-np.inf)) for each in every)
    return max(lasts, default=0)


def awaited_dates(db: Database, name: str, reads: Collection[str], counts: Bools) -> dict[str, str]:
    """The date from which each key, or column that a label `reads`, is known, if it is set later.

    It `counts` some rows of table `name`. If one that still lacks a date counts, as an open order
    does for "status != cancelled", then the question is not about what happens on that date.
    """
    always = np.full(db.tables[name].size, -np.inf)
    judge = _Table(db, Reached(name, always, always, True, True, None), _end(db, db.schema.tables))
    if judge.made is None or not (
        reads or any(np.isnan(k.values).any() for k in judge.keys.values())
    ):
        return {}
    found = {
        column: date
        for column, (date, _, is_guess) in judge.by_dates().items()
        if isinstance(date, str) and not is_guess and (column in reads or column in judge.keys)
        if column in judge.keys or not (counts & np.isnan(judge.dates[date])).any()
    }
    for column in found.keys() & set(reads):
        notes.warning(
            f"{name}.{column} is set with {found[column]}, so rows count for the label on that "
            f"date. To overrule, set known.{column} = true under [tables.{name}] in schema.toml."
        )
    return found


def _refuse_blind_table(db: Database, name: str, found: Mapping[str, Verdict]) -> None:
    """Without rows below them, entities whose own columns all wait would have next to no input."""
    derived = db.schema.tables[name].derived or ()  # These are known when their inputs are.
    guesses = {
        c: str(each.known) for c, each in found.items() if each.is_guess and c not in derived
    }
    if guesses and db.schema.holds_target(name) and not tables_below(db, name):
        dates = [f"{name}.{date}" for date in dict.fromkeys(guesses.values())]
        raise OpenQuestionError(
            f"Nearly every row of {name} has {listed(guesses.values())}, after its cut-off, so "
            f"nothing shows which columns were only filled in by then. Of {listed(guesses)}, leave "
            f"out any that were not known at {db.schema.tables[name].time}, as in "
            f"{setting('ignore', [f'{name}.COLUMN'])}. Then give {setting('accept', dates)} to say "
            "that the rest were."
        )


@dataclass(frozen=True, eq=False)
class _Table:
    db: Database
    at: Reached
    end: float  # the last time of any row

    @property
    def name(self) -> str:
        return self.at.table

    @cached_property
    def stated(self) -> Mapping[str, bool | str]:
        return self.db.schema.tables[self.name].known or {}

    @cached_property
    def made(self) -> Floats | None:
        """When each row appeared; for an entity with a column of cut-offs, that."""
        return row_times(self.db, self.name) if self.at.is_below else times_of(self.db, self.name)

    @cached_property
    def dates(self) -> dict[str, Floats]:
        found = input_dates(self.db, self.name) | ignored_dates(self.db, self.name)
        return {column: np.where(each < NEVER, each, np.nan) for column, each in found.items()}

    @cached_property
    def columns(self) -> dict[str, Numbers | Categories]:
        """The inputs that are still to be judged, other than dates."""
        accepted = self.db.schema.accept or ()
        key = self.db.schema.tables[self.name].key
        return {
            name: column
            for name, column in self.db.tables[self.name].columns.items()
            if not isinstance(column, Times) and name not in self.stated and name not in key
            if f"{self.name}.{name}" not in accepted
        }

    @cached_property
    def keys(self) -> dict[str, Numbers]:
        """Whether each foreign key is filled in, other than the one that the rows belong by."""
        links = [link for link in self.db.links if link.child == self.name]
        return {
            link.columns[0]: Numbers(np.where(link.parent_rows == -1, np.nan, 0))
            for link in links
            if link.columns[0] not in self.stated
            if link is not self.at.came_by or [k.parent for k in links].count(link.parent) > 1
        }

    def verdicts(self) -> dict[str, Verdict]:
        totals = following_children(self.db, self.at, list(self.columns))
        return self.by_dates() | {column: Verdict(False, why) for column, why in totals.items()}

    def by_dates(self) -> dict[str, Verdict]:
        section = self.db.schema.tables[self.name]
        found: dict[str, Verdict] = {}
        judged = [c for c, v in self.dates.items() if c != section.time and not np.isnan(v).all()]
        # A column that goes with two dates waits for the later.
        for date in sorted(judged, key=self._usual_lag):
            if self.stated.get(date) is True:
                continue
            is_once = date in self.stated.values()
            kind: DateKind = "set once" if is_once else self._kind(date)
            if date not in self.stated and date in (section.dates or ()):
                if kind == "plan":
                    found[date] = Verdict(True, "is a plan, made with its row")
                elif kind in ("brief", "moving") and self._may_be_later(date):
                    found[date] = Verdict(False, "can move after the cut-off")
            if kind not in ("past", "plan") and self._may_be_later(date):
                for column, verdict in self._companions(date, kind):
                    found[column] = self._stricter(verdict, found.get(column, verdict))
        return found

    def is_past(self, date: str) -> bool:
        if date not in self.dates or np.isnan(self.dates[date]).all() or date in self.stated:
            return False
        return self._kind(date) == "past" or not self._may_be_later(date)

    def _stricter(self, later: Verdict, earlier: Verdict) -> Verdict:
        """Leaving out beats waiting, and evidence beats a guess."""
        if not (isinstance(later.known, str) and isinstance(earlier.known, str)):
            return later if earlier.known else earlier
        if later.is_guess != earlier.is_guess:
            return earlier if later.is_guess else later
        if share(lags(self.dates[later.known], self.dates[earlier.known]) < 0) > SLIPS:
            return Verdict(False, f"may be set with {earlier.known} or with {later.known}")
        return later

    def _usual_lag(self, date: str) -> float:
        waits = self.dates[date] - (0 if self.made is None else self.made)
        waits = waits[~np.isnan(waits)]
        return float(waits.mean()) if len(waits) else 0.0

    def _may_be_later(self, date: str) -> bool:
        first = np.fmin.reduce(self.at.earliest, initial=np.inf)
        return bool(np.nanmax(self.dates[date]) >= first)

    def _kind(self, date: str) -> DateKind:
        values, made = self.dates[date], self.made
        is_filled = ~np.isnan(values)
        if date_names.is_birth(date) or self._opens_row(date):
            return "past"
        waits = lags(values, self.at.earliest if made is None else made)
        waits = waits[~np.isnan(waits)]
        if not (waits > 0).any():
            return "past"
        if date_names.is_moving(date) or self._repeats_last_child(date):
            return "moving"
        is_ending = date_names.is_ending(date) and not date_names.is_plan(date)
        if made is None:
            return "set once" if is_ending and not is_filled.all() else "moving"
        if date_names.is_plan(date):
            return "moving" if self._lag_grows(values, made) else "plan"
        if is_ending:
            return "set once"
        if share(waits < 0) > SLIPS or self._lasts(values, made):
            return "moving"
        if is_complete(values) and share(waits == 0) >= MANY_TIES:
            return "moving"
        return "brief" if is_filled.all() and values.max() <= self.end else "set once"

    def _opens_row(self, date: str) -> bool:
        """Whether a date comes before all that the row went on to do, as a signing-up does."""
        if self.made is not None and not self.db.schema.holds_target(self.name):
            return False
        if date_names.is_joining(self.name, date):
            return True
        before = share_before(self.db, self.name, self.dates[date]) if self.made is None else None
        return before is not None and before <= 2 * SLIPS and not date_names.is_moving(date)

    def _repeats_last_child(self, date: str) -> bool:
        """As last_order does. A single child, such as a payment, would date a closing too."""
        return any(
            repeats_last_child(link, self.dates[date], times) > 1 / 2
            for link in self.db.links
            if link.parent == self.name and (times := event_times(self.db, link.child)) is not None
        )

    def _halves(self, values: Floats, made: Floats) -> tuple[Ints, Ints]:
        """The older and the newer half of the rows that have a date."""
        rows = np.flatnonzero(~np.isnan(values + made))
        is_older = made[rows] <= np.median(made[rows])
        return rows[is_older], rows[~is_older]

    def _lag_grows(self, values: Floats, made: Floats) -> bool:
        older, newer = ((values - made)[rows] for rows in self._halves(values, made))
        return len(newer) >= MIN_EMPTY and bool(older.mean() > GROWTH * newer.mean())

    def _lasts(self, values: Floats, made: Floats) -> bool:
        """Whether a date can still come when its row is old, so that it may have come before."""
        older = self._halves(values, made)[0]
        ages = max(self.end, float(np.nanmax(values))) - made[older]
        return share((values - made)[older] > ages / 2) > SLIPS

    def _companions(self, date: str, kind: DateKind) -> Iterator[tuple[str, Verdict]]:
        """The columns that are filled in with a date, or that change when it does."""
        values = self.dates[date]
        has_date = ~np.isnan(values)
        sides = [np.flatnonzero(side) for side in (has_date, ~has_date)]
        rows = np.concatenate([side[:: len(side) // MAX_ROWS + 1] for side in sides])
        when = False if kind == "moving" else date
        is_edit = kind == "moving" and not (
            date_names.is_last_activity(date) or self._repeats_last_child(date)
        )
        # With too few rows that still wait for the date, nothing shows which columns do.
        if self.at.is_below:
            is_blind = len(sides[1]) < MIN_EMPTY
        else:
            is_blind = len(sides[1]) < companions.MIN_ROWS and self._finishes_entity(date)
        is_blind = is_blind and self._is_soon(date, kind)
        is_blind &= f"{self.name}.{date}" not in (self.db.schema.accept or ())
        is_blind &= not any(when == date != name for name, when in self.stated.items())
        for name, column in (self.keys | self.columns).items():
            levels, is_key = companions.levels_of(column, rows), name not in self.columns
            if companions.is_set_with(levels, has_date[rows], isinstance(column, Categories)):
                yield name, Verdict(when, f"is set together with {date}")
            elif is_key:
                if is_blind and self._is_one_of_two_ends(name):
                    yield name, Verdict(date, f"may be set as late as {date}", is_guess=True)
            elif self._tells_of(name, date, rows):
                yield name, Verdict(when, f"tells of {date}")
            elif is_edit and self._differs(levels, date, rows):
                yield name, Verdict(False, f"differs in rows that {date} shows to be edited")
            elif is_blind:
                yield name, Verdict(date, f"may be set as late as {date}", is_guess=True)

    def _finishes_entity(self, date: str) -> bool:
        """Whether the entities are cases that were written out after they had ended on a date.

        A snapshot's row is as of its cut-off, and a term of whole months is agreed at the start.
        """
        time = self.db.schema.tables[self.name].time_column
        if not time or not self.db.schema.holds_target(self.name) or date_names.is_cutoff(time):
            return False
        waits = lags(self.dates[date], np.asarray(self.made))
        waits = waits[~np.isnan(waits)]
        months = np.maximum(np.round(waits / MONTH), 1)
        is_term = (np.abs(waits - months * MONTH) <= MONTH_SLACK) | (waits == waits[:1])
        return share(is_term) < 1 - SLIPS and share(waits >= 0) > 1 / 2

    def _is_soon(self, date: str, kind: DateKind) -> bool:
        """Whether nearly every row gets a date once, so that waiting for it tells nothing."""
        values, made = self.dates[date], self.made
        if kind != "moving" or made is None:
            return kind != "moving"
        return share(lags(values, made) <= 0) < MANY_TIES and not self._lasts(values, made)

    def _is_one_of_two_ends(self, key: str) -> bool:
        links = [link for link in self.db.links if link.child == self.name]
        parent = next(link.parent for link in links if link.columns[0] == key)
        return sum(link.parent == parent for link in links) > 1

    def _tells_of(self, name: str, date: str, rows: Ints) -> bool:
        column = self.columns[name]
        if date_names.name_one_event(self.name, date, name):
            return True
        if not isinstance(column, Numbers):
            return False
        others = [each for other, each in self.dates.items() if other != date]
        starts = (each[rows] for each in (*others, *([] if self.made is None else [self.made])))
        gaps = [self.dates[date][rows] - start for start in starts]
        gaps += [self.dates[date][rows]] if self.made is None else []
        return any(companions.measures_lag(column.values[rows], gap) for gap in gaps)

    def _differs(self, levels: Ints, date: str, rows: Ints) -> bool:
        made = None if self.made is None else self.made[rows]
        return companions.differs_when_edited(levels, self.dates[date][rows], made)
