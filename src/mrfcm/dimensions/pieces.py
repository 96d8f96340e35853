"""The measures of a hub's bags, from pieces of its rows that are never in memory together."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.aggregates import COUNT, STATISTICS, finish, merge
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.measures import Family, measure_type
from mrfcm.dimensions.pooling import Pooler, decay_factors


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
        self._gathered = [(_Sightings if f.takes_categories else _Merged)(f) for f in families]
        self._sizes: Ints = np.zeros(1, np.int64)

    @property
    def bytes_held(self) -> int:
        slots = (f.slot_count * (STATISTICS if f.field else 1) + 1 for f in self._families)
        return 8 * sum(slots) + 4 * sum(map(len, self._families))

    def add(self, bags: Bags) -> None:
        """Take a piece. Its entities have one anchor, or none as yet."""
        pooler = Pooler(bags)
        self._sizes = self._sizes + bags.slices.sizes
        self._cutoffs = bags.cutoffs
        self._origins = [pooler.origins(family) for family in self._families]
        for each in self._gathered:
            each.add(pooler)

    def result(self) -> Floats:
        """A row for each measure and a column for each entity."""
        found: list[Floats] = [np.empty((0, len(self._sizes)), measure_type(self._families))]
        for each, origins in zip(self._gathered, self._origins, strict=True):
            out = np.empty((len(each.family), len(self._sizes)), found[0].dtype)
            statistics, decays = each.at(self._cutoffs)
            finish(statistics, self._sizes, decays, origins, *each.family.layout[1:], out)
            found.append(out)
        return np.vstack(found)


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

    def at(self, cutoffs: Floats | None) -> tuple[Floats, Floats]:
        """The statistics, and how far their weights decay until the cut-offs."""
        assert self._statistics is not None
        return self._statistics, self._decays(
            self._times if cutoffs is None else cutoffs, self._times
        )

    def _decays(self, now: Floats, then: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # rows that were always known
            return decay_factors(now - then, self._half_life)


class _Sightings:
    """Counts of categories do not add up over pieces, so each one's first sighting is kept.

    Entities of one hub see ever longer runs of its walks, as their cut-offs rise. A sighting is
    the rank of the first entity that sees it.
    """

    def __init__(self, family: Family) -> None:
        self.family = family
        self._first_entity: dict[str, int] = {}

    def add(self, pooler: Pooler) -> None:
        assert self.family.field is not None
        bags, timeline = pooler.bags, pooler.timeline(self.family.fields)
        cutoffs = np.zeros(len(bags.anchors)) if bags.cutoffs is None else bags.cutoffs
        self._order = np.lexsort((cutoffs, bags.anchors))
        column = pooler.categories(self.family.field)
        codes, walks = np.unique(timeline.sorted(column.codes), return_index=True)
        ranks = np.searchsorted(timeline.slices.ends[self._order], walks, side="right")
        for code, rank in zip(codes.tolist(), ranks.tolist(), strict=True):
            if code >= 0:
                label = column.labels[code]
                self._first_entity[label] = min(rank, self._first_entity.get(label, rank))

    def at(self, cutoffs: Floats | None) -> tuple[Floats, Floats]:
        size, ranks = len(self._order), np.fromiter(self._first_entity.values(), np.int64)
        statistics = np.zeros((size, 1, 1))
        statistics[self._order, COUNT, 0] = np.bincount(ranks, minlength=size).cumsum()[:size]
        return statistics, np.ones(size)
