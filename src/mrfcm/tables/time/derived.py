"""When what an expression gives became known, and what a derived target or a filter gives away."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import DataError, setting
from mrfcm.progress import collected_notes, notes
from mrfcm.tables.database import Database
from mrfcm.tables.encoding import read_times
from mrfcm.tables.expressions.columns import (
    any_expressions,
    behind,
    following,
    has_expressions,
    place_of,
    read_by,
)
from mrfcm.tables.expressions.rows import meeting
from mrfcm.tables.expressions.syntax import ExpressionError, all_of, conjuncts, quoted, shown
from mrfcm.tables.schema import ROLES, Names, Schema, TableSchema, as_names
from mrfcm.tables.schema_edits import ends_of, without_columns
from mrfcm.tables.time.dates import Reached, cutoffs_of, lags, listed, reach, share
from mrfcm.tables.time.known import past_dates, with_known

# The dates that a value waits for; None if only today's value is stored.
Wait = frozenset[str] | None

_ROLE_OF = {"number": "numeric", "date": "dates", "text": "categorical", "truth": "categorical"}


def with_expressions_timed(db: Database, settle: Callable[[Database], Database]) -> Database:
    """Settle the cut-offs, and then all that follows from them for expressions.

    Columns are judged on the rows that a filter would drop too, because those show when a value is
    set. And a column that an expression reads is judged even if it is ignored.
    """
    stated = db.schema
    if not any_expressions(stated):
        return settle(db)
    judged = settle(_with_operands(_unfiltered(db), dates=False))
    schema, reached, past = judged.schema, {}, {}
    if schema.has_cutoffs:
        reached = reach(judged, np.asarray(cutoffs_of(judged)))
        if (dated := _with_operands(judged, dates=True)).schema != schema:
            judged = with_known(dated, reached)
        past = past_dates(judged, reached)
    for name, table in stated.tables.items():
        if has_expressions(table):
            timing = _Timing(judged, name, table, reached.get(name), past.get(name, ()))
            schema = schema.with_table(name, timing.settled(schema.tables[name]))
    return db.with_schema(schema)


def without_filters(schema: Schema) -> Schema:
    tables = {n: replace(t, where=None, labelled_where=None) for n, t in schema.tables.items()}
    return replace(schema, tables=tables)


def _unfiltered(db: Database) -> Database:
    """With all the rows, but for those that cannot be read, such as a key's older versions."""
    if (found := _readable(db, without_filters(db.schema))) is not None:
        return found
    for name, table in db.schema.tables.items():
        kept = conjuncts(table.where) if table.where else []
        for each in list(kept):
            rest = [other for other in kept if other != each]
            schema = db.schema.with_table(name, replace(table, where=all_of(*rest)))
            if (found := _readable(db, schema)) is not None:
                db, kept = found, rest
    return db


def _readable(db: Database, schema: Schema) -> Database | None:
    try:
        with collected_notes():
            db = db.with_schema(schema)
            _ = db.tables, db.links
    except DataError:
        return None
    return db


def _with_operands(db: Database, dates: bool) -> Database:
    """Make inputs of the columns that expressions read: the dates, or else the others."""
    schema = db.schema
    for name, table in schema.tables.items():
        taken = {*table.inputs, *_keys(schema, name), *(table.derived or ())}
        for column, kind in (table.types or {}).items():
            is_free = column not in taken and not schema.is_target(name, column)
            if is_free and (kind == "date") == dates and column in db.column_names(name):
                role = _ROLE_OF[kind]
                table = replace(table, **{role: (*(getattr(table, role) or ()), column)})
        schema = schema.with_table(name, table)
    return db.with_schema(schema)


def _keys(schema: Schema, name: str) -> set[str]:
    table = schema.tables[name]
    own = (column for key in table.foreign_keys or () for column in key.columns)
    return {*table.key, *own, *(end.column for end in ends_of(schema) if end.table == name)}


