"""The values that a bag's rows have: their own columns, and those of the rows they point to."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, collect_bags
from mrfcm.dimensions.graph import Graph, View, own_times, weekdays
from mrfcm.dimensions.steps import DatePart, Dimension, Field, Step, Steps
from mrfcm.errors import DataError
from mrfcm.tables.encoded import Categories, Numbers, Times
from mrfcm.tables.encoding import same_class
from mrfcm.tables.gather import take, take_floats

DAY = 86_400.0
CALENDAR: tuple[DatePart, ...] = ("month", "weekday", "hour")
MAX_WIDENING_STEPS = 3
MAX_WIDENING_TABLES = 12
MAX_STAGES, DATES_COMPARED = 4, 2_000
MAX_OUTCOME_CLASSES = 12


def list_fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """Every field of a dimension. A step up after a step down widens the same rows."""
    fields = list(_fields_of(graph, dimension, ()))
    frontier: list[Steps] = [()] if dimension.descent else []
    widened = 0
    for via in frontier:
        last = (dimension.steps + via)[-1]
        for step in graph.steps_up(last.table) if len(via) < MAX_WIDENING_STEPS else ():
            if widened < MAX_WIDENING_TABLES and not _leads_back(graph, dimension, via, step):
                widened += 1
                frontier.append((*via, step))
                fields += _fields_of(graph, dimension, (*via, step))
    return fields


def near_fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """The fields of the row that each walk has just left, unless that is the anchor."""
    if len(dimension.descent) < 2:
        return []
    last = dimension.steps[-1]
    back = (Step(last.child, last.key, last.parent),)
    return [*_fields_of(graph, dimension, back), *_counts_of(graph, dimension, back)]


def _leads_back(graph: Graph, dimension: Dimension, via: Steps, step: Step) -> bool:
    """Whether a widening step returns to a table already passed, other than to a neighbour."""
    last = (dimension.steps + via)[-1]
    if step.undoes(last):
        return True
    neighbour = not via and step.parent in (last.parent, last.child)
    passed = {graph.target.name, *(each.table for each in dimension.descent + via)}
    anchor = dimension.descent[0].parent
    return not neighbour and step.parent in (passed | {anchor})


def _fields_of(graph: Graph, dimension: Dimension, via: Steps) -> Iterator[Field]:
    table = graph.tables[dimension.table_at(via)]
    for name, column in table.columns.items():
        if not isinstance(column, Times):
            yield Field(name, via)
        elif graph.cutoffs is None:
            yield Field(name, via, "days")
        elif not dimension.steps and name == table.time:
            yield Field(name, via, "days")
            yield from (Field(name, via, part) for part in CALENDAR)
        else:
            yield Field(name, via, "age")


def counted_fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """How many children a bag's rows have and, for a link between rows, its far end."""
    last = dimension.steps[-1]
    far = [s for s in graph.steps_up(last.table) if s.parent == last.parent and not s.undoes(last)]
    vias: list[Steps] = [(), *((step,) for step in far)]
    return [field for via in vias for field in _counts_of(graph, dimension, via)]


def _counts_of(graph: Graph, dimension: Dimension, via: Steps) -> Iterator[Field]:
    """One count for each child table, wherever no cut-off could change it."""
    first: dict[str, Step] = {}
    for step in graph.steps_down(dimension.table_at(via)):
        first.setdefault(step.child, step)
    for step in first.values():
        undated = graph.cutoffs is None or graph.arrival_times(step) is None
        if undated and step.child != graph.target.name and not graph.is_one_to_one(step):
            yield Field(via=via, counted=step)


def date_fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """What else the dates of a bag's own rows tell: the calendar, and the days between them."""
    table, timed = graph.tables[dimension.table], graph.cutoffs is not None
    dates = {name: each.values for name, each in table.columns.items() if isinstance(each, Times)}
    if not dates or (timed and not dimension.steps):  # the entity's ages are among its fields
        return _stage_lags(dates, table.time)
    first = table.time or min(dates, key=lambda name: np.nanmin(dates[name], initial=np.inf))
    lags = [Field(name, part="lag", since=first) for name in dates if name != first]
    lags += _stage_lags(dates, first)
    for step in graph.steps_up(table.name) if table.time and dimension.descent else ():
        above = graph.tables[step.parent]
        for name, column in () if step.undoes(dimension.steps[-1]) else above.columns.items():
            if isinstance(column, Times) and name != above.time:
                lags.append(Field(name, (step,), "lag", first))
    # Under a cut-off, a parent's calendar would mostly repeat the entity's own.
    on_calendar = [] if timed and (dimension.single or not table.time) else [first]
    parts = CALENDAR if dimension.single else CALENDAR[1:]
    return lags + [Field(name, part=part) for name in on_calendar for part in parts]


