"""The first steps: each table's columns as the model reads them, and the entities."""

from collections.abc import Sequence
from functools import cached_property, partial

from mrfcm.cells.dates import DAY, INSTANT
from mrfcm.dimensions.as_of import AsOf
from mrfcm.dimensions.graph import UNDATED
from mrfcm.dimensions.steps import Dimension, Step
from mrfcm.errors import setting
from mrfcm.sql import cells
from mrfcm.sql.expressions import Derived, Stored
from mrfcm.sql.quantities import Reader
from mrfcm.sql.steps import (
    ALWAYS,
    NEVER,
    Layers,
    Names,
    Query,
    Select,
    months_later,
    number,
    quoted,
    remainder,
    when,
)
from mrfcm.tables.durations import Span, read_moment
from mrfcm.tables.names import ColumnRef
from mrfcm.tables.schema import Schema
from mrfcm.tables.time.dates import time_format

# Beside the columns of a table that takes keys from a log.
ANY_KEY, FIRST_SEEN = "key in the table or the log", "first seen in the log"


class Table:
    """Each method gives the name of a column of the step `step`, which it adds if need be."""

    def __init__(self, query: Query, name: str, schema: Schema, stored: Stored | None) -> None:
        self.name, self.schema, self._query = name, schema.tables[name], query
        self.moment: float | None = None  # that takes the place of every row's time
        self._stored = stored or Stored("")
        self._cells, self._names = Select(f"{self._stored.step} AS t"), Names()
        self._read: dict[tuple[str, str], tuple[str, str]] = {}
        self._wanted: dict[str, set[str] | None] = {}
        self._is_child = bool(self.schema.foreign_keys) and not schema.holds_target(name)
        self._derived: Derived | None = None
        self._label_column = schema.target_ref.column if schema.holds_target(name) else None
        if stored and (self.schema.derived or self.schema.where or self.schema.labelled_where):
            self._derived = derived = Derived(stored, self.schema)
            about = f"The derived columns and filters of {name}"
            self._cells.source = f"{query.share(name, 'derived', lambda: str(derived), about)} AS t"
            self._cells.where = derived.condition(self.schema.where) if self.schema.where else ""
        self._source = query.share(name, "cells", self._cells, f"Table {name}") if stored else ""
        self._layers = Layers(self._source, keeps_source=True)
        if stored:
            self._only = self._without_copies()
            self.step = query.share(name, "table", self._text_of_step)

    @property
    def columns(self) -> dict[tuple[str, str], str]:
        """The name for each column of the source and way of reading it."""
        return {key: name for key, (name, _) in self._read.items()}

    def key(self, column: str) -> str:
        return self._column(column, "key", self._cell(column))

    def place(self) -> str:
        """A row's number from 0, in whatever order the engine reads them."""
        place = self._derived.place() if self._derived else "ROW_NUMBER() OVER () - 1"
        return self._column("", "place", self._cells.column(place, "row", "place"))

    def number(self, column: str) -> str:
        kind, value = self._derived_type(column), self._cell(column)
        if kind != "number" or self.schema.missing_in(column):
            value = self._reader(column).number(is_truth=kind == "truth")
        return self._column(column, "number", value)

    def seconds(self, column: str) -> str:
        if self.moment is not None and column == self.schema.time_column:
            return self._column(column, "seconds", f"CAST({number(self.moment)} AS DOUBLE)")
        value = self._cell(column)
        if self._derived_type(column) != "date":
            value = self._reader(column).seconds()
        return self._column(column, "seconds", value)

    def clock(self, column: str) -> str:
        """The time as it was written, which tells the hour and the weekday."""
        is_moved = self.moment is not None and column == self.schema.time_column
        if is_moved or column not in (self.schema.local_times or ()):
            return self.seconds(column)
        return self._column(column, "clock", self._reader(column).seconds(on_the_clock=True))

    def label(self, column: str) -> str:
        return self._column(column, "label", self._label(column))

    def category(self, column: str, levels: Sequence[str] | None = None) -> str:
        """Without `levels`, every category that the model knows gets its one spelling."""
        wanted = self._wanted.get(column, set())
        self._wanted[column] = None if wanted is None or levels is None else {*wanted, *levels}
        if (column, "category") not in self._read:
            self._column(column, "category", self._label(column))
            self._folded(column)
        return self._read[column, "category"][0]

    def value(self, column: str) -> str:
        """An input, by its role."""
        if self.is_date(column):
            return self.seconds(column)
        is_number = column in (self.schema.numeric or ())
        return self.number(column) if is_number else self.category(column)

    def is_date(self, column: str) -> bool:
        return column == self.schema.time_column or column in (self.schema.dates or ())

    def is_overwritten(self, column: str) -> bool:
        return column != self.schema.time_column and (self.schema.known or {}).get(column) is False

    def _derived_type(self, column: str) -> str | None:
        return self._derived.type_of(column) if self._derived else None

    def _column(self, column: str, kind: str, value: str) -> str:
        name = self.columns.get((column, kind)) or self._names.new(column, kind)
        self._read[column, kind] = name, value
        return name

    def _written(self, column: str) -> str:
        if self._derived is None:
            return self._stored.cell(column)
        only = self.schema.labelled_where if column == self._label_column else None
        return when(self._derived.condition(only) if only else "", self._derived.cell(column))

    def _cell(self, column: str) -> str:
        return self._cells.column(self._written(column), column, "cell")

    def _reader(self, column: str) -> Reader:
        cell = self._cell(column)
        text = self._cells.column(f"AS_LABEL({self._written(column)})", column, "text")
        return Reader(cell, text, column, self.schema, self._layers)

    def _label_of_cell(self, column: str) -> str:
        return cells.read_label(f"AS_LABEL({self._written(column)})", column, self.schema)

    def _label(self, column: str) -> str:
        return self._cells.column(self._label_of_cell(column), column, "label")

    def _folded(self, column: str) -> str:
        return self._cells.column(cells.folded(self._label_of_cell(column)), column, "folded")

    def _without_copies(self) -> str:
        """A row that overlapping exports hold twice counts once."""
        if not (self._is_child and self.schema.key):
            return ""
        key = ", ".join(map(self._written, self.schema.row_key))
        first = self._written(self.schema.key[0])
        copy = f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {first})"
        empty = (f"{self._cell(column)} IS NULL" for column in self.schema.row_key)
        return f"{self._cells.column(copy, 'copy', 'number')} < 2 OR {' OR '.join(empty)}"

    def _text_of_step(self) -> str:
        source = self._source if self._layers.is_empty else f"({self._layers}) AS t"
        select = Select(source, where=self._only)
        look_up = partial(self._query.looked_up, select)
        for (column, kind), (name, value) in self._read.items():
            if kind == "category":  # Only now is it known which categories are wanted.
                form, wanted = self._folded(column), self._wanted[column]
                value = cells.respelled(value, form, column, self.schema, wanted, look_up)
            select.fixed.append(f"{value} AS {name}")
        return str(select)