class _Timing:
    """Amends one table's section. `db` has its rows unfiltered, and its stored columns judged."""

    def __init__(
        self, db: Database, name: str, stated: TableSchema, at: Reached | None, past: Names
    ) -> None:
        self.db, self.name, self.stated, self.at, self.past = db, name, stated, at, past
        self.judged = self.table = db.schema.tables[name]
        self.derived = stated.derived or {}
        self.target = db.target_ref.column if db.schema.holds_target(name) else None
        self.defining = behind(name, stated, as_names(self.target))

    def settled(self, timed: TableSchema) -> TableSchema:
        """`timed` has its cut-off or time, and among its inputs some that were only judged."""
        spare = set(self.stated.types or ()) - {*self.stated.inputs, timed.time_column}
        roles: dict[str, Any] = {
            role: tuple(c for c in getattr(timed, role) if c not in spare) for role in ROLES[:3]
        }
        self.table = replace(
            timed, known=self.judged.known, because=self.judged.because, where=None, **roles
        )
        for column in self.derived if self.at else ():
            if not self._is_stated(column) and column != self.target:
                self._time_derived(column)
        parts = conjuncts(self.stated.where) if self.stated.where else []
        limiting = conjuncts(self.stated.labelled_where) if self.stated.labelled_where else []
        if self.target is None:
            for part in parts if self.at else ():
                self._wait_for_filter(part)
        else:
            limiting += [part for part in parts if self._is_later(part) and part not in limiting]
            self._guard_target(limiting)
        kept = [part for part in parts if part not in limiting]
        is_whole = self.stated.where is not None and kept == conjuncts(self.stated.where)
        return replace(
            self.table,
            where=self.stated.where if is_whole else all_of(*kept),
            labelled_where=all_of(*limiting),
            known=self.table.known or None,
            because=self.table.because or None,
        )

    def _is_stated(self, column: str) -> bool:
        own = (*(self.stated.known or ()), *self.stated.known_dates, self.judged.time_column)
        return column in own

    def _reads(self, text: str, column: str | None = None) -> Names:
        return read_by(self.name, self.stated, text, column)

    def _wait(self, columns: Iterable[str]) -> Wait:
        waits = [self._own_wait(column) for column in columns] if self.at else []
        dates = frozenset[str]().union(*filter(None, waits))
        made = behind(self.name, self.stated, as_names(self.judged.time_column))
        return None if None in waits else dates - made

    def _own_wait(self, column: str) -> Wait:
        if column in self.derived and not self._is_stated(column):
            return self._wait(self._reads(self.derived[column], column))
        when = (self.judged.known or {}).get(column)
        if when is None:
            when = (
                column if column in (self.judged.dates or ()) and column not in self.past else True
            )
        return None if when is False else frozenset(() if when is True else [when])

    def _set(self, column: str, when: bool | str | None, because: str = "") -> None:
        known, reasons = dict(self.table.known or {}), dict(self.table.because or {})
        known.pop(column, None)
        reasons.pop(column, None)
        if when is not None:
            known[column], reasons[column] = when, because
        self.table = replace(self.table, known=known, because=reasons)

    def _time_derived(self, column: str) -> None:
        reads = self._reads(self.derived[column], column)
        wait = self._wait(reads)
        if wait is None or wait:
            late = listed(each for each in reads if self._wait([each]) != frozenset())
            self._set(column, wait is not None and self._last(wait), f"is derived from {late}")
        else:
            is_date = column in (self.table.dates or ())
            self._set(column, is_date or None, "is derived from what its row knows")

    def _last(self, dates: Collection[str]) -> str:
        """The one date; or a derived one, which comes when all of them have."""
        if len(dates := sorted(dates)) == 1:
            return dates[0]
        name, names = f"last of {listed(dates)}", [*map(quoted, dates)]
        filled = " AND ".join(f"{each} IS NOT NULL" for each in names)
        text = f"CASE WHEN {filled} THEN greatest({', '.join(names)}) END"
        style = self.judged.format_of(dates[0])
        kind: Any = "number" if style in ("days", "year") else "date"
        types = dict.fromkeys([*dates, name], kind) | (self.table.types or {})
        self.table = replace(self.table, derived={**(self.table.derived or {}), name: text})
        self.table = replace(self.table, types=types)
        if kind == "number" and isinstance(formats := self.table.date_format, dict) and style:
            self.table = replace(self.table, date_format={**formats, name: style})
        return name

    def _times(self, dates: Iterable[str]) -> Floats:
        """When the last of some dates came; NaN where one has not."""
        raw = self.db.raw(self.name)
        found = [read_times(self.name, date, raw, self.judged).values for date in dates]
        return np.asarray(np.maximum.reduce(found))

    def _meeting(self, condition: str) -> Bools:
        return meeting(self.name, self.db.raw(self.name), self.stated, condition)

    def _wait_for_filter(self, condition: str) -> None:
        """A related row counts from when it is known to meet the filter."""
        assert self.at is not None
        reads = self._reads(condition)
        if (wait := self._wait(reads)) == frozenset():
            return
        late = [each for each in reads if self._wait([each]) != frozenset()]
        # A row cannot leave a bag again, so one that counts only until a date comes has no place.
        if wait is None or not self.at.is_below or self._holds_before(condition, wait):
            raise ExpressionError.of(
                place_of(self.name),
                condition,
                f"{listed(late)} can change after the cut-off, so the rows that it drops would "
                "tell the future. Drop this condition, and the model sees each value once it is "
                f"known. Or, if it never changes, set known = {{ {late[0]} = true }} under "
                f"[tables.{self.name}] in schema.toml.",
            )
        time = self._last({*wait, *as_names(self.table.time_column)})
        ignore = tuple(each for each in self.table.ignore or () if each != time)
        dates = tuple(dict.fromkeys((*(self.table.dates or ()), time)))
        self.table = replace(self.table, time=time, dates=dates, ignore=ignore)
        notes.warning(
            f"Rows of {self.name} count from {listed(sorted(wait))}, when it is known whether "
            f"{shown(condition)}."
        )

    def _holds_before(self, condition: str, dates: Collection[str]) -> bool:
        return share(np.isnan(self._times(dates))[self._meeting(condition)]) > 1 / 2

    def _is_later(self, condition: str) -> bool:
        """Whether a condition on the entities is still open at their cut-offs."""
        reads = behind(self.name, self.stated, self._reads(condition))
        wait = self._wait(self._reads(condition))
        if wait and self.at and (fails := ~self._meeting(condition)).any():
            return not (lags(self._times(wait), self.at.earliest) <= 0)[fails].all()
        return wait != frozenset() or not reads.isdisjoint(self._outcomes())

    def _outcomes(self) -> set[str]:
        """The columns that define the target, but for those that are plainly known before it."""
        stored = self.defining - self.derived.keys()
        accepted = {c for c in stored if f"{self.name}.{c}" in (self.db.schema.accept or ())}
        plain = {*self.stated.key, *as_names(self.judged.time_column), *accepted}
        known = {c for c, when in (self.judged.known or {}).items() if when is True}
        if stored - plain - known - set(self.past):
            plain |= known | set(self.past)
        return (stored - plain) | set(as_names(self.target))

    def _guard_target(self, limiting: Collection[str]) -> None:
        assert self.target is not None
        outcomes = self._outcomes()
        gone = {each for each in outcomes if not self._is_hidden(each)} | {self.target}
        gone = following(self.name, self.stated, gone) - {self.target, self.table.time_column}
        linked = {c for key in self.table.foreign_keys or () for c in key.columns}
        if gone := gone & {*self.table.inputs, *linked}:
            ignore = tuple(dict.fromkeys((*(self.table.ignore or ()), *sorted(gone))))
            self.table = replace(without_columns(self.name, self.table, gone), ignore=ignore)
            notes.warning(
                f"Left out of {self.name}, as the target is made of the same: "
                f"{listed(sorted(gone))}. If one is known beforehand, give "
                f"{setting('accept', f'{self.name}.COLUMN')}."
            )
        for condition in limiting:
            if condition not in conjuncts(self.stated.labelled_where or "NULL"):
                notes.warning(
                    f"Whether {shown(condition)} is not known beforehand. So only such rows of "
                    f"{self.name} are learned from, but the others are scored too."
                )
        if self.at is not None:
            self._time_target(limiting)

    def _is_hidden(self, column: str) -> bool:
        """Whether no entity sees its own value, so that only those of earlier rows are inputs."""
        wait = self._wait([column])
        if not wait or self.at is None or not self.judged.time_column:
            return False
        return not (self._times(wait) < self.at.earliest).any()

    def _time_target(self, limiting: Collection[str]) -> None:
        """An outcome is known once its own inputs are, and whether it counts."""
        assert self.target is not None
        is_derived = self.target in self.derived and not self._is_stated(self.target)
        if is_derived:
            self._set(self.target, None)
        reads = {each for condition in limiting for each in self._reads(condition)}
        own, more = self._wait([self.target]), self._wait(reads - {self.target})
        is_dated = bool(own) or (self.judged.known or {}).get(self.target) is True
        if more == frozenset() and not (is_derived and own):
            return
        if own is not None and more is not None and behind(self.name, self.table, own) >= more:
            if not is_derived:
                return
            more = frozenset()
        if own is None or more is None or not is_dated or self._precedes(own | more, limiting):
            self._set(self.target, False, "has no date from which it is known")
        else:
            self._set(self.target, self._last(own | more), "is known once its inputs are")

    def _precedes(self, dates: Collection[str], limiting: Collection[str]) -> bool:
        """Whether outcomes stand where a date has not come, as that of no cancellation does."""
        labels = self.db.raw(self.name).columns.get(self.target or "")
        if labels is None:
            return False
        rows = [np.asarray(labels.given.is_valid()), *map(self._meeting, limiting)]
        return bool(np.isnan(self._times(dates))[np.logical_and.reduce(rows)].any())


def without_unread(schema: Schema, read: Collection[str]) -> Schema:
    """New entities need no column that tells their outcome, unless some measure has `read` it."""
    name, target = schema.target_ref
    table = schema.tables[name]
    if not has_expressions(table):
        return schema
    limits = read_by(name, table, table.labelled_where) if table.labelled_where else ()
    told = following(name, table, behind(name, table, [target, *limits]))
    spare = {*told, *_waiting(table, told)} - {*read, *_keys(schema, name), table.time_column}
    spare.discard(target)
    known = {c: when for c, when in (table.known or {}).items() if c not in spare or not when}
    return schema.with_table(
        name, replace(without_columns(name, table, spare), known=known or None)
    )


def _waiting(table: TableSchema, dates: Collection[str]) -> Iterator[str]:
    return (column for column, when in (table.known or {}).items() if when in dates)
