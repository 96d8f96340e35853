"""A dimension's bags as steps, and the statistics that the aggregates' formulas read from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mrfcm.cells.dates import DAY
from mrfcm.dimensions.aggregates import ROUNDING
from mrfcm.dimensions.measures import Condition, Family, Measure
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.sql.rows import Row, climbed, descended, entity_row, round_down
from mrfcm.sql.steps import (
    ALWAYS,
    MAX_COLUMNS,
    MAX_JOINS,
    Select,
    all_of,
    latest,
    listed,
    literal,
    number,
    ratio,
    when,
)
from mrfcm.sql.tables import Tables
from mrfcm.sql.totals import Function, Reading, Totals

FOREVER = "1e100"  # days since a row that was always known, over which any rate rounds to zero


def _words(field: Field) -> str:
    counted = field.counted.child if field.counted else ""
    return " ".join([field.column, counted, field.part, field.over])


class Bags(ABC):
    """`select` has a row for each entity, and is where its measures are written."""

    row: Row  # at the end of each walk

    def __init__(self, tables: Tables, dimension: Dimension) -> None:
        self.tables, self.dimension, self.entity = tables, dimension, entity_row(tables)
        if tables.schema.has_cutoffs:
            self.entity.select.fixed.append("t.cutoff")
        self.anchor = climbed(self.entity, dimension.climb)

    def start(self) -> None:
        """Begin another SELECT of measures."""
        self.select = Select(f"{self.entities} AS e", ["e.entity"])

    @property
    def is_full(self) -> bool:
        return len(self.select.names) >= MAX_COLUMNS

    def own(self, field: Field) -> str:
        """A number in the entity's own row, as known at its cut-off."""
        return f"e.{self._as_of_cutoff(self.entity, field, None)}"

    def _as_of_cutoff(self, row: Row, field: Field, levels: Sequence[str] | None) -> str:
        known = latest(row.delays(field))
        value = when(f"{known} <= t.cutoff" if known else "", row.value(field, levels))
        return row.select.column(value, _words(field), "value")

    entities: str  # the step of the entities
    rows: str  # and the one that holds the fields

    @abstractmethod
    def field(self, field: Field, levels: Sequence[str] | None = None) -> str:
        """The column that holds a field on each row."""

    @abstractmethod
    def statistics(self, family: Family, measure: Measure) -> "Statistics": ...

    @abstractmethod
    def size(self) -> str:
        """The number of rows in the whole bag."""

    @abstractmethod
    def sum(self, value: str) -> str:
        """Of an expression over the fields, in the whole bag."""


class OneRow(Bags):
    """The entity's own row, or one that it points to."""

    def __init__(self, tables: Tables, dimension: Dimension) -> None:
        super().__init__(tables, dimension)
        self.row = self.anchor
        about = f"Dimension {dimension.route}"
        self.entities = tables.query.add(dimension.name, "row", self.entity.select, about)
        self.rows = self.entities

    def field(self, field: Field, levels: Sequence[str] | None = None) -> str:
        return f"e.{self._as_of_cutoff(self.row, field, levels)}"

    def statistics(self, family: Family, measure: Measure) -> "Statistics":
        return OfOneRow(self, family, measure)

    def size(self) -> str:
        size = _one_if(self.row.is_there)
        return f"e.{self.entity.select.column(size, 'row', 'count')}"

    def sum(self, value: str) -> str:
        return f"{self.size()} * {value}"


