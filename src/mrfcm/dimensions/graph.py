"""A database seen as rows and the steps between them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY, INSTANT
from mrfcm.compiled import read_only
from mrfcm.dimensions import kernels
from mrfcm.dimensions.hashing import Hashes, hash_rows, mix_into
from mrfcm.dimensions.steps import Match, Step, TimeResolution
from mrfcm.errors import DataError, setting
from mrfcm.tables.database import Database
from mrfcm.tables.durations import Span, read_moment
from mrfcm.tables.encoded import ORPHAN, Categories, Numbers, Table, Times
from mrfcm.tables.encoding import encode_target
from mrfcm.tables.gather import take
from mrfcm.tables.schema import Schema
from mrfcm.tables.time.dates import time_format

MAX_INHERITING_STEPS = 3
DAYS_BC = 720_000  # from the year 0 to 1970
UNDATED = -1e15  # the cut-off of an entity without a time: before any date


@dataclass(frozen=True, eq=False)
class Groups:
    """The members of group g are `members[starts[g]:starts[g + 1]]`."""

    starts: Ints
    members: Ints

    @classmethod
    def of(cls, groups: Ints, size: int) -> "Groups":
        starts, members = np.zeros(size + 2, np.int64), np.empty(len(groups), np.int32)
        kernels.group_rows(read_only(groups, np.int32), starts, members)
        return cls(starts[:-1], members[: starts[size]])

    @cached_property
    def sizes(self) -> Ints:
        return np.subtract(self.starts[1:], self.starts[:-1], dtype=np.int32)


@dataclass(frozen=True, eq=False)
class View:
    """A table as a step finds it. Followed from either end, it has each row once for each end."""

    table: Table
    parents: Mapping[tuple[str, ...], Ints]
    source: Ints | None = None

    def table_rows(self, rows: Ints) -> Ints:
        return rows if self.source is None else take(self.source, rows)


def own_times(table: Table) -> Floats | None:
    column = table.columns[table.time] if table.time else None
    return column.values if isinstance(column, Times) else None


def _without_overwritten(table: Table) -> Table:
    kept = {name: each for name, each in table.columns.items() if name not in table.overwritten}
    return replace(table, columns=kept) if table.overwritten else table


def weekdays(days: Any) -> Any:
    """From days since 1970, which began on a Thursday. Monday is 1."""
    weeks = np.floor((days + 3) / 7)  # NumPy's remainder of floats is slow.
    return days + 4 - 7 * weeks.astype(days.dtype)


def check_outcomes(schema: Schema, columns: Collection[str]) -> None:
    name, column = schema.target_ref
    if column not in columns:
        raise DataError(
            f"This model uses earlier outcomes, so table {name!r} needs its column {column!r}. "
            "Keep the earlier rows with their outcomes, and leave it empty for the new ones."
        )


def _outcome_reader(db: Database) -> Callable[[], Numbers | Categories]:
    """It holds the cells alone: a graph that held its database would keep that alive."""
    (name, column), schema = db.target_ref, db.schema
    raw = db.raw(name)

    def read() -> Numbers | Categories:
        check_outcomes(schema, raw.columns)
        return encode_target(name, column, raw, schema.tables[name], schema.task or "binary").values

    return read


class Graph:
    """Indexes over one database's links, each built when first needed."""

    def __init__(self, db: Database) -> None:
        self.tables, self.links, self.schema = db.tables, db.links, db.schema
        if db.schema.has_cutoffs:
            self.tables = {name: _without_overwritten(each) for name, each in db.tables.items()}
            self.links = [
                link
                for link in db.links
                if db.tables[link.child].overwritten.isdisjoint(link.columns)
            ]
        self.target = self.tables[db.target_table]
        self._keys = {name: table.key for name, table in db.schema.tables.items()}
        self._read_outcomes = _outcome_reader(db)
        self._matches: dict[tuple[Match, str], tuple[Ints, Ints]] = {}
        self._views: dict[str | Step, View] = {}
        self._children: dict[Step, Groups] = {}
        self._times: dict[Step, Floats | None] = {}
        self._key_times: dict[Step, Floats | None] = {}

    @classmethod
    def of(cls, db: Database) -> "Graph":
        if db not in _GRAPHS:
            _GRAPHS[db] = cls(db)
        return _GRAPHS[db]

    @cached_property
    def cutoffs(self) -> Floats | None:
        """Each entity's time. One that has none sees no dated row."""
        if self.schema.cutoff and not self.target.time:
            moment = read_moment(self.schema.cutoff, time_format(self.schema), setting("cutoff"))
            return np.full(self.target.size, moment)
        times = own_times(self.target)
        return None if times is None else np.where(np.isnan(times), UNDATED, times)

    def view(self, step: Step | None) -> View:
        """The rows that `step` arrives at; without a step, the entities."""
        if step is not None and step.by_value and not step.down:
            return View(Table(step.parent, self._parent_count(step), {}, None, None), {})
        name = self.target.name if step is None else step if step.twin else step.table
        if name not in self._views:
            self._views[name] = self._plain(name) if isinstance(name, str) else self._two_way(name)
        return self._views[name]

    def children(self, step: Step) -> Groups:
        if step not in self._children:
            parents = self.parent_rows(self.view(step), step)
            self._children[step] = Groups.of(parents, self._parent_count(step))
        return self._children[step]

    def parent_rows(self, children: View, step: Step) -> Ints:
        """For each of the child table's rows, the row at the other end of a step."""
        if not step.by_value:
            return children.parents[step.key]
        return self._categories(step).codes if step.key else np.zeros(children.table.size, np.int32)

    def _parent_count(self, step: Step) -> int:
        if not step.by_value:
            return self.tables[step.parent].size
        return len(self._categories(step).labels) if step.key else 1

    def _categories(self, step: Step) -> Categories:
        column = self.tables[step.child].columns[step.key[0]]
        assert isinstance(column, Categories)
        return column

    @cached_property
    def outcome_times(self) -> Floats | None:
        """When each entity's target became known; None unless the schema says."""
        times, column = own_times(self.target), self.schema.target_ref.column
        if times is None or column in self.target.overwritten:
            return None
        if not (self.schema.horizon or column in self.target.known):
            return None
        known = times
        if self.schema.horizon:
            horizon = Span.of(self.schema.horizon, setting("horizon"))
            # The horizon runs until just before its end, so a cut-off at its end sees the outcome.
            known = horizon.added(np.nan_to_num(times)) - INSTANT
        if (stated := self.target.known.get(column)) is not None:
            # A date before the cut-off is a mistake or a placeholder, and says nothing.
            known = np.where(stated >= times, stated, known if self.schema.horizon else np.inf)
        return np.where(np.isnan(times), np.inf, np.maximum(known, times))

    @property
    def outcome_date(self) -> str | None:
        """The column that says when each outcome became known."""
        stated = self.schema.tables[self.target.name].known or {}
        date = stated.get(self.schema.target_ref.column)
        return date if isinstance(date, str) and date != self.target.time else None

    @cached_property
    def outcomes(self) -> Numbers | Categories:
        """The target of every row of its table, whether or not it is known yet."""
        return self._read_outcomes()

    def match_codes(self, match: Match, table: str) -> tuple[Ints, Ints]:
        """A code for each entity and for each row of a table, the same where they match."""
        if (match, table) not in self._matches:
            ends = (self.target, match.own), (self.tables[table], match.column)
            own, theirs = (self._matched(match, *end) for end in ends)
            if isinstance(own, Categories) and isinstance(theirs, Categories):
                code_of = {label: code for code, label in enumerate(theirs.labels)}
                # Values that no row has stay apart, so entities group alike in each piece of a hub.
                recoded = [code_of.setdefault(label, len(code_of)) for label in own.labels]
                own, theirs = take(np.array(recoded, np.int32), own.codes), theirs.codes
            self._matches[match, table] = cast(Ints, own), cast(Ints, theirs)
        return self._matches[match, table]

    def _matched(self, match: Match, table: Table, name: str) -> Ints | Categories:
        if match.kind == "key":
            return self._plain(table.name).parents[(name,)]
        column = table.columns[name] if name else self._cutoffs_on_the_clock
        if isinstance(column, Categories):
            return column
        assert isinstance(column, Times)
        days = np.floor(np.nan_to_num(column.on_the_clock, nan=UNDATED) / DAY).astype(np.int64)
        codes = {"weekday": weekdays(days), "weekend": weekdays(days) // 6, "day": days + DAYS_BC}
        return np.where(days < -DAYS_BC, -1, codes[match.kind]).astype(np.int32)

    @property
    def _cutoffs_on_the_clock(self) -> Times:
        """A cut-off that is the entity's own time is on that time's clock."""
        own, cutoffs = self.target.columns.get(self.target.time or ""), cast(Floats, self.cutoffs)
        if not isinstance(own, Times):
            return Times(cutoffs)
        return Times(np.where(own.values == cutoffs, own.on_the_clock, cutoffs))

    def is_one_to_one(self, step: Step) -> bool:
        """Whether the key is the child's primary key, so that no parent can have two children."""
        return not step.twin and step.key == self._keys[step.child]

    def is_one_way(self, step: Step) -> bool:
        """Whether a step follows in one direction a table that is also followed from either end."""
        others = self.steps_down(step.parent) if step.down and not step.twin else ()
        return any(each.twin and each.child == step.child for each in others)

    def steps_up(self, table: str) -> Iterator[Step]:
        return (
            Step(table, each.columns, each.parent) for each in self.links if each.child == table
        )

    def steps_down(self, table: str) -> Iterator[Step]:
        """Two keys from one table give a step each, a step from either end, or all three."""
        keys: dict[str, list[tuple[str, ...]]] = {}
        for link in self.links:
            if link.parent == table:
                keys.setdefault(link.child, []).append(link.columns)
        for child, found in keys.items():
            undirected = self.tables[child].undirected
            if len(found) == 2 and child != table and undirected is not False:
                either = Step(child, found[0], table, down=True, twin=found[1])
                yield either
                all_mirrored = len(self.view(either).parents[either.key]) == self.tables[child].size
                if undirected or all_mirrored:
                    continue
            yield from (Step(child, key, table, down=True) for key in found)

    def arrival_times(self, step: Step) -> Floats | None:
        """When each row that `step` can reach became known; None if nothing dates them.

        A child without a time of its own, such as an order's line, takes its parents' latest.
        """
        if step not in self._times:
            view = self.view(step)
            times = self._known(view, step.key, MAX_INHERITING_STEPS if step.down else 0)
            if step.down and (linked := self.key_times(step)) is not None:
                linked = linked if view.source is None else linked[view.source]
                times = linked if times is None else np.maximum(times, linked)
            self._times[step] = times
        return self._times[step]

    def key_times(self, step: Step) -> Floats | None:
        """When each child row got the key that a step follows, if that may be after the row."""
        if step not in self._key_times:
            found = (self.tables[step.child].known.get(name) for name in (*step.key, *step.twin))
            later = [times for times in found if times is not None]
            self._key_times.setdefault(step, np.maximum.reduce(later) if later else None)
        return self._key_times[step]

    def _known(self, view: View, came_by: tuple[str, ...], reach: int) -> Floats | None:
        times = own_times(view.table)
        if times is not None:
            times = np.where(np.isnan(times), np.inf, times)
            return times if view.source is None else times[view.source]
        for step in self.steps_up(view.table.name) if reach else ():
            above = None if step.key == came_by else self._known(self.view(step), (), reach - 1)
            if above is not None:
                # An orphan's date is unknown, so it stays hidden. An empty key asks for nothing.
                by_row = np.append(above, [0.0, -np.inf])
                by_row[ORPHAN] = np.inf
                inherited = by_row[view.parents[step.key]]
                times = inherited if times is None else np.maximum(times, inherited)
        return times

    def _plain(self, name: str) -> View:
        parents = {link.columns: link.parent_rows for link in self.links if link.child == name}
        return View(self.tables[name], parents)

    def _two_way(self, step: Step) -> View:
        """Each row from both ends, except from the end where its mirror image already starts."""
        plain = self._plain(step.child)
        ends = step.key, step.twin
        near, far = (plain.parents[key] for key in ends)
        flipped, rows = ~_has_mirror(plain, step), np.arange(len(near), dtype=np.int32)
        source = np.concatenate([rows, rows[flipped]])
        parents = {key: each[source] for key, each in plain.parents.items() if key not in ends}
        parents[step.key] = np.concatenate([near, far[flipped]])
        parents[step.twin] = np.concatenate([far, near[flipped]])
        return View(plain.table, parents, source)


def _has_mirror(view: View, step: Step) -> Bools:
    """Whether a row exists with the same values and the two ends exchanged."""
    content = hash_rows(view.table.columns.values(), view.table.size)
    for key, rows in view.parents.items():
        if key not in (step.key, step.twin):
            mix_into(content, rows)
    near, far = (read_only(view.parents[key], np.int32) for key in (step.key, step.twin))
    # A row and its mirror image share the hash of their ends in rising order. Sorting is the quick
    # way to learn that no two rows do.
    unordered = _with_ends(content, np.minimum(near, far), np.maximum(near, far))
    unordered.sort()
    if not (unordered[1:] == unordered[:-1]).any():
        return np.asarray(near == far)
    rows, mirrors = _with_ends(content, near, far), _with_ends(content, far, near)
    return np.asarray(pc.is_in(mirrors, pa.array(rows)))


def _with_ends(content: Hashes, first: Ints, second: Ints) -> Hashes:
    hashes = np.column_stack([first, second]).view(np.uint64).ravel()
    hashes += content
    return hashes


_GRAPHS: "WeakKeyDictionary[Database, Graph]" = WeakKeyDictionary()


def round_down(seconds: Floats, grain: TimeResolution) -> Floats:
    """The start of the day, month or year in which each time lies."""
    if not grain:
        return seconds
    starts = np.floor(seconds).astype("datetime64[s]").astype(f"datetime64[{grain}]")
    return starts.astype("datetime64[s]").astype(float)
