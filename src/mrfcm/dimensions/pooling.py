"""Bags in, measures out. Pooling learns nothing, so it serves any shard of the entities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions import kernels
from mrfcm.dimensions.bags import Bags, Slices
from mrfcm.dimensions.fields import DAY, Rows
from mrfcm.dimensions.graph import take
from mrfcm.dimensions.measures import Facet, Family, measure_type
from mrfcm.dimensions.steps import Field

NO_CODES: Ints = np.empty(0, np.int32)
NO_VALUES: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The walks in the order in which some fields became known."""

    order: Ints | None  # None where that is the bags' own order
    slices: Slices


class Pooler(Rows):
    """Pools families over one set of bags, sharing what they have in common."""

    def __init__(self, bags: Bags) -> None:
        super().__init__(bags)
        self._own = Timeline(None, bags.slices)
        self._codes: dict[Facet, Ints] = {}
        self._known: dict[Field, Floats | None] = {}
        self._timelines: dict[tuple[Field, ...], Timeline] = {(): self._own}
        self._fades: dict[tuple[Timeline, float], tuple[Floats, Floats]] = {}

    @classmethod
    def of(cls, families: Sequence[Family]) -> Callable[[Bags], Floats]:
        """A function that pools these families over any bags."""
        return lambda bags: cls(bags).pool(families)

    def pool(self, families: Sequence[Family], out: Floats | None = None) -> Floats:
        """A row for each measure and a column for each entity; NaN where there is no value."""
        if out is None:
            out = np.empty(
                (sum(map(len, families)), len(self.bags.anchors)), measure_type(families)
            )
        first = 0
        for family in families:
            self._pool_family(family, out[first : first + len(family)])
            first += len(family)
        return out

    def cells(self, facets: Sequence[Facet]) -> Ints:
        """Each walk's combination of the facets' parts, or -1 where one is missing."""
        cells = self._facet_codes(facets[0])
        for facet in facets[1:]:
            left, cells = cells, np.empty_like(cells)
            kernels.join_codes(left, self._facet_codes(facet), facet.width, cells)
        return cells

    def timeline(self, fields: Sequence[Field]) -> Timeline:
        if self.bags.cutoffs is None:
            return self._own
        for field in fields:
            if field not in self._known:
                self._known[field] = self.known(field)
        late = {field: times for field in fields if (times := self._known[field]) is not None}
        if tuple(late) not in self._timelines:
            order, slices = self.bags.by_time(np.maximum.reduce(list(late.values())))
            self._timelines[tuple(late)] = Timeline(order, slices)
        return self._timelines[tuple(late)]

    def _facet_codes(self, facet: Facet) -> Ints:
        if facet not in self._codes:
            if facet.levels:
                column = self.categories(facet.field)
                by_code = [facet.parts.get(label, len(facet.levels)) for label in column.labels]
                codes = take(np.array(by_code, np.int32), column.codes)
            else:
                codes = np.empty(len(self.bags.rows), np.int32)
                kernels.bin_numbers(self.numbers(facet.field), np.array(facet.edges, float), codes)
            self._codes[facet] = codes
        return self._codes[facet]

    def _pool_family(self, family: Family, out: Floats) -> None:
        timeline = self.timeline(family.fields)
        order, slices = timeline.order, timeline.slices
        bags = slices.order, slices.firsts, slices.ends
        if family.aggregates == ("distinct",):
            assert family.field is not None
            column = self.categories(family.field)
            codes = column.codes if order is None else column.codes[order]
            kernels.count_distinct(*bags, codes, np.full(len(column.labels), -1), out[0])
            return
        cells = self.cells(family.facets) if family.facets else NO_CODES
        values = self.numbers(family.field) if family.field else NO_VALUES
        if family.times:
            with np.errstate(over="ignore"):
                values = values * self.numbers(family.times)
        if order is not None:
            cells = cells[order] if family.facets else cells
            values = values[order] if family.field else values
        slot_of_cell, slots, aggregates = family.layout
        origins = NO_VALUES
        if family.field and family.field.part == "age" and self.bags.cutoffs is not None:
            origins = self.bags.cutoffs / DAY
        kernels.pool_family(
            *bags,
            self.bags.slices.sizes,
            cells,
            slot_of_cell,
            min(len(family), len(slot_of_cell)) + 1,
            values,
            *self._decayed(timeline, family.half_life),
            origins,
            slots,
            aggregates,
            out,
        )

    def _decayed(self, timeline: Timeline, half_life: float | None) -> tuple[Floats, Floats]:
        times, cutoffs = timeline.slices.times, self.bags.cutoffs
        if half_life is None or times is None or cutoffs is None or not len(times):
            return NO_VALUES, NO_VALUES
        if (timeline, half_life) not in self._fades:
            latest = times[np.maximum(timeline.slices.ends - 1, 0)]
            with np.errstate(invalid="ignore"):  # rows that are never or always known
                gaps = np.diff(times, prepend=times[:1]), cutoffs - latest
            between, last = (_remaining(np.fmax(gap, 0.0), half_life) for gap in gaps)
            self._fades[timeline, half_life] = between, last
        return self._fades[timeline, half_life]


def _remaining(seconds: Floats, half_life: float) -> Floats:
    left: Floats = np.exp2(-seconds / (half_life * DAY)) if half_life else 1.0 * (seconds == 0)
    return left
