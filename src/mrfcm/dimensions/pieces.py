"""The measures of a hub's bags, from pieces of its rows that are never in memory together.

Entities of one hub see ever longer runs of its walks, as their cut-offs rise. Each walk is added
to the first entity that sees it, and at the end each entity takes over all before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.fields import DAY
from mrfcm.dimensions.kernels import ROUNDING
from mrfcm.dimensions.measures import Family, measure_type
from mrfcm.dimensions.pooling import Pooler

_BEFORE_ALL = -np.finfo(float).max


@dataclass(frozen=True, eq=False)
class _Sums:
    """A row for each entity and, but for `latest`, a column for each slot."""

    latest: Floats  # the time of the last walk, which has weight 1
    count: Floats
    total: Floats
    offsets: Floats  # from one pivot, as are `squares`
    squares: Floats
    lowest: Floats
    highest: Floats

    def __getitem__(self, rows: slice) -> "_Sums":
        return _Sums(*(getattr(self, each.name)[rows] for each in fields(self)))

    def merge(self, other: "_Sums", half_life: float | None) -> None:
        """Add other walks' sums to these, in place."""
        latest = np.maximum(self.latest, other.latest)
        ours, theirs = (_left(latest, each.latest, half_life) for each in (self, other))
        self.count[:] = self.count * ours + other.count * theirs
        self.total[:] = self.total * ours + other.total * theirs
        self.offsets[:] += other.offsets
        self.squares[:] += other.squares
        np.minimum(self.lowest, other.lowest, out=self.lowest)
        np.maximum(self.highest, other.highest, out=self.highest)
        self.latest[:] = latest


def _left(now: Floats, then: Floats, half_life: float | None) -> Floats | float:
    if half_life is None:
        return 1.0
    with np.errstate(over="ignore"):
        age = np.fmax(now - then, 0.0)
    return np.exp2(-age / (half_life * DAY)) if half_life else (age == 0).astype(float)


def bytes_held(families: Sequence[Family]) -> int:
    """For each entity, while its totals are gathered."""
    slots = ((len(set(each.cells)) + 1) * (6 if each.field else 1) for each in families)
    return 8 * sum(count + 1 for count in slots) + 4 * sum(map(len, families))


class Totals:
    """Gives what `Pooler.pool` would, were all the pieces one."""

    def __init__(self, families: Sequence[Family]) -> None:
        self._parts = [
            _Distinct(each) if each.aggregates == ("distinct",) else _Running(each)
            for each in families
        ]
        self.sizes: Ints = np.zeros(1, np.int64)

    def add(self, bags: Bags) -> None:
        """Take a piece. Its entities have one anchor, or none as yet."""
        self._cutoffs = np.zeros(len(bags.anchors)) if bags.cutoffs is None else bags.cutoffs
        self._order = np.lexsort((self._cutoffs, bags.anchors))
        self._is_timed = bags.cutoffs is not None
        self.sizes = self.sizes + bags.slices.sizes
        pooler = Pooler(bags)
        seers: dict[object, tuple[Ints, Ints]] = {}
        for part in self._parts:
            timeline = pooler.timeline(part.family.fields)
            if timeline not in seers:
                gained = np.diff(timeline.slices.ends[self._order], prepend=0)
                first_seers = np.repeat(np.arange(len(gained)), gained)
                places = np.arange(len(first_seers))
                seers[timeline] = (
                    places if timeline.order is None else timeline.order[places],
                    first_seers,
                )
            walks, by_whom = seers[timeline]
            part.add(pooler, walks, by_whom, timeline.slices.times)

    def measures(self) -> Floats:
        """A row for each measure and a column for each entity."""
        cutoffs = self._cutoffs[self._order] if self._is_timed else None
        rows = [row for part in self._parts for row in part.rows(self.sizes[self._order], cutoffs)]
        out = np.empty(
            (len(rows), len(self._order)), measure_type(each.family for each in self._parts)
        )
        out[:, self._order] = np.reshape(rows, out.shape)
        return out


class _Distinct:
    def __init__(self, family: Family) -> None:
        self.family = family
        self._first_seer: dict[str, int] = {}

    def add(self, pooler: Pooler, walks: Ints, seers: Ints, times: Floats | None) -> None:
        assert self.family.field is not None
        column = pooler.categories(self.family.field)
        codes, firsts = np.unique(column.codes[walks], return_index=True)
        for code, seer in zip(codes.tolist(), seers[firsts].tolist(), strict=True):
            if code >= 0:
                label = column.labels[code]
                self._first_seer[label] = min(seer, self._first_seer.get(label, seer))

    def rows(self, sizes: Ints, cutoffs: Floats | None) -> list[Floats]:
        firsts = np.fromiter(self._first_seer.values(), np.int64)
        return [np.bincount(firsts, minlength=len(sizes)).cumsum(dtype=float)]


