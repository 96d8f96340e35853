"""Totals of each anchor's rows as of each cut-off, without joining the one to the other.

Rows and cut-offs are put in one list, in order of time, and each cut-off reads the running totals.
So a hub costs its rows plus its entities, and never their product. Nothing is subtracted.
Where all entities have one cut-off, a filter does the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mrfcm.cells.dates import DAY
from mrfcm.dimensions.measures import Window
from mrfcm.sql.steps import NEVER, Names, Query, all_of, minus, number

Function = Literal["COUNT", "SUM", "MIN", "MAX"]
# Weights start anew after so many half-lives, or they would overflow. A row two blocks before the
# latest one weighs under 2 ** -200 of it, and is left out.
HALF_LIVES_A_BLOCK = 200
SMALLEST_EXPONENT = -500  # PostgreSQL takes underflow for an error


@dataclass(frozen=True)
class Reading:
    """Which of an anchor's rows count, and how much. Measures that agree share their steps."""

    time: str | None = None  # the rows' column; without one, all of them count
    until: str = ""  # the entities' column: the earliest time that each cannot see
    moment: str = ""  # the same as a constant, where all share it
    window: Window | None = None
    by_day: bool = False  # whether the window starts with a day
    half_life: float | None = None
    only: str = ""  # a condition on the rows
    firsts_of: str = ""  # a column of categories, whose first row of each is all that counts


def _all_filled(columns: Sequence[str]) -> str:
    return all_of(f"{column} IS NOT NULL" for column in columns)


def _power_of_two(exponent: str) -> str:
    return f"CASE WHEN {exponent} > {SMALLEST_EXPONENT} THEN POWER(2, {exponent}) ELSE 0 END"


def _about(half_life: float) -> str:
    return f"With a half-life of {half_life / DAY:g} days" if half_life else "The latest rows"


