"""Joins along a dimension's path, with each field's value and the time when it became known.

This follows `dimensions.graph`, `bags` and `fields`, which do the same on arrays.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mrfcm.cells.dates import DAY
from mrfcm.dimensions.graph import MAX_INHERITING_STEPS, UNDATED
from mrfcm.dimensions.steps import DatePart, Dimension, Field, Match, Step, Steps, TimeResolution
from mrfcm.sql.cells import is_class
from mrfcm.sql.steps import (
    ALWAYS,
    NEVER,
    Select,
    all_of,
    latest,
    literal,
    number,
    ratio,
    remainder,
    when,
)
from mrfcm.sql.tables import Table, Tables, from_end_of_day

SECONDS = number(DAY)


@dataclass(frozen=True)
class Row:
    """One table's row within a SELECT. Its methods give expressions, and join what they need."""

    tables: Tables
    select: Select
    table: Table
    alias: str
    is_there: str = ""  # the condition, where the row comes from an outer join

    def __getitem__(self, name: str) -> str:
        return f"{self.alias}.{name}"

    def follow(self, step: Step, kind: str = "LEFT JOIN", cutoff: str = "") -> "Row":
        """With a `cutoff`, a parent is reached only if it and the key are known by then."""
        tables = self.tables
        below, above = tables.ends(step)
        own, theirs = (above, below) if step.down else (below, above)
        table = tables[step.table]

        def on(alias: str) -> str:
            same = [f"{alias}.{a} = {self[b]}" for a, b in zip(theirs, own, strict=True)]
            times = [self.key_time(step), replace(self, table=table, alias=alias).time(ALWAYS)]
            return all_of(same + [f"{time} <= {cutoff}" for time in times if time and cutoff])

        alias = self.select.join(tables.view(step), on, kind)
        return Row(tables, self.select, table, alias, f"{alias}.{theirs[0]} IS NOT NULL")

    def reach(self, via: Steps) -> "Row":
        return self.follow(via[0]).reach(via[1:]) if via else self

    def time(self, if_empty: str) -> str | None:
        column = self.table.schema.time_column
        return column and f"COALESCE({self[self.table.seconds(column)]}, {if_empty})"

    def stated_time(self, column: str) -> str | None:
        """From when the schema says that a column is known, if that may be after its row."""
        date, time = (self.table.schema.known or {}).get(column), self.table.schema.time_column
        if not isinstance(date, str) or date in (column, time) or column == time:
            return None
        return self._if_there(from_end_of_day(self[self.table.seconds(date)]))

    def known_from(self, column: str) -> str | None:
        stated = (self.table.schema.known or {}).get(column, column)
        is_own = stated == column or column == self.table.schema.time_column
        if is_own and self.table.is_date(column):
            return f"COALESCE({self[self.table.seconds(column)]}, {ALWAYS})"
        return self.stated_time(column)

    def key_time(self, step: Step) -> str | None:
        """When this row, the step's child, got the key."""
        if not self.tables.schema.has_cutoffs or self.table.name != step.child:
            return None
        return latest(map(self.stated_time, (*step.key, *step.twin)))

    def arrival(self, came_by: tuple[str, ...], reach: int) -> str | None:
        """A row without a time of its own takes its parents' latest. An orphan's is unknown."""
        if self.table.schema.time_column:
            return self.time(NEVER)
        times = []
        for step in self.tables.steps_up(self.table.name) if reach else ():
            if step.key != came_by and self._is_dated(step.parent, reach - 1):
                parent = self.follow(step)
                empty = " OR ".join(f"{self[key]} IS NULL" for key in self.tables.ends(step)[0])
                times.append(
                    f"CASE WHEN {parent.is_there} THEN {parent.arrival((), reach - 1)} "
                    f"WHEN {empty} THEN {ALWAYS} ELSE {NEVER} END"
                )
        return latest(times)

    def _is_dated(self, name: str, reach: int) -> bool:
        if self.tables.schema.tables[name].time_column:
            return True
        steps = self.tables.steps_up(name) if reach else ()
        return any(self._is_dated(step.parent, reach - 1) for step in steps)

    def outcome_time(self) -> str | None:
        """When the target of this row, an entity, became known."""
        tables = self.tables
        if not tables.has_outcome_times:
            return None
        time = self[self.table.seconds(self.table.schema.time_column or "")]
        known = tables.after_horizon(time) if tables.schema.horizon else time
        if stated := self.stated_time(tables.schema.target_ref.column):
            otherwise = known if tables.schema.horizon else NEVER
            known = f"CASE WHEN {stated} >= {time} THEN {stated} ELSE {otherwise} END"
        known = f"CASE WHEN {time} IS NULL THEN {NEVER} ELSE GREATEST({known}, {time}) END"
        return self._if_there(known)

    def _if_there(self, time: str) -> str:
        return f"CASE WHEN {self.is_there} THEN {time} ELSE {ALWAYS} END" if self.is_there else time

    def delays(self, field: Field) -> Iterator[str | None]:
        """The times that a field waits for."""
        if not self.tables.schema.has_cutoffs:
            return
        for length, step in enumerate(field.via):
            yield self.reach(field.via[:length]).key_time(step)
            yield self.reach(field.via[: length + 1]).time(ALWAYS)
        if field.part == "outcome":
            yield self.outcome_time()
        target = self.tables.target
        outcome_date = (target.schema.known or {}).get(self.tables.schema.target_ref.column)
        for via, name in (field.via, field.column), (field.via, field.over), ((), field.since):
            row = self.reach(via)
            is_time = name == row.table.schema.time_column
            if not is_time or field.part in ("age", "lag"):
                yield row.known_from(name)
            if row.table is target and name == outcome_date and not is_time:
                yield row.outcome_time()

    def value(self, field: Field, levels: Sequence[str] | None = None) -> str:
        """An age lacks the cut-off. Of categories, only `levels` need be told from the rest."""
        row = self.reach(field.via)
        table, column = row.table, field.column
        if field.counted:
            return row._count(field.counted)
        if field.part == "outcome":
            if field.level is None:
                return row[table.number(column)]
            return is_class(row[table.label(column)], field.level)
        if field.order:
            places = (f"WHEN {literal(each)} THEN {at}" for at, each in enumerate(field.order))
            label = row[table.category(column, field.order)]
            return f"CAST(CASE {label} {' '.join(places)} END AS DOUBLE)"
        if not table.is_date(column) and column not in (table.schema.numeric or ()):
            return row[table.category(column, levels)]
        on_the_clock = field.part in ("month", "weekday", "hour")
        value = row[table.clock(column) if on_the_clock else table.value(column)]
        if field.since:
            value = f"({value} - {self[self.table.seconds(field.since)]})"
        if field.over:
            value = ratio(value, row[table.value(field.over)])
        return date_part(value, field.part) if field.part else value

    def _count(self, step: Step) -> str:
        pairs = list(zip(*self.tables.ends(step), strict=True))
        alias = self.select.join(
            self.tables.counts(step), lambda t: all_of(f"{t}.{a} = {self[b]}" for a, b in pairs)
        )
        return when(self.is_there, f"CAST(COALESCE({alias}.row_count, 0) AS DOUBLE)")

    def matched(self, match: Match, column: str) -> str:
        """What must be the same on a row and an entity. Without a column, its cut-off's."""
        table = self.table
        if match.kind == "key":
            step = next(up for up in self.tables.steps_up(table.name) if up.key == (column,))
            return self.follow(step)[self.tables.ends(step)[1][0]]
        if match.kind == "value":
            return self[table.category(column)]
        time = self[table.clock(column)] if column else self._cutoff_on_the_clock()
        weekday = date_part(time, "weekday")
        codes = {"weekday": weekday, "weekend": f"FLOOR({weekday} / 6e0)"}
        return codes.get(match.kind, date_part(time, "date"))

    def _cutoff_on_the_clock(self) -> str:
        table, cutoff = self.table, self["cutoff"]
        dated = when(f"{cutoff} > {number(UNDATED)}", cutoff)
        if (time := table.schema.time_column) not in (table.schema.local_times or ()):
            return dated
        own = f"{self[table.seconds(time or '')]} = {cutoff}"
        return f"COALESCE({when(own, self[table.clock(time or '')])}, {dated})"