class Tables:
    """The steps that dimensions share. Each is added when it is first asked for."""

    def __init__(
        self, query: Query, schema: Schema, dimensions: Sequence[Dimension], as_of: AsOf | None
    ) -> None:
        self.query, self.schema, self.as_of = query, schema, as_of
        self._tables: dict[str, Table] = {}
        self._views: dict[Step, str] = {}
        self._counts: dict[Step, str] = {}
        name = schema.target_ref.table
        if as_of and as_of.subject:
            self._tables[name] = self._asked_anew(as_of)
        self.target = self[name]
        # Entities that are each other's history keep their dates.
        is_history = any(step.table == name for each in dimensions for step in each.steps)
        if as_of and not as_of.subject and not is_history:
            self.target.moment = as_of.moment
        self.cutoff = self._common_cutoff()
        self.entities = self._entities()

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self.query, name, self.schema, self._stored(name))
        return self._tables[name]

    def _stored(self, name: str) -> Stored:
        section = self.schema.tables[name]
        if section.keys_from is None:
            return Stored(quoted(name))
        ref, own = ColumnRef.parse(section.keys_from, self.schema.tables), quoted(section.key[0])
        log, key, seen = self[ref.table], quoted(ANY_KEY), quoted(FIRST_SEEN)
        time = log.schema.time_column
        since = f"COALESCE({log.seconds(time)}, {NEVER})" if time else ALWAYS
        named = f"SELECT {log.key(ref.column)} AS any_key, {since} AS seen_time FROM {log.step}"
        if section.is_stored:
            named += f" UNION ALL SELECT {own}, {ALWAYS} FROM {quoted(name)}"
        text = (
            f"SELECT any_key AS {key}, MIN(seen_time) AS {seen} FROM ({named}) AS t "
            "WHERE any_key IS NOT NULL GROUP BY any_key"
        )
        if not section.is_only_keys:
            listed = f"LEFT JOIN {quoted(name)} AS t ON t.{own} = k.{key}"
            text = f"SELECT k.*, t.* FROM ({text}) AS k {listed}"
        step = self.query.share(name, "keys", text, f"A row of {name} for each key in {ref}")
        return Stored(step, {section.key[0]: ANY_KEY})

    def steps_up(self, name: str) -> list[Step]:
        table, is_timed = self[name], self.schema.has_cutoffs
        return [
            Step(name, key.columns, key.ends(self.schema.tables)[0].table)
            for key in table.schema.foreign_keys or ()
            if not (is_timed and any(map(table.is_overwritten, key.columns)))
        ]

    def ends(self, step: Step) -> tuple[list[str], list[str]]:
        """The columns that a step joins: the child's, and the parent's."""
        child = self[step.child]
        if step.by_value:
            return [child.category(column) for column in step.key], []
        key = next(key for key in child.schema.foreign_keys or () if key.columns == step.key)
        above = [self[end.table].key(end.column) for end in key.ends(self.schema.tables)]
        return [child.key(column) for column in step.key], above

    def view(self, step: Step) -> str:
        """The step that holds the rows at which a step along a key arrives."""
        if not step.twin:
            return self[step.table].step
        if step not in self._views:
            self._views[step] = self._two_way(step)
        return self._views[step]

    def counts(self, step: Step) -> str:
        """A step with the child's key, and how many rows have it as `row_count`."""
        if step not in self._counts:
            key, rows = ", ".join(self.ends(step)[0]), self.view(step)
            text = f"SELECT {key}, COUNT(*) AS row_count FROM {rows} GROUP BY {key}"
            self._counts[step] = self.query.share(step.child, "counts", text)
        return self._counts[step]

    @cached_property
    def has_outcome_times(self) -> bool:
        column, table = self.schema.target_ref.column, self.target
        is_stated = (table.schema.known or {}).get(column, False) not in (False, column)
        is_dated = bool(table.schema.time_column) and not table.is_overwritten(column)
        return is_dated and bool(self.schema.horizon or is_stated)

    def after_horizon(self, time: str) -> str:
        """The last instant of the horizon that starts at a time."""
        span = Span.of(self.schema.horizon or "", setting("horizon"))
        end = (
            months_later(time, str(span.months))
            if span.months
            else f"{time} + {number(span.seconds)}"
        )
        return f"{end} - {number(INSTANT)}"

    def _common_cutoff(self) -> str:
        """That of every entity, if they have but one."""
        if self.as_of:
            moment = self.as_of.moment
        elif self.schema.cutoff and not self.target.schema.time_column:
            moment = read_moment(self.schema.cutoff, time_format(self.schema), setting("cutoff"))
        else:
            return ""
        return f"CAST({number(moment)} AS DOUBLE)"

    def _entities(self) -> str:
        target, only = self.target, ""
        keys = [target.key(column) for column in self.entity_key] or [target.place()]
        time, cutoff = target.schema.time_column, self.cutoff
        if time and not cutoff:
            cutoff = f"COALESCE({target.seconds(time)}, {number(UNDATED)})"
        if self.as_of and self.as_of.keeps_history:
            only = f"WHERE {target.seconds(time or '')} >= {number(self.as_of.moment)}"

        def text() -> str:
            # An engine may run a step again for each use, and must number the rows alike each time.
            others = [name for name in target.columns.values() if name not in keys]
            order = ", ".join(keys if self.entity_key else others or keys)
            return (
                f"SELECT ROW_NUMBER() OVER (ORDER BY {order}) AS entity, "
                f"{cutoff and cutoff + ' AS cutoff,'} t.* FROM {target.step} AS t {only}"
            )

        return self.query.share(target.name, "entities", text, "The rows to score")

    @property
    def entity_key(self) -> tuple[str, ...]:
        subject = self.as_of and self.as_of.subject
        return subject.columns if subject else self.target.schema.key

    def _asked_anew(self, as_of: AsOf) -> Table:
        """A table of cut-offs with a row for each subject, beside any earlier rows."""
        assert as_of.subject is not None
        ends = as_of.subject.ends(self.schema.tables)
        parent, moment = self[ends[0].table], number(as_of.moment)
        stored = self._stored(as_of.table) if as_of.keeps_history else None
        table = Table(self.query, as_of.table, self.schema, stored)
        time, since = table.schema.time_column or "", parent.schema.time_column
        new = dict(zip(as_of.subject.columns, (parent.key(e.column) for e in ends), strict=True))
        new[time] = f"CAST({moment} AS DOUBLE)"
        by_then = [f"COALESCE({parent.seconds(since)}, {moment}) <= {moment}"] if since else []
        by_then += [f"{parent.key(FIRST_SEEN)} < {moment}"] if parent.schema.keys_from else []
        exists = f"WHERE {' AND '.join(by_then)}" if by_then else ""
        earlier = ""
        if as_of.keeps_history:
            earlier = f"SELECT * FROM {table.step} WHERE {table.seconds(time)} < {moment} UNION ALL"

        def text() -> str:
            columns = (
                f"{new.get(of, 'NULL')} AS {name}" for (of, _), name in table.columns.items()
            )
            return f"{earlier} SELECT {', '.join(columns)} FROM {parent.step} {exists}"

        table.step = self.query.share(
            table.name, "asked", text, f"A cut-off for each {parent.name}"
        )
        return table

    def _two_way(self, step: Step) -> str:
        """Each row from both ends, except from the end where its mirror image already starts."""
        table, is_timed = self[step.child], self.schema.has_cutoffs
        near, far = ([table.key(column) for column in key] for key in (step.key, step.twin))
        swapped = dict(zip(near + far, far + near, strict=True))
        inputs = dict.fromkeys([*table.schema.inputs, *filter(None, [table.schema.time_column])])
        same = [table.value(c) for c in inputs if not (is_timed and table.is_overwritten(c))]
        same += (table.key(column) for up in self.steps_up(table.name) for column in up.key)
        alike = ", ".join(dict.fromkeys(same))

        def both() -> str:
            names = table.columns.values()
            return (
                f"SELECT 1 AS is_stored, {', '.join(names)} FROM {table.step} UNION ALL "
                f"SELECT 0, {', '.join(swapped.get(name, name) for name in names)} "
                f"FROM {table.step}"
            )

        add = partial(self.query.share, table.name)
        rows = add("turned", both, f"{table.name}, followed from either end")
        stored = f"SUM(is_stored) OVER (PARTITION BY {alike}) AS stored_count"
        rows = add("mirrored", f"SELECT t.*, {stored} FROM {rows} AS t")
        return add("both_ways", f"SELECT * FROM {rows} WHERE is_stored > 0 OR stored_count < 1")


def from_end_of_day(time: str) -> str:
    """A date without a time of day counts from its last instant, and an empty one never does."""
    late = when(f"{remainder(time, int(DAY))} = 0", f"{time} + {number(DAY - INSTANT)}")
    return f"COALESCE({late}, {time}, {NEVER})"
