"""Bags in, measures out. Pooling learns nothing, so it serves any shard of the entities."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions import kernels
from mrfcm.dimensions.aggregates import (
    LARGEST,
    NO_WALKS,
    STATISTICS,
    Finishing,
    accumulate,
    accumulate_windows,
    finish,
)
from mrfcm.dimensions.bags import Bags, Slices
from mrfcm.dimensions.fields import DAY, Rows, entity_values, ratio
from mrfcm.dimensions.measures import Contrast, Facet, Family, Window, measure_type
from mrfcm.dimensions.steps import Field
from mrfcm.lazy import lazy
from mrfcm.parallel import in_threads
from mrfcm.tables.gather import take, take_floats

Array = TypeVar("Array", bound=NDArray[Any])
MIN_WALKS_FOR_THREADS = 40_000
NO_CODES: Ints = np.empty(0, np.int32)
NO_VALUES: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The walks in the order in which some fields became known."""

    order: Ints | None  # None where that is the bags' own order
    slices: Slices

    def sorted(self, by_walk: Array) -> Array:
        return by_walk if self.order is None else cast(Array, by_walk.take(self.order))


class Pooler(Rows):
    """Pools families over one set of bags, sharing what they have in common."""

    def __init__(self, bags: Bags) -> None:
        super().__init__(bags)
        self._own = Timeline(None, bags.slices)
        self._windows: dict[tuple[Timeline, Window, bool], Slices] = {}
        self._codes: dict[Facet, Ints] = {}
        self._timelines: dict[tuple[frozenset[int], bool], Timeline] = {}
        self._decay_factors: dict[tuple[Timeline, float], Floats] = {}

    @classmethod
    def of(cls, families: Sequence[Family]) -> Callable[[Bags], Floats]:
        """A function that pools these families over any bags."""
        return lambda bags: cls(bags).pool(families)

    @property
    def is_long(self) -> bool:
        """Whether a pass over the walks is worth a thread."""
        return len(self.bags.rows) >= MIN_WALKS_FOR_THREADS

    def pool(self, families: Sequence[Family], side_by_side: bool = False) -> Floats:
        """A row for each measure and a column for each entity; NaN where there is no value."""
        ends = list(itertools.accumulate(map(len, families), initial=0))
        out: Floats = np.empty((ends[-1], len(self.bags.anchors)), measure_type(families))

        def fill(at: int) -> None:
            family, own = families[at], out[ends[at] : ends[at + 1]]
            self._pool(family, own)
            if family.contrast:
                usual = None if family.usual is None else self.pool([family.usual])
                own[:] = contrasted(family.contrast, self.bags, own, usual)

        in_threads(fill, range(len(families)), side_by_side and self.is_long)
        return out

    @lazy
    def earliest(self) -> Floats:
        """The time of each bag's first row; NaN without one."""
        slices = self.bags.slices
        if slices.times is None:
            return np.full(len(slices.firsts), np.nan)
        return take_floats(slices.times, np.where(slices.sizes > 0, slices.firsts, -1))

    @lazy
    def _days_observed(self) -> Floats:
        return days_observed(self.bags, self.earliest)

    def visible(self, fields: Sequence[Field], window: Window | None) -> Slices:
        """The walks of each bag that have these fields by the cut-off and lie in the window."""
        timeline = self.timeline(fields)
        slices, by_day = timeline.slices, any(field.part == "date" for field in fields)
        if window is None or slices.times is None:
            return slices
        if (timeline, window, by_day) not in self._windows:
            firsts, ends = slices.ends.copy(), slices.ends.copy()
            limits = period(self.bags, window, fields)
            for bounds, times in zip((firsts, ends), limits, strict=True):
                kernels.cut_bags(slices.times, slices.order, slices.firsts, bounds, times)
            self._windows[timeline, window, by_day] = Slices(
                firsts, ends, slices.times, slices.order
            )
        return self._windows[timeline, window, by_day]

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
        late = {id(times): times for times in map(self.known, fields) if times is not None}
        if not late:
            return self._own
        key = frozenset(late), any(field.part == "outcome" for field in fields)
        if key not in self._timelines:
            times, horizons = np.maximum.reduce(list(late.values())), self.bags.horizons_of(fields)
            self._timelines.setdefault(key, Timeline(*self.bags.by_time(times, horizons)))
        return self._timelines[key]

    def _facet_codes(self, facet: Facet) -> Ints:
        if facet not in self._codes:
            if facet.levels:
                column = self.categories(facet.field)
                rest = -1 if facet.is_pair else len(facet.levels)
                by_code = [facet.parts.get(label, rest) for label in column.labels]
                codes = take(np.array(by_code, np.int32), column.codes)
            else:
                codes = np.empty(len(self.bags.rows), np.int32)
                kernels.bin_numbers(self.numbers(facet.field), np.array(facet.edges, float), codes)
            self._codes[facet] = codes
        return self._codes[facet]

    def accumulate(self, family: Family) -> tuple[Floats, Floats]:
        """Each entity's statistics, and the time at which their weights stand."""
        timeline = self.timeline(family.fields)
        statistics, last_walks = self._gathered(family, timeline)
        return statistics, _times_of(timeline, last_walks)

    def _gathered(self, family: Family, timeline: Timeline) -> tuple[Floats, Ints]:
        size, valued = len(self.bags.anchors), family.field and not family.takes_categories
        statistics = np.empty((size, STATISTICS if valued else 1, family.slot_count))
        last_walks = np.full(size, -1, np.int32)
        walks = self._cells_of(family, timeline), self._values_of(family, timeline)
        if not len(self.bags.rows):
            statistics[:] = NO_WALKS[: statistics.shape[1], None]
        elif family.window:
            slices = self.visible(family.fields, family.window)
            accumulate_windows(slices.order, slices.firsts, slices.ends, *walks, statistics)
        else:
            slices, between = timeline.slices, self._between(timeline, family.half_life)
            accumulate(
                slices.order, slices.firsts, slices.ends, walks[0], family.layout[0], walks[1],
                between, statistics, last_walks,
            )  # fmt: skip
        return statistics, last_walks

    def _pool(self, family: Family, out: Floats) -> None:
        bags, timeline, decays = self.bags, self.timeline(family.fields), NO_VALUES
        statistics, last_walks = self._gathered(family, timeline)
        if len(self._between(timeline, family.half_life)):
            assert bags.cutoffs is not None
            decays = decay_factors(bags.cutoffs - _times_of(timeline, last_walks), family.half_life)
        days = self._days_observed
        finish(statistics, finishing(family, bags, bags.slices.sizes, days, decays, out))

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

    def _between(self, timeline: Timeline, half_life: float | None) -> Floats:
        """The decay from each walk to the next."""
        times = timeline.slices.times
        if half_life is None or times is None or self.bags.cutoffs is None:
            return NO_VALUES
        if (timeline, half_life) not in self._decay_factors:
            with np.errstate(invalid="ignore"):  # rows that are never or always known
                gaps = np.diff(times, prepend=times[:1])
            self._decay_factors[timeline, half_life] = decay_factors(gaps, half_life)
        return self._decay_factors[timeline, half_life]