def entity_row(tables: Tables) -> Row:
    return Row(tables, Select(f"{tables.entities} AS t", ["t.entity"]), tables.target, "t")


def climbed(entity: Row, climb: Steps) -> Row:
    """The last real row on the way up, as of the entity's cut-off."""
    row, cutoff = entity, entity["cutoff"] if entity.tables.schema.has_cutoffs else ""
    for step in climb:
        row = row if step.by_value else row.follow(step, cutoff=cutoff)
    return row


def descended(tables: Tables, dimension: Dimension) -> tuple[Row, Row, str | None]:
    """The first and last row of each walk from an anchor, and when the walk became known."""
    start = dimension.descent[0]
    first = row = Row(tables, Select(f"{tables.view(start)} AS t"), tables[start.child], "t")
    times: list[str | None] = []
    for at, step in enumerate(dimension.descent):
        before, row = row, replace(row.follow(step, "JOIN"), is_there="") if at else row
        if tables.schema.has_cutoffs:
            times.append((row if step.down else before).key_time(step))
            times.append(row.arrival(step.key, MAX_INHERITING_STEPS if step.down else 0))
    return first, row, latest(times)


def date_part(seconds: str, part: DatePart) -> str:
    day = f"FLOOR({seconds} / {SECONDS})"
    return {
        "age": f"-{seconds} / {SECONDS}",
        "date": day,
        "month": f"CAST({remainder(f'MONTHS_OF({day})', 12)} + 1 AS DOUBLE)",
        "weekday": f"CAST({remainder(f'({day} + 3)', 7)} + 1 AS DOUBLE)",
        "hour": f"CAST({remainder(f'FLOOR({seconds} / 3600)', 24)} AS DOUBLE)",
    }.get(part, f"{seconds} / {SECONDS}")


def round_down(cutoff: str, grain: TimeResolution) -> str:
    day = date_part(cutoff, "date")
    if grain in ("", "D"):
        return f"{day} * {SECONDS}e0" if grain else cutoff
    months = f"MONTHS_OF({day})" if grain == "M" else f"(FLOOR(MONTHS_OF({day}) / 12e0) * 12)"
    start = when(f"{cutoff} > {number(UNDATED)}", f"MONTHS_LATER(0, {months}) * {SECONDS}")
    return f"COALESCE({start}, {cutoff})"