def _stage_lags(dates: Mapping[str, Floats], origin: str | None) -> list[Field]:
    """The days from each date of a row to the one that usually comes next."""
    others = {name: values[:DATES_COMPARED] for name, values in dates.items() if name != origin}
    stages = sorted(others, key=lambda n: sum((others[n] > each).sum() for each in others.values()))
    return [Field(end, part="lag", since=start) for start, end in pairwise(stages)][-MAX_STAGES:]


def outcome_fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """The target of a bag's rows, where those are other entities whose outcome has a time."""
    if dimension.table != graph.target.name or not dimension.steps or graph.outcome_times is None:
        return []
    column, outcomes = graph.schema.target_ref.column, graph.outcomes
    if isinstance(outcomes, Numbers):
        return [Field(column, part="outcome")]
    # Of two classes, one says it all.
    levels = outcomes.labels[1:] if len(outcomes.labels) == 2 else outcomes.labels
    return [Field(column, part="outcome", level=level) for level in levels[:MAX_OUTCOME_CLASSES]]


def entity_values(bags: Bags, field: Field) -> Floats:
    """A number in each entity's own row, as known at its cut-off."""
    own = Dimension("", "", bags.graph.target.name, (), single=True)
    rows = Rows(collect_bags(bags.graph, own, bags.entities))
    values, known = rows.numbers(field)[rows.bags.anchors], rows.known(field)
    if known is not None:
        values = np.where(known[rows.bags.anchors] < rows.bags.horizons, values, np.nan)
    return values


def may_be_late(graph: Graph, dimension: Dimension, field: Field) -> bool:
    """Whether a field's value can become known after its row does."""
    return graph.cutoffs is not None and any(True for _ in _delays(graph, dimension, field))


def _delays(graph: Graph, dimension: Dimension, field: Field) -> Iterator[tuple[Steps, Floats]]:
    """The times that a field waits for, each by row of the table that some steps lead to."""
    for length, step in enumerate(field.via):
        if (linked := graph.key_times(step)) is not None:
            yield field.via[:length], linked
        if (times := own_times(graph.tables[step.table])) is not None:
            yield field.via[: length + 1], times
    if field.part == "outcome" and graph.outcome_times is not None:
        yield (), graph.outcome_times
    for via, name in (field.via, field.column), (field.via, field.over), ((), field.since):
        table = graph.tables[dimension.table_at(via)]
        # A row is seen only once its own time has come, and the entity's is its cut-off.
        is_settled = name == table.time and field.part not in ("age", "lag")
        if not is_settled and (times := table.known_from(name)) is not None:
            yield via, times
        # That the date of an outcome has come tells of the outcome.
        is_date = table.name == graph.target.name and name == graph.outcome_date
        if is_date and graph.outcome_times is not None:
            yield via, graph.outcome_times


