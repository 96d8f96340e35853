"""The rows of a table as events: whose, when, and the cut-offs that they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.errors import DataError, SchemaError, SettingError, setting
from mrfcm.progress import notes
from mrfcm.tables.conditions import Condition, rows_meeting
from mrfcm.tables.database import Database, column_of, numbers_of, time_style, times_of
from mrfcm.tables.durations import Span, read_moment, show_moment
from mrfcm.tables.encoded import Link
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.schema import as_names

MAX_CUTOFFS = 10_000
STRAY_SHARE = 0.01
EXTREMES: dict[str, np.ufunc] = {"lowest": np.fmin, "highest": np.fmax}


@dataclass(frozen=True, eq=False)
class Events:
    """A place for each row of a log."""

    owners: Ints  # rows of the entities' table; negative where there is none
    times: Floats
    values: Floats  # NaN where the event does not count

    @cached_property
    def order(self) -> Ints:
        """The events that have an owner and a time, earliest first."""
        usable = np.flatnonzero((self.owners >= 0) & ~np.isnan(self.times))
        return usable[np.argsort(self.times[usable])]

    @cached_property
    def sorted_times(self) -> Floats:
        return self.times[self.order]

    def counts(self, start: float, end: float, size: int) -> Ints:
        """Count each entity's events from `start` until just before `end`."""
        return np.bincount(self.owners[self._between(start, end)], minlength=size)

    def summary(self, kind: str, start: float, end: float, size: int) -> Floats:
        """For each entity: how many events have a value, and their lowest, highest or sum."""
        rows, values = self._between(start, end), self.values
        rows = rows[~np.isnan(values[rows])]
        owners = self.owners[rows]
        if kind in EXTREMES:
            EXTREMES[kind].at(found := np.full(size, np.nan), owners, values[rows])
        else:
            found = np.bincount(owners, values[rows], size).astype(float)
        return np.array([np.bincount(owners, minlength=size), found])

    def _between(self, start: float, end: float) -> Ints:
        return self.order[slice(*np.searchsorted(self.sorted_times, [start, end]))]


@dataclass(frozen=True, eq=False)
class Log:
    """A table of events, and what is asked of its rows."""

    db: Database
    chain: Sequence[Link]  # up to the entities. Where `db` is large, it has only some rows.
    conditions: Sequence[Condition] = ()
    of: str | None = None

    @property
    def table(self) -> str:
        return self.chain[0].child

    @property
    def reads(self) -> list[str]:
        named = (column_of(self.db, self.table, each.column) for each in self.conditions)
        return [*named, *as_names(self.of)]

    @property
    def dated_by(self) -> str:
        """Rows without a time take a parent's on the way."""
        for link in self.chain:
            if self.db.schema.tables[link.child].time_column:
                return link.child
        example = setting("time", str(ColumnRef(self.table, "COLUMN")))
        raise SchemaError(
            f"Table {self.table!r} has no time, so its rows are not events. Give "
            f"{example}, or set time under [tables.{self.table}] in schema.toml."
        )

    @property
    def style(self) -> str | None:
        """How the data writes the events' times."""
        return time_style(self.db, self.dated_by)

    @cached_property
    def events(self) -> Events:
        """An event happens once its keys and the columns that the question reads are known too."""
        db, table = self.db, self.table
        met = rows_meeting(db, table, self.conditions, must_occur=True)
        values = np.where(met, numbers_of(db, table, self.of) if self.of else 1.0, np.nan)
        rows: Ints = np.arange(len(met))
        known = [db.tables[table].known.get(column) for column in self.reads]
        for link in self.chain:
            dates = [db.tables[link.child].known.get(column) for column in link.columns]
            dates += [times_of(db, link.child)] if link.child == self.dated_by else []
            known += [np.append(each, [np.nan] * 2)[rows] for each in dates if each is not None]
            rows = np.append(link.parent_rows, [-1, -1])[rows]
        times = np.maximum.reduce([each for each in known if each is not None])
        return Events(np.where(np.isinf(times), -1, rows), times, values)