class Totals:
    """The step `step` has a row for each anchor and `until_time`, and the columns asked for.

    The columns of `split` part an anchor's rows further, and each part gets its own totals.
    """

    def __init__(
        self,
        query: Query,
        words: str,
        rows: str,
        entities: str,
        anchors: Sequence[str],
        reading: Reading,
        split: Sequence[str] = (),
    ) -> None:
        self._query, self._words, self._reading = query, words, reading
        self._anchors, self._keys = anchors, [*anchors, *split]
        self._by = ", ".join(self._keys)
        self._columns: dict[tuple[Function, str], str] = {}
        self._pivots: dict[str, str] = {}
        self._names = Names()
        self._is_running = bool(reading.time and not reading.moment)
        self.step = self._grouped(rows)
        if self._is_running:
            asked = (
                f"SELECT DISTINCT {', '.join(anchors)}, {reading.until} AS until_time "
                f"FROM {entities} WHERE {_all_filled(anchors)}"
            )
            if split:
                asked = (
                    f"SELECT p.*, e.until_time FROM ({asked}) AS e JOIN (SELECT DISTINCT "
                    f"{self._by} FROM {self.step}) AS p ON {all_of(self._same('e', 'p'))}"
                )
            asked = self._add("cutoffs", asked)
            if reading.window:
                self.step = self._in_window(self.step, asked, reading.window)
            elif reading.half_life is not None:
                self.step = self._decayed(self.step, asked, reading.half_life * DAY)
            else:
                self.step = self._running(self.step, asked)

    def __len__(self) -> int:
        return len(self._columns)

    def of(self, function: Function, value: str, words: str) -> str:
        if (function, value) not in self._columns:
            self._columns[function, value] = self._names.new(words, function.lower())
        return self._columns[function, value]

    def pivot(self, value: str, words: str) -> str:
        """A column near each anchor's values, about which their squares keep their digits."""
        if time := self._reading.time:  # the first, so that no later row can blur an earlier bag
            order = f"ORDER BY CASE WHEN {value} IS NULL THEN {NEVER} ELSE {time} END"
            near = f"FIRST_VALUE({value}) OVER (PARTITION BY {self._by} {order})"
        else:
            near = f"AVG({value}) OVER (PARTITION BY {self._by})"
        if near not in self._pivots:
            self._pivots[near] = self._names.new(words, "pivot")
        return self._pivots[near]

    def _same(self, entity: str, alias: str) -> list[str]:
        return [f"{alias}.{anchor} = {entity}.{anchor}" for anchor in self._anchors]

    def on(self, entity: str, alias: str) -> str:
        until = f"{alias}.until_time = {entity}.{self._reading.until}"
        return all_of([*self._same(entity, alias), until if self._is_running else ""])

    def decay(self, alias: str, cutoff: str) -> str:
        """The factor that turns this step's weights into those at the cut-off."""
        if not self._reading.half_life:
            return "0"
        half_lives = f"{cutoff} / {number(self._reading.half_life * DAY)}"
        return _power_of_two(f"{alias}.block_number * {HALF_LIVES_A_BLOCK}e0 - {half_lives}")

    def beside(self, alias: str, other: str) -> str:
        """The factor that turns this step's weights into those of one with later rows."""
        blocks = f"({alias}.block_number - {other}.block_number)"
        return _power_of_two(f"{blocks} * {HALF_LIVES_A_BLOCK}e0")

    def _add(self, kind: str, step: str | Callable[[], str], about: str = "") -> str:
        return self._query.add(self._words, kind, step, about)

    def _each(self, form: str) -> str:
        """Write every column by a form, in which {f} merges the totals of several rows."""
        return "".join(
            ", " + form.format(name=name, f="SUM" if function == "COUNT" else function)
            for (function, _), name in self._columns.items()
        )

    def _counted(self) -> str:
        """The condition on the rows."""
        reading = self._reading
        start, end = "", reading.moment or NEVER
        if reading.moment and reading.window:
            start, end = self._period(reading.moment, reading.window)
        times = [start and f"{reading.time} >= {start}", f"{reading.time} < {end}"]
        return all_of([_all_filled(self._keys), reading.only, *(times if reading.time else ())])

    def _grouped(self, rows: str) -> str:
        by, time, column = self._by, self._reading.time, self._reading.firsts_of
        only = self._counted()
        if self._reading.moment and self._reading.half_life is not None:
            return self._decayed_at_once(rows, only, self._reading.half_life * DAY)
        if column:
            first = f", MIN({time}) AS {time}" if time else ""
            rows = self._add(
                "firsts",
                f"SELECT {by}{first} FROM {rows} WHERE {column} IS NOT NULL "
                f"GROUP BY {by}, {column}",
            )

        def text() -> str:
            pivots = "".join(f", {value} AS {name}" for value, name in self._pivots.items())
            source = f"(SELECT t.*{pivots} FROM {rows} AS t) AS t" if pivots else rows
            totals = "".join(
                f", CAST({function}({value}) AS DOUBLE) AS {name}"
                for (function, value), name in self._columns.items()
            )
            dated, grouped = (f", {time} AS at_time", f", {time}") if self._is_running else ("", "")
            return f"SELECT {by}{dated}{totals} FROM {source} WHERE {only} GROUP BY {by}{grouped}"

        return self._add("by_time" if self._is_running else "totals", text)

    def _decayed_at_once(self, rows: str, only: str, half_life: float) -> str:
        """Weights are relative to each anchor's latest row, at which its block is said to start."""
        by, time = self._by, self._reading.time
        latest = f"MAX({time}) OVER (PARTITION BY {by}) AS row_time"
        rows = self._add("latest", f"SELECT t.*, {latest} FROM {rows} AS t WHERE {only}")
        block, weight = "MAX(row_time)", f"CASE WHEN {time} < row_time THEN 0e0 ELSE 1e0 END"
        if half_life:
            block += f" / {number(half_life * HALF_LIVES_A_BLOCK)}"
            weight = _power_of_two(f"({time} - row_time) / {number(half_life)}")
        rows = self._add("weighted", f"SELECT t.*, {weight} AS row_weight FROM {rows} AS t")

        def text() -> str:
            totals = "".join(
                f", CAST(COALESCE(SUM(row_weight * ({value})), 0) AS DOUBLE) AS {name}"
                for (_, value), name in self._columns.items()
            )
            return f"SELECT {by}, {block} AS block_number{totals} FROM {rows} GROUP BY {by}"

        return self._add("totals", text, _about(half_life))

    def _read_off(self, listed: Callable[[], str], blocks: str = "") -> str:
        """From rows and cut-offs in one list. A `turn` orders those of one time."""
        timeline = self._add("timeline", listed)
        kept = f"{self._by}{blocks}, until_time"
        running = self._add(
            "running",
            lambda: (
                f"SELECT {kept}{self._each('{f}({name}) OVER so_far AS {name}')} FROM {timeline} "
                f"WINDOW so_far AS (PARTITION BY {self._by}{blocks} ORDER BY at_time, turn "
                "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
            ),
        )
        return f"{running} WHERE until_time IS NOT NULL"

    def _running(self, rows: str, asked: str) -> str:
        found = self._read_off(
            lambda: (
                f"SELECT {self._by}, at_time, 1 AS turn, NULL AS until_time{self._each('{name}')} "
                f"FROM {rows} UNION ALL "
                f"SELECT {self._by}, until_time, 0, until_time{self._each('NULL')} FROM {asked}"
            )
        )
        return self._add("totals", f"SELECT * FROM {found}")

    def _period(self, until: str, window: Window) -> tuple[str, str]:
        end = minus(until, window.delay * DAY)
        start = minus(end, window.days * DAY)
        if self._reading.by_day:
            start = f"CEIL({start} / {number(DAY)}) * {number(DAY)}e0"
        return start, end

    def _in_window(self, rows: str, asked: str, window: Window) -> str:
        """Cut time into blocks as long as the window, which is the start of one block, read
        forwards, and the end of the block before, read backwards."""
        by, length = self._by, number(window.days * DAY)
        start, end = self._period("until_time", window)
        ways = "CROSS JOIN (SELECT 1 AS way UNION ALL SELECT -1) AS ways"
        found = self._read_off(
            lambda: (
                f"SELECT {by}, FLOOR(at_time / {length}) AS block_number, way, "
                f"way * at_time AS at_time, 0 AS turn, NULL AS until_time{self._each('{name}')} "
                f"FROM {rows} {ways} UNION ALL "
                f"SELECT {by}, FLOOR({end} / {length}) - CASE WHEN way = 1 THEN 0 ELSE 1 END, way, "
                f"CASE WHEN way = 1 THEN {end} ELSE -{start} END, -way, "
                f"until_time{self._each('NULL')} FROM {asked} {ways}"
            ),
            ", block_number, way",
        )
        return self._add(
            "totals",
            lambda: (
                f"SELECT {by}, until_time{self._each('{f}({name}) AS {name}')} FROM {found} "
                f"GROUP BY {by}, until_time"
            ),
            f"Within {window.days:g} days",
        )

    def _decayed(self, rows: str, asked: str, half_life: float) -> str:
        """A cut-off reads the block of its latest row, which also holds the block before."""
        by = self._by
        times = self._add(
            "times",
            f"SELECT {by}, at_time, 1 AS turn, at_time AS row_time FROM {rows} UNION ALL "
            f"SELECT {by}, until_time, 0, NULL FROM {asked}",
        )
        last = self._add(
            "latest",
            f"SELECT {by}, at_time, turn, MAX(row_time) OVER (PARTITION BY {by} ORDER BY at_time, "
            f"turn ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS row_time FROM {times}",
        )
        block, weighted, of_latest = "at_time", "{name}", "row_time"
        if half_life:
            length = number(half_life * HALF_LIVES_A_BLOCK)
            block, of_latest = f"FLOOR(at_time / {length}) + shift", f"FLOOR(row_time / {length})"
            exponent = f"(at_time / {length} - ({block})) * {HALF_LIVES_A_BLOCK}"
            shifts = "CROSS JOIN (SELECT 0 AS shift UNION ALL SELECT 1) AS shifts"
            rows = self._add(
                "weighted",
                f"SELECT t.*, {block} AS block_number, POWER(2, {exponent}) AS row_weight "
                f"FROM {rows} AS t {shifts}",
            )
            block, weighted = "block_number", "row_weight * {name} AS {name}"
        found = self._read_off(
            lambda: (
                f"SELECT {by}, {block} AS block_number, at_time, 1 AS turn, NULL AS until_time"
                f"{self._each(weighted)} FROM {rows} UNION ALL "
                f"SELECT {by}, {of_latest}, at_time, 0, at_time{self._each('NULL')} FROM {last} "
                "WHERE turn < 1 AND row_time IS NOT NULL"
            ),
            ", block_number",
        )
        return self._add("totals", f"SELECT * FROM {found}", _about(half_life))