class ManyRows(Bags):
    """Walks are listed once for each anchor, however many entities share it."""

    def __init__(self, tables: Tables, dimension: Dimension) -> None:
        super().__init__(tables, dimension)
        first, self.row, self._time = descended(tables, dimension)
        below, above = tables.ends(start := dimension.descent[0])
        asked = [self.anchor[name] for name in (below if start.by_value else above)] or ["0"]
        offered = [first[name] for name in below] or ["0"]
        if match := dimension.match:
            asked.append(self.entity.matched(match, match.own))
            offered.append(self.row.matched(match, match.column))
        self.anchors = [f"anchor_{at + 1}" for at in range(len(asked))]
        for select, values in (self.entity.select, asked), (self.row.select, offered):
            select.fixed += (f"{v} AS {name}" for v, name in zip(values, self.anchors, strict=True))
        self._totals: dict[Reading, Totals] = {}
        about = f"Dimension {dimension.route}"
        self.rows = tables.query.add(dimension.name, "rows", self.row.select, about)
        self.entities = tables.query.add(dimension.name, "anchors", self.entity.select)

    def start(self) -> None:
        super().start()
        self._totals = {}

    @property
    def is_full(self) -> bool:
        is_wide = any(len(each) >= MAX_COLUMNS for each in self._totals.values())
        return super().is_full or is_wide or len(self._totals) >= MAX_JOINS

    def field(self, field: Field, levels: Sequence[str] | None = None) -> str:
        return self.row.select.column(self.row.value(field, levels), _words(field), "value")

    def statistics(self, family: Family, measure: Measure) -> "Statistics":
        return OfManyRows(self, family, measure)

    def size(self) -> str:
        return f"COALESCE({self.total(self.reading(()), 'COUNT', '1', 'row')}, 0)"

    def sum(self, value: str) -> str:
        return f"COALESCE({self.total(self.reading(()), 'SUM', value, 'output')}, 0)"

    def days(self) -> str:
        """Since the bag's first row, and at least one."""
        reading = self.reading(())
        if not reading.time:
            return "CAST(NULL AS DOUBLE)"
        first = self.total(reading, "MIN", reading.time, "time")
        days = f"GREATEST((e.{reading.until} - {first}) / {number(DAY)}, 1)"
        return f"CASE WHEN {first} > {ALWAYS} THEN {days} WHEN {first} < 0 THEN {FOREVER} END"

    def reading(self, fields: Sequence[Field]) -> Reading:
        """A row counts once it and all these fields are known."""
        # A walk's time is never before that of its last row.
        delays = {each for field in fields for each in self.row.delays(field) if each}
        time = latest([self._time, *sorted(delays - {self.row.time(ALWAYS)})])
        if time is None:
            return Reading()
        until = round_down("t.cutoff", self.dimension.grain)
        moment = self.tables.cutoff and round_down(self.tables.cutoff, self.dimension.grain)
        reads_outcomes = self.dimension.is_peer_group or any(f.part == "outcome" for f in fields)
        if reads_outcomes and (own := self.entity.outcome_time()):
            until, moment = f"LEAST({until}, {own})", ""
        return Reading(
            self.row.select.column(f"CAST({time} AS DOUBLE)", "known", "time"),
            self.entity.select.column(until, "until", "time"),
            moment,
        )

    def totals(self, reading: Reading) -> tuple[Totals, str]:
        """The step that reads the rows in some way, and its alias in `select`."""
        if reading not in self._totals:
            words = self.dimension.name
            self._totals[reading] = Totals(
                self.tables.query, words, self.rows, self.entities, self.anchors, reading
            )
        totals = self._totals[reading]
        return totals, self.select.join(totals.step, lambda alias: totals.on("e", alias))

    def total(self, reading: Reading, function: Function, value: str, words: str) -> str:
        totals, alias = self.totals(reading)
        return f"{alias}.{totals.of(function, value, words)}"


def bags_of(tables: Tables, dimension: Dimension) -> Bags:
    return (ManyRows if dimension.descent else OneRow)(tables, dimension)