def _times_of(timeline: Timeline, walks: Ints) -> Floats:
    times = NO_VALUES if timeline.slices.times is None else timeline.slices.times
    return np.fmax(take_floats(times, walks), -np.inf)


def period(bags: Bags, window: Window, fields: Sequence[Field]) -> tuple[Floats, Floats]:
    """Where each entity's window starts and ends. One that counts days starts with a day."""
    by_day = any(field.part == "date" for field in fields)
    ends = bags.horizons_of(fields) - window.delay * DAY
    starts = ends - window.days * DAY
    return np.ceil(starts / DAY) * DAY if by_day else starts, ends


def days_observed(bags: Bags, earliest: Floats) -> Floats:
    """Since each bag's first row, and at least one."""
    return earliest if bags.cutoffs is None else np.maximum((bags.horizons - earliest) / DAY, 1)


def finishing(
    family: Family, bags: Bags, sizes: Ints, days: Floats, decays: Floats, out: Floats
) -> Finishing:
    """What the kernels need to turn statistics into measures. `bags` may be one piece."""
    origins = NO_VALUES
    if bags.cutoffs is not None and family.field is not None and family.field.part == "age":
        origins = bags.cutoffs / DAY
    days = np.minimum(days, family.window.days) if family.window else days
    return sizes, days, decays, origins, *family.layout[1:], out


def contrasted(contrast: Contrast, bags: Bags, pooled: Floats, usual: Floats | None) -> Floats:
    if contrast.own is None:
        assert usual is not None
        found = ratio(pooled.astype(float), usual)
    else:
        own = entity_values(bags, contrast.own)
        found = own - pooled if contrast.is_difference else ratio(own, pooled)
    return found.clip(-LARGEST, LARGEST)


def decay_factors(seconds: Floats, half_life: float | None) -> Floats:
    """What remains of a weight after each time. A half-life of 0 leaves nothing after any."""
    if half_life is None:
        return np.ones(len(seconds))
    seconds = np.fmax(seconds, 0.0)
    left: Floats = np.exp2(-seconds / (half_life * DAY)) if half_life else 1.0 * (seconds == 0)
    return left
