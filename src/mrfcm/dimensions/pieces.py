"""The measures of a hub's bags, from pieces of its rows that are never in memory together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.aggregates import STATISTICS, finish, merge
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.graph import Groups
from mrfcm.dimensions.measures import Family, measure_type
from mrfcm.dimensions.pooling import (
    Pooler,
    contrasted,
    days_observed,
    decay_factors,
    finishing,
    period,
)


class Accumulator(Protocol):
    """Takes the bags of the same entities a piece at a time."""

    @property
    def bytes_held(self) -> int:
        """For each entity."""

    def add(self, bags: Bags) -> None: ...

    def result(self) -> Floats: ...


class MeasureAccumulator:
    """Gives what `Pooler.pool` would, were all the pieces one."""

    def __init__(self, families: Sequence[Family]) -> None:
        self._families = families
        needed = {*families, *filter(None, (family.usual for family in families))}
        self._gathered = {f: (_Sightings if f.takes_categories else _Merged)(f) for f in needed}
        self._sizes: Ints = np.zeros(1, np.int64)
        self._earliest: Floats = np.full(1, np.nan)

    @property
    def bytes_held(self) -> int:
        slots = (f.slot_count * (STATISTICS if f.field else 1) + 1 for f in self._gathered)
        return 8 * sum(slots) + 4 * sum(map(len, self._families))

    def add(self, bags: Bags) -> None:
        """Take a piece. It has the same entities as those before it."""
        pooler, self._bags = Pooler(bags), bags
        self._sizes = self._sizes + bags.slices.sizes
        self._earliest = np.fmin(self._earliest, pooler.earliest)
        for each in self._gathered.values():
            each.add(pooler)

    def result(self) -> Floats:
        """A row for each measure and a column for each entity."""
        kind = measure_type(self._families)
        found: list[Floats] = [np.empty((0, len(self._sizes)), kind)]
        for family in self._families:
            found.append(own := self._finished(family, kind))
            if family.contrast:
                usual = None if family.usual is None else self._finished(family.usual, kind)
                own[:] = contrasted(family.contrast, self._bags, own, usual)
        return np.vstack(found)

    def _finished(self, family: Family, kind: type) -> Floats:
        out: Floats = np.empty((len(family), len(self._sizes)), kind)
        statistics, decays = self._gathered[family].at(self._bags, self._sizes)
        days = days_observed(self._bags, self._earliest)
        finish(statistics, finishing(family, self._bags, self._sizes, days, decays, out))
        return out


class _Merged:
    def __init__(self, family: Family) -> None:
        self.family = family
        self._statistics: Floats | None = None
        self._half_life: float | None = None

    def add(self, pooler: Pooler) -> None:
        statistics, times = pooler.accumulate(self.family)
        is_timed = pooler.timeline(self.family.fields).slices.times is not None
        self._half_life = self.family.half_life if is_timed else self._half_life
        if self._statistics is None:
            self._statistics, self._times = statistics, times
            return
        now = np.maximum(self._times, times)
        merge(
            self._statistics, self._decays(now, self._times), statistics, self._decays(now, times)
        )
        self._times = now

    def at(self, bags: Bags, sizes: Ints) -> tuple[Floats, Floats]:
        """The statistics, and how far their weights decay until the cut-offs."""
        assert self._statistics is not None
        now = self._times if bags.cutoffs is None else bags.cutoffs
        return self._statistics, self._decays(now, self._times)

    def _decays(self, now: Floats, then: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # rows that were always known
            return decay_factors(now - then, self._half_life)


class _Sightings:
    """Counts of categories do not add up over pieces, so the time of each one's first is kept.

    It is kept for each anchor, which is known from piece to piece by its first entity.
    """

    def __init__(self, family: Family) -> None:
        self.family = family
        self._first_times: dict[int, dict[str, float]] = defaultdict(dict)

    def add(self, pooler: Pooler) -> None:
        assert self.family.field is not None
        timeline, column = pooler.timeline(self.family.fields), pooler.categories(self.family.field)
        by_walk, known = timeline.sorted(column.codes), timeline.slices.times
        starts, firsts = pooler.bags.starts, np.unique(pooler.bags.anchors, return_index=True)[1]
        for anchor in np.flatnonzero(np.diff(starts)):
            codes, walks = np.unique(by_walk[starts[anchor] : starts[anchor + 1]], True)
            times = np.full(len(walks), -np.inf) if known is None else known[starts[anchor] + walks]
            seen = self._first_times[int(firsts[anchor])]
            for code, time in zip(codes.tolist(), times.tolist(), strict=True):
                if code >= 0:
                    seen[column.labels[code]] = min(time, seen.get(column.labels[code], time))

    def at(self, bags: Bags, sizes: Ints) -> tuple[Floats, Floats]:
        starts, ends = np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf)
        if self.family.window is not None:
            starts, ends = period(bags, self.family.window, self.family.fields)
        elif bags.cutoffs is not None:
            ends = bags.horizons
        counts, groups = np.zeros(len(sizes)), Groups.of(bags.anchors, len(bags.starts) - 1)
        for first, seen in self._first_times.items():
            anchor, times = bags.anchors[first], np.sort(list(seen.values()))
            own = groups.members[groups.starts[anchor] : groups.starts[anchor + 1]]
            counts[own] = np.searchsorted(times, ends[own]) - np.searchsorted(times, starts[own])
        return counts.reshape(-1, 1, 1), np.ones(len(sizes))