class _Running:
    def __init__(self, family: Family) -> None:
        self.family = family
        self._sums: _Sums | None = None
        self._pivot: float | None = None
        self._half_life: float | None = None

    def add(self, pooler: Pooler, walks: Ints, seers: Ints, times: Floats | None) -> None:
        family, slot_of_cell = self.family, self.family.layout[0]
        self._half_life = None if times is None else family.half_life
        cells = pooler.cells(family.facets)[walks] if family.facets else np.zeros(len(walks), int)
        values = pooler.numbers(family.field)[walks] if family.field else None
        if family.times and values is not None:
            values = values * pooler.numbers(family.times)[walks]
        used = np.flatnonzero((cells >= 0) if values is None else (cells >= 0) & ~np.isnan(values))
        sums = self._summed(
            (len(pooler.bags.anchors), int(slot_of_cell.max()) + 1),
            seers[used],
            slot_of_cell[cells[used]],
            None if values is None else values[used],
            None if times is None or self._half_life is None else np.fmax(times[used], _BEFORE_ALL),
        )
        if self._sums is None:
            self._sums = sums
        else:
            self._sums.merge(sums, self._half_life)

    def _summed(
        self,
        shape: tuple[int, int],
        seers: Ints,
        slots: Ints,
        values: Floats | None,
        times: Floats | None,
    ) -> _Sums:
        places, size = seers * shape[1] + slots, shape[0] * shape[1]
        latest, weights = np.full(shape[0], _BEFORE_ALL), np.ones(len(places))
        if times is not None:
            np.maximum.at(latest, seers, times)
            weights *= _left(latest[seers], times, self._half_life)

        def summed(terms: Floats) -> Floats:
            return np.bincount(places, terms, size).astype(float, copy=False).reshape(shape)

        if values is None:
            return _Sums(latest[:, None], summed(weights), *np.empty((5, shape[0], 0)))
        if self._pivot is None and len(values):
            self._pivot = float(values[0])
        offsets = values - (self._pivot or 0.0)
        lowest, highest = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(lowest, places, values)
        np.maximum.at(highest, places, values)
        terms = weights, weights * values, offsets, offsets**2
        count, total, moved, squares = map(summed, terms)
        return _Sums(
            latest[:, None],
            count,
            total,
            moved,
            squares,
            lowest.reshape(shape),
            highest.reshape(shape),
        )

    def rows(self, sizes: Ints, cutoffs: Floats | None) -> list[Floats]:
        sums, family, step = self._sums, self.family, 1
        assert sums is not None
        while step < len(sizes):  # Each round doubles how far back an entity's sums go.
            sums[step:].merge(sums[:-step], self._half_life)
            step *= 2
        is_age = family.field is not None and family.field.part == "age"
        origin = cutoffs / DAY if is_age and cutoffs is not None else 0.0
        left = 1.0 if cutoffs is None else _left(cutoffs, sums.latest[:, 0], self._half_life)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            pairs = zip(family.aggregates, family.layout[1], strict=True)
            return [_aggregate(name, sums, slot, sizes, left, origin) for name, slot in pairs]


def _aggregate(
    name: str, sums: _Sums, slot: int, sizes: Ints, left: Floats | float, origin: Floats | float
) -> Floats:
    count, present = sums.count[:, slot], sums.count.sum(axis=1)
    if name in ("count", "share", "filled"):
        counts = {"count": count * left, "share": count / present, "filled": present / sizes}
        return np.asarray(counts[name])
    lowest, highest = sums.lowest[:, slot], sums.highest[:, slot]
    mean = sums.total[:, slot] / count + origin
    mean[(lowest < 0) & (np.abs(mean) < ROUNDING * highest)] = 0.0
    variance = sums.squares.sum(axis=1) / present - (sums.offsets.sum(axis=1) / present) ** 2
    is_varied = sums.lowest.min(axis=1) < sums.highest.max(axis=1)
    found = {
        "lowest": lowest + origin,
        "highest": highest + origin,
        "spread": np.sqrt(np.fmax(variance, 0.0)) * is_varied,
        "mean": mean,
        "sum": mean * count * left,
    }
    return np.where(count > 0, found[name], 0.0 if name == "sum" else np.nan)
