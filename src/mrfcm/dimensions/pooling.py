"""Bags in, measures out. Pooling learns nothing, so it serves any shard of the entities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions import kernels
from mrfcm.dimensions.aggregates import (
    HIGHEST,
    LOWEST,
    OFFSETS,
    SQUARES,
    STATISTICS,
    TOTAL,
    accumulate,
)
from mrfcm.dimensions.bags import Bags, Slices
from mrfcm.dimensions.fields import DAY, Rows
from mrfcm.dimensions.graph import take
from mrfcm.dimensions.measures import Facet, Family, measure_type
from mrfcm.dimensions.steps import Field

Array = TypeVar("Array", bound=NDArray[Any])
NO_CODES: Ints = np.empty(0, np.int32)
NO_VALUES: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The walks in the order in which some fields became known."""

    order: Ints | None  # None where that is the bags' own order
    slices: Slices

    def sorted(self, by_walk: Array) -> Array:
        return by_walk if self.order is None else cast(Array, by_walk[self.order])


class Pooler(Rows):
    """Pools families over one set of bags, sharing what they have in common."""

    def __init__(self, bags: Bags) -> None:
        super().__init__(bags)
        self._own = Timeline(None, bags.slices)
        self._codes: dict[Facet, Ints] = {}
        self._known: dict[Field, Floats | None] = {}
        self._timelines: dict[tuple[Field, ...], Timeline] = {(): self._own}
        self._decay_factors: dict[tuple[Timeline, float], tuple[Floats, Floats]] = {}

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
            no_statistics = np.empty((0, 0, family.slot_count))
            self._run(family, no_statistics, NO_CODES, out[first : first + len(family)])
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

    def accumulate(self, family: Family) -> tuple[Floats, Floats]:
        """Each entity's statistics, and the time at which their weights stand."""
        timeline = self.timeline(family.fields)
        size, valued = len(self.bags.anchors), family.field and not family.takes_categories
        statistics = np.empty((size, STATISTICS if valued else 1, family.slot_count))
        last_walks, out = np.empty(size, np.int32), np.empty((0, 0), np.float32)
        if valued:  # as they stand for a piece without walks
            statistics[:, LOWEST], statistics[:, HIGHEST] = np.inf, -np.inf
            statistics[:, [TOTAL, OFFSETS, SQUARES]] = 0
        self._run(family, statistics, last_walks, out)
        times = NO_VALUES if timeline.slices.times is None else timeline.slices.times
        return statistics, np.append(times, -np.inf)[last_walks]

    def origins(self, family: Family) -> Floats:
        """What is added to each entity's values: an age lacks the cut-off."""
        is_age = family.field is not None and family.field.part == "age"
        return self.bags.cutoffs / DAY if is_age and self.bags.cutoffs is not None else NO_VALUES

    def _run(self, family: Family, statistics: Floats, last_walks: Ints, out: Floats) -> None:
        timeline = self.timeline(family.fields)
        slices, (slot_of_cell, slots, codes) = timeline.slices, family.layout
        between, last = self._decayed(timeline, family.half_life)
        accumulate(
            slices.order,
            slices.firsts,
            slices.ends,
            self._cells_of(family, timeline),
            slot_of_cell,
            self._values_of(family, timeline),
            between,
            statistics,
            last_walks,
            (self.bags.slices.sizes, last, self.origins(family), slots, codes, out),
        )

    def _cells_of(self, family: Family, timeline: Timeline) -> Ints:
        if family.field and family.takes_categories:
            column, cells = self.categories(family.field), np.empty(len(self.bags.rows), np.int32)
            unseen = np.full(len(column.labels), -1)
            codes = timeline.sorted(column.codes)
            kernels.mark_first_sightings(self.bags.starts, codes, unseen, cells)
            return cells
        return timeline.sorted(self.cells(family.facets)) if family.facets else NO_CODES

    def _values_of(self, family: Family, timeline: Timeline) -> Floats:
        if family.field is None or family.takes_categories:
            return NO_VALUES
        values = self.numbers(family.field)
        if family.times:
            with np.errstate(over="ignore"):
                values = values * self.numbers(family.times)
        return timeline.sorted(values)

    def _decayed(self, timeline: Timeline, half_life: float | None) -> tuple[Floats, Floats]:
        times, cutoffs = timeline.slices.times, self.bags.cutoffs
        if half_life is None or times is None or cutoffs is None or not len(times):
            return NO_VALUES, NO_VALUES
        if (timeline, half_life) not in self._decay_factors:
            latest = times[np.maximum(timeline.slices.ends - 1, 0)]
            with np.errstate(invalid="ignore"):  # rows that are never or always known
                gaps = np.diff(times, prepend=times[:1]), cutoffs - latest
            between, last = (decay_factors(gap, half_life) for gap in gaps)
            self._decay_factors[timeline, half_life] = between, last
        return self._decay_factors[timeline, half_life]


def decay_factors(seconds: Floats, half_life: float | None) -> Floats:
    """What remains of a weight after each time. A half-life of 0 leaves nothing after any."""
    if half_life is None:
        return np.ones(len(seconds))
    seconds = np.fmax(seconds, 0.0)
    left: Floats = np.exp2(-seconds / (half_life * DAY)) if half_life else 1.0 * (seconds == 0)
    return left