class Rows:
    """Reads fields for every walk of some bags, following each key once."""

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self._reached: dict[Steps, tuple[View, Ints]] = {(): (bags.view, bags.rows)}
        self._in_tables: dict[Steps, Ints] = {}
        self._read: dict[Field, Numbers | Categories] = {}
        self._known: dict[Field, Floats | None] = {}
        self._waits: dict[object, Floats | None] = {}

    def reach(self, via: Steps) -> tuple[View, Ints]:
        """The rows that `via` leads to from each walk; negative where there is none."""
        if via not in self._reached:
            view, rows = self.reach(via[:-1])
            step = via[-1]
            self._reached[via] = self.bags.graph.view(step), take(view.parents[step.key], rows)
        return self._reached[via]

    def _table_rows(self, via: Steps) -> Ints:
        """The same, as rows of their table."""
        if via not in self._in_tables:
            view, rows = self.reach(via)
            self._in_tables[via] = view.table_rows(rows)
        return self._in_tables[via]

    def read(self, field: Field) -> Numbers | Categories:
        """A field's value on each walk. An age lacks the cut-off, which differs by entity."""
        if field not in self._read:
            self._read[field] = self._gather(field)
        return self._read[field]

    def numbers(self, field: Field) -> Floats:
        column = self.read(field)
        if isinstance(column, Categories):
            raise DataError(f"Column {field.column!r} held numbers when the model was fitted.")
        return column.values

    def categories(self, field: Field) -> Categories:
        column = self.read(field)
        if isinstance(column, Numbers):
            raise DataError(f"Column {field.column!r} held categories when the model was fitted.")
        return column

    def known(self, field: Field) -> Floats | None:
        """When a field became known on each walk, if that is ever later than the walk itself."""
        if field not in self._known:
            graph = self.bags.graph
            found = () if graph.cutoffs is None else _delays(graph, self.bags.dimension, field)
            delays = {(via, id(times)): times for via, times in found}
            key = frozenset(delays), field.part == "outcome"
            if key not in self._waits:  # Fields that wait for the same dates share one array.
                self._waits.setdefault(key, self._waited(delays, key[1]) if delays else None)
            self._known[field] = self._waits[key]
        return self._known[field]

    def _waited(
        self, delays: Mapping[tuple[Steps, int], Floats], is_outcome: bool
    ) -> Floats | None:
        base = self.bags.slices.times
        known = np.full(len(self.bags.rows), -np.inf) if base is None else base
        for (via, _), times in delays.items():
            known = np.fmax(known, take_floats(times, self._table_rows(via)))
        is_prompt = not is_outcome and base is not None and np.array_equal(known, base)
        return None if is_prompt else known

    def _stored(self, via: Steps, name: str) -> Floats:
        column = self.reach(via)[0].table.columns[name]
        assert not isinstance(column, Categories)
        return take_floats(column.values, self._table_rows(via))

    def _gather(self, field: Field) -> Numbers | Categories:
        view, rows = self.reach(field.via)[0], self._table_rows(field.via)
        if field.counted:
            found = take(self.bags.graph.children(field.counted).sizes, rows)
            return Numbers(np.where(found < 0, np.nan, found))
        if field.part == "outcome":
            return Numbers(_outcomes(self.bags.graph.outcomes, field.level, rows))
        column = view.table.columns[field.column]
        if isinstance(column, Categories) and field.order:
            places = {label: at for at, label in enumerate(field.order)}
            by_code = np.array([places.get(label, np.nan) for label in column.labels], float)
            return Numbers(take_floats(by_code, take(column.codes, rows)))
        if isinstance(column, Categories):
            return Categories(take(column.codes, rows), column.labels, column.order)
        values = self._stored(field.via, field.column)
        if field.part in CALENDAR and isinstance(column, Times):
            values = take_floats(column.on_the_clock, rows)
        if field.since:
            values -= self._stored((), field.since)
        if field.over:
            values = ratio(values, self._stored(field.via, field.over))
        if field.part == "date":
            return _days(values)
        return Numbers(_date_part(values, field.part) if field.part else values)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Missing unless the divisor is above zero."""
    with np.errstate(over="ignore"):
        return top / np.where(bottom > 0, bottom, np.nan)


def _outcomes(outcomes: Numbers | Categories, level: str | None, rows: Ints) -> Floats:
    if isinstance(outcomes, Numbers):
        return take_floats(outcomes.values, rows)
    marks = np.array([same_class(label, level or "") for label in outcomes.labels], float)
    return take_floats(marks, take(outcomes.codes, rows))


def _days(seconds: Floats) -> Categories:
    days = np.floor(seconds / DAY)
    first, last = int(np.fmin.reduce(days, initial=0)), int(np.fmax.reduce(days, initial=0))
    codes = np.nan_to_num(days - first, nan=-1).astype(np.int32)
    return Categories(codes, cast(Sequence[str], range(first, last + 1)))


def _date_part(seconds: Floats, part: DatePart) -> Floats:
    values: Floats = seconds / DAY
    if part == "month":
        months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]")
        values = np.where(np.isnan(seconds), np.nan, months.astype(np.int64) % 12 + 1)
    elif part == "weekday":
        values = weekdays(np.floor(values))
    elif part == "hour":
        values = np.floor(seconds / 3600) - 24 * np.floor(values)
    return -values if part == "age" else values