def chain_of(db: Database, entity: str, table: str, via: str | None) -> list[Link]:
    """The shortest way up, among those through the key `via`."""
    chains = [[link] for link in db.links if link.child == table]
    while chains:
        arrived = [chain for chain in chains if chain[-1].parent == entity]
        arrived = [c for c in arrived if via is None or any(via in _names(link) for link in c)]
        if len(arrived) == 1:
            return arrived[0]
        if arrived:
            shared = set(arrived[0]).intersection(*arrived)
            keys = (next(link for link in c if link not in shared) for c in arrived)
            choices = " or ".join(setting("via", _names(link)[-1]) for link in keys)
            raise SchemaError(f"Several keys lead from {table} to {entity}. Give {choices}.")
        chains = [
            [*chain, link]
            for chain in chains
            for link in db.links
            if link.child == chain[-1].parent
            and link.parent not in (e.child for e in chain)
            and link.parent != link.child
        ]
    raise SchemaError(
        f"No foreign key leads from {table} to {entity}{f' through {via}' if via else ''}. "
        "`mrfcm inspect` shows the links that were found."
    )


def _names(link: Link) -> tuple[str, str]:
    return link.columns[0], str(ColumnRef(link.child, link.columns[0]))


@dataclass(frozen=True, eq=False)
class Outline:
    """The time that the events of a log cover."""

    table: str
    style: str | None
    times: Floats  # in order: all, or the first, the last and a sample of the rest
    undated: int


@dataclass(frozen=True)
class Calendar:
    events: Outline
    horizon: Span
    start: float | None  # the first cut-off, if the user gave one
    end: float  # the events are complete until this

    @classmethod
    def covering(cls, events: Outline, horizon: Span, start: object, end: object) -> "Calendar":
        """Without `end`, the data is taken to be complete until its last event."""
        times, style = events.times, events.style
        if not len(times):
            raise DataError(f"No row of {events.table} has both a time and an entity.")
        if undated := events.undated:
            notes.warning(f"{events.table}: rows without a time count for no label: {undated:,}.")
        few = int(np.ceil(STRAY_SHARE * (len(times) - 1) / 2))
        early, late = times[few], times[-1 - few]
        reach = max(late - early, 2 * horizon.length)
        if start is None and early - times[0] > reach:
            raise _stray(events, times[0], "before", "start")
        if end is None and times[-1] - late > reach:
            raise _stray(events, times[-1], "after", "end")
        first = None if start is None else read_moment(start, style, setting("start"))
        last = times[-1] if end is None else read_moment(end, style, setting("end"))
        if last > horizon.added(times[-1]):
            raise SettingError(
                f"{setting('end')} is more than a horizon after the last row of {events.table}, "
                f"{show_moment(times[-1], style)}, so some windows would hold no data."
            )
        return cls(events, horizon, first, float(last))

    def cutoffs(self, every: Span) -> Floats:
        """Count forward from `start`, or else back from the latest that the data allows."""
        first = self.events.times[0]
        origin = self._latest(every) if self.start is None else self.start
        length = origin - first if self.start is None else self.end - origin
        if not every.length or length / every.length > MAX_CUTOFFS:
            raise SettingError(
                f"{setting('every', every.text)} gives over {MAX_CUTOFFS:,} cut-offs. "
                "Give a longer one."
            )
        steps = np.arange(length / every.length + 2)
        cutoffs = every.added(np.array([origin]), -steps[::-1] if self.start is None else steps)
        cutoffs = cutoffs[(cutoffs > first) & (self.horizon.added(cutoffs) <= self.end)]
        if not len(cutoffs):
            since, until = (show_moment(each, self.events.style) for each in (first, self.end))
            other = "" if self.start is None else f", or another {setting('start')}"
            raise DataError(
                f"{self.events.table} runs from {since} to {until}, which leaves no cut-off with "
                f"rows before it and {self.horizon.text} after it. Give a shorter horizon"
                f"{other}."
            )
        return np.asarray(cutoffs)

    def _latest(self, every: Span) -> float:
        """On a round time: the first of a month, midnight, or a multiple of a shorter step."""
        latest = float(self.horizon.added(self.end, -1))
        if every.months:
            return float(
                np.datetime64(int(latest), "s").astype("M8[M]").astype("M8[s]").astype(int)
            )
        return latest - latest % (min(every.seconds, DAY) or DAY)


def _stray(events: Outline, moment: float, side: str, name: str) -> DataError:
    return DataError(
        f"{events.table} has a row dated {show_moment(moment, events.style)}, long {side} the "
        f"rest, so it is unclear what time the data covers. Correct it, or give "
        f"{setting(name, 'DATE')}."
    )