def _one_if(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1e0 ELSE 0e0 END" if condition else "1e0"


@dataclass
class Statistics(ABC):
    """`aggregates.Statistics` in SQL. An aggregate's `sql` asks for those that it needs by name."""

    bags: Bags
    family: Family
    measure: Measure
    is_divisor: bool = False

    def __getitem__(self, name: str) -> str:
        found: str = getattr(self, name)()
        if self.is_age and name in ("mean", "lowest", "highest"):
            found = f"{found} + e.cutoff / {number(DAY)}"
        return found if found.replace(".", "_").isidentifier() else f"({found})"

    @property
    def is_age(self) -> bool:
        return self.family.field is not None and self.family.field.part == "age"

    @property
    def value(self) -> str:
        """On the rows that meet the conditions."""
        fields = filter(None, [self.family.field, self.family.times])
        return when(self.meets, " * ".join(map(self.bags.field, fields)))

    @property
    def meets(self) -> str:
        return all_of(map(self._condition, self.measure.where))

    @property
    def has_fields(self) -> str:
        bags, family = self.bags, self.family
        found = [f"{bags.field(f)} IS NOT NULL" for f in (family.field, family.times) if f]
        for facet in family.facets:
            column = bags.field(facet.field, facet.levels if facet.is_pair else ())
            found.append(
                f"{column} {f'IN {listed(facet.levels)}' if facet.is_pair else 'IS NOT NULL'}"
            )
        return all_of(found)

    @property
    def takes_part(self) -> str:
        """A condition on a field is met only where there is one."""
        fields = filter(None, [self.family.field, self.family.times])
        return all_of([*(f"{self.bags.field(f)} IS NOT NULL" for f in fields), self.meets])

    def _condition(self, condition: Condition) -> str:
        if condition.level is not None:
            column = self.bags.field(condition.field, [condition.level])
            return f"{column} = {literal(condition.level)}"
        column, bounds = self.bags.field(condition.field), (condition.above, condition.up_to)
        pairs = zip((">", "<="), bounds, strict=True)
        return all_of(f"{column} {sign} {number(at)}" for sign, at in pairs if at is not None)


class OfOneRow(Statistics):
    def rows(self) -> str:
        return _one_if(self.takes_part) if self.family.fields else self.bags.size()

    def share(self) -> str:
        return when(self.has_fields or f"{self.bags.size()} > 0", self.rows())

    def filled(self) -> str:
        return when(f"{self.bags.size()} > 0", _one_if(self.has_fields))

    def days(self) -> str:
        return "CAST(NULL AS DOUBLE)"

    def mean(self) -> str:
        return self.value

    lowest = highest = mean

    def variance(self) -> str:
        return f"0 * {self.value}"


class OfManyRows(Statistics):
    bags: ManyRows

    @property
    def _unweighted(self) -> Reading:
        family = self.family
        reading = self.bags.reading(family.fields)
        if family.field and family.takes_categories:
            reading = replace(reading, firsts_of=self.bags.field(family.field))
        if family.window and reading.time:
            by_day = any(field.part == "date" for field in family.fields)
            reading = replace(reading, window=family.window, by_day=by_day)
        return reading

    @property
    def reading(self) -> Reading:
        reading = self._unweighted
        return replace(reading, half_life=self.family.half_life) if reading.time else reading

    def _weighted(self, among: str) -> Reading:
        """Weights are exact beside the latest of the rows that a ratio is taken `among`."""
        if (reading := self.reading).half_life is None:
            return reading
        # With a half-life of 0, the latest rows are those of any category.
        return replace(reading, only=among if reading.half_life else self.has_fields)

    def totals(self, reading: Reading) -> tuple[Totals, str]:
        return self.bags.totals(reading)

    def _total(self, reading: Reading, function: Function, value: str, words: str) -> str:
        totals, alias = self.totals(reading)
        return f"{alias}.{totals.of(function, value, words)}"

    @property
    def words(self) -> str:
        return " ".join(map(_words, self.family.fields)) or "row"

    def count(self, reading: Reading, condition: str) -> str:
        counted = when("" if reading.firsts_of else condition, "1")
        return self._total(reading, "COUNT", counted, self.words)

    def rows(self) -> str:
        reading = self._weighted(self.takes_part if self.family.field else self.has_fields)
        count = self.count(reading, self.takes_part)
        if reading.half_life is not None:
            totals, alias = self.totals(reading)
            count = f"{count} * {totals.decay(alias, 'e.cutoff')}"
        return f"COALESCE({count}, 0)"

    def share(self) -> str:
        reading = self._weighted(self.has_fields)
        return ratio(self.count(reading, self.takes_part), self.count(reading, self.has_fields))

    def filled(self) -> str:
        count = self.count(self._unweighted, self.has_fields)
        return ratio(f"COALESCE({count}, 0)", self.bags.size())

    def days(self) -> str:
        days, window = self.bags.days(), self.family.window
        if window is None:
            return days
        return when(f"{days} IS NOT NULL", f"LEAST({days}, {number(window.days)})")

    def mean(self) -> str:
        reading = self._weighted(self.takes_part)
        total = self._total(reading, "SUM", self.value, self.words)
        mean = ratio(total, self.count(reading, self.takes_part))
        if not self.is_divisor:
            return mean
        # Amounts that cancel out leave a rounding error, by which nothing may be divided.
        is_noise = f"{self.lowest()} < 0 AND ABS({mean}) < {number(ROUNDING)} * {self.highest()}"
        return f"CASE WHEN {is_noise} THEN 0 ELSE {mean} END"

    def lowest(self) -> str:
        return self._total(self._unweighted, "MIN", self.value, self.words)

    def highest(self) -> str:
        return self._total(self._unweighted, "MAX", self.value, self.words)

    def variance(self) -> str:
        reading, words = self._unweighted, self.words
        offset = f"({self.value} - {self.totals(reading)[0].pivot(self.value, words)})"
        offsets = self._total(reading, "SUM", offset, f"{words} offset")
        squares = self._total(reading, "SUM", f"{offset} * {offset}", f"{words} square")
        count = self.count(reading, self.takes_part)
        variance = f"{squares} / {count} - POWER({offsets} / {count}, 2)"
        return when(f"{count} > 0", f"GREATEST({variance}, 0)")
