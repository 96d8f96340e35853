"""The measures of a hub's bags, from pieces of its rows that are never in memory together."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.aggregates import STATISTICS, finish, merge
from mrfcm.dimensions.bags import Bags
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
        """Take a piece. Its entities have one anchor, or none as yet."""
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
    """Counts of categories do not add up over pieces, so the time of each one's first is kept."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self._first_times: dict[str, float] = {}

    def add(self, pooler: Pooler) -> None:
        assert self.family.field is not None
        timeline, column = pooler.timeline(self.family.fields), pooler.categories(self.family.field)
        codes, walks = np.unique(timeline.sorted(column.codes), return_index=True)
        known = timeline.slices.times
        times = np.full(len(walks), -np.inf) if known is None else known[walks]
        for code, time in zip(codes.tolist(), times.tolist(), strict=True):
            if code >= 0:
                label = column.labels[code]
                self._first_times[label] = min(time, self._first_times.get(label, time))

    def at(self, bags: Bags, sizes: Ints) -> tuple[Floats, Floats]:
        times, window = np.sort(list(self._first_times.values())), self.family.window
        counts: Ints | int = len(times)
        if bags.cutoffs is not None and window is None:
            counts = np.searchsorted(times, bags.horizons)
        elif window is not None:
            by_day = any(field.part == "date" for field in self.family.fields)
            starts, ends = np.searchsorted(times, period(bags, window, by_day))
            counts = ends - starts
        return np.where(sizes > 0, counts, 0.0).reshape(-1, 1, 1), np.ones(len(sizes))
